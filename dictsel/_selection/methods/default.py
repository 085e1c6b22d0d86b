"""The default rule, our own variant of Replacement OMP. `DefaultGain` holds the formula."""

import numpy as np
from numpy.typing import NDArray

from ..._core.selection.default import DefaultGain
from ..._core.selection.fitters import LeastSquaresFitter
from ..._core.selection.gains import Gain
from ..._core.selection.gradient import GradientGain
from ..._problem import Problem
from ..method import Method
from .replacement_omp import ReplacementOMP

# M where the paper's gain serves. It is below the theorem's, which is safe because a change
# that would raise the loss is refused. With a shared budget, bolder moves gain nothing.
BOLD_SMOOTHNESS = 0.7
CAUTIOUS_SMOOTHNESS = {"budget": 1.0}


class DefaultRule(Method):
    """Allows for an atom's part in a support's span, and never raises the loss."""

    name = ReplacementOMP.name
    theorem = "the default rule has no theorem"
    guarded = True

    def check(self, problem: Problem) -> None:
        """Take every problem."""

    def gain(self, problem: Problem) -> type[Gain]:
        """Give the paper's gain where supports keep no inverse Gram matrix."""
        return (
            DefaultGain if self.fitter(problem) is LeastSquaresFitter else GradientGain
        )

    def smoothness(self, candidates: NDArray[np.float64], problem: Problem) -> float:
        """Give a bold M for the paper's gain."""
        if self.gain(problem) is DefaultGain:
            return 1.0
        M = CAUTIOUS_SMOOTHNESS.get(problem.coupling.kind, BOLD_SMOOTHNESS)
        return ReplacementOMP(M).smoothness(candidates, problem)
