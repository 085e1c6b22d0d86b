"""Batches of rows that stand for the whole training set."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._problem import Problem
from .._rows import SLAB_ENTRIES, Units


class Batch(NamedTuple):
    """Rows whose loss, times `factor`, estimates that of all rows.

    `starts` bounds its blocks, or its single rows.
    """

    rows: NDArray[np.float64]
    starts: NDArray[np.intp]
    factor: float

    @property
    def blocks(self) -> NDArray[np.intp]:
        """Each row's block."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def joined(self, other: Batch, weight: float = 1.0) -> Batch:
        """Append another batch, whose squared errors are to count `weight` times."""
        rows = np.vstack([self.rows, other.rows * np.sqrt(weight)])
        starts = np.append(self.starts, other.starts[1:] + len(self.rows))
        return Batch(rows, starts, self.factor)


def is_scalable(problem: Problem) -> bool:
    """Tell whether scaling all rows scales their codes and changes nothing else."""
    return problem.loss._quadratic and (problem.compiled or problem.priced)


def is_weighted(problem: Problem) -> bool:
    """Tell whether each row can be scaled on its own, to give it a weight."""
    return problem.loss._quadratic and problem.compiled and not problem.by_block


class Sampler:
    """Draws systematically: at even steps along the rows' cumulative chances.

    Most of the error lies in the large rows. So where the problem allows, a row is drawn
    in proportion to its norm and divided by the norm's root, which keeps the squared
    error unbiased, and rows are brought to about unit size. `weights` say how much each
    row counts.
    """

    def __init__(
        self,
        take: Callable[[NDArray[np.intp]], NDArray[np.float64]],
        norms: NDArray[np.float64],
        problem: Problem,
        rng: np.random.Generator,
        blocks: NDArray[np.intp] | None = None,
        weights: NDArray[np.float64] | None = None,
    ) -> None:
        self.take, self.norms, self.rng = take, norms, rng
        self.units = units = Units.of(len(norms), blocks)
        self.even = weights is None
        self.weighted = is_weighted(problem) and bool(norms.any())
        self.scalable = is_scalable(problem) and bool(norms.any())
        chances = norms if self.weighted else np.ones(len(norms))
        if weights is not None:
            chances = chances * weights
        self.edges = np.cumsum(chances[units.rows(units.starts[:-1])])

    def draw(self, n_rows: int) -> Batch:
        """Draw about this many rows, or give all if there are no more than that."""
        return self._draw(n_rows, 1, shuffle=False)[0]

    def batches(self, n_rows: int, n_features: int, shuffle: bool) -> Iterator[Batch]:
        """Draw for ever. Several batches are fetched at once, and share no draw."""
        n_batches = min(-(-len(self.norms) // n_rows), 16)
        n_batches = max(1, min(n_batches, SLAB_ENTRIES // (n_rows * n_features)))
        while True:
            yield from self._draw(n_rows, n_batches, shuffle)

    def _draw(self, n_rows: int, n_batches: int, shuffle: bool) -> list[Batch]:
        units, total = self.units, self.edges[-1]
        if len(self.norms) <= n_rows and self.even:
            order = units.rows(np.arange(len(self.norms)))
            return [self._batch(self.take(order), self.norms[order], units.starts, 1.0)]

        size = max(1, n_rows * len(units) // len(self.norms))
        n_draws = size * n_batches
        points = (np.arange(n_draws) + self.rng.random()) * (total / n_draws)
        drawn = np.searchsorted(self.edges, np.clip(points, total * 1e-16, total))
        drawn = (
            self.rng.permutation(drawn)
            if shuffle
            else drawn.reshape(size, -1).T.ravel()
        )
        lengths = units.starts[drawn + 1] - units.starts[drawn]
        starts = np.append(0, np.cumsum(lengths))
        order = units.rows(
            np.repeat(units.starts[drawn] - starts[:-1], lengths)
            + np.arange(starts[-1])
        )
        rows, norms = self.take(order), self.norms[order]
        batches = []
        for first in range(0, n_draws, size):
            bounds = starts[first : first + size + 1]
            span = slice(bounds[0], bounds[-1])
            batches.append(
                self._batch(
                    rows[span], norms[span], bounds - bounds[0], total / size, True
                )
            )
        return batches

    def _batch(
        self,
        rows: NDArray[np.float64],
        norms: NDArray[np.float64],
        starts: NDArray[np.intp],
        factor: float,
        drawn: bool = False,
    ) -> Batch:
        if self.scalable and norms.any():
            scales = (
                1 / np.sqrt(norms) if drawn and self.weighted else np.ones(len(norms))
            )
            energy = np.mean((scales * norms) ** 2)
            rows *= (scales / np.sqrt(energy))[:, None]
            factor *= energy
        return Batch(rows, starts, factor)
