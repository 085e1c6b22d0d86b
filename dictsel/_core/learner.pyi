from collections.abc import Callable
from typing import Any

from numpy.typing import DTypeLike, NDArray

from .coding.moving import MovingCoder
from .team import Team

class Learner:
    atoms: NDArray[Any]
    average: NDArray[Any]
    ages: NDArray[Any]
    masses: NDArray[Any]
    losses: NDArray[Any]
    priors: NDArray[Any]
    def __init__(
        self,
        places: tuple[NDArray[Any], NDArray[Any], NDArray[Any]],
        statistics: tuple[NDArray[Any], NDArray[Any], NDArray[Any]],
        dtype: DTypeLike,
        team: Team,
        coder: MovingCoder | Callable[..., Any] | None,
        *,
        unit: float,
        n_spares: int,
        n_kept: int,
        positive_code: bool,
        positive_dict: bool,
        gram_bytes: float,
        least_news: float,
        firm_weight: float,
        past_share: float,
        turn: int,
        shared_capacity: int = 0,
    ) -> None: ...
    def run(self, batches: Any, steps: list[Any], first: int = 0) -> None: ...
    def measure(self, batches: Any, step: Any) -> tuple[float, float]: ...
