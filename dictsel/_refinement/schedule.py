"""Refinement of a whole training set: steps, until the loss stops falling."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from .._utils.atoms import padded_rows
from .._utils.rows import row_norms
from .recycling import spread
from .rules import Rules
from .sampling import Batch, Sampler, is_scalable
from .steps import RAMP, Challenge, Refiner

WINDOW = 10  # Steps between looks at the loss, if `max_no_improvement` is None.
CHEAP_STEP = 4e6  # The multiply-adds of a step that must gain the share `tol`.
# A cheaper or dearer step must gain less or more in proportion, within these bounds,
CHEAPEST, DEAREST = 0.1, 2.0
COST_POWER = 0.25  # or if that is more, by this power of its cost.
# Steps of this many multiply-adds have few rows for an atom's many features. Their noise
# outweighs what a long ramp gains, so the averaging starts early, and no bold search resets it.
DEAR_STEP, DEAR_RAMP = 1e9, 4
BOLD_TRIES = 2  # Bold searches for a way out, when the loss first stops falling.
BREAKTHROUGH = 0.8  # They begin again when the loss falls to this share of the best.
# Among nearly parallel atoms, OMP may lose its way in those that ORMP has trained. If its loss
# ends this many times its best, it goes on alone from the best atoms so far.
SETBACK = 1.05
ROUNDING = 8  # A loss of so many roundings of its row's energy is none.
MOST_JUDGES = 2048  # The most rows on which the loss is watched.
# Rows with more than this many times the median energy are watched apart.
LOUDEST = 100


class Schedule(NamedTuple):
    """When to stop, in which order to take the rows, and whether to be `thorough`.

    Then ORMP helps, and rivals are tried. A stream's short fits go without, since OMP alone
    carries on from them.
    """

    max_iter: int
    tol: float
    max_no_improvement: int | None
    shuffle: bool
    thorough: bool = False

    def looks(self, refiner: Refiner) -> bool:
        """Tell whether to look at the loss after the step just taken."""
        since = refiner.n_steps - 2 * refiner.ramp
        endless = self.max_no_improvement is None and self.tol == 0
        return not endless and since >= 0 and since % self._window == 0

    def least_gain(self, work: float) -> float:
        """Give the share of the loss that steps of this cost must gain between looks."""
        cost = work / CHEAP_STEP
        factor = max(min(cost, DEAREST), CHEAPEST, cost**COST_POWER * (cost > 1))
        return float(self.tol * self._window * factor)

    @property
    def _window(self) -> int:
        return (
            WINDOW if self.max_no_improvement is None else self.max_no_improvement or 1
        )


class Audience(Protocol):
    """Hears how refinement is going."""

    def stepped(self, n_passes: int, error: float) -> None:
        """Hear of a step, and of the loss that it estimates."""

    def refined(self, atoms: Callable[[], NDArray[np.float64]], error: float) -> bool:
        """Hear of a pass, and tell whether to stop."""


class Refinement(NamedTuple):
    """The atoms, the estimated loss after each pass, and the state to carry on from.

    On the `sample` that was watched, the loss fell from `first_loss` to `loss`. It has
    `converged` if it stopped falling before the steps ran out. `curve` has the estimated
    loss of all rows at each look.
    """

    atoms: NDArray[np.float64]
    errors: list[float]
    refiner: Refiner
    sample: Batch | None = None
    first_loss: float = 1.0
    loss: float = 1.0
    converged: bool = False
    curve: tuple[float, ...] = ()

    @property
    def share(self) -> float:
        """What is left of the first loss."""
        return self.loss / (self.first_loss or 1)

    def replaced_by(self, atoms: NDArray[np.float64], loss: float) -> Refinement:
        """Take other atoms, which leave this loss on the sample."""
        assert self.sample is not None
        self.refiner.jump_to(atoms)
        errors = [*self.errors[:-1], self.sample.factor * loss]
        curve = (*self.curve, errors[-1])
        return self._replace(atoms=atoms, errors=errors, loss=loss, curve=curve)


class Watch:
    """The loss of a fixed sample: in all, and without the rows that could own it."""

    def __init__(self, start: NDArray[np.float64], sample: Batch, rules: Rules) -> None:
        self.start, self.sample, self.rules = start, sample, rules
        self.energies = row_norms(sample.rows) ** 2
        self.quiet = self.energies <= LOUDEST * np.median(self.energies)
        self.first = self.losses(start)

    def losses(self, atoms: NDArray[np.floating]) -> NDArray[np.float64]:
        """Give the two losses."""
        losses = self.rules.losses(atoms, self.sample)
        return np.array([losses.sum(), losses[self.quiet].sum()])

    def is_rounding(self) -> bool:
        """Tell whether the type to learn in could not improve on the start."""
        energies = np.array([self.energies.sum(), self.energies[self.quiet].sum()])
        least = ROUNDING * float(np.finfo(self.rules.dtype).eps) * energies
        return is_scalable(self.rules.problem) and bool((self.first <= least).all())


class Descent:
    """Steers the steps by the watched loss, and remembers the best atoms."""

    def __init__(
        self, refiner: Refiner, watch: Watch, least_gain: float, with_ormp: bool
    ) -> None:
        self.refiner, self.watch, self.least_gain = refiner, watch, least_gain
        self.atoms, self.best = watch.start, watch.first
        self.rules = self.plain = rules = watch.rules
        if with_ormp:
            self.rules = rules.with_ormp(*self.atoms.shape)
        self.paces = rules.paces  # The present one, and those to come.
        self.spreads = refiner.ramp > 0 and rules.spreads(*self.atoms.shape)
        self.n_tries = (
            0 if rules.step_rows * self.atoms.size >= DEAR_STEP else BOLD_TRIES
        )
        self.least = np.full(2, np.inf)  # The losses that the next look must beat.
        self.stalled = self.at_best = False
        self.seen = [watch.first[0]]

    def step(self, batch: Batch) -> float:
        """Take a step, and give its loss. After a stall, be bold, or else slow down."""
        refiner, bold = self.refiner, self.stalled and self.n_tries > 0
        search = Challenge(False, True, bold=True) if bold else None
        loss = refiner.step(batch, self.rules, search, self.paces[0])
        if bold and not refiner.ages.all():
            self.n_tries -= 1
            refiner.ages[:] = 0
        elif self.stalled:
            self.paces, self.n_tries = self.paces[1:], 0
        self.stalled = False
        return loss

    def look(self) -> bool:
        """Judge the atoms, and tell whether they have converged."""
        atoms, now = self._perhaps_spread(self.refiner.result)
        if self.n_tries and now[0] < BREAKTHROUGH * self.best[0]:
            self.n_tries = BOLD_TRIES
        self.seen.append(now[0])
        self.at_best = now[0] < self.best[0]
        if self.at_best:
            self.atoms, self.best = atoms, now
        self.stalled = bool((self.least - now <= self.least_gain * abs(now)).all())
        self.least = np.minimum(self.least, now)
        if not (self.stalled and len(self.paces) == 1):
            return False
        if self.rules is self.plain or now[0] <= SETBACK * self.best[0]:
            return True
        self.refiner.jump_to(self.atoms)
        self.rules, self.paces = self.plain, self.plain.paces
        self.least, self.stalled = np.full(2, np.inf), False
        return False

    def _perhaps_spread(
        self, atoms: NDArray[np.float64]
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Give the atoms and their losses. Spread them, for as long as that gains."""
        now = self.watch.losses(atoms)
        if self.spreads:
            trial = self.watch.losses(other := spread(atoms))
            self.spreads = bool(trial[0] < now[0])
            if self.spreads:
                self.refiner.jump_to(other)
                return other, trial
        return atoms, now


def refine(
    chosen: NDArray[np.float64],
    sampler: Sampler,
    rules: Rules,
    schedule: Schedule,
    audience: Audience | None = None,
    longest_ramp: int = RAMP,
) -> Refinement:
    """Take steps until the loss on a fixed sample of the rows stops falling.

    The best atoms on that sample are the result, even if they are the chosen ones. The
    `audience` hears of every pass but the last.
    """
    size = rules.step_rows
    steps_in_pass, work = -(-len(sampler.norms) // size), size * chosen.size
    limit, ramp = schedule.max_iter * steps_in_pass, longest_ramp
    if limit:
        ramp = min(max(limit // 3, 1), ramp, DEAR_RAMP if work >= DEAR_STEP else ramp)
    refiner = Refiner.start(chosen, ramp, rules)
    if limit == 0:
        return Refinement(chosen, [], refiner)

    if sampler.all_fit(size):
        rules = rules.on_all_rows()
    watch = Watch(chosen, sampler.draw(min(2 * size, MOST_JUDGES)), rules)
    if watch.is_rounding():  # The look that finds so counts as a pass.
        error = watch.sample.factor * watch.first[0]
        return Refinement(chosen, [error], refiner, converged=True, curve=(error,))

    least_gain = schedule.least_gain(work) * rules.strictness
    descent = Descent(refiner, watch, least_gain, schedule.thorough)
    errors: list[float] = []
    total, converged = 0.0, False
    for batch in sampler.batches(size, chosen.shape[1], schedule.shuffle):
        total += (error := batch.factor * descent.step(batch))
        if audience is not None:
            audience.stepped(len(errors) + 1, error)
        if refiner.n_steps == limit or schedule.looks(refiner):
            converged = descent.look()
            if converged or refiner.n_steps == limit:
                break
        if refiner.n_steps % steps_in_pass == 0:
            errors.append(total / steps_in_pass)
            total = 0.0
            if audience and audience.refined(lambda: refiner.result, errors[-1]):
                errors.pop()
                descent.look()
                break
    if not descent.at_best:
        refiner.average = padded_rows(descent.atoms, rules.dtype)
    sample, first, loss = watch.sample, watch.first[0], descent.best[0]
    errors.append(sample.factor * loss)
    curve = tuple(sample.factor * seen for seen in descent.seen)
    return Refinement(
        descent.atoms, errors, refiner, sample, first, loss, converged, curve
    )
