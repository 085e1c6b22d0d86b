from typing import Any

from numpy.typing import NDArray

from ..coding.search import Search
from ..team import Task

class PairTable(Task):
    def __init__(
        self,
        search: Search,
        X: NDArray[Any],
        counts: NDArray[Any],
        supports: NDArray[Any],
        chosen: NDArray[Any],
        chunks: NDArray[Any],
        tables: NDArray[Any],
        costs: NDArray[Any],
    ) -> None: ...
