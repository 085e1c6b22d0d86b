from typing import Any

from numpy.typing import NDArray

from ..atoms import Atoms
from ..team import Team
from .codes import Codes

class Search:
    def __init__(
        self,
        atoms: Atoms,
        gram: NDArray[Any],
        slots: NDArray[Any],
        *,
        centre: NDArray[Any] | None,
        positive: bool,
    ) -> None: ...
    def code(
        self,
        X: NDArray[Any],
        codes: Codes,
        team: Team,
        *,
        swaps: bool,
        max_error: float,
        supports: NDArray[Any] | None,
        afresh: bool,
        opening: Codes | None,
    ) -> bool: ...
    def price_pairs(
        self,
        X: NDArray[Any],
        team: Team,
        counts: NDArray[Any],
        supports: NDArray[Any],
        chosen: NDArray[Any],
        chunks: NDArray[Any],
        tables: NDArray[Any],
        costs: NDArray[Any],
    ) -> None: ...
