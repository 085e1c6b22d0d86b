"""What stays fixed from round to round of a selection, and what comes of it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._problem import Problem
from .._samples import Samples
from .._utils.atoms import first_duplicates, unit_rows
from .._utils.rows import take
from .lift import Lift
from .method import Method

# Candidates are crowded if a quarter of them have less than this squared norm outside a
# typical span. On the panel, the default rule's estimate was level with exact gains above it.
CROWDED = 0.2
CROWDED_FOR_FLOAT32 = 0.02  # Below this, float32 has too few digits of that norm left.


class Selection(NamedTuple):
    """The chosen candidates, the loss after each, and every round's gains."""

    indices: NDArray[np.intp]
    errors: NDArray[np.float64]
    scores: NDArray[np.float64]


@dataclass(frozen=True)
class Plan:
    """A selection among unit `candidates`, computed in `dtype`.

    `ids` are the numbers by which the constraint knows the candidates. `distinct` marks the
    non-zero ones that repeat no earlier one. The `kept` ones come first. Under fractions,
    the candidates have been through the `lift`, and the rows must follow. `capacity` is the
    most atoms that one sample has in the rounds. `crowded` candidates lie near one another's
    spans.
    """

    candidates: NDArray[np.float64]
    n_components: int
    problem: Problem
    method: Method
    dtype: np.dtype[Any]
    ids: NDArray[np.intp]
    distinct: NDArray[np.bool_]
    initial_smoothness: float
    kept: tuple[int, ...]
    lift: Lift | None
    capacity: int
    crowded: bool

    @classmethod
    def of(
        cls,
        candidates: NDArray[np.float64],
        n_components: int,
        problem: Problem,
        method: Method,
        dtype: DTypeLike,
        ids: NDArray[np.intp] | None = None,
        kept: tuple[int, ...] = (),
        whole_codes: bool = False,
    ) -> Plan:
        """Find the distinct candidates, and M. Under fractions, they have their own norms.

        `whole_codes` keeps the method from ranking by fewer atoms than a code has.
        """
        lift = Lift.of(candidates) if problem.fractions else None
        if lift is not None:
            candidates, dtype = unit_rows(lift(candidates))[0], np.float64
        positions = np.arange(len(candidates))
        first = first_duplicates(candidates, signed=problem.positive)
        distinct = candidates.any(axis=1) & (first == positions)
        distinct[first[list(kept)]] = False
        distinct[list(kept)] = True
        size = problem.capacity(n_components, candidates.shape[1] - problem.fractions)
        outside = typical_outside(candidates[distinct], size)
        method = method.with_exact_gains(problem) if outside < CROWDED else method
        dtype = np.float64 if outside < CROWDED_FOR_FLOAT32 else dtype
        if not whole_codes:
            size = min(
                size, method.most_atoms(problem, n_components, candidates.shape[1])
            )
        ids = positions if ids is None else ids
        M = method.smoothness(candidates[distinct], problem)
        return cls(
            candidates,
            n_components,
            problem,
            method,
            np.dtype(dtype),
            ids,
            distinct,
            M,
            kept,
            lift,
            size,
            outside < CROWDED,
        )

    def shard(self, samples: Samples) -> Any:
        """Set up empty supports for some rows."""
        n_features = self.candidates.shape[1] - self.problem.fractions
        if n_features != samples.shape[1]:  # The kernels trust their shapes.
            raise ValueError(
                f"The candidates have {n_features} features, but X has {samples.shape[1]}."
            )
        return self.method.shard(self.problem)(samples, self)

    def read(self, X: Any, rows: Any) -> NDArray[np.floating]:
        """Give some rows of X as the shards hold them."""
        dense = take(X, rows, self.dtype)
        return dense if self.lift is None else self.lift(dense)

    def smoothness(self, index: int) -> float:
        """Give M for a round, counted from 0."""
        return self.initial_smoothness / self.method.decay(index)

    @property
    def ranks_roughly(self) -> bool:
        """Whether the totals of float64 rows may be kept in float32."""
        plain = self.problem.shares_gram and not self.crowded
        return (
            plain and self.dtype == np.float64 and self.method.skips_swaps(self.problem)
        )

    @property
    def n_rounds(self) -> int:
        """The components that distinct candidates can fill."""
        return min(self.n_components, int(self.distinct.sum()))

    def selection(
        self,
        chosen: list[int],
        errors: list[float],
        scores: NDArray[np.float64],
        fill: bool = True,
    ) -> Selection:
        """Fill up with duplicates, if there are fewer distinct atoms than components."""
        if fill and (n_missing := self.n_components - len(chosen)):
            duplicates = self.candidates.any(axis=1) & ~self.distinct
            chosen = chosen + np.flatnonzero(duplicates)[:n_missing].tolist()
            errors = errors + errors[-1:] * n_missing
        return Selection(np.array(chosen, np.intp), np.array(errors), scores)


def are_crowded(atoms: NDArray[np.floating], problem: Problem) -> bool:
    """Tell that of atoms of any norm."""
    return (
        typical_outside(unit_rows(atoms)[0], problem.capacity(*atoms.shape)) < CROWDED
    )


def typical_outside(candidates: NDArray[np.float64], size: int) -> float:
    """Give the lower quartile of v, on a support of `size` - 1 evenly spaced candidates."""
    if (size := min(size, len(candidates))) < 2:
        return 1.0
    support = np.linspace(0, len(candidates) - 1, size - 1).astype(np.intp)
    inside = np.delete(
        candidates @ np.linalg.qr(candidates[support].T)[0], support, axis=0
    )
    norms = np.einsum("ij,ij->i", inside, inside)
    return 1 - float(np.sort(norms)[3 * len(norms) // 4])
