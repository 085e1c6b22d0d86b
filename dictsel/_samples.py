"""The rows that a job works on, with their blocks and the job's threads."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ._core.team import Team
from ._problem import Problem
from ._utils.rows import float_type, slabs, take
from ._utils.threads import threads

# The largest values whose fourth powers each float type can still sum.
FLOAT32_RANGE, FLOAT64_RANGE = 1e9, 1e70

_T = TypeVar("_T")


class Samples:
    """Rows on this machine. Those on a cluster override the methods that read them."""

    def __init__(
        self, X: Any, blocks: NDArray[np.intp] | None = None, n_jobs: int | None = None
    ) -> None:
        self.X, self.blocks, self.n_jobs = X, blocks, n_jobs
        self.shape: tuple[int, int] = X.shape
        self.dtype = float_type(X)
        self._team: Team | None = None

    @property
    def team(self) -> Team:
        """The threads at work, or else the caller alone."""
        return self._team or Team()

    @contextmanager
    def at_work(self, work: float) -> Iterator[Samples]:
        """Give these rows with threads for about `work` multiply-adds, if they have none."""
        if self._team is not None:
            yield self
            return
        busy = copy(self)
        with threads(self.n_jobs, work) as busy._team:
            yield busy

    def with_rows(self, X: Any, blocks: NDArray[np.intp] | None = None) -> Samples:
        """Give other rows, on this machine, with the same threads."""
        other = Samples(X, blocks, self.n_jobs)
        other._team = self._team
        return other

    def extent(self) -> Extent:
        """Find the range of the values."""
        return Extent.of(self.X)

    def norms(self) -> NDArray[np.float64]:
        """Compute each row's norm, over its observed entries."""
        squares = np.empty(self.shape[0])
        for slab in slabs(self.X):
            rows = take(self.X, slab, np.float64)
            squares[slab] = np.einsum("ij,ij->i", rows, rows)
            if np.isnan(squares[slab]).any():
                squares[slab] = np.nansum(rows * rows, axis=1)
        return np.sqrt(squares)

    def take(self, indices: NDArray[np.intp]) -> NDArray[np.float64]:
        """Copy some rows."""
        return take(self.X, indices, np.float64)

    def map(self, function: Callable[..., _T], *arguments: Any) -> list[_T]:
        """Call a function on each part of the rows, where that part lives."""
        return [function(self, *arguments)]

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
                "X contains NaN. Set allow_missing=True to treat NaN as a missing entry."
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

    def working_type(self, X: Any) -> np.dtype[Any]:
        """Give X's float type, unless its squares would leave the range of float32."""
        return (
            float_type(X)
            if 1 / FLOAT32_RANGE < self.largest < FLOAT32_RANGE
            else np.dtype(np.float64)
        )
