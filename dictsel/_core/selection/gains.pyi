from ..atoms import Chosen
from ..team import Task
from .fitters import Fitter

class Gain(Task):
    needs_inverses: bool
    is_stored: bool
    def __init__(self, fitter: Fitter, ranked: Chosen) -> None: ...
