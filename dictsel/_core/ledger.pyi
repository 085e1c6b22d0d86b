from .fitters import Fitter
from .team import Task

class Ledger(Task):
    def __init__(self, fitter: Fitter) -> None: ...
