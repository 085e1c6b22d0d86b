from typing import Any

from numpy.typing import NDArray

from ..atoms import Atoms

class RowView:
    def __init__(
        self,
        atoms: Atoms,
        gram: NDArray[Any],
        slots: NDArray[Any],
        n_rows: int,
        *,
        masked: bool,
        centre: NDArray[Any] | None,
    ) -> None: ...
