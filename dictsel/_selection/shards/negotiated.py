"""Shards whose constraint chooses each replacement outside the kernels.

Their totals ignore the constraint, and so are upper bounds on the gains.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._samples import Samples
from ..._utils.budget import reallocate
from ..._utils.rows import read_only, take
from ...constraints import Offer
from ..plan import Plan
from .base import Report
from .replacement import Shard

# The factors on M with which a replacement is proposed, until one does no harm.
CAUTIONS = (1, 2, 4, 8)
# The totals are counted again once the price is off by this share.
STALE_PRICE = 0.01


def _two_arrays(answer: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """Unpack a user's replacement, or give empty arrays if it is no pair."""
    try:
        add, drop = answer
        return np.asarray(add), np.asarray(drop)
    except (TypeError, ValueError):
        return np.empty(0), np.empty(0)


class ProposingShard(Shard):
    """Carries out the replacements that `_propose` writes into the kernels' arrays."""

    applies_constraint = False

    def _propose(self, atom: int, final: bool) -> float:
        """Write the best replacement with an atom, and give its gain."""
        raise NotImplementedError

    def evaluate(self, atom: int) -> float:
        """Compute one candidate's gain afresh."""
        self.atoms.try_out(atom)
        return self._propose(atom, False)

    def _replace(self, atom: int) -> None:
        # Where samples depend on each other, one cannot refuse its part. So the whole
        # replacement is judged, and made again more cautiously if it raises the loss.
        judged = self.plan.method.guarded and not self.plan.problem.coupling.independent
        smoothness = self.rule.smoothness
        for caution in CAUTIONS:
            self.rule.smoothness = smoothness * caution
            self._propose(atom, True)
            self.rule.smoothness = smoothness
            if self.steps.attempt(atom) >= 0 or not judged:
                self.steps.apply(atom)
                return


class NegotiatedShard(ProposingShard):
    """Asks a constraint's ``best_replacement``."""

    def __init__(self, samples: Samples, plan: Plan) -> None:
        super().__init__(samples, plan)
        self.X = read_only(take(samples.X, slice(None), plan.dtype))
        self.ids = plan.ids
        self.fit.offered_costs = np.zeros((self.n_rows, plan.capacity))

    def _propose(self, atom: int, final: bool) -> float:
        fit, problem = self.fit, self.plan.problem
        assert problem.constraint is not None
        self.steps.offer(atom, final)
        sizes = np.asarray(fit.sizes)
        held = np.arange(fit.capacity) < sizes[:, None]
        offer = Offer(
            int(self.ids[atom]),
            read_only(fit.gains),
            read_only(fit.offered_costs),
            read_only(np.where(held, self.ids[fit.support], -1)),
            self.X,
            problem.n_nonzero,
        )
        add, drop = _two_arrays(problem.constraint.best_replacement(offer))
        if not (
            add.shape == drop.shape == sizes.shape
            and add.dtype.kind == "b"
            and drop.dtype.kind == "i"
            and ((drop >= -1) & (drop < sizes)).all()
            and (sizes + add - (drop >= 0) <= fit.capacity).all()
        ):
            raise ValueError(
                f"{type(problem.constraint).__name__}.best_replacement must return a "
                f"Replacement that gives each of the {len(sizes)} samples a bool in add, "
                "and in drop -1 or a position in its support, and leaves none with more "
                f"than {fit.capacity} atoms."
            )
        add = add & (offer.gains > 0)
        np.asarray(fit.adds)[:] = add
        np.asarray(fit.drops)[:] = drop
        dropping = np.flatnonzero(drop >= 0)
        paid = self.counts[dropping] * offer.costs[dropping, drop[dropping]]
        return float((self.counts * offer.gains) @ add - paid.sum())


class BudgetShard(ProposingShard):
    """Average sparsity.

    For any price q, an atom's gain is at most the sum over samples of what they would
    gain if each added atom cost q, plus q for each unused place and each place that a
    cheaper atom holds. The bound is exact for an atom whose own price is q.
    """

    def __init__(self, samples: Samples, plan: Plan) -> None:
        super().__init__(samples, plan)
        self.budget = plan.problem.n_nonzero * self.n_blocks
        self.sizes = np.asarray(self.fit.sizes)
        self.weakest_costs = np.asarray(self.fit.weakest_costs)
        self.best = (-np.inf, 0.0)  # The gain and price of this round's best atom.

    def _propose(self, atom: int, final: bool) -> float:
        fit = self.fit
        self.steps.offer(atom, True)
        moves = reallocate(
            np.asarray(fit.gains),
            self.rule.smoothness * self.weakest_costs,
            self.sizes,
            fit.capacity,
            self.budget,
            self.weights,
        )
        if final:
            np.asarray(fit.adds)[:] = moves.add
            np.asarray(fit.drops)[:] = np.where(moves.drop, fit.weakest, -1)
        self.best = (-np.inf, moves.price) if final else max(self.best, moves[2:])
        return moves.gain

    def _report(self) -> Report:
        report, price = super()._report(), self.rule.price
        cheap = np.maximum(price - self.rule.smoothness * self.weakest_costs, 0)
        places = price * (self.budget - self.counts @ self.sizes) + cheap @ (
            self.counts * (self.sizes > 0)
        )
        return report._replace(totals=report.totals + places)

    def sharpen(self) -> Report:
        """Count the totals again at the price of the best atom so far."""
        if abs(self.best[1] - self.rule.price) > STALE_PRICE * self.rule.price:
            self.rule.price = self.best[1]
            self.steps.recount(False)
        return super().sharpen()


class ModularBudgetShard(BudgetShard):
    """SDS_MA under average sparsity: the budget goes to the largest squares of all.

    That is no replacement, since a sample may lose several atoms in one round. So the
    cheapest atoms that are not their sample's weakest also compete for their places,
    each as if it were the only atom of a sample that gains nothing.
    """

    def __init__(self, samples: Samples, plan: Plan) -> None:
        super().__init__(samples, plan)
        self._find_contested()

    def _find_contested(self) -> None:
        fit = self.fit
        positions = np.arange(fit.capacity)
        held = positions < self.sizes[:, None]
        held &= positions != np.asarray(fit.weakest)[:, None]
        owners, costs = np.nonzero(held)[0], np.asarray(fit.weights)[held] ** 2
        # No more places change hands than there are samples to add the atom.
        if len(costs) > self.n_rows:
            cheapest = np.sort(np.argpartition(costs, self.n_rows)[: self.n_rows])
            owners, costs = owners[cheapest], costs[cheapest]
        self.owners, self.costs = owners, costs

    def _propose(self, atom: int, final: bool) -> float:
        fit, n_rows = self.fit, self.n_rows
        self.steps.offer(atom, final)
        moves = reallocate(
            np.concatenate([fit.gains, np.zeros_like(self.costs)]),
            np.concatenate([self.weakest_costs, self.costs]),
            np.concatenate([self.sizes, np.ones_like(self.owners)]),
            fit.capacity,
            self.budget + self.counts[self.owners].sum(),
            None
            if self.weights is None
            else np.append(self.counts, self.counts[self.owners]),
        )
        self.best = (-np.inf, moves.price) if final else max(self.best, moves[2:])
        if final:
            n_drops = np.bincount(self.owners[moves.drop[n_rows:]], minlength=n_rows)
            n_drops += moves.drop[:n_rows]
            np.asarray(fit.adds)[:] = False
            for n_left in range(n_drops.max(), 1, -1):
                np.asarray(fit.drops)[:] = np.where(n_drops >= n_left, fit.weakest, -1)
                self.steps.apply(atom)
            np.asarray(fit.adds)[:] = moves.add[:n_rows]
            np.asarray(fit.drops)[:] = np.where(n_drops > 0, fit.weakest, -1)
        return moves.gain

    def _replace(self, atom: int) -> None:
        super()._replace(atom)
        self._find_contested()

    def _report(self) -> Report:
        report = super()._report()
        places = (
            self.counts[self.owners] * np.maximum(self.rule.price - self.costs, 0)
        ).sum()
        return report._replace(totals=report.totals + places)
