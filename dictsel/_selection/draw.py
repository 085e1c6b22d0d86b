"""A weighted sample of a stream's rows, by priority sampling.

A row's priority is its weight times its size, over a uniform number that follows from its
place in the stream. Those above any threshold are a fair sample, however the stream was cut,
if each counts for at least the threshold over its size.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import murmurhash3_32

from .._problem import Problem
from .._samples import Held, Samples
from .._utils.rows import take


@dataclass(frozen=True)
class Draw:
    """Rows whose weights stand for all rows, with their `numbers` in the stream.

    The rows of a block share a size and a priority, so they come and go together.
    """

    held: Held
    numbers: NDArray[np.intp]
    sizes: NDArray[np.float64]
    priorities: NDArray[np.float64]

    @classmethod
    def none(cls, like: Held) -> Draw:
        """Hold no rows."""
        held = like.part(slice(0))
        return cls(held, held.blocks, held.weights, held.weights)

    def discounted(self, factor: float) -> Draw:
        """Give the same rows, counting for less."""
        held = self.held._replace(weights=factor * self.held.weights)
        return replace(self, held=held, priorities=factor * self.priorities)

    def joined_by(
        self,
        samples: Samples,
        numbers: NDArray[np.intp],
        problem: Problem,
        seed: int,
        n_rows: int,
    ) -> Draw:
        """Offer a batch, and keep at most so many rows, or else one block."""
        sizes, blocks, counts = _sizes(samples, problem), numbers, samples.counts
        if samples.blocks is not None:
            blocks = numbers[0] + samples.blocks - samples.blocks.min()
        hashed = murmurhash3_32((blocks % 2**31).astype(np.int32), seed, positive=True)
        priorities = counts * sizes * (2**32 / (hashed + 0.5))
        threshold = _threshold(np.append(self.priorities, priorities), n_rows)
        new = np.flatnonzero(priorities > threshold)
        new = new[np.argsort(blocks[new], kind="stable")]
        rows = Held(take(samples.X, new, samples.dtype), blocks[new], counts[new])
        return Draw(
            self.held.joined(rows),
            np.append(self.numbers, numbers[new]),
            np.append(self.sizes, sizes[new]),
            np.append(self.priorities, priorities[new]),
        ).above(threshold)

    def above(self, threshold: float) -> Draw:
        """Keep the rows of a higher priority, and let them stand for the others."""
        stay = self.priorities > threshold
        at = slice(None) if stay.all() else stay
        (rows, blocks, weights), sizes = self.held, self.sizes[at]
        held = Held(rows[at], blocks[at], np.maximum(weights[at], threshold / sizes))
        return Draw(held, self.numbers[at], sizes, self.priorities[at])

    def within(self, numbers: NDArray[np.intp]) -> Draw:
        """Give the largest fair sample that has no rows but these, and zero ones."""
        others = ~np.isin(self.numbers, numbers) & self.held.rows.any(axis=1)
        return self.above(self.priorities[others].max(initial=0.0))


def _sizes(samples: Samples, problem: Problem) -> NDArray[np.float64]:
    """Give each row the norm of its block where the loss follows that, and else 1."""
    plain = problem.loss._quadratic and problem.coupling.independent
    if not plain or problem.fractions:
        return np.ones(samples.shape[0])
    norms = samples.norms()
    if samples.blocks is None:
        return norms
    blocks = samples.blocks - samples.blocks.min()
    return np.sqrt(np.bincount(blocks, norms**2))[blocks]


def _threshold(priorities: NDArray[np.float64], n_rows: int) -> float:
    """Give the priority above which at most so many lie, or else only the highest."""
    if len(priorities) <= n_rows:
        return 0.0
    lower = priorities[priorities < priorities.max()].max(initial=0.0)
    return float(min(np.partition(priorities, -n_rows - 1)[-n_rows - 1], lower))
