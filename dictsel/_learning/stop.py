"""When learning stops, and which of its states is the result."""

from __future__ import annotations

import statistics
import sys
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from .step import Learnt, Trainer

COOL = 1 / 16  # Less heat than this changes little.


class Schedule(NamedTuple):
    """When to stop, and how to make batches."""

    max_iter: float
    tol: float
    max_no_improvement: int | None
    shuffle: bool
    batch_size: int
    # False if more steps will follow, so that the atoms need not settle.
    final: bool = True


class Judge:
    """Checks the loss of a fixed sample after each round, and keeps the best state."""

    def __init__(self, trainer: Trainer, schedule: Schedule, step_rows: int) -> None:
        settings, self.trainer = trainer.settings, trainer
        self.sample = trainer.source.sample(min(2 * step_rows, 4 * settings.least_rows))
        self.best, self.curve = trainer.learnt(), [trainer.measure(self.sample)]
        cost = (trainer.step_rows * trainer.row_work / settings.usual_work) ** 0.25
        length, n_steps = settings.round_steps, schedule.max_no_improvement
        self.least_gain = schedule.tol * length * cost * trainer.objective.strictness
        self.patience = max(
            -(-(n_steps or 1) // length), round(settings.patience / cost**2)
        )
        if n_steps is None and schedule.tol == 0:
            self.patience = sys.maxsize
        self.n_cool_rounds, self.renews, self.settling = 0, True, False

    def check(self) -> bool:
        """Judge the last round, and tell whether the loss is flat.

        Prices are estimates. So once the heat is gone, a renewal that did no good is followed
        by a plain round.
        """
        trainer, curve = self.trainer, self.curve
        loss, least = trainer.measure(self.sample), min(curve)
        if loss < least:
            self.best = trainer.learnt()
        if trainer.heat < COOL:
            self.n_cool_rounds += 1
            self.renews = not self.settling and (not self.renews or loss < curve[-1])
        curve.append(loss)
        if self.n_cool_rounds < self.patience:
            return False
        # The loss falls ever more slowly, so a fixed window would soon see only its noise. This
        # one is the last third of the rounds.
        n_earlier = min((2 * len(curve) + 1) // 3, len(curve) - self.patience)
        noise = statistics.median(
            abs(b - a) for a, b in pairwise(curve[n_earlier - 1 :])
        )
        gain = min(curve[:n_earlier]) - min(curve)
        flat = gain <= self.least_gain * self._scale(min(curve)) or gain < noise
        if flat and not self.settling:
            # Beside spares, the atoms never learn to do without them.
            self.settling, self.renews, self.n_cool_rounds = True, False, 0
            return False
        return flat

    def _scale(self, loss: float) -> float:
        """Give what gains are measured against: the loss, or if less what is explained."""
        if not self.trainer.objective.scalable:
            return abs(loss)
        return max(min(loss, self.trainer.source.size**2 / 2 - loss), 0)

    def result(self) -> Learnt:
        """Give the best state, as one to go on from."""
        end, best = self.trainer.learnt(), self.best
        masses = best.masses if best.masses.any() else end.masses
        return replace(
            best, masses=masses, heat=0.0, precise=end.precise, n_steps=end.n_steps
        )
