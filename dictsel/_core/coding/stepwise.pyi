from collections.abc import Callable
from typing import Any

from numpy.typing import DTypeLike, NDArray

from ..atoms import Atoms
from ..losses import LossKernel
from ..team import Task, Team
from .codes import Codes
from .moving import MovingCoder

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

class MovingStepwise(MovingCoder):
    def __init__(
        self,
        atoms: Atoms,
        dtype: DTypeLike,
        team: Team,
        *,
        loss: LossKernel,
        smoothness: float,
        capacity: int,
        masked: bool,
        positive: bool,
        oracle_for: Callable[[NDArray[Any]], Callable[..., Any] | None],
    ) -> None: ...
