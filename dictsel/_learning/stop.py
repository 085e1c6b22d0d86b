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

    def __init__(self, trainer: Trainer, step_rows: int) -> None:
        self.trainer, self.step_rows = trainer, step_rows
        self.sample = trainer.source.sample(max(step_rows, trainer.step_rows))
        self.best, self.curve = trainer.learnt(), [trainer.measure(self.sample)]
        self.last = self.best
        self.doubt: tuple[Learnt, float] | None = None
        trainer.expect(self.curve[0], step_rows)

    def check(self, renewed: bool) -> None:
        """Judge the last round. A sample misleads a little, so near ties go to the later state.

        Prices are estimates. So a renewal that has raised the loss gets a plain round to make
        up for it, and is otherwise undone.
        """
        trainer, doubt = self.trainer, self.doubt
        loss, self.doubt = trainer.measure(self.sample), None
        slack = trainer.settings.worthwhile / 2 * abs(loss)
        if renewed and loss > self.curve[-1] + slack:
            self.doubt = self.last, self.curve[-1]
        elif doubt and loss > doubt[1] + slack:
            trainer.go_on_from(doubt[0])
            loss = doubt[1]
        self.last = trainer.learnt()
        if loss < min(self.curve) + slack:
            self.best = self.last
        self.curve.append(loss)
        trainer.expect(min(self.curve), self.step_rows)

    def gained(self, share: float, n_rounds: int = 1) -> bool:
        """Tell whether the last rounds took more than a share off the least loss."""
        return (
            self._share(min(self.curve[:-n_rounds], default=math.inf) - min(self.curve))
            > share
        )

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
