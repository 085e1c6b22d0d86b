from ..atoms import Chosen
from .fitters import Fitter
from ..losses import LossKernel
from .supports import Rule, Supports

class Refitter(Fitter):
    def __init__(
        self, fit: Supports, atoms: Chosen, rule: Rule, loss: LossKernel
    ) -> None: ...
