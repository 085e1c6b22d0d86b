"""What the solvers ask of shards."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ..._problem import Problem


@dataclass(frozen=True)
class Contest:
    """A selection among unit `candidates`, computed in `dtype`.

    `guarded` says that no change may raise the loss. `atom_ids` are the numbers by which
    the constraint knows the candidates, if not their positions.
    """

    candidates: NDArray[np.float64]
    n_components: int
    problem: Problem
    method: str
    dtype: np.dtype[Any]
    guarded: bool = False
    atom_ids: NDArray[np.intp] | None = None

    @property
    def ids(self) -> NDArray[np.intp]:
        """The numbers by which the constraint knows the candidates."""
        return (
            np.arange(len(self.candidates)) if self.atom_ids is None else self.atom_ids
        )

    @property
    def capacity(self) -> int:
        """The most atoms that one sample can have."""
        return self.problem.capacity(self.n_components, self.candidates.shape[1])

    @property
    def exact(self) -> bool:
        """Whether gains are exact."""
        return self.method == "replacement_greedy"

    @property
    def keeps_inverses(self) -> bool:
        """Whether weights are updated through each support's inverse Gram matrix."""
        problem = self.problem
        return problem.least_squares and problem.by_sample and "sds" not in self.method

    @property
    def normalised(self) -> bool:
        """Whether estimated gains allow for the part of an atom in a support's span."""
        return self.guarded and self.keeps_inverses

    @property
    def shares_opening(self) -> bool:
        """Whether all samples take each of the first `capacity` atoms."""
        plain = self.problem.constraint is None or self.problem.by_block
        return plain and self.keeps_inverses

    @property
    def tight(self) -> bool:
        """Whether the totals are the gains themselves, and not upper bounds on them."""
        return self.problem.compiled and not (self.exact and self.problem.positive)


class Report(NamedTuple):
    """Sums over samples, which add up across shards.

    `totals` holds each candidate's gain, as twice a fall in the loss, to within `slack`.
    """

    totals: NDArray[np.float64]
    slack: float
    loss: float


class Shards(Protocol):
    """One shard, or several that act as one. An index goes in, and a `Report` comes out.

    Only a task that shares its opening may commit atoms before the first `recount`. That
    costs nothing, and the reports mean nothing until then.
    """

    n_rows: int
    n_blocks: int

    def recount(self, smoothness: float) -> Report:
        """Count the totals for Replacement OMP's M, and from now on keep them."""

    def sharpen(self) -> Report:
        """Count the totals again, if that would bring them closer to the gains."""

    def evaluate(self, atom: int) -> float:
        """Compute one candidate's gain afresh."""

    def commit(self, atom: int, mean_error: float) -> Report:
        """Let the samples take an atom. The mean is over the units of all shards."""

    def scatter(self) -> NDArray[np.float64]:
        """Compute X' X. Only a task that shares its opening asks, before any commit."""

    def supports(self) -> NDArray[np.integer]:
        """Give each row's atoms with a weight, padded with -1."""

    def usage(self) -> NDArray[np.intp]:
        """Count the samples that use each candidate."""
