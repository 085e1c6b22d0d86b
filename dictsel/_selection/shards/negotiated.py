"""Shards whose constraint plans each replacement outside the kernels.

Their totals ignore the constraint, and so are upper bounds on the gains.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._core.team import Team
from ..._utils.budget import reallocate
from ..._utils.rows import take
from ...constraints import Offer
from .base import Contest, Report
from .replacement import Shard


def _read_only(array: Any) -> NDArray[Any]:
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


def _two_arrays(answer: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """Unpack a user's replacement, or give empty arrays if it is no pair."""
    try:
        add, drop = answer
        return np.asarray(add), np.asarray(drop)
    except (TypeError, ValueError):
        return np.empty(0), np.empty(0)


class PlannedShard(Shard):
    """Carries out the plans that `_plan` writes into the kernels' arrays."""

    def _plan(self, atom: int, final: bool) -> float:
        """Write the best replacement with an atom, and give its gain."""
        raise NotImplementedError

    def evaluate(self, atom: int) -> float:
        """Compute one candidate's gain afresh."""
        self.atoms.try_out(atom)
        return self._plan(atom, False)

    def _replace(self, atom: int) -> None:
        # Where samples depend on each other, one cannot refuse its part of a plan. So the
        # whole plan is judged, and made again more cautiously if it raises the loss.
        judged = self.task.guarded and not self.task.problem.by_sample
        smoothness = self.rule.smoothness
        for caution in (1, 2, 4, 8):
            self.rule.smoothness = smoothness * caution
            self._plan(atom, True)
            self.rule.smoothness = smoothness
            if self.steps.attempt(atom) >= 0 or not judged:
                self.steps.apply(atom)
                return


class NegotiatedShard(PlannedShard):
    """Asks a constraint's ``best_replacement``."""

    def __init__(self, X: Any, task: Contest, team: Team) -> None:
        super().__init__(X, task, team)
        self.X = _read_only(take(X, slice(None), task.dtype))
        self.ids = task.ids
        self.fit.offered_costs = np.zeros((self.n_rows, task.capacity))

    def _plan(self, atom: int, final: bool) -> float:
        fit, problem = self.fit, self.task.problem
        assert problem.constraint is not None
        self.steps.offer(atom, final)
        sizes = np.asarray(fit.sizes)
        held = np.arange(fit.capacity) < sizes[:, None]
        offer = Offer(
            int(self.ids[atom]),
            _read_only(fit.gains),
            _read_only(fit.offered_costs),
            _read_only(np.where(held, self.ids[fit.support], -1)),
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
        return float(offer.gains @ add - offer.costs[dropping, drop[dropping]].sum())


class BudgetShard(PlannedShard):
    """Average sparsity.

    For any price q, an atom's gain is at most the sum over samples of what they would
    gain if each added atom cost q, plus q for each unused place and each place that a
    cheaper atom holds. The bound is exact for an atom whose own price is q.
    """

    def __init__(self, X: Any, task: Contest, team: Team) -> None:
        super().__init__(X, task, team)
        self.budget = task.problem.n_nonzero * self.n_rows
        self.sizes = np.asarray(self.fit.sizes)
        self.weakest_costs = np.asarray(self.fit.weakest_costs)
        self.best = (-np.inf, 0.0)  # The gain and price of this round's best atom.

    def _plan(self, atom: int, final: bool) -> float:
        fit = self.fit
        self.steps.offer(atom, True)
        plan = reallocate(
            np.asarray(fit.gains),
            self.rule.smoothness * self.weakest_costs,
            self.sizes,
            fit.capacity,
            self.budget,
        )
        if final:
            np.asarray(fit.adds)[:] = plan.add
            np.asarray(fit.drops)[:] = np.where(plan.drop, fit.weakest, -1)
        self.best = (-np.inf, plan.price) if final else max(self.best, plan[2:])
        return plan.gain

    def _report(self) -> Report:
        report, price = super()._report(), self.rule.price
        cheap = np.maximum(price - self.rule.smoothness * self.weakest_costs, 0)
        places = price * (self.budget - self.sizes.sum()) + cheap @ (self.sizes > 0)
        return report._replace(totals=report.totals + places)

    def sharpen(self) -> Report:
        """Count the totals again at the price of the best atom so far."""
        if abs(self.best[1] - self.rule.price) > 0.01 * self.rule.price:
            self.rule.price = self.best[1]
            self.steps.recount(False)
        return super().sharpen()


class ModularBudgetShard(BudgetShard):
    """SDS_MA under average sparsity: the budget goes to the largest squares of all.

    That is no replacement, since a sample may lose several atoms in one round. So the
    cheapest atoms that are not their sample's weakest also compete for their places,
    each as if it were the only atom of a sample that gains nothing.
    """

    def __init__(self, X: Any, task: Contest, team: Team) -> None:
        super().__init__(X, task, team)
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

    def _plan(self, atom: int, final: bool) -> float:
        fit, n_rows = self.fit, self.n_rows
        self.steps.offer(atom, final)
        plan = reallocate(
            np.concatenate([fit.gains, np.zeros_like(self.costs)]),
            np.concatenate([self.weakest_costs, self.costs]),
            np.concatenate([self.sizes, np.ones_like(self.owners)]),
            fit.capacity,
            self.budget + len(self.costs),
        )
        self.best = (-np.inf, plan.price) if final else max(self.best, plan[2:])
        if final:
            n_drops = np.bincount(self.owners[plan.drop[n_rows:]], minlength=n_rows)
            n_drops += plan.drop[:n_rows]
            np.asarray(fit.adds)[:] = False
            for n_left in range(n_drops.max(), 1, -1):
                np.asarray(fit.drops)[:] = np.where(n_drops >= n_left, fit.weakest, -1)
                self.steps.apply(atom)
            np.asarray(fit.adds)[:] = plan.add[:n_rows]
            np.asarray(fit.drops)[:] = np.where(n_drops > 0, fit.weakest, -1)
        return plan.gain

    def _replace(self, atom: int) -> None:
        super()._replace(atom)
        self._find_contested()

    def _report(self) -> Report:
        report = super()._report()
        places = np.maximum(self.rule.price - self.costs, 0).sum()
        return report._replace(totals=report.totals + places)
