"""What stays fixed from round to round of a selection, and what comes of it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._problem import Problem
from .._samples import Samples
from .._utils.atoms import first_duplicates
from .method import Method


class Selection(NamedTuple):
    """The chosen candidates, the loss after each, and every round's gains."""

    indices: NDArray[np.intp]
    errors: NDArray[np.float64]
    scores: NDArray[np.float64]


@dataclass(frozen=True)
class Plan:
    """A selection among unit `candidates`, computed in `dtype`.

    `ids` are the numbers by which the constraint knows the candidates. `distinct` marks the
    non-zero ones that repeat no earlier one.
    """

    candidates: NDArray[np.float64]
    n_components: int
    problem: Problem
    method: Method
    dtype: np.dtype[Any]
    ids: NDArray[np.intp]
    distinct: NDArray[np.bool_]
    initial_smoothness: float

    @classmethod
    def of(
        cls,
        candidates: NDArray[np.float64],
        n_components: int,
        problem: Problem,
        method: Method,
        dtype: DTypeLike,
        ids: NDArray[np.intp] | None = None,
    ) -> Plan:
        """Find the distinct candidates, and M."""
        positions = np.arange(len(candidates))
        first = first_duplicates(candidates, signed=problem.positive)
        distinct = candidates.any(axis=1) & (first == positions)
        ids = positions if ids is None else ids
        M = method.smoothness(candidates[distinct], problem)
        return cls(
            candidates, n_components, problem, method, np.dtype(dtype), ids, distinct, M
        )

    @property
    def capacity(self) -> int:
        """The most atoms that one sample can have."""
        return self.problem.capacity(self.n_components, self.candidates.shape[1])

    def shard(self, samples: Samples) -> Any:
        """Set up empty supports for some rows."""
        return self.method.shard(self.problem)(samples, self)

    def smoothness(self, index: int) -> float:
        """Give M for a round, counted from 0."""
        return self.initial_smoothness / self.method.decay(index)

    @property
    def n_rounds(self) -> int:
        """The components that distinct candidates can fill."""
        return min(self.n_components, int(self.distinct.sum()))

    def selection(
        self, chosen: list[int], errors: list[float], scores: NDArray[np.float64]
    ) -> Selection:
        """Fill up with duplicates, if there are fewer distinct atoms than components."""
        if n_missing := self.n_components - len(chosen):
            duplicates = self.candidates.any(axis=1) & ~self.distinct
            chosen = chosen + np.flatnonzero(duplicates)[:n_missing].tolist()
            errors = errors + errors[-1:] * n_missing
        return Selection(np.array(chosen, np.intp), np.array(errors), scores)
