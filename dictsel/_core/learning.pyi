from typing import Any

from numpy.typing import NDArray

def accumulate(
    A: NDArray[Any],
    B: NDArray[Any],
    X: NDArray[Any],
    indices: NDArray[Any],
    weights: NDArray[Any],
    counts: NDArray[Any],
) -> None: ...
def update_atoms(
    A: NDArray[Any],
    B: NDArray[Any],
    D: NDArray[Any],
    relaxation: float,
    positive: bool,
    first: int,
    stop: int,
) -> None: ...
