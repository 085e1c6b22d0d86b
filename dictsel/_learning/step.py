"""The steps of learning, and the state that they carry on from."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core.learner import Learner
from .._utils.atoms import unit_rows
from .._utils.memory import working_bytes
from .batches import Batches, Source
from .objective import Objective
from .remote import remote_coder

LEAST_TRUST = 0.1  # Atoms that explain nothing yet must still move.


@dataclass(frozen=True)
class Learnt:
    """The moving atoms, and their running average.

    For each atom, `ages` counts its full steps, and `masses` is the running mean of its squared
    weight in a row. `pasts` is the sum of those squares over rows that are no longer held,
    which keep the atom from leaving, and draw it to its place in `anchors`. Steps are in
    float32 unless `precise`.
    """

    atoms: NDArray[np.floating]
    average: NDArray[np.floating]
    anchors: NDArray[np.floating]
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
        return cls(unit, unit, unit, zeros, zeros, zeros, heat)

    def placed_at(self, unit: NDArray[np.floating]) -> Learnt:
        """Give other unit atoms these statistics."""
        return replace(self, atoms=unit, average=unit, anchors=unit, heat=0.0)

    def remembering(self, weight: float) -> Learnt:
        """Let the masses stand for rows of this total weight, which are no longer held.

        Their anchor is the average, since the moving atoms are noisy. But earlier such rows
        have damped that noise, and to draw the atoms back again and again would stall them.
        """
        pasts = self.pasts + weight * self.masses
        earlier = float(self.pasts.sum() / (pasts.sum() or 1))
        anchors = unit_rows(self.average + earlier * (self.atoms - self.average))[0]
        return replace(self, anchors=anchors, pasts=pasts)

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
    caution: float = 0.0
    row_share: float = 0.0
    stretch: float = 0.0
    portion: float = 0.0
    settling: float = 1.0
    pace: float = 0.0
    averaged: float = 1.0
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
        if source.samples.dtype == np.float32:
            # By a power of two, rows divide alike in place and as copies in float64.
            self.unit = 2.0 ** round(math.log2(self.unit))
        self.step_rows = self.settings.step_rows(self.shape)
        self.heat, self.n_steps, self.is_new = learnt.heat, learnt.n_steps, True
        self.pace, self.last_pace, self.trust = 0.0, self.settings.last_pace, 1.0
        self.averaged = self.settings.averaged
        self.settling = objective.settling * self.step_rows * self.level / k
        self.precise = learnt.precise or not objective.scalable
        self.go_on_from(learnt)

    def go_on_from(self, learnt: Learnt) -> None:
        """Take the atoms and their statistics from a state."""
        objective, settings, source = self.objective, self.settings, self.source
        square, self.anchors = self.unit**2, learnt.anchors
        (k, d), samples = self.shape, source.samples
        n_spares, dtype = (
            objective.n_spares(k),
            np.float64 if self.precise else np.float32,
        )
        self.core = Learner(
            (learnt.atoms, learnt.average, learnt.anchors),
            (
                learnt.ages,
                learnt.masses / square,
                learnt.pasts / (square * source.total),
            ),
            dtype,
            samples.team,
            remote_coder(objective, samples, self.unit)
            if samples.repays_sending(self.step_rows * objective.row_work(k, d))
            else objective.coder((k + n_spares, d), dtype, self.unit, samples.team),
            unit=self.unit,
            n_spares=n_spares,
            n_kept=objective.n_kept,
            positive_code=objective.problem.positive,
            positive_dict=objective.positive_dict,
            gram_bytes=working_bytes(),
            least_news=settings.least_news,
            firm_weight=settings.firm_weight,
            past_share=settings.past_share,
            turn=self.n_steps,
            shared_capacity=objective.shared_capacity((k, d)),
        )

    def learnt(self) -> Learnt:
        """Give a copy of the state."""
        core, square = self.core, self.unit**2
        return Learnt(
            core.atoms.copy(),
            core.average.copy(),
            self.anchors,
            core.ages.copy(),
            core.masses * square,
            core.priors * (square * self.source.total),
            self.heat,
            self.precise,
            self.n_steps,
        )

    def plan(
        self, n_steps: int, portion: float, cooling: float, renews: bool = False
    ) -> list[Step]:
        """Give the next steps, each on a `portion` of a full one's rows.

        With each, the pace and the root of the heat fall by `cooling`. A
        renewal begins with the last pursuit, whose residuals say most, and ends with the first,
        which judges. If it is the first thing to happen, its spares join before any move, so
        that a huge new row drags no atom away.
        """
        settings, (k, d), steps = self.settings, self.shape, []
        rows_an_atom = self.source.n_seen / k
        lasting = settings.scarce_rows / max(rows_an_atom, settings.few_rows)
        caution = 1 / (1 + rows_an_atom / settings.ample_rows) / self.trust
        oldest = float(self.core.ages.max())
        # The weight that the best of k / s atoms takes from noise of unit norm.
        chance = math.sqrt(2 * math.log(k / self.level) / d)
        shortest = min(2, self.level)  # Codes of one atom would learn clusters.
        first = -1 if renews else self.n_steps
        for i in range(n_steps):
            heat, grows = self.heat, renews and i == 0
            shrinkage = settings.shrinkage * max(heat, lasting) * chance
            if self.pace:
                oldest += portion * (1 - heat)
                self.settling = self.last_pace * max(oldest, 1)
            steps.append(
                Step(
                    level=max(round((1 - heat**2 / 2) * self.level), shortest),
                    method=self.pursuits[(first + i) % len(self.pursuits)],
                    heat=heat,
                    shrinkage=shrinkage * self.objective.shrinks,
                    caution=caution * (1 - heat) * self.objective.shrinks,
                    row_share=1 / self.source.n_seen,
                    stretch=0
                    if grows and self.is_new
                    else settings.stretch * self.trust,
                    portion=portion,
                    settling=self.settling * self.trust,
                    pace=self.pace,
                    averaged=self.averaged,
                    grows=grows,
                    prunes=i == n_steps - 1,
                )
            )
            self.heat = max(heat**0.5 - cooling, 0) ** 2
            self.pace = max(self.pace - cooling, 0)
        self.is_new = False
        return steps

    def expect(self, loss: float, n_rows: int) -> None:
        """Set the `trust`: the share of a move that is not the noise of a step's residuals.

        As it falls, moves shorten, and large residuals have less pull.
        """
        if not self.objective.scalable:
            return
        explained = self.source.size**2 / 2 - loss
        usual = self.settings.rows_an_atom * self.shape[0]
        noise = loss * usual * max(1 / n_rows - 1 / self.source.n_rows, 0)
        self.trust = (
            max(explained / (explained + noise), LEAST_TRUST) if explained > 0 else 1
        )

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

    def take(
        self, batches: Batches, portion: float, renews: bool = False
    ) -> NDArray[np.float64]:
        """Take a step on each batch, and give each draw's loss before its step."""
        cooling = portion / self.settings.fewest_steps
        steps = self.plan(len(batches.bounds) - 1, portion, cooling, renews)
        losses = [self.core.losses for _ in self.run(batches, steps)]
        return np.concatenate(losses) * self.unit**2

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
