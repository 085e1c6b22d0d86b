from typing import Any

from numpy.typing import ArrayLike, DTypeLike, NDArray

from .team import Team

SAFE_SQUARES: tuple[float, float]

class Atoms:
    dtype: Any
    count: int
    n_features: int
    width: int
    stride: int
    length: int
    tolerance: float
    noise: float
    def __init__(
        self,
        atoms: NDArray[Any],
        dtype: DTypeLike,
        *,
        masked: bool = False,
        groups: NDArray[Any] | None = None,
        caps: NDArray[Any] | None = None,
    ) -> None: ...
    def full_gram(self, team: Team, n_rows: int | None = None) -> Any: ...

def normalise(rows: NDArray[Any]) -> NDArray[Any] | None: ...

class Chosen(Atoms):
    n_chosen: int
    def __init__(
        self, atoms: NDArray[Any], dtype: DTypeLike, n_slots: int, **options: Any
    ) -> None: ...
    def try_out(self, atom: int) -> None: ...
    def choose(self, atoms: ArrayLike, with_gram: bool = ...) -> None: ...
