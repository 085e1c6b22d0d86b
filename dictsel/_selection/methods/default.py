"""The default rule, our own variant of Replacement OMP. `DefaultGain` holds the formula."""

import numpy as np
from numpy.typing import NDArray

from ..._core.selection.default import DefaultGain
from ..._core.selection.gains import Gain
from ..._core.selection.gradient import GradientGain
from ..._problem import Problem
from ..method import Method
from .replacement_greedy import ReplacementGreedy
from .replacement_omp import ReplacementOMP

# M where the paper's gain serves. It is below the theorem's, which is safe because a change
# that would raise the loss is refused. With a shared budget, bolder moves gain nothing.
BOLD_SMOOTHNESS = 0.7
CAUTIOUS_SMOOTHNESS = {"budget": 1.0}
# A swap takes time in s^2, and a row makes about s ln(k / s) of them. Where a code is a small
# part of the features and of many atoms, its first few atoms rank the candidates as well.
SHORT_CODE, MANY_ATOMS = 8, 1024
SMALL_PART = 16  # One in so many. At one in 8, patches were left with 3% more error.


class DefaultRule(Method):
    """Allows for an atom's part in a support's span, and never raises the loss."""

    name = ReplacementOMP.name
    theorem = "the default rule has no theorem"
    guarded = checks_stalls = True
    literal = False

    def with_exact_gains(self, problem: Problem) -> Method:
        """Rank by exact gains, where they have a closed form."""
        rowwise = problem.loss._quadratic and problem.coupling.swappable
        exact = rowwise or (problem.least_squares and problem.coupling.independent)
        return ExactRule() if exact else self

    def most_atoms(self, problem: Problem, n_components: int, n_features: int) -> int:
        """Rank a large dictionary's atoms by short codes."""
        s = problem.n_nonzero
        large = n_components >= max(MANY_ATOMS, SMALL_PART * s)
        plain = problem.loss._quadratic and problem.coupling.unrestricted
        short = large and plain and n_features >= SMALL_PART * s
        return SHORT_CODE if short else n_components

    def check(self, problem: Problem) -> None:
        """Take every problem."""

    def gain(self, problem: Problem) -> type[Gain]:
        """Give the paper's gain where a constraint weighs one row's move against another's."""
        return DefaultGain if problem.coupling.independent else GradientGain

    def skips_swaps(self, problem: Problem) -> bool:
        """It skips those below its bar."""
        return self.gain(problem) is DefaultGain

    def smoothness(self, candidates: NDArray[np.float64], problem: Problem) -> float:
        """Give the loss's curvature, times a bold M for the paper's gain."""
        M = CAUTIOUS_SMOOTHNESS.get(problem.coupling.kind, BOLD_SMOOTHNESS)
        M = 1.0 if problem.coupling.independent else M
        return ReplacementOMP(M).smoothness(candidates, problem)


class ExactRule(ReplacementGreedy):
    """The default rule among candidates that lie near one another's spans.

    There a new atom can make up for nearly all of a dropped one or for nearly none, so no
    fixed part of that cost ranks the candidates well, and it takes Greedy's exact gains.
    Under a sign rule those need refits, of which it makes only the most promising. It also
    comes before exchange, whose passes cost more, and would not make up for a worse start.
    """

    max_evaluations = 8
