from typing import Any

from numpy.typing import DTypeLike, NDArray

from ..atoms import Atoms
from ..team import Team
from .codes import Codes

class MovingCoder:
    def __init__(self, atoms: Atoms, dtype: DTypeLike, team: Team) -> None: ...
    def ask(
        self, atoms: NDArray[Any], rows: NDArray[Any], level: int, heat: float
    ) -> tuple[Codes, NDArray[Any] | None]: ...
