"""The log-likelihood behind ``score``."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln

from ._rows import slabs, take
from ._solvers.coding import Pursuit
from ._transform import pursue


def mean_log_likelihood(
    X: Any,
    dictionary: NDArray[np.floating],
    pursuit: Pursuit,
    n_jobs: int | None,
    blocks: Any,
) -> float:
    """Code the rows of X, and give their mean log-likelihood."""
    codes, losses = pursue(X, dictionary, pursuit, n_jobs, blocks=blocks)
    (n, d), k, sizes = X.shape, len(dictionary), np.diff(codes.indptr)
    naming = gammaln(k + 1) - gammaln(sizes + 1) - gammaln(k - sizes + 1)
    if not pursuit.problem.loss._quadratic:
        return -float(np.mean(losses + naming))
    energy = sum(np.nansum(take(X, slab, np.float64) ** 2) for slab in slabs(X))
    floor = 1e-12 * energy / (n * d) or 1.0
    residual, used = 2 * losses.sum(), sizes.sum()
    total = naming.sum()
    for part, count in (residual, n * d - used), (energy - residual, used):
        total += count / 2 * np.log(2 * np.pi * np.e * max(part / max(count, 1), floor))
    return -float(total / n)
