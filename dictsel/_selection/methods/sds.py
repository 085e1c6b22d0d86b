"""The baselines of Krause and Cevher (2010)."""

import math
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ..._core.selection.fitters import Fitter
from ..._core.selection.modular import ModularFitter
from ..._problem import Problem
from ..method import Method, Theorem
from ..shards.lookahead import LookaheadShard
from ..shards.negotiated import ModularBudgetShard
from ..shards.replacement import Shard


class ModularApproximation(Method):
    """SDS_MA, which takes the atoms to be orthogonal."""

    name = "sds_ma"
    theorem = Theorem(lambda conditioning, _: conditioning * -math.expm1(-1), 1, False)
    shards: ClassVar = {"free": Shard, "blocks": Shard, "budget": ModularBudgetShard}
    takes_plain = tuple(shards)
    replaces = False
    takes_in_words = (
        "the squared error with constraint=None, BlockSparsity or AverageSparsity"
    )

    def fitter(self, problem: Problem) -> type[Fitter]:
        """Take correlations for weights."""
        return ModularFitter

    def shard(self, problem: Problem) -> type[Any]:
        """Under a budget, let a sample lose several atoms in a round."""
        return self.shards[problem.coupling.kind]

    def clear_taken(self, totals: NDArray[np.float64], taken: list[int]) -> None:
        """Its totals do not know that a sample cannot take an atom twice."""
        totals[taken] = 0


class GreedyOnOMP(Method):
    """SDS_OMP, which runs OMP again for each candidate."""

    name = "sds_omp"
    theorem = "SDS_OMP's ratio is known only to be O(1/k)"
    takes_plain = ("free",)
    takes_in_words = "the squared error with constraint=None"
    replaces = online = distributable = False

    def shard(self, problem: Problem) -> type[Any]:
        """Give the shard that looks ahead."""
        return LookaheadShard

    def shares_opening(self, problem: Problem) -> bool:
        """OMP may pass over an atom, however much room there is."""
        return False
