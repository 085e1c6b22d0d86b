from typing import Any

import numpy as np
from numpy.typing import NDArray

from .team import Team

MARGIN: int

def add_estimates(
    team: Team,
    layout: Any,
    groups: Any,
    guide: NDArray[Any],
    pilot: NDArray[Any],
    noisy: NDArray[Any],
    variances: NDArray[np.float64],
    shares: NDArray[Any] | None,
    total: NDArray[Any],
    weight: NDArray[Any],
) -> None: ...
