"""The log-likelihood behind ``score``."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._solvers.coding import Pursuit


def mean_log_likelihood(
    X: Any,
    dictionary: NDArray[np.floating],
    pursuit: Pursuit,
    n_jobs: int | None,
    blocks: Any,
) -> float:
    """Code the rows of X, and give their mean log-likelihood."""
    raise NotImplementedError
