"""The greedy rounds of the replacement and SDS methods."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._utils.atoms import first_duplicates
from ..theory import coherence as coherence
from .shards.base import Contest, Report, Shards

# M for smoothness="auto", where the gains are not normalised. It is below the theorem's,
# which is safe because a change that would raise the loss is refused.
BOLD_SMOOTHNESS = 0.7
# The candidates within rounding of the best that are worth telling apart.
MAX_NEAR_TIES = 4
# The candidates whose bounds may beat the best gain before the bounds are sharpened.
MAX_CONTENDERS = 8


@dataclass(frozen=True)
class Plan:
    """A task, with all that stays fixed from round to round.

    `distinct` marks the non-zero candidates that repeat no earlier one. `repeats` lets a
    round apply an atom that is already chosen, as the proof of the guarantee does.
    """

    task: Contest
    distinct: NDArray[np.bool_]
    initial_smoothness: float = 1.0
    decays: bool = False
    repeats: bool = False

    @classmethod
    def of(cls, task: Contest, smoothness: str | float) -> Plan:
        """Resolve the estimators' ``smoothness``."""
        atoms = task.candidates
        first = first_duplicates(atoms, signed=task.problem.positive)
        distinct = atoms.any(axis=1) & (first == np.arange(len(atoms)))
        if task.method != "replacement_omp" or task.normalised:
            return cls(task, distinct, repeats=task.exact)
        if smoothness == "auto":
            # With a shared budget, bolder moves only add churn.
            value = 1.0 if task.problem.priced else BOLD_SMOOTHNESS
        elif isinstance(smoothness, str):
            value = 1 + coherence(atoms[distinct])
        else:
            value = float(smoothness)
        loss = task.problem.loss
        value *= loss.smoothness + loss.ridge
        return cls(
            task, distinct, value, smoothness == "decay", smoothness == "coherence"
        )

    def smoothness(self, index: int) -> float:
        """Give M for a round, counted from 0."""
        return self.initial_smoothness / (np.sqrt(index + 1) if self.decays else 1)

    @property
    def n_rounds(self) -> int:
        """The components that distinct candidates can fill."""
        return min(self.task.n_components, int(self.distinct.sum()))

    def selection(
        self, chosen: list[int], errors: list[float], scores: NDArray[np.float64]
    ) -> Selection:
        """Fill up with duplicates, if there are fewer distinct atoms than components."""
        if n_missing := self.task.n_components - len(chosen):
            duplicates = self.task.candidates.any(axis=1) & ~self.distinct
            chosen = chosen + np.flatnonzero(duplicates)[:n_missing].tolist()
            errors = errors + errors[-1:] * n_missing
        return Selection(np.array(chosen, np.intp), np.array(errors), scores)


class Selection(NamedTuple):
    """The chosen candidates, the loss after each, and every round's gains."""

    indices: NDArray[np.intp]
    errors: NDArray[np.float64]
    scores: NDArray[np.float64]


def select(
    shards: Shards, plan: Plan, on_atom: Callable[[int, float], None] | None = None
) -> Selection:
    """Choose the atoms one by one, each time the one with the largest total gain."""
    rounds = Rounds(shards, plan)
    new = plan.distinct.copy()
    chosen, errors = [], []
    scores = np.zeros((plan.n_rounds, len(new)))
    for index in range(plan.n_rounds):
        rounds.begin(index)
        atom = rounds.best(plan.distinct if plan.repeats else new)
        if not new[atom]:
            rounds.commit(atom)
            atom = rounds.best(new)
        rounds.credit(atom, scores[index])
        rounds.commit(atom)
        new[atom] = False
        chosen.append(atom)
        errors.append(rounds.report.loss)
        if on_atom is not None:
            on_atom(atom, rounds.report.loss)
    return plan.selection(chosen, errors, scores)


class Rounds:
    """Knows each candidate's total gain in the present round, and finds the best."""

    def __init__(self, shards: Shards, plan: Plan) -> None:
        self.shards, self.plan = shards, plan
        self.tight = plan.task.tight
        self.smoothness: float | None = None  # For which the shards keep their totals.
        self.gains: dict[int, float] = {}  # Those evaluated since the last commit.
        self.opening: Opening | None = None
        self.counted_slack = 0.0  # The slack when the totals were last counted.
        n_features = plan.task.candidates.shape[1]
        if plan.task.shares_opening and not plan.decays:
            if n_features**2 <= 16 * shards.n_rows:
                self.opening = Opening(shards.scatter(), plan)
        self.report: Report

    def begin(self, index: int) -> None:
        """Bring the totals up to date for a round, counted from 0."""
        if self.opening is not None:
            self.report = self.opening.report
        elif self.smoothness != self.plan.smoothness(index):
            self.smoothness = self.plan.smoothness(index)
            self.report = self.shards.recount(self.smoothness)

    def commit(self, atom: int) -> None:
        """Let the samples take an atom."""
        mean_error = 2 * self.report.loss / self.shards.n_blocks
        self.report = self.shards.commit(atom, mean_error)
        self.gains.clear()
        if self.opening is not None:
            if not self.opening.extend(atom):
                self.opening = None
            self.begin(0)

    def evaluate(self, atom: int) -> float:
        """Compute a candidate's gain afresh."""
        if atom not in self.gains:
            self.gains[atom] = self.shards.evaluate(atom)
        return self.gains[atom]

    def best(self, allowed: NDArray[np.bool_]) -> int:
        """Find the allowed candidate with the largest gain, and of equals the first.

        The totals drift with rounding, and under some constraints are only bounds. So
        every candidate that they do not rule out is evaluated afresh.
        """
        contenders = self._contenders(allowed)
        if len(contenders) > (MAX_NEAR_TIES if self.tight else MAX_CONTENDERS):
            self.sharpen()
            self._clear_drift(allowed)
            contenders = self._contenders(allowed)
        if len(contenders) == 1:
            return int(contenders[0])
        totals, slack, _ = self.report
        contenders = contenders[np.argsort(-totals[contenders], kind="stable")]
        if self.tight and self.opening is None:
            contenders = contenders[:MAX_NEAR_TIES]
        winner = int(contenders[0])
        for atom in contenders[1:].tolist():
            best = self.evaluate(winner)
            if totals[atom] + slack < best or totals[atom] <= 0:
                break
            margin = 1e-12 * abs(best) * (1 if atom > winner else -1)
            if self.evaluate(atom) > best + margin or (
                self.gains[atom] == best and atom < winner
            ):
                winner = atom
        # Where nothing gains, all tie, and only drift has told their totals apart.
        first = int(allowed.argmax())
        return first if self.evaluate(winner) == 0 <= self.evaluate(first) else winner

    def _clear_drift(self, allowed: NDArray[np.bool_]) -> None:
        """Recount if large rows that gain no more have left their rounding behind."""
        if self.tight and self.opening is None and self.smoothness is not None:
            totals, slack, _ = self.report
            drift = abs(slack**2 - self.counted_slack**2) ** 0.5
            top = int(np.where(allowed, totals, -np.inf).argmax())
            if drift > 0.01 * abs(self.evaluate(top)):
                self.report = self.shards.recount(self.smoothness)
                self.counted_slack = self.report.slack

    def _contenders(self, allowed: NDArray[np.bool_]) -> NDArray[np.intp]:
        totals = np.where(allowed, self.report.totals, -np.inf)
        top = int(totals.argmax())
        least = totals[top] - self.report.slack if self.tight else self.evaluate(top)
        contenders = totals >= least - self.report.slack
        contenders[top] = True
        return contenders.nonzero()[0]

    def sharpen(self) -> None:
        """Have the shards bring their totals closer to the gains, if they can."""
        if self.opening is None:
            self.report = self.shards.sharpen()

    def credit(self, winner: int, out: NDArray[np.float64]) -> None:
        """Write the totals, so that none but a tie stands above the winner's."""
        gain = self.gains.get(winner, self.report.totals[winner])
        np.minimum(self.report.totals, gain * (1 - 1e-12), out=out)
        out[winner] = gain


class Opening:
    """The first rounds, in which all samples share one support.

    With P the projector away from its span, candidate a has the squared correlations
    a' P (X' X) P a in all, and the squared norm a' P a outside the span.
    """

    def __init__(self, scatter: NDArray[np.float64], plan: Plan) -> None:
        self.task = plan.task
        self.scale = plan.smoothness(0)
        self.outside = plan.task.candidates.copy()  # Rows P a.
        self.scattered = self.outside @ scatter  # Rows (X' X) P a.
        self.energy = float(np.trace(scatter))
        self.loss = self.energy / 2
        self.size = 0
        self.tolerance = 1e-4 if plan.task.dtype == np.float32 else 1e-10
        self.report = self._report()

    def _report(self) -> Report:
        totals = np.einsum("ij,ij->i", self.scattered, self.outside)
        norms = np.einsum("ij,ij->i", self.outside, self.outside)
        if self.task.exact or self.task.normalised:
            totals /= np.maximum(norms, self.tolerance)
        totals[(norms <= self.tolerance) | (totals < 0)] = 0
        return Report(totals / self.scale, 1e-13 * self.energy / self.scale, self.loss)

    def extend(self, atom: int) -> bool:
        """Add an atom to the support, and tell whether the opening goes on.

        It ends when the support is full, or when rounding swamps what X' X has left.
        """
        norm = self.outside[atom] @ self.outside[atom]
        if norm > self.tolerance:
            direction, scattered = (
                self.outside[atom].copy(),
                self.scattered[atom].copy(),
            )
            along = (self.outside @ direction / norm)[:, None]
            self.outside -= along * direction
            self.scattered -= along * scattered
            self.loss -= direction @ scattered / norm / 2
            self.size += 1
            self.report = self._report()
        return self.size < self.task.capacity and self.loss > 1e-7 * self.energy
