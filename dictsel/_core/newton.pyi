from .atoms import Atoms
from .losses import LossKernel

class System:
    def __init__(self, capacity: int) -> None: ...

class Newton:
    def __init__(
        self,
        atoms: Atoms,
        loss: LossKernel,
        capacity: int,
        masked: bool,
        positive: bool,
    ) -> None: ...
