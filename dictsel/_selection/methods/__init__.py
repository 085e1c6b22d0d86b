"""The selection methods, and the one table that knows their names."""

from collections.abc import Callable

from ..method import Method
from .default import DefaultRule
from .replacement_greedy import ReplacementGreedy
from .replacement_omp import ReplacementOMP
from .sds import GreedyOnOMP, ModularApproximation

# Each entry makes a method from the estimators' ``smoothness``.
METHODS: dict[str, Callable[[str | float], Method]] = {
    ReplacementOMP.name: lambda M: DefaultRule() if M == "auto" else ReplacementOMP(M),
    ReplacementGreedy.name: lambda _: ReplacementGreedy(),
    ModularApproximation.name: lambda _: ModularApproximation(),
    GreedyOnOMP.name: lambda _: GreedyOnOMP(),
}
