"""Refinement of a whole training set: steps, until the loss stops falling."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .sampling import Sampler, is_scalable
from .steps import RAMP, Refiner, Rules, padded_rows

WINDOW = 10  # Steps between looks at the loss, if `max_no_improvement` is None.
CHEAP_STEP = 4e6  # The multiply-adds of a step that must gain the share `tol`.
FLOAT32_LOSS = 1e-6  # A loss this small, on rows of about unit size, is rounding.


class Schedule(NamedTuple):
    """When to stop, and in which order to take the rows."""

    max_iter: int
    tol: float
    max_no_improvement: int | None
    shuffle: bool

    def looks(self, refiner: Refiner) -> bool:
        """Tell whether to look at the loss after the step just taken."""
        since = refiner.n_steps - 2 * refiner.ramp
        endless = self.max_no_improvement is None and self.tol == 0
        return not endless and since >= 0 and since % self._window == 0

    def least_gain(self, work: float) -> float:
        """Give the share of the loss that steps of this cost must gain between looks."""
        return self.tol * self._window * float(np.clip(work / CHEAP_STEP, 0.1, 4))

    @property
    def _window(self) -> int:
        return (
            WINDOW if self.max_no_improvement is None else self.max_no_improvement or 1
        )


class Refinement(NamedTuple):
    """The atoms, the estimated loss after each pass, and the state to carry on from."""

    atoms: NDArray[np.float64]
    errors: list[float]
    refiner: Refiner


def refine(
    chosen: NDArray[np.float64],
    sampler: Sampler,
    rules: Rules,
    schedule: Schedule,
    on_pass: Callable[[NDArray[np.float64], float], None],
    longest_ramp: int = RAMP,
) -> Refinement:
    """Take steps until the loss on a fixed sample of the rows stops falling.

    If it has not fallen at all, the chosen atoms are the result.
    """
    n_rows, size = len(sampler.norms), rules.step_rows
    steps_in_pass = -(-n_rows // size)
    limit = schedule.max_iter * steps_in_pass
    ramp = min(max(limit // 3, 1), longest_ramp) if limit else longest_ramp
    refiner = Refiner.start(chosen, ramp, rules)
    if limit == 0:
        return Refinement(chosen, [], refiner)

    if sampler.all_fit(size):
        rules = rules.on_all_rows()
    sample = sampler.draw(2 * size)
    first = rules.loss(chosen, sample)
    if is_scalable(rules.problem) and first <= FLOAT32_LOSS * len(sample.rows):
        return Refinement(chosen, [], refiner)  # Nothing that float32 could improve on.

    least_gain = schedule.least_gain(size * chosen.size) * rules.strictness
    batches = sampler.batches(size, chosen.shape[1], schedule.shuffle)
    errors, last, done = [], np.inf, False
    while not done:
        loss = refiner.step(next(batches), rules)
        done = refiner.n_steps == limit
        looks = done or schedule.looks(refiner)
        if not looks and refiner.n_steps % steps_in_pass:
            continue
        atoms = refiner.result
        if looks:
            now = rules.loss(atoms, sample)
            done, last = done or last - now <= least_gain * abs(now), now
        if done and last >= first:
            atoms, last = chosen, first
            refiner.average = padded_rows(chosen, rules.dtype)
        if done or refiner.n_steps % steps_in_pass == 0:
            if not (looks or rules.steps_tell_loss):
                loss = rules.loss(atoms, sample)
            errors.append(sample.factor * (last if looks else loss))
            on_pass(atoms, errors[-1])
    return Refinement(atoms, errors, refiner)
