from typing import Any

from numpy.typing import NDArray

from ..atoms import Atoms
from ..team import Task
from .codes import Codes

class PursuitCoder(Task):
    finite: bool
    doubtful: bool
    def __init__(
        self,
        atoms: Atoms,
        gram: Any,
        X: NDArray[Any],
        codes: Codes,
        chunk_size: int,
        *,
        ormp: bool,
        max_error: float,
        price: float,
        limits: NDArray[Any] | None,
        positive: bool = False,
        places: NDArray[Any] | None = None,
    ) -> None: ...
    def take(
        self,
        X: NDArray[Any],
        codes: Codes,
        max_error: float,
        price: float,
        limits: NDArray[Any] | None,
    ) -> None: ...
    def release(self) -> None: ...
