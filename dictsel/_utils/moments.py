"""Sums the squares about each feature's mean, a slab of rows at a time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class Moments:
    """The count and mean of each feature's known entries, and their total `scatter`.

    Each slab is centred on its own mean, so a large offset cancels nothing.
    """

    def __init__(self, n_features: int) -> None:
        self.counts, self.means = np.zeros((2, n_features))
        # Means are measured from a value of the feature, so that a constant has none.
        self.origin = np.full(n_features, np.nan)
        self.scatter = 0.0

    def add(self, rows: NDArray[Any]) -> None:
        """Take in more rows, in which NaN is missing."""
        self.origin = np.where(self.counts > 0, self.origin, np.fmin.reduce(rows))
        rows = rows - self.origin
        counts = np.count_nonzero(rows == rows, axis=0)
        means = np.nansum(rows, axis=0) / np.maximum(counts, 1)
        share, shift = counts / np.maximum(self.counts + counts, 1), means - self.means
        self.scatter += np.nansum((rows - means) ** 2) + shift**2 @ (
            self.counts * share
        )
        self.means += share * shift
        self.counts += counts
