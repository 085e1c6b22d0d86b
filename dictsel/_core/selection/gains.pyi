from .fitters import Fitter
from ..team import Task

class Gain(Task):
    def __init__(self, fitter: Fitter) -> None: ...
