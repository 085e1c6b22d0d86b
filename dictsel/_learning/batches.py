"""Batches that stand for all rows. Fits, streams and Dask differ only in their `Source`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core.draws import deal
from .._samples import Samples
from .._utils.arrays import is_float_matrix
from .._utils.rows import SLAB_ENTRIES, Blocks
from .objective import Objective


class Batches(NamedTuple):
    """Batch b is the `rows` at ``indices[bounds[b]:bounds[b + 1]]``.

    Under the `weights`, its sum estimates the mean over all rows. `heads` marks the first row
    of each block, if there are blocks. With `rows`, `origins` are the places that were drawn.
    """

    rows: Any
    indices: NDArray[np.intp]
    weights: NDArray[np.float64]
    bounds: NDArray[np.intp]
    heads: NDArray[np.bool_] | None = None
    origins: NDArray[np.intp] | None = None

    def part(self, first: int, stop: int) -> Batches:
        """Give some of the batches."""
        span, bounds = (
            slice(self.bounds[first], self.bounds[stop]),
            self.bounds[first : stop + 1],
        )
        heads = None if self.heads is None else self.heads[span]
        return Batches(
            self.rows, self.indices[span], self.weights[span], bounds - bounds[0], heads
        )

    def joined(self, other: Batches) -> tuple[Batches, NDArray[np.intp]]:
        """Give each batch the other's draws too, and their places. Both count alike."""
        numbers = np.tile(np.arange(len(self.bounds) - 1), 2)
        sizes = np.append(np.diff(self.bounds), np.diff(other.bounds))
        order = np.argsort(numbers.repeat(sizes), kind="stable")
        heads = None
        if self.heads is not None and other.heads is not None:
            heads = np.append(self.heads, other.heads)[order]
        both = Batches(
            self.rows,
            np.append(self.indices, other.indices)[order],
            np.append(self.weights, other.weights)[order] / 2,
            self.bounds + other.bounds,
            heads,
        )
        return both, np.flatnonzero(order >= len(self.indices))


class Source:
    """Draws rows, or whole blocks, by their weight times their norm.

    Most of the error lies in the large rows, so they are drawn more often, and count less each
    time. One that is so large that it would be drawn twice is in every batch once, at its true
    weight. So outliers neither crowd out the other rows, nor upset the atoms by coming and
    going. In a stream, the atoms have also learnt from `n_gone` rows that are no longer held.
    """

    def __init__(
        self,
        samples: Samples,
        norms: NDArray[np.float64],
        objective: Objective,
        rng: np.random.Generator,
        n_gone: float = 0,
    ) -> None:
        self.samples, self.rng, self.n_rows = samples, rng, len(norms)
        self.n_seen = self.n_rows + n_gone
        counts = samples.counts
        self.total = float(counts.sum())
        self.shares = counts / self.total
        self.size = float(np.sqrt(np.einsum("i,i,i", self.shares, norms, norms)))
        self.chances = self.shares * importances(norms, self.shares, objective)
        self.blocks = None
        if samples.blocks is not None:
            self.blocks = blocks = Blocks.of(len(norms), samples.blocks)
            by_block = self.chances[blocks.rows(slice(None))]
            self.chances = np.add.reduceat(by_block, blocks.starts[:-1])
            self.shares = self.shares[blocks.rows(blocks.starts[:-1])]

    @contextmanager
    def at_work(self, work: float) -> Iterator[Source]:
        """Give these rows with threads for about `work` multiply-adds."""
        busy = copy(self)
        with self.samples.at_work(work) as busy.samples:
            yield busy

    def draw(self, n_rows: int, n_batches: int = 1, shuffle: bool = True) -> Batches:
        """Draw batches of about so many rows. A batch has all rows if there are no more."""
        n_draws = max(1.0, n_rows * len(self.chances) / self.n_rows)
        offsets = self.rng.random(1 + int(min(n_draws, len(self.chances))) * shuffle)
        drawn, weights, bounds = deal(
            self.chances, self.shares, n_draws, n_batches, offsets
        )
        if self.blocks is None:
            return Batches(None, drawn, weights, bounds)
        indices, starts = self.blocks.members(drawn)
        heads = np.zeros(len(indices), np.bool_)
        heads[starts[:-1]] = True
        return Batches(
            None, indices, weights.repeat(np.diff(starts)), starts[bounds], heads
        )

    def in_rounds(self, n_rows: int, length: int, shuffle: bool) -> Iterator[Batches]:
        """Draw runs of batches for ever: several at once, since a draw reads every chance."""
        n_batches = length * max(1, self.n_rows // (2 * length * n_rows))
        while True:
            drawn = self.draw(n_rows, n_batches, shuffle)
            for first in range(0, n_batches, length):
                yield drawn.part(first, first + length)

    def fetched(self, batches: Batches) -> Iterator[Batches]:
        """Give the batches with their rows, in runs that take little memory.

        The core reads a float array in place.
        """
        X, bounds = self.samples.X, batches.bounds
        if isinstance(X, np.ndarray) and is_float_matrix(X := np.asarray(X)):
            if X.flags.c_contiguous and X.flags.aligned:
                yield batches._replace(rows=X, origins=batches.indices)
                return
        n_batches, entries = len(bounds) - 1, X.shape[1] * min(bounds[-1], self.n_rows)
        run = max(1, n_batches * 2 * SLAB_ENTRIES // entries)
        for first, stop in pairwise([*range(0, n_batches, run), n_batches]):
            part = batches.part(first, stop)
            distinct, places = np.unique(part.indices, return_inverse=True)
            rows = self.samples.take(distinct)
            yield part._replace(rows=rows, indices=places, origins=part.indices)

    def sample(self, n_rows: int) -> Batches:
        """Give one batch with its rows."""
        return next(self.fetched(self.draw(n_rows)))

    def weighted_sample(self, n_rows: int) -> Samples:
        """Give one batch as samples, whose weights add up to about those of all rows."""
        batch = self.sample(n_rows)
        blocks = None if batch.heads is None else np.cumsum(batch.heads) - 1
        weights = batch.weights * self.total
        return self.samples.with_rows(batch.rows[batch.indices], blocks, weights)


def importances(
    norms: NDArray[np.float64], shares: NDArray[np.float64], objective: Objective
) -> NDArray[np.float64]:
    """Give how often to draw each row, for its weight. All get a part, beside huge ones."""
    mean = float(np.einsum("i,i", shares, norms))
    if not (objective.follows_norms and mean):
        return np.ones(len(norms))
    return np.asarray(norms / mean + objective.settings.even_share)
