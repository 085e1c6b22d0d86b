"""The steps of learning, and the state that they carry on from."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core.learner import Learner
from .._utils.atoms import unit_rows
from .._utils.memory import working_bytes
from .batches import Batches, Source
from .objective import Answer, Objective, Question
from .remote import remote_coder
from .settings import SETTINGS

# The atoms, or the features, that cost as much as a row does without any.
OVERHEAD = 32


@dataclass(frozen=True)
class Learnt:
    """The moving atoms, and their running average.

    For each atom, `ages` counts its full steps, and `masses` is the running mean of its squared
    weight in a row. `pasts` is the sum of those squares over rows that are no longer held,
    which keep the atom from moving far or leaving. Steps are in float32 unless `precise`.
    """

    atoms: NDArray[np.floating]
    average: NDArray[np.floating]
    ages: NDArray[np.float64]
    masses: NDArray[np.float64]
    pasts: NDArray[np.float64]
    heat: float
    precise: bool = False
    n_steps: int = 0

    @classmethod
    def at(cls, atoms: NDArray[np.floating], heat: float) -> Learnt:
        """Begin at some atoms. Any `heat` unsettles them."""
        unit, zeros = unit_rows(atoms)[0], np.zeros(len(atoms))
        return cls(unit, unit, zeros, zeros, zeros, heat)

    def remembering(self, weight: float) -> Learnt:
        """Let the masses stand for rows of this total weight, which are no longer held."""
        return replace(
            self, pasts=self.pasts + SETTINGS.past_share * weight * self.masses
        )

    @property
    def result(self) -> NDArray[np.float64]:
        """The averaged atoms."""
        return unit_rows(self.average)[0]


class Step(NamedTuple):
    """The orders for one step. ``_core/learning/batch.hpp`` describes them."""

    level: int
    method: int
    heat: float = 0.0
    shrinkage: float = 0.0
    stretch: float = 0.0
    portion: float = 0.0
    settling: float = 1.0
    grows: bool = False
    prunes: bool = False


class Trainer:
    """Takes steps on the rows of a source, from a copy of a state. Losses are a row's mean."""

    def __init__(self, learnt: Learnt, source: Source, objective: Objective) -> None:
        self.source, self.objective, self.settings = (
            source,
            objective,
            objective.settings,
        )
        self.shape = k, d = learnt.atoms.shape
        self.level = min(objective.problem.n_nonzero, k, d)
        self.pursuits = objective.pursuits(k)
        self.unit = (objective.scalable and source.size) or 1.0
        self.step_rows = self.settings.step_rows(self.shape)
        # About a row's multiply-adds. Each stage of coding costs something at any size.
        self.row_work = (k + OVERHEAD) * (d + self.level**2 + OVERHEAD)
        self.heat, self.n_steps, self.is_new = learnt.heat, learnt.n_steps, True
        self.precise = learnt.precise or not objective.scalable
        self.go_on_from(learnt)

    def go_on_from(self, learnt: Learnt) -> None:
        """Take the atoms and their statistics from a state."""
        objective, settings, source = self.objective, self.settings, self.source
        square = self.unit**2
        self.core = Learner(
            learnt.atoms,
            learnt.average,
            (
                learnt.ages,
                learnt.masses / square,
                learnt.pasts / (square * source.total),
            ),
            np.float64 if self.precise else np.float32,
            source.samples.team,
            self._coder(),
            unit=self.unit,
            n_spares=objective.n_spares(self.shape[0]),
            n_kept=objective.n_kept,
            positive_code=objective.problem.positive,
            positive_dict=objective.positive_dict,
            gram_bytes=working_bytes(),
            averaged=settings.averaged,
            least_news=settings.least_news,
            firm_weight=settings.firm_weight,
            turn=self.n_steps,
        )

    def _coder(self) -> Callable[..., Answer] | None:
        """Give what the loop asks for codes, unless its own engine will do."""
        objective, samples = self.objective, self.source.samples
        if samples.repays_sending(self.step_rows * self.row_work):
            coder = remote_coder(objective, samples, self.unit)
        elif objective.in_engine:
            return None
        else:
            coder = objective.coder(samples, self.unit)
        return lambda *fields: coder(Question(*fields))

    def learnt(self) -> Learnt:
        """Give a copy of the state."""
        core, square = self.core, self.unit**2
        return Learnt(
            core.atoms.copy(),
            core.average.copy(),
            core.ages.copy(),
            core.masses * square,
            core.priors * (square * self.source.total),
            self.heat,
            self.precise,
            self.n_steps,
        )

    def plan(
        self,
        n_steps: int,
        portion: float,
        cooling: float,
        renews: bool = False,
        haste: float = 1,
    ) -> list[Step]:
        """Give the next steps, each on a `portion` of a full one's rows.

        Each cools as `cooling` full steps would, and moves shorten `haste` times as soon. A
        renewal begins with the last pursuit, whose residuals say most, and ends with the first,
        which judges. If it is the first thing to happen, its spares join before any move, so
        that a huge new row drags no atom away.
        """
        settings, steps, shrinks = self.settings, [], self.objective.shrinks
        n_rows = max(self.source.n_rows, settings.rows_an_atom * self.step_rows)
        lasting = (
            settings.lasting_shrinkage * self.shape[0] / (n_rows * self.shape[1] ** 0.5)
        )
        n_uses = self.step_rows * self.level / self.shape[0]
        if self.source.n_rows <= self.step_rows:  # No draw adds to the noise.
            n_uses *= settings.round_steps
        first = -1 if renews else self.n_steps
        for i in range(n_steps):
            heat, grows = self.heat, renews and i == 0
            steps.append(
                Step(
                    level=max(1, round((1 - heat**4 / 2) * self.level)),
                    method=self.pursuits[(first + i) % len(self.pursuits)],
                    heat=heat,
                    shrinkage=max(settings.shrinkage * heat, lasting) * shrinks,
                    stretch=0.0 if grows and self.is_new else settings.stretch,
                    portion=portion,
                    settling=settings.settling * n_uses / haste,
                    grows=grows,
                    prunes=i == n_steps - 1,
                )
            )
            self.heat *= 0.5 ** (cooling / settings.half_life)
        self.is_new = False
        return steps

    def run(
        self, batches: Batches, steps: list[Step], stops: Iterable[int] = ()
    ) -> Iterator[int]:
        """Take a step on each batch. Pause, at least at the `stops`, to count those taken."""
        done = 0
        for part in self.source.fetched(batches):
            first, end = done, done + len(part.bounds) - 1
            for stop in sorted({end, *(at for at in stops if first < at < end)}):
                self.core.run(part, steps[done:stop], done - first)
                self.n_steps += stop - done
                yield stop - done
                done = stop

    def take(self, batches: Batches, portion: float) -> None:
        """Take a plain step on each batch."""
        list(self.run(batches, self.plan(len(batches.bounds) - 1, portion, portion)))

    def measure(self, sample: Batches, turn: int = 0) -> float:
        """Give the loss of the averaged atoms, by the pursuit of this `turn`.

        Where next to none of the energy is left, as under an offset or beside a sentinel,
        learning goes on in float64.
        """
        loss, energy = self.core.measure(sample, Step(self.level, self.pursuits[turn]))
        if not self.precise and loss < self.settings.float32_share * energy:
            self.precise = True
            self.go_on_from(self.learnt())
            return self.measure(sample, turn)
        return float(loss * self.unit**2)
