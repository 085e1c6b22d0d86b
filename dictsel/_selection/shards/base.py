"""What the round loops ask of shards."""

from __future__ import annotations

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray


class Report(NamedTuple):
    """Sums over samples, which add up across shards.

    `totals` holds each candidate's gain, as twice a fall in the loss, to within `slack`.
    """

    totals: NDArray[np.float64]
    slack: float
    loss: float


class Shards(Protocol):
    """One shard, or several that act as one. An index goes in, and a `Report` comes out.

    Only a plan that shares its opening may commit atoms before the first `recount`. That
    costs nothing, and the reports mean nothing until then.
    """

    n_rows: int
    n_blocks: float  # Counted by their weights.

    def recount(self, smoothness: float) -> Report:
        """Count the totals for Replacement OMP's M, and from now on keep them."""

    def use_exact_gains(self, exact: bool) -> Report:
        """Change to Replacement Greedy's gains. It may be undone before the next commit."""

    def sharpen(self) -> Report:
        """Count the totals again, if that would bring them closer to the gains."""

    def evaluate(self, atom: int) -> float:
        """Compute one candidate's gain afresh."""

    def commit(self, atom: int, mean_error: float) -> Report:
        """Let the samples take an atom. The mean is over the blocks of all shards."""

    def scatter(self) -> NDArray[np.float64]:
        """Compute X' X. Only a plan that shares its opening asks, before any commit."""

    def supports(self) -> NDArray[np.integer]:
        """Give each row's atoms with a weight, padded with -1."""

    def usage(self) -> NDArray[np.intp]:
        """Count the samples that use each candidate."""
