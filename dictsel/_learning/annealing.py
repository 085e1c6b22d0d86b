"""The course of a fit: how fast its heat and pace fall, and which rounds renew atoms."""

from __future__ import annotations

import math

import numpy as np

from .step import Step
from .stop import Judge, Schedule

USUAL_TOL = 1e-3  # The default, for which `Settings` gives the steps.
ROUNDING = float(np.finfo(np.float32).eps)


def digits_of(tol: float) -> float:
    """Give the digits of the loss that a tolerance asks for, of those that float32 has."""
    return -math.log10(max(tol, ROUNDING))


def n_plain_passes(tol: float) -> int:
    """Give the passes over all rows that end a fit: one for each digit beyond the usual.

    They remove the noise of the draws, which lowers the loss of the training rows alone.
    """
    return max(round(digits_of(tol) - digits_of(USUAL_TOL)), 0)


class Annealing:
    """Plans rounds of steps, each on a `portion` of the rows of a `full` one."""

    def __init__(
        self, judge: Judge, schedule: Schedule, full: int, portion: float
    ) -> None:
        self.judge, self.trainer, self.schedule = judge, judge.trainer, schedule
        self.settings, self.portion = self.trainer.settings, portion
        self.steps_a_pass = self.trainer.source.n_rows / full
        self.least_gain = schedule.tol * self.settings.round_steps
        self.n_plain_passes = n_plain_passes(schedule.tol)
        self.effort = digits_of(schedule.tol) / digits_of(USUAL_TOL)
        self.endless = schedule.max_no_improvement is None and schedule.tol == 0
        self.trainer.pace, self.renews, self.n_vain, self.n_rested = 1.0, False, 0, 0

    def next_round(self, n_left: int) -> list[Step]:
        """Give a round, so that annealing is over within the steps that are left."""
        trainer, settings, length = (
            self.trainer,
            self.settings,
            self.settings.round_steps,
        )
        # While the steps gain, spares would take over work that the atoms are about to do.
        gained = self.judge.gained(max(settings.worthwhile, self.least_gain))
        self.n_vain = 0 if gained else self.n_vain + self.renews
        cooling = 0 if self.endless else self.portion / self._planned_steps()
        to_last_renewal = max(trainer.pace - settings.last_renewal, 0) / length
        n_awaited = round(min(self.effort, 1) * settings.vain_renewals)
        if to_last_renewal and self.n_vain < n_awaited:
            cooling = min(cooling, to_last_renewal / 2)
        # Unless the passes run out, plain ones will remove the noise of long moves on few rows.
        unhurried = cooling > trainer.pace / n_left
        polished = unhurried * self.n_plain_passes / self.steps_a_pass
        trainer.last_pace = max(settings.last_pace, polished)
        # With time to settle, noisy moves are averaged for longer: at most over all of them.
        spanned = trainer.trust if unhurried else 1
        trainer.averaged = max(settings.averaged * spanned, 1)
        cooling = max(cooling, trainer.pace / n_left)
        self.n_rested = 0 if self.renews else self.n_rested + 1
        self.renews = cooling < to_last_renewal and self.is_rested() and not gained
        return trainer.plan(min(length, n_left), self.portion, cooling, self.renews)

    def is_rested(self) -> bool:
        """Tell whether each further vain renewal has had a round, for the atoms to settle."""
        return self.n_rested >= self.n_vain - self.settings.vain_renewals

    def is_flat(self) -> bool:
        """Tell whether annealing is over, and the last rounds have gained too little."""
        n_steps = self.schedule.max_no_improvement or 1
        n_rounds = -(-n_steps // self.settings.round_steps)
        over = math.isclose(self.trainer.pace, 0, abs_tol=1e-9) and not self.endless
        # On rows without noise, the loss would fall by a steady share for ever.
        curve = self.judge.curve
        spent = 0 <= min(curve) < ROUNDING * self.least_gain * curve[0]
        return over and (spent or not self.judge.gained(self.least_gain, n_rounds))

    def _planned_steps(self) -> float:
        """Give the full steps of the annealing. Each digit of ``tol`` costs alike.

        It slows while a round changes the loss by much, and as noise shortens the moves. Beyond
        the usual limit, it also waits for atoms that stand out less from that noise.
        """
        settings, trust = self.settings, self.trainer.trust
        n_steps = settings.fewest_steps + settings.usual_passes * self.steps_a_pass
        slowing = min(
            1 + self.judge.change() / settings.worthwhile, settings.most_slowing
        )
        n_steps = min(n_steps * slowing / trust, settings.most_steps)
        return max(n_steps * self.effort / math.sqrt(trust), 1)
