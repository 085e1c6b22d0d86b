"""Replacement Greedy. `ExactGain` holds the formula."""

from ..._core.selection.exact import ExactGain
from ..._core.selection.gains import Gain
from ..._problem import Problem
from ..method import Method, Theorem
from .replacement_omp import replacement_ratio


class ReplacementGreedy(Method):
    """Takes the exact gain of each sample's best swap."""

    name = "replacement_greedy"
    theorem = Theorem(replacement_ratio, 2, True)
    takes_any = ("free",)
    takes_plain = ("caps", "oracle", "blocks")
    takes_in_words = (
        "MatroidSparsity or BlockSparsity with the squared error, and any loss, mask or "
        "sign rule with constraint=None"
    )
    repeats = guarded = True

    def gain(self, problem: Problem) -> type[Gain]:
        """Give the exact gain."""
        return ExactGain

    def totals_are_gains(self, problem: Problem) -> bool:
        """Under a sign rule, the closed form is only a bound."""
        return super().totals_are_gains(problem) and not problem.positive
