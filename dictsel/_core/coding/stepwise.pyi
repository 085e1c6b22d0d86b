from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from ..atoms import Atoms
from ..losses import LossKernel
from ..team import Task
from .codes import Codes

class StepwiseCoder(Task):
    def __init__(
        self,
        atoms: Atoms,
        loss: LossKernel,
        X: NDArray[Any],
        codes: Codes,
        starts: NDArray[Any],
        chunks: NDArray[Any],
        *,
        ormp: bool,
        max_error: float,
        price: float,
        limits: NDArray[Any] | None,
        masked: bool,
        positive: bool,
        oracle: Callable[..., Any] | None,
    ) -> None: ...
