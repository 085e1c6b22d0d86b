"""Online selection: one expert for each slot, with a running score for each candidate.

A batch replays the offline rounds. Each expert is credited with every candidate's gain
given the slots before its own, and then the supports take the atom that it names.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from .greedy import Rounds
from .plan import Plan, Selection
from .shards.base import Shards

# The share by which to beat a slot's holder, until there are this many rows.
MARGIN, MARGIN_ROWS = 0.5, 1024


class Experts(NamedTuple):
    """Each expert's scores, and its summed mixability gap, which sets AdaHedge's rate."""

    scores: NDArray[np.float64]
    gaps: NDArray[np.float64]

    @classmethod
    def after(cls, scores: NDArray[np.float64]) -> Experts:
        """Start from the scores of an offline fit, or from zeros."""
        return cls(scores, np.zeros(len(scores)))

    def discounted(self, factor: float, n_slots: int | None = None) -> Experts:
        """Give a copy in which the past counts for less, perhaps for more or fewer slots."""
        scores, gaps = self.scores[:n_slots] * factor, self.gaps[:n_slots] * factor
        if n_slots is not None and (n_more := n_slots - len(gaps)):
            return Experts(
                np.pad(scores, ((0, n_more), (0, 0))), np.pad(gaps, (0, n_more))
            )
        return Experts(scores, gaps)

    def at_stake(self, holders: NDArray[np.intp], chosen: NDArray[np.intp]) -> float:
        """Give the most loss that one of the slots' holders saved, of those not `chosen`."""
        slots = np.flatnonzero(~np.isin(holders[: len(self.scores)], chosen))
        return float(self.scores[slots, holders[slots]].max(initial=0.0)) / 2

    def among(self, places: NDArray[np.intp], new: NDArray[np.bool_]) -> Experts:
        """Give the scores of the candidates at these places, but none for `new` ones."""
        scores = self.scores.take(places, axis=1)
        scores[:, new] = 0
        return Experts(scores, self.gaps)


def margins(n_slots: int, n_rows: float) -> NDArray[np.float64]:
    """Give the share by which an atom must beat each slot's holder, after so many rows.

    A change makes the scores of the later slots stale, so one on a near-tie does harm.
    The margin shrinks with the scores' noise, and is zero for the last slot.
    """
    margin = MARGIN * min(1, (MARGIN_ROWS / n_rows) ** 0.5)
    return np.append(np.full(n_slots - 1, margin), 0.0)


def follow_leaders(
    shards: Shards,
    plan: Plan,
    experts: Experts,
    holders: list[int],
    needed: NDArray[np.float64],
) -> Selection:
    """Give each slot its best atom not yet taken, counting this batch. Adds to `experts`.

    A slot keeps its atom in `holders` unless that is beaten by the share `needed`. A
    first batch has no holders, and thus gives the offline fit.
    """
    rounds = Rounds(shards, plan)
    taken = np.where(plan.distinct, 0, -np.inf)
    holders, chosen, errors = list(holders), [], []
    for index, scores in enumerate(experts.scores):
        rounds.begin(index)
        if not rounds.totals_are_gains:
            _tighten(rounds, int((scores + rounds.report.totals + taken).argmax()))
        scores += rounds.report.totals
        atom = int((scores + taken).argmax())
        holder = holders[index] if holders else atom
        if index < len(plan.kept):
            atom = plan.kept[index]
        elif holder != atom and taken[holder] == 0:
            if scores[atom] <= scores[holder] * (1 + needed[index]):
                atom = holder
            else:
                _trade_places(experts.scores, holders, index, atom, plan.candidates)
        rounds.commit(atom)
        taken[atom] = -np.inf
        chosen.append(atom)
        errors.append(rounds.report.loss)
    return plan.selection(chosen, errors, experts.scores)


def replayed(shards: Shards, plan: Plan, holders: list[int]) -> NDArray[np.float64]:
    """Let the supports take these atoms, and give the loss after each."""
    rounds, errors = Rounds(shards, plan), []
    for index, atom in enumerate(holders[: plan.n_rounds]):
        rounds.begin(index)
        rounds.commit(atom)
        errors.append(rounds.report.loss)
    return np.pad(errors, (0, len(holders) - len(errors)), "edge")


def _trade_places(
    scores: NDArray[np.float64],
    holders: list[int],
    index: int,
    atom: int,
    candidates: NDArray[np.float64],
) -> None:
    """Let a slot's holder stand in for the atom that ousts it, in all later slots.

    While it was taken it could gain nothing there, so its own scores would shut it out.
    """
    holder, later = holders[index], scores[index + 1 :]
    inherited = np.minimum(later[:, atom], scores[index, holder])
    # Of its own gains, it keeps the part outside the span of the slots before each.
    before = [*holders[:index], atom, *(h for h in holders[index + 1 :] if h != atom)]
    if index < (d := candidates.shape[1]) - 1:
        along = candidates[holder] @ np.linalg.qr(candidates[before[: d - 1]].T)[0]
        outside = (1 - np.cumsum(along**2))[index:][: len(later)]
        kept = inherited[: len(outside)]
        np.maximum(kept, scores[index, holder] * outside, out=kept)
    later[:, atom] = later[:, holder]
    later[:, holder] = inherited
    if atom in holders:
        holders[holders.index(atom)] = holder
    holders[index] = atom


def hedge(
    shards: Shards,
    plan: Plan,
    experts: Experts,
    rate: float | None,
    draws: NDArray[np.float64],
) -> Selection:
    """Play atoms drawn by exponential weights, and give the leaders. Adds to `experts`.

    `draws` holds a uniform number for each expert. A `rate` of None is AdaHedge's.
    """
    distinct = np.flatnonzero(plan.distinct)
    weights, rates = hedge_weights(experts.scores[:, distinct], experts.gaps, rate)
    named = distinct[draw(weights, draws)].tolist()
    named[: len(plan.kept)] = plan.kept

    rounds = Rounds(shards, plan)
    gains, errors = np.zeros_like(experts.scores), []
    for index, atom in enumerate(named):
        rounds.begin(index)
        if not rounds.totals_are_gains:
            _tighten(rounds, atom)
        # While its rate is infinite, an expert would follow a lead that is only rounding.
        totals, slack, _ = rounds.report
        gains[index] = totals * (totals.max() > slack)
        plan.method.clear_taken(gains[index], named[:index])
        rounds.commit(atom)
        errors.append(rounds.report.loss)

    experts.scores[...] += gains
    experts.gaps[...] += _mixability_gaps(weights, gains[:, distinct], rates)
    return plan.selection(_leaders(experts.scores, plan), errors, experts.scores)


def hedge_weights(
    scores: NDArray[np.float64], gaps: NDArray[np.float64], rate: float | None
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Give each expert's probabilities, and its rate: infinite while its gap is zero."""
    rates = np.full(len(gaps), np.inf if rate is None else rate)
    if rate is None:
        np.divide(np.log(max(scores.shape[1], 2)), gaps, out=rates, where=gaps > 0)
    weights = _softened(scores, rates)
    return weights / weights.sum(axis=1, keepdims=True), rates


def draw(weights: NDArray[np.float64], draws: NDArray[np.float64]) -> NDArray[np.intp]:
    """Pick a column in each row, by inverting its distribution at a uniform number."""
    cumulative = np.cumsum(weights, axis=1)
    return (cumulative > draws[:, None] * cumulative[:, -1:]).argmax(axis=1)


def _softened(
    values: NDArray[np.float64], rates: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Give exp(rate * (value - the row's largest)), also for an infinite rate."""
    behind = values - values.max(axis=1, keepdims=True)
    with np.errstate(over="ignore"):
        np.multiply(behind, rates[:, None], out=behind, where=behind < 0)
    return np.exp(behind, out=behind)


def _mixability_gaps(
    weights: NDArray[np.float64], gains: NDArray[np.float64], rates: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Give log(E exp(rate * gain)) / rate - E gain, under each expert's weights."""
    playable = np.where(weights > 0, gains, -np.inf)
    mixed = np.einsum("ij,ij->i", weights, _softened(playable, rates))
    expected = np.einsum("ij,ij->i", weights, gains)
    return np.maximum(playable.max(axis=1) + np.log(mixed) / rates - expected, 0)


def _tighten(rounds: Rounds, atom: int) -> None:
    """Where totals are only bounds, make them as tight as they get around an atom."""
    rounds.evaluate(atom)
    rounds.sharpen()


def _leaders(scores: NDArray[np.float64], plan: Plan) -> list[int]:
    """Give distinct atoms with a high total score, each slot taking its best of them.

    An atom that a slot has often played has no score in the later ones, so a near-tie can shut
    it out if the slots choose in turn. So they choose from either end, and the best matching
    of slots to those atoms decides. One among all candidates would be slow.
    """
    free, scores = plan.distinct.copy(), scores[len(plan.kept) :]
    free[list(plan.kept)] = False
    both = _in_turn(scores, free) + _in_turn(scores[::-1], free)
    atoms = np.unique(np.array(both, np.intp))
    matched = np.zeros_like(free)
    matched[atoms[linear_sum_assignment(scores[:, atoms], maximize=True)[1]]] = True
    return [*plan.kept, *_in_turn(scores, matched)]


def _in_turn(scores: NDArray[np.float64], free: NDArray[np.bool_]) -> list[int]:
    taken, leaders = np.where(free, 0, -np.inf), []
    for row in scores:
        leaders.append(int((row + taken).argmax()))
        taken[leaders[-1]] = -np.inf
    return leaders
