"""Rounds of steps on a whole set of rows, until the loss stops falling."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .annealing import ROUNDING, Annealing
from .batches import Batches
from .step import Learnt, Step, Trainer
from .stop import Judge, Schedule


class Audience:
    """Hears how learning is going. Its losses are sums over all rows."""

    listens = False  # Whether it wants the atoms as they are at the end of each pass.

    def stepped(self, n_steps: int, n_passes: int, error: float) -> None:
        """Hear of some steps, of the passes so far, and of the least loss."""

    def passed(self, atoms: Callable[[], NDArray[np.float64]], error: float) -> bool:
        """Hear of a pass, and tell whether to stop."""
        return False


class Outcome(NamedTuple):
    """The best state, and a row's mean loss: the least after each pass, and each check's.

    It has `converged` if the loss stopped falling before the passes ran out. Where OMP
    would not do the atoms justice, `algorithm` names what does.
    """

    learnt: Learnt
    errors: list[float]
    curve: list[float]
    converged: bool
    algorithm: str | None = None


class Descent:
    """Counts the rows that are drawn in passes, and reports all passes but the last."""

    def __init__(
        self, trainer: Trainer, schedule: Schedule, audience: Audience
    ) -> None:
        self.trainer, self.schedule, self.audience = trainer, schedule, audience
        self.source, self.n_rows = trainer.source, trainer.source.n_rows
        self.budget, self.n_drawn = int(schedule.max_iter * self.n_rows), 0
        settings, parts = trainer.settings, trainer.settings.steps_a_pass
        step_rows = settings.step_rows(trainer.shape, schedule.batch_size)
        few = max(self.n_rows // parts, step_rows // 2)
        self.full = min(step_rows, few, self.n_rows, max(self.budget // parts, 1))
        # A short fit affords fewer rows, for its steps and for its checks.
        afforded = max(self.budget // settings.fewest_steps, schedule.batch_size)
        self.size = min(afforded, self.full)
        n_judged = max(self.full, settings.judged_rows(trainer.shape))
        self.judge = Judge(trainer, self.full, min(afforded, n_judged))
        self.errors: list[float] = []
        self.stopped = False

    def run(self) -> Outcome:
        """Learn until the loss is flat, the passes run out, or the audience has had enough."""
        trainer, judge = self.trainer, self.judge
        rounding = ROUNDING * self.source.size
        exact = trainer.objective.scalable and judge.curve[0] <= rounding**2
        flat = exact or self._take_rounds()
        n_passes = min(
            -(-self.n_drawn // self.n_rows), math.ceil(self.schedule.max_iter)
        )
        if self._goes_on((n_passes - 1) * self.n_rows):
            self.errors.append(min(judge.curve))
        return Outcome(
            judge.result(), self.errors, judge.curve, flat and not self.stopped
        )

    def _take_rounds(self) -> bool:
        """Tell whether the loss became flat."""
        settings, schedule, size = self.trainer.settings, self.schedule, self.size
        rounds = self.source.in_rounds(size, settings.round_steps, schedule.shuffle)
        annealing = Annealing(self.judge, schedule, self.full, size / self.full)
        while self.n_drawn < self.budget and self._goes_on(self.n_drawn):
            steps = annealing.next_round(-(-(self.budget - self.n_drawn) // size))
            self._take(next(rounds).part(0, len(steps)), size, steps)
            if annealing.is_flat() and self.n_drawn < self.budget:
                self._take_plain_passes(annealing.n_plain_passes)
                return True
        return False

    def _take_plain_passes(self, n_passes: int) -> None:
        """Where all rows cost no more than a round, remove the noise of the draws."""
        trainer, best = self.trainer, self.judge.best
        n_steps = min(n_passes, (self.budget - self.n_drawn) // self.n_rows)
        few = self.full < self.n_rows <= trainer.settings.round_steps * self.full
        if few and n_steps > 0 and self._goes_on(self.n_drawn):
            trainer.go_on_from(replace(best, atoms=best.average, ages=0 * best.ages))
            steps = [step._replace(stretch=1) for step in trainer.plan(n_steps, 1, 1)]
            self._take(self.source.draw(self.n_rows, n_steps), self.n_rows, steps)
            self.judge.best = replace(self.judge.best, ages=best.ages)

    def _take(self, batches: Batches, size: int, steps: list[Step]) -> None:
        """Take steps on batches of a size, and check the loss."""
        n_rows, length = self.n_rows, len(steps) * size
        ends = range(n_rows - self.n_drawn % n_rows, length, n_rows)
        stops = [-(-rows // size) for rows in ends] if self.audience.listens else []
        before_last = self.n_drawn + length - size
        for n_taken in self.trainer.run(batches, steps, stops):
            self.n_drawn += n_taken * size
            self.audience.stepped(n_taken, self.n_drawn // n_rows, self._error())
            if not self._goes_on(min(self.n_drawn, before_last)):
                break
        self.judge.check()

    def _goes_on(self, n_drawn: int) -> bool:
        """Report the passes that have ended within so many rows, and tell whether to go on."""
        while not self.stopped and len(self.errors) < n_drawn // self.n_rows:
            self.errors.append(min(self.judge.curve))
            self.stopped = self.audience.passed(
                lambda: self.trainer.learnt().result, self._error()
            )
        return not self.stopped

    def _error(self) -> float:
        return min(self.judge.curve) * self.source.total


def descend(
    trainer: Trainer, schedule: Schedule, audience: Audience | None = None
) -> Outcome:
    """Learn from the trainer's rows."""
    return Descent(trainer, schedule, audience or Audience()).run()
