"""Coding under a user's constraint, of which only ``best_replacement`` is known."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._core.team import Team
from .._selection.greedy import Plan, Rounds
from .._selection.shards.base import Contest
from .._selection.shards.negotiated import NegotiatedShard
from .._utils.atoms import unit_rows
from .._utils.rows import float_type
from .pursuit import Coding, Encoding


def encode_by_replacement(
    dictionary: NDArray[np.floating], pursuit: Coding, X: Any, team: Team
) -> Encoding:
    """Run Replacement OMP on the atoms, any of which may recur, while the loss falls."""
    unit, norms = unit_rows(dictionary)
    k = len(unit)
    task = Contest(
        unit,
        k,
        pursuit.problem,
        "replacement_omp",
        np.dtype(np.float64),
        guarded=True,
        atom_ids=pursuit.atom_ids,
    )
    plan = Plan.of(task, "auto")
    shard = NegotiatedShard(X, task, team)
    rounds = Rounds(shard, plan)
    rounds.begin(0)
    allowed = plan.distinct.copy()
    for _ in range(4 * k):
        if not allowed.any():
            break
        atom, before = rounds.best(allowed), rounds.report.loss
        if rounds.evaluate(atom) <= 0:
            break
        rounds.commit(atom)
        allowed[atom] = rounds.report.loss < before - 1e-9 * abs(before)

    supports = shard.supports()
    rows, positions = np.nonzero(supports >= 0)
    atoms = supports[rows, positions]
    weights = np.asarray(shard.fit.weights)[rows, positions] / norms[atoms]
    codes = sparse.csr_matrix(
        (weights.astype(float_type(X)), (rows, atoms)), shape=(X.shape[0], k)
    )
    return Encoding(codes, np.array(shard.fit.losses))
