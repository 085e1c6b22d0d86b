"""The rows that a job works on, with their blocks and the job's threads."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from numbers import Real
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse
from sklearn.utils import check_array

from ._core.team import Team
from ._problem import Problem
from ._utils.arrays import explained
from ._utils.rows import float_type, row_norms, slabs, take
from ._utils.threads import threads

# The largest values whose fourth powers each float type can still sum.
FLOAT32_RANGE, FLOAT64_RANGE = 1e9, 1e70
WEIGHT_RANGE = 1e12  # Sample weights within it keep those sums in range.

_T = TypeVar("_T")


class Samples:
    """Rows on this machine. Those on a cluster override the methods that read them.

    A row counts as many times as its entry of `weights`, or else once.
    """

    def __init__(
        self,
        X: Any,
        blocks: NDArray[np.intp] | None = None,
        n_jobs: int | None = None,
        weights: NDArray[np.float64] | None = None,
    ) -> None:
        self.X, self.blocks, self.n_jobs = X, blocks, n_jobs
        self.weights = None if weights is None or (weights == 1).all() else weights
        self.shape: tuple[int, int] = X.shape
        self.dtype = float_type(X)
        self._team: Team | None = None

    @staticmethod
    def on(team: Team, X: Any) -> Samples:
        """Give rows with threads that are at work already."""
        samples = Samples(X)
        samples._team = team
        return samples

    @property
    def team(self) -> Team:
        """The threads at work, or else the caller alone."""
        return self._team or Team()

    @contextmanager
    def at_work(self, work: float, calls_blas: bool = True) -> Iterator[Samples]:
        """Give these rows with threads for about `work` multiply-adds, if they have none."""
        if self._team is not None:
            yield self
            return
        busy = copy(self)
        with threads(self.n_jobs, work, calls_blas) as busy._team:
            yield busy

    @property
    def counts(self) -> NDArray[np.float64]:
        """How many times each row counts."""
        return np.ones(self.shape[0]) if self.weights is None else self.weights

    def evenly(self, n_rows: int) -> NDArray[np.intp]:
        """Give about this many rows at most, at even steps, as if repeated by their weights."""
        counts = self.counts
        ends = np.cumsum(counts * max(1, np.count_nonzero(counts) / counts.sum()))
        steps = np.arange(0, ends[-1], 1 + ends[-1] // n_rows)
        return np.searchsorted(ends[:-1], steps, side="right")

    def unweighted(self, n_rows: int) -> Samples:
        """Give these rows, or if they have weights up to so many that stand for them."""
        if self.weights is None:
            return self
        return self.with_rows(take(self.X, self.evenly(n_rows), self.dtype))

    def with_rows(
        self,
        X: Any,
        blocks: NDArray[np.intp] | None = None,
        weights: NDArray[np.float64] | None = None,
    ) -> Samples:
        """Give other rows, on this machine, with the same threads."""
        other = Samples(X, blocks, self.n_jobs, weights)
        other._team = self._team
        return other

    def extent(self) -> Extent:
        """Find the range of the values."""
        return Extent.of(self.X)

    def norms(self) -> NDArray[np.float64]:
        """Compute each row's norm, over its observed entries."""
        norms = np.empty(self.shape[0])
        for slab in slabs(self.X):
            norms[slab] = row_norms(take(self.X, slab, self.dtype))
        return norms

    def take(self, indices: NDArray[np.intp]) -> NDArray[np.float64]:
        """Copy some rows."""
        return take(self.X, indices, np.float64)

    def map(self, function: Callable[..., _T], *arguments: Any) -> list[_T]:
        """Call a function on each part of the rows, where that part lives."""
        return [function(self, *arguments)]

    def repays_sending(self, work: float) -> bool:
        """Tell whether a job of so many multiply-adds is better done where the rows live."""
        return False

    def map_rows(
        self, function: Callable[..., _T], indices: NDArray[np.intp], *arguments: Any
    ) -> list[tuple[NDArray[np.intp], _T]]:
        """Call a function on each part that has some of these rows, and their places in it.

        Each result comes with the positions of its rows among the `indices`.
        """
        return [(np.arange(len(indices)), function(self, indices, *arguments))]

    @contextmanager
    def shards(self, make: Callable[[Samples], _T], work: float) -> Iterator[_T]:
        """Make a shard of each part of the rows, and give them as one."""
        with self.at_work(work) as samples:
            yield make(samples)


class Extent(NamedTuple):
    """The least and greatest values of X, and whether it holds NaN."""

    low: float
    high: float
    missing: bool

    @classmethod
    def of(cls, X: Any) -> Extent:
        """Read X once."""
        if X.dtype.kind == "c":
            return cls.join([cls.of(X.real), cls.of(X.imag)])
        parts = []
        if sparse.issparse(X):
            if X.nnz < X.shape[0] * X.shape[1]:
                parts.append(cls(0.0, 0.0, False))
            X = X.data[:, None]
        for slab in slabs(X):
            rows = X[slab]
            low, high = float(rows.min()), float(rows.max())
            if missing := bool(np.isnan(low)):
                low = float(np.fmin.reduce(rows, axis=None, initial=np.inf))
                high = float(np.fmax.reduce(rows, axis=None, initial=-np.inf))
            parts.append(cls(low, high, missing))
        return cls.join(parts)

    @classmethod
    def join(cls, parts: list[Extent]) -> Extent:
        """Give the extent of several parts of X together."""
        lows, highs, missing = zip(*parts, strict=True)
        return cls(min(lows), max(highs), any(missing))

    @property
    def largest(self) -> float:
        """The largest absolute value."""
        return max(-self.low, self.high, 0.0)

    def check(self, problem: Problem, *, any_size: bool = False) -> None:
        """Refuse values that the problem cannot take.

        `any_size` is for work that sums no powers of the values.
        """
        if self.missing and not problem.missing:
            raise ValueError(
                "X contains NaN. Set allow_missing=True to treat NaN as a missing entry. "
                "A masked entry of a masked array counts as NaN."
            )
        if self.largest == np.inf:
            raise ValueError("X contains infinity. Replace it, or drop those rows.")
        if not any_size and (
            self.largest > FLOAT64_RANGE or 0 < self.largest < 1 / FLOAT64_RANGE
        ):
            raise ValueError(
                f"The largest value in X is {self.largest:g}, which is too far from 1 to "
                "sum its powers in float64. Rescale X."
            )
        problem.loss._check_range(self.low, self.high)

    def working_type(self, samples: Samples) -> np.dtype[Any]:
        """Give the samples' float type, unless their squares would leave float32's range."""
        sizes = self.largest, self.largest * np.sqrt(samples.counts.max())
        fits = 1 / FLOAT32_RANGE < min(sizes) and max(sizes) < FLOAT32_RANGE
        return samples.dtype if fits else np.dtype(np.float64)


def check_weights(
    weights: Any, n_rows: int, blocks: NDArray[np.intp] | None
) -> NDArray[np.float64] | None:
    """Give ``sample_weight`` as one finite, non-negative number for each row."""
    if weights is None:
        return None
    with explained("sample_weight must hold a finite number for each row."):
        values = np.full(n_rows, weights) if isinstance(weights, Real) else weights
        values = check_array(values, ensure_2d=False, dtype=np.float64, order="C")
    if values.shape != (n_rows,) or np.ma.is_masked(weights):
        raise ValueError(
            f"sample_weight must hold one number, not masked, for each of the {n_rows} rows "
            f"of X. Its shape is {values.shape}."
        )
    if values.min() < 0:
        raise ValueError(
            "Negative values in sample_weight have no meaning. Use 0 to drop a row."
        )
    if not 1 / WEIGHT_RANGE < values.max() < WEIGHT_RANGE:
        raise ValueError(
            f"The largest sample_weight is {values.max():g}. The weights must not all be "
            "zero, or very far from 1. Rescale them."
        )
    if blocks is not None:
        by_block = np.empty(blocks.max() + 1)
        by_block[blocks] = values
        if (by_block[blocks] != values).any():
            raise ValueError(
                "sample_weight must be the same throughout a block, which counts as a whole."
            )
    return values


class Held(NamedTuple):
    """Dense rows that a stream holds, with block numbers that never fall, and weights."""

    rows: NDArray[np.floating]
    blocks: NDArray[np.intp]
    weights: NDArray[np.float64]

    @classmethod
    def none(cls, n_features: int, dtype: DTypeLike) -> Held:
        """Hold no rows."""
        return cls(np.zeros((0, n_features), dtype), np.zeros(0, np.intp), np.zeros(0))

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return len(self.rows)

    def part(self, index: Any) -> Held:
        """Give a copy of some rows."""
        return Held(
            self.rows[index].copy(),
            self.blocks[index].copy(),
            self.weights[index].copy(),
        )

    def view(self, span: slice) -> Held:
        """Give a run of the rows, with no copy."""
        return Held(self.rows[span], self.blocks[span], self.weights[span])

    def joined(self, *others: Held) -> Held:
        """Give these rows and then the others."""
        rows, blocks, weights = map(np.concatenate, zip(self, *others, strict=True))
        return Held(rows, blocks, weights)

    def whole_blocks(self, n_rows: int) -> int:
        """Give the fewest leading rows, from `n_rows` up, that split no block."""
        return int(np.searchsorted(self.blocks, self.blocks[n_rows - 1], side="right"))

    def as_samples(self, like: Samples, problem: Problem) -> Samples:
        """Give the rows with the threads of other samples."""
        return like.with_rows(
            self.rows, problem.coupling.blocks(self.blocks), self.weights
        )


def n_repeated(weights: NDArray[np.float64]) -> float:
    """Count rows as a stream does: a whole weight as so many rows, and a small one as one."""
    return float(np.maximum(weights, weights > 0).sum())
