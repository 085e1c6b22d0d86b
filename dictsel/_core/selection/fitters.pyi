from ..atoms import Chosen
from ..losses import LossKernel
from .supports import Rule, Supports

class Fitter:
    def __init__(
        self, fit: Supports, atoms: Chosen, rule: Rule, loss: LossKernel
    ) -> None: ...

class LeastSquaresFitter(Fitter): ...
