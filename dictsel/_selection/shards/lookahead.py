"""The shard of SDS_OMP."""

import numpy as np
from numpy.typing import NDArray

from ..._core.atoms import Chosen
from ..._core.selection.lookahead import Lookahead
from ..._samples import Samples
from ..._utils.memory import check_memory
from ..._utils.rows import Blocks, take
from ..plan import Plan
from .base import Report
from .replacement import count_usage


class LookaheadShard:
    """Computes every total anew in each round, so none drifts."""

    applies_constraint = True

    def __init__(self, samples: Samples, plan: Plan) -> None:
        X, team = samples.X, samples.team
        self.n_rows, self.weights, self.counts = (
            X.shape[0],
            samples.weights,
            samples.counts,
        )
        self.n_blocks = float(self.counts.sum())
        (n, d), k = plan.candidates.shape, plan.n_components
        check_memory(
            8 * (self.n_rows * (d + plan.capacity) + n * (5 * d + 2 * k) + 2 * k * k),
            "Lower n_components or the number of candidates.",
        )
        self.team = team
        self.atoms = Chosen(plan.candidates, plan.dtype, k)
        chunks = Blocks.of(self.n_rows).chunks(max(24, self.n_rows // 32))
        self.chunk_totals = np.zeros((len(chunks) - 1, n))
        self.losses = np.zeros(self.n_rows)
        self.support = np.full((self.n_rows, plan.capacity), -1, np.intc)
        rows = take(X, slice(None), plan.dtype)
        self.tasks = [
            Lookahead(
                self.atoms,
                rows,
                self.counts,
                chunks,
                self.chunk_totals,
                self.losses,
                self.support,
            )
            for _ in range(team.size)
        ]

    def recount(self, smoothness: float) -> Report:
        """Count the totals. SDS_OMP has no use for M."""
        self.team.run(self.tasks, len(self.chunk_totals))
        return self.sharpen()

    def sharpen(self) -> Report:
        """Give the totals."""
        loss = float((self.counts * self.losses).sum())
        return Report(self.chunk_totals.sum(axis=0), 1e-13 * loss, loss)

    def evaluate(self, atom: int) -> float:
        """Give one candidate's gain."""
        return float(self.chunk_totals[:, atom].sum())

    def commit(self, atom: int, mean_error: float) -> Report:
        """Add an atom to those that OMP may use."""
        self.atoms.choose([atom])
        return self.recount(1)

    def scatter(self) -> NDArray[np.float64]:
        """Refuse: SDS_OMP does not take its first rounds from X' X."""
        raise NotImplementedError

    def supports(self) -> NDArray[np.integer]:
        """Give each row's atoms, padded with -1."""
        return self.support

    def usage(self) -> NDArray[np.intp]:
        """Count the samples that use each candidate."""
        return count_usage(self.support, self.atoms.count, self.weights)
