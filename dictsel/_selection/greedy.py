"""The greedy rounds of the replacement and SDS methods."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .opening import Opening
from .plan import Plan, Selection
from .shards.base import Report, Shards
from .stalls import remedy_for

# The candidates within rounding of the best that are worth telling apart.
MAX_NEAR_TIES = 4
# The candidates whose bounds may beat the best gain before the bounds are sharpened.
MAX_CONTENDERS = 8
# Gains that differ by less than this share are equal.
TIE = 1e-12
# The totals are counted again once their rounding is this share of the best gain.
MAX_DRIFT = 0.01
# The opening works from X' X, unless that has more than this many entries for each row.
SCATTER_ENTRIES_A_ROW = 16


def select(
    shards: Shards,
    plan: Plan,
    on_atom: Callable[[int, float], None] | None = None,
    least_gain: float = 0.0,
) -> tuple[Selection, NDArray[Any]]:
    """Choose the atoms one by one, each time the one with the largest total gain.

    Stop before an atom that lowers the loss by less than `least_gain`. Give the selection,
    and each candidate's use in it.
    """
    rounds = Rounds(shards, plan)
    new = plan.distinct.copy()
    chosen: list[int] = []
    errors: list[float] = []
    remedy = remedy_for(rounds, errors)
    scores = np.zeros((plan.n_rounds, len(new)))
    for index in range(plan.n_rounds):
        rounds.begin(index)
        optional = least_gain > 0 and index >= max(len(plan.kept), 1)
        usage = shards.usage() if optional else None
        if free := index >= len(plan.kept):
            atom = remedy.reconsider(rounds.best_new(new), new)
        else:
            atom = plan.kept[index]
        before = rounds.report.loss
        rounds.credit(atom, scores[index])
        rounds.commit(atom)
        if free:
            remedy.insist(atom)
        if usage is not None and before - rounds.report.loss < least_gain:
            return Selection(np.array(chosen, np.intp), np.array(errors), scores), usage
        new[atom] = False
        chosen.append(atom)
        errors.append(rounds.report.loss)
        if on_atom is not None:
            on_atom(atom, rounds.report.loss)
    return plan.selection(chosen, errors, scores, fill=not least_gain), shards.usage()


class Rounds:
    """Knows each candidate's total gain in the present round, and finds the best."""

    def __init__(self, shards: Shards, plan: Plan) -> None:
        self.shards, self.plan = shards, plan
        self.totals_are_gains = plan.method.totals_are_gains(plan.problem)
        self.smoothness: float | None = None  # For which the shards keep their totals.
        self.gains: dict[int, float] = {}  # Those evaluated since the last commit.
        self.opening: Opening | None = None
        self.counted_slack = 0.0  # The slack when the totals were last counted.
        self.committed: dict[int, None] = {}  # In their order.
        self.steady = plan.smoothness(0) == plan.smoothness(1)
        n_features = plan.candidates.shape[1]
        if self.steady and plan.method.shares_opening(plan.problem):
            if n_features**2 <= SCATTER_ENTRIES_A_ROW * shards.n_rows:
                self.opening = Opening(shards.scatter(), plan)
        self.report: Report

    def begin(self, index: int) -> None:
        """Bring the totals up to date for a round, counted from 0."""
        if self.opening is not None:
            self.report = self.opening.report
        elif self.smoothness is None or not self.steady:
            self.smoothness = self.plan.smoothness(index)
            self.report = self.shards.recount(self.smoothness)

    def commit(self, atom: int) -> None:
        """Let the samples take an atom."""
        mean_error = 2 * self.report.loss / self.shards.n_blocks
        self.report = self.shards.commit(atom, mean_error)
        self.committed[atom] = None
        self.gains.clear()
        if self.opening is not None:
            if not self.opening.extend(atom):
                self.opening = None
            self.begin(0)

    def scale_smoothness(self, share: float) -> None:
        """Count and commit with this share of M from now on."""
        self.smoothness = share * self.plan.initial_smoothness
        self.report = self.shards.recount(self.smoothness)
        self.gains.clear()

    def use_exact_gains(self, exact: bool) -> None:
        """Count and commit by Replacement Greedy's gains from now on, or by the method's."""
        self.report = self.shards.use_exact_gains(exact)
        self.gains.clear()

    def promise(self, atom: int) -> float:
        """Give what is known of a candidate's gain."""
        return self.gains.get(atom, self.report.totals[atom])

    def evaluate(self, atom: int) -> float:
        """Compute a candidate's gain afresh."""
        if atom not in self.gains:
            self.gains[atom] = self.shards.evaluate(atom)
        return self.gains[atom]

    def best_new(self, new: NDArray[np.bool_]) -> int:
        """Find the best `new` candidate. Some methods first apply a better old one."""
        atom = self.best(self.plan.distinct if self.plan.method.repeats else new)
        if new[atom]:
            return atom
        self.commit(atom)
        return self.best(new)

    def best(self, allowed: NDArray[np.bool_]) -> int:
        """Find the allowed candidate with the largest gain, and of equals the first.

        The totals drift with rounding, and under some constraints are only bounds. So
        every candidate that they do not rule out is evaluated afresh.
        """
        contenders = self._contenders(allowed)
        if len(contenders) > (
            MAX_NEAR_TIES if self.totals_are_gains else MAX_CONTENDERS
        ):
            self.sharpen()
            self._clear_drift(allowed)
            contenders = self._contenders(allowed)
        if len(contenders) == 1:
            return int(contenders[0])
        totals, slack, _ = self.report
        contenders = contenders[np.argsort(-totals[contenders], kind="stable")]
        if self.totals_are_gains and self.opening is None:
            contenders = contenders[:MAX_NEAR_TIES]
        elif self.opening is None:
            contenders = contenders[: self.plan.method.max_evaluations]
        winner = int(contenders[0])
        for atom in contenders[1:].tolist():
            best = self.evaluate(winner)
            if totals[atom] + slack < best or totals[atom] <= 0:
                break
            margin = TIE * abs(best) * (1 if atom > winner else -1)
            if self.evaluate(atom) > best + margin or (
                self.gains[atom] == best and atom < winner
            ):
                winner = atom
        # Where nothing gains, all tie, and only drift has told their totals apart.
        first = int(allowed.argmax())
        return first if self.evaluate(winner) == 0 <= self.evaluate(first) else winner

    def _clear_drift(self, allowed: NDArray[np.bool_]) -> None:
        """Recount if large rows that gain no more have left their rounding behind."""
        if (
            self.totals_are_gains
            and self.opening is None
            and self.smoothness is not None
        ):
            totals, slack, _ = self.report
            drift = abs(slack**2 - self.counted_slack**2) ** 0.5
            top = int(np.where(allowed, totals, -np.inf).argmax())
            if drift > MAX_DRIFT * abs(self.evaluate(top)):
                self.report = self.shards.recount(self.smoothness)
                self.counted_slack = self.report.slack

    def _contenders(self, allowed: NDArray[np.bool_]) -> NDArray[np.intp]:
        totals = np.where(allowed, self.report.totals, -np.inf)
        top = int(totals.argmax())
        least = (
            totals[top] - self.report.slack
            if self.totals_are_gains
            else self.evaluate(top)
        )
        contenders = totals >= least - self.report.slack
        contenders[top] = True
        return contenders.nonzero()[0]

    def sharpen(self) -> None:
        """Have the shards bring their totals closer to the gains, if they can."""
        if self.opening is None:
            self.report = self.shards.sharpen()

    def credit(self, winner: int, out: NDArray[np.float64]) -> None:
        """Write the totals, so that none but a tie stands above the winner's."""
        gain = self.promise(winner)
        np.minimum(self.report.totals, gain * (1 - TIE), out=out)
        out[winner] = gain
