"""When learning stops, and which of its states is the result."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

from .step import Learnt, Trainer


class Schedule(NamedTuple):
    """When to stop, and how to make batches."""

    max_iter: float
    tol: float
    max_no_improvement: int | None
    shuffle: bool
    batch_size: int


class Judge:
    """Checks the loss of a fixed sample after each round, and keeps the best state."""

    def __init__(self, trainer: Trainer, step_rows: int, n_judged: int) -> None:
        self.trainer, self.step_rows = trainer, step_rows
        self.sample = trainer.source.sample(n_judged)
        self.best, self.curve = trainer.learnt(), [trainer.measure(self.sample)]
        trainer.expect(self.curve[0], step_rows)
        # Heat unsettles good atoms. Beside their loss, all rounds would seem to gain nothing.
        self.n_unsettled = int(trainer.heat > 0)
        # A sample misleads a little, and shrinkage gives up some training loss on purpose.
        loose = n_judged < trainer.source.n_rows or trainer.objective.shrinks
        self.tie = loose * trainer.settings.worthwhile / 2

    def check(self) -> None:
        """Judge the last round. A tie goes to the later state."""
        trainer = self.trainer
        loss = trainer.measure(self.sample)
        if loss <= min(self.curve) + self.tie * abs(loss):
            self.best = trainer.learnt()
        self.curve.append(loss)
        trainer.expect(min(self.curve), self.step_rows)

    def consider(self, other: Learnt) -> None:
        """Keep a state from elsewhere if it has less loss, by a worthwhile share."""
        trainer = Trainer(other, self.trainer.source, self.trainer.objective)
        loss = trainer.measure(self.sample)
        if min(self.curve) - loss > trainer.settings.worthwhile * abs(loss):
            self.best = other
            self.curve.append(loss)

    def gained(self, share: float, n_rounds: int = 1) -> bool:
        """Tell whether the last rounds took more than a share off the least loss."""
        course = self.curve[self.n_unsettled :]
        before = min(course[:-n_rounds], default=math.inf)
        return self._share(before - min(course, default=0)) > share

    def change(self) -> float:
        """Give the share by which the last round changed the loss, either way."""
        return self._share(max(self.curve[-2:]) - min(self.curve[-2:]))

    def _share(self, amount: float) -> float:
        """Divide by the loss, or if that is less by what the atoms explain."""
        scale = abs(loss := min(self.curve))
        if self.trainer.objective.scalable:
            scale = min(loss, self.trainer.source.size**2 / 2 - loss)
        return amount / scale if scale > 0 else 0

    def result(self) -> Learnt:
        """Give the best state, as one to go on from."""
        end, best = self.trainer.learnt(), self.best
        masses = best.masses if best.masses.any() else end.masses
        return replace(
            best, masses=masses, heat=0.0, precise=end.precise, n_steps=end.n_steps
        )
