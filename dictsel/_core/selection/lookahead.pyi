from typing import Any

from numpy.typing import NDArray

from ..atoms import Chosen
from ..team import Task

class Lookahead(Task):
    def __init__(
        self,
        atoms: Chosen,
        X: NDArray[Any],
        counts: NDArray[Any],
        chunks: NDArray[Any],
        totals: NDArray[Any],
        losses: NDArray[Any],
        support: NDArray[Any],
    ) -> None: ...
