"""Shards hold the supports of a slice of the samples, and answer for their gains."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._core.team import Team
from .base import Contest, Shards
from .lookahead import LookaheadShard
from .negotiated import BudgetShard, ModularBudgetShard, NegotiatedShard
from .replacement import Shard

__all__ = ["Report", "Shards", "Contest", "make_shard"]


def make_shard(
    X: Any, task: Contest, team: Team, blocks: NDArray[np.intp] | None = None
) -> Shards:
    """Set up empty supports for the rows of X."""
    if task.method == "sds_omp":
        return LookaheadShard(X, task, team)
    if task.problem.compiled:
        return Shard(X, task, team, blocks)
    if task.method == "sds_ma":
        return ModularBudgetShard(X, task, team)
    return (BudgetShard if task.problem.priced else NegotiatedShard)(X, task, team)
