"""The rows and shards of all workers, presented to a fit as one."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._samples import Extent, Samples, check_weights
from .._selection.shards.base import Report
from .cluster import Cluster

# The multiply-adds of a tenth of a second, beside which a call to the workers is short.
SENT_WORK = 4e9


class ClusterSamples(Samples):
    """Rows that stay on the workers. Its `X` has only their shape and type."""

    def __init__(
        self, cluster: Cluster, n_jobs: int | None, weights: Any = None
    ) -> None:
        shape = (sum(cluster.sizes), cluster.n_features)
        super().__init__(
            SimpleNamespace(shape=shape, dtype=cluster.dtype),
            None,
            n_jobs,
            check_weights(weights, shape[0], None),
        )
        if self.weights is not None:
            cluster.weigh(self.weights)
        self.cluster = cluster
        self.starts = np.cumsum([0, *cluster.sizes])
        # For each block: the part that holds it, and the row at which it starts there.
        self.owners, self.offsets = np.zeros((2, len(cluster.sizes)), np.intp)
        for number, member in enumerate(cluster.members):
            sizes = np.diff(self.starts)[member.blocks]
            self.owners[member.blocks] = number
            self.offsets[member.blocks] = np.cumsum(sizes) - sizes

    def in_order(self, by_part: list[NDArray[Any]]) -> NDArray[Any]:
        """Join arrays with an entry for each row of a part, in the order of X."""
        places = zip(self.owners, self.offsets, self.cluster.sizes, strict=True)
        return np.concatenate([by_part[i][at : at + size] for i, at, size in places])

    def extent(self) -> Extent:
        """Find the range of the values."""
        return Extent.join(self.map(Samples.extent))

    def norms(self) -> NDArray[np.float64]:
        """Compute each row's norm, over its observed entries."""
        return self.in_order(self.map(Samples.norms))

    def _locate(
        self, indices: NDArray[np.intp]
    ) -> tuple[list[NDArray[np.intp]], NDArray[np.intp]]:
        """Give the positions of each part's rows among these, and their places in the parts."""
        blocks = np.searchsorted(self.starts, indices, side="right") - 1
        parts = range(len(self.cluster.members))
        owned = [np.flatnonzero(self.owners[blocks] == part) for part in parts]
        return owned, indices - self.starts[blocks] + self.offsets[blocks]

    def take(self, indices: NDArray[np.intp]) -> NDArray[np.float64]:
        """Fetch some rows."""
        owned, inside = self._locate(indices)
        fetched = self.cluster.call_each("take", [inside[at] for at in owned])
        out = np.empty((len(indices), self.shape[1]))
        for at, rows in zip(owned, fetched, strict=True):
            out[at] = rows
        return out

    def repays_sending(self, work: float) -> bool:
        """Tell whether the job dwarfs a round trip, and several workers can share it."""
        return work >= SENT_WORK and len(self.cluster.members) > 1

    def map_rows(
        self, function: Callable[..., Any], indices: NDArray[np.intp], *arguments: Any
    ) -> list[tuple[NDArray[np.intp], Any]]:
        """Call a function on each worker that has some of these rows."""
        owned, inside = self._locate(indices)
        calls = [(function, inside[at], *arguments) for at in owned]
        results = self.cluster.call_each("apply_to_rows", calls)
        return [pair for pair in zip(owned, results, strict=True) if len(pair[0])]

    def map(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """Call a function on each worker's rows."""
        return self.cluster.call("apply", function, *arguments)

    @contextmanager
    def shards(self, make: Callable[[Samples], Any], work: float) -> Iterator[Any]:
        """Give empty supports for all rows. After an error, the cluster frees them."""
        self.cluster.call("open_shard", make, work / self.shape[0], record=True)
        yield ClusterShards(self)
        self.cluster.journal.clear()
        self.cluster.call("close_shard")


class ClusterShards:
    """Adds up the workers' shards, in the order of their first rows."""

    def __init__(self, samples: ClusterSamples) -> None:
        self.samples = samples
        self.n_rows, self.n_blocks = samples.shape[0], float(samples.counts.sum())

    def _ask(self, *call: Any) -> list[Any]:
        return self.samples.cluster.call("ask_shard", *call)

    def _change(self, *call: Any) -> Report:
        reports = self.samples.cluster.call("ask_shard", *call, record=True)
        sums: list[Any] = [sum(field) for field in zip(*reports, strict=True)]
        return Report(*sums)

    def recount(self, smoothness: float) -> Report:
        """Count the totals for Replacement OMP's M, and from now on keep them."""
        return self._change("recount", smoothness)

    def use_exact_gains(self, exact: bool) -> Report:
        """Change to Replacement Greedy's gains, or back."""
        return self._change("use_exact_gains", exact)

    def sharpen(self) -> Report:
        """Count the totals again, if that would bring them closer to the gains."""
        return self._change("sharpen")

    def evaluate(self, atom: int) -> float:
        """Compute one candidate's gain afresh."""
        return sum(self._ask("evaluate", atom))

    def commit(self, atom: int, mean_error: float) -> Report:
        """Let the samples take an atom."""
        return self._change("commit", atom, mean_error)

    def scatter(self) -> NDArray[np.float64]:
        """Compute X' X."""
        return np.sum(self._ask("scatter"), axis=0)

    def supports(self) -> NDArray[np.integer]:
        """Give each row's atoms with a weight, padded with -1."""
        return self.samples.in_order(self._ask("supports"))

    def usage(self) -> NDArray[np.intp]:
        """Count the samples that use each candidate."""
        return np.sum(self._ask("usage"), axis=0)
