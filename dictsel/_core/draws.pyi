from typing import Any

from numpy.typing import NDArray

def known_norms(X: NDArray[Any]) -> NDArray[Any]: ...
def deal(
    chances: NDArray[Any],
    weights: NDArray[Any],
    n_draws: float,
    n_batches: int,
    offsets: NDArray[Any],
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]: ...
