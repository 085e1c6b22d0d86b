from typing import Any

from numpy.typing import DTypeLike, NDArray

from ..team import Team
from .codes import Codes

def method_of(ormp: bool, screened: bool, n_atoms: int, raw: bool = False) -> int: ...
def n_gram_rows(
    n_atoms: int, itemsize: int, n_products: float, n_bytes: float
) -> int: ...

class AtomTables:
    scales: NDArray[Any]
    itemsize: int
    in_range: bool
    def __init__(
        self, atoms: NDArray[Any], team: Team, paired: bool = False
    ) -> None: ...
    @staticmethod
    def of_gram(
        gram: NDArray[Any], scales: NDArray[Any], dtype: DTypeLike
    ) -> AtomTables: ...
    def add_ridge(self, ridge: float) -> None: ...
    def group(self, bounds: NDArray[Any], limit: int, paired: bool) -> None: ...
    def rescale(self, factors: NDArray[Any]) -> None: ...
    def tabulate(
        self, team: Team, method: int, n_rows: float, capacity: int, n_bytes: float
    ) -> None: ...
    def code(
        self,
        X: NDArray[Any],
        codes: Codes,
        starts: NDArray[Any] | None,
        team: Team,
        method: int,
        positive: bool,
        *,
        max_error: float,
        price: float,
        limits: NDArray[Any] | None,
    ) -> bool: ...
    def encode(
        self,
        X: NDArray[Any],
        team: Team,
        method: int,
        positive: bool,
        capacity: int,
        max_error: float,
        sparse_output: bool,
    ) -> Any: ...
