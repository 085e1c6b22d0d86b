from typing import Any

from numpy.typing import DTypeLike, NDArray

class Codes:
    capacity: int
    dense: NDArray[Any] | None
    path: Any
    # Typed memoryviews.
    indices: Any
    counts: Any
    losses: Any
    gains: Any
    gradients: Any
    def __init__(
        self,
        n_rows: int,
        capacity: int,
        dtype: DTypeLike,
        scales: NDArray[Any],
        *,
        dense: NDArray[Any] | None = None,
        with_gains: bool = False,
        n_gradient_features: int = 0,
        n_levels: int = 0,
    ) -> None: ...
    @property
    def weights(self) -> NDArray[Any]: ...
    def adopt(self, places: NDArray[Any], other: Codes, taken: Any = ...) -> None: ...
    def clear(self, places: NDArray[Any]) -> None: ...
    def compress(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]: ...
