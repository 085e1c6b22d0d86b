from typing import Any

from numpy.typing import NDArray

def residuals(
    X: NDArray[Any],
    D: NDArray[Any],
    indices: NDArray[Any],
    weights: NDArray[Any],
    counts: NDArray[Any],
    cuts: NDArray[Any],
) -> NDArray[Any]: ...
def move_atoms(
    D: NDArray[Any],
    slopes: NDArray[Any],
    masses: NDArray[Any],
    R: NDArray[Any],
    indices: NDArray[Any],
    weights: NDArray[Any],
    counts: NDArray[Any],
    cuts: NDArray[Any],
    unit: float,
    fading: float,
    stretch: float,
    positive: bool,
    first: int,
) -> None: ...
def scale_rows(X: NDArray[Any], factors: NDArray[Any], out: NDArray[Any]) -> None: ...
def blend(
    average: NDArray[Any], D: NDArray[Any], ages: NDArray[Any], span: float
) -> None: ...
