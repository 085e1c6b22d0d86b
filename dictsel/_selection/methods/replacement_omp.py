"""Replacement OMP, as the paper has it. `GradientGain` holds the formula."""

import math

import numpy as np
from numpy.typing import NDArray

from ..._problem import Problem
from ..._utils.atoms import largest_cosine
from ..method import Method, Theorem


def replacement_ratio(conditioning: float, k_over_p: float) -> float:
    """Give (m / M)^2 (1 - exp(-k M / (p m))), from m / M and k / p."""
    return conditioning**2 * -math.expm1(-k_over_p / conditioning)


class ReplacementOMP(Method):
    """Estimates gains from the gradient, with the M that `setting` names."""

    name = "replacement_omp"
    theorem = Theorem(replacement_ratio, 2, True, True, " with smoothness='coherence'")

    def __init__(self, setting: str | float) -> None:
        self.setting = setting
        self.repeats = setting == "coherence"

    def check(self, problem: Problem) -> None:
        """Take every problem."""

    def smoothness(self, candidates: NDArray[np.float64], problem: Problem) -> float:
        """Give the number that was set, or 1 + coherence, times the loss's curvature."""
        M = (
            1 + largest_cosine(candidates)
            if isinstance(self.setting, str)
            else self.setting
        )
        return float(M) * (problem.loss.smoothness + problem.loss.ridge)

    def decay(self, index: int) -> float:
        """Give the root of the round's number under ``"decay"``."""
        return math.sqrt(index + 1) if self.setting == "decay" else 1.0

    def opening_gains(
        self, squares: NDArray[np.float64], outside: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        """Leave v out, as the gradient does."""
        return squares
