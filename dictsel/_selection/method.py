"""What a selection method decides."""

from __future__ import annotations

from abc import ABC
from collections.abc import Callable, Collection
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core.selection.fitters import Fitter, LeastSquaresFitter
from .._core.selection.gains import Gain
from .._core.selection.gradient import GradientGain
from .._core.selection.refitter import Refitter
from .._problem import Problem


class Theorem(NamedTuple):
    """A guarantee, in terms of the restricted concavity m and smoothness M.

    m is taken on `support_factor` times s atoms, and M on the same number or, if
    `pairwise`, on two. `ratio` maps m / M and k / p to the share of the optimum. `setting`
    names the parameters under which it holds.
    """

    ratio: Callable[[float, float], float]
    support_factor: int
    pairwise: bool
    covers_constraints: bool = False
    setting: str = ""


class Method(ABC):
    """A selection method: what it accepts, its gain, its shard and its guarantee."""

    name: ClassVar[str]
    theorem: ClassVar[Theorem | str]  # Or else what is known, in words.
    # The kinds of coupling that it takes with any weights, and with least squares alone.
    takes_any: ClassVar[Collection[str]] = ()
    takes_plain: ClassVar[Collection[str]] = ()
    takes_in_words: ClassVar[str]
    # Whether samples swap atoms, so that exchange can carry on from it.
    replaces = True
    # Whether it is a published method, to which nothing is added unasked.
    literal = True
    online = True  # Whether it can learn from a stream.
    distributable = True  # Whether its shards can run side by side.
    guarded = False  # Whether a change that would raise the loss is refused.
    repeats = False  # Whether a round may apply a chosen atom again, as the proofs do.
    checks_stalls = False  # Whether to look by other means, once its gains are small.
    # Where totals are only bounds, the most candidates to evaluate in a round.
    max_evaluations: int | None = None

    def with_exact_gains(self, problem: Problem) -> Method:
        """Give the method to run among crowded candidates, and before exchange."""
        return self

    def most_atoms(self, problem: Problem, n_components: int, n_features: int) -> int:
        """Give a bound of the method's own on a sample's atoms in the rounds."""
        return n_components

    def check(self, problem: Problem) -> None:
        """Refuse a problem that the method does not take."""
        coupling, extras = problem.coupling, problem.extras()
        if coupling.kind in self.takes_any:
            return
        if coupling.kind not in self.takes_plain:
            clash = coupling.names + ([] if self.takes_any else extras)
        else:
            clash = extras and (coupling.names if self.takes_any else []) + extras
        if clash:
            raise ValueError(
                f"method={self.name!r} does not go with {' and '.join(clash)}. It takes "
                f"{self.takes_in_words}. method='replacement_omp' takes every combination."
            )

    def check_exchange(self, problem: Problem) -> None:
        """Refuse to be followed by exchange, if the method or the problem rules that out."""
        if not self.replaces:
            raise ValueError(
                f"exchange=True does not go with method={self.name!r}, which is a baseline. "
                "Use one of the replacement methods."
            )
        problem.check_swappable("exchange=True")

    def gain(self, problem: Problem) -> type[Gain]:
        """Give the kernel that holds the formula of the gain."""
        return GradientGain

    def fitter(self, problem: Problem) -> type[Fitter]:
        """Give the kernel that finds the weights on a support."""
        updates = problem.least_squares and problem.coupling.independent
        return LeastSquaresFitter if updates else Refitter

    def shard(self, problem: Problem) -> type[Any]:
        """Give the class that holds the supports."""
        return problem.coupling.shard

    def smoothness(self, candidates: NDArray[np.float64], problem: Problem) -> float:
        """Give M for these distinct candidates."""
        return 1.0

    def decay(self, index: int) -> float:
        """Give what M is divided by in a round, counted from 0."""
        return 1.0

    def totals_are_gains(self, problem: Problem) -> bool:
        """Tell whether the shards' totals are the gains, and not just bounds on them."""
        return bool(self.shard(problem).applies_constraint)

    def shares_opening(self, problem: Problem) -> bool:
        """Tell whether all samples take each of the first s atoms."""
        return (
            problem.coupling.unrestricted and self.fitter(problem) is LeastSquaresFitter
        )

    def skips_swaps(self, problem: Problem) -> bool:
        """Tell whether the supports lag behind the codes that the chosen atoms allow."""
        return False

    def opening_gains(
        self, squares: NDArray[np.float64], outside: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        """Give the gains, times M, from the sums of c^2 and from v on a shared support."""
        return squares / outside

    def clear_taken(self, totals: NDArray[np.float64], taken: list[int]) -> None:
        """Zero the totals of the atoms already taken, unless the shards have."""
        return
