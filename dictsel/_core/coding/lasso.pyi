from typing import Any

from numpy.typing import NDArray

from ..atoms import Atoms
from ..team import Task
from .codes import Codes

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
