from typing import Any

from numpy.typing import DTypeLike, NDArray

from ..atoms import Atoms
from ..team import Task, Team
from .codes import Codes
from .moving import MovingCoder

def all_overlaps(atoms: Atoms, out: NDArray[Any]) -> None: ...

class LassoCoder(Task):
    finite: bool
    cramped: bool
    n_unfinished: int
    def __init__(
        self,
        atoms: Atoms,
        gram: Any,
        overlaps: NDArray[Any] | None,
        penalties: NDArray[Any],
        ridges: NDArray[Any] | None,
        codes: Codes,
        chunk_size: int,
        *,
        positive: bool,
        masked: bool,
    ) -> None: ...
    def take(
        self,
        X: NDArray[Any],
        codes: Codes,
        levels: NDArray[Any],
        init: NDArray[Any] | None,
        alphas: NDArray[Any] | None,
    ) -> None: ...

class MovingLasso(MovingCoder):
    def __init__(
        self,
        atoms: Atoms,
        dtype: DTypeLike,
        team: Team,
        *,
        alpha: float,
        first_penalty: float,
        ridge: float,
        capacity: int,
        chunk_size: int,
        with_gram: bool,
        with_overlaps: bool,
        positive: bool,
        masked: bool,
    ) -> None: ...
