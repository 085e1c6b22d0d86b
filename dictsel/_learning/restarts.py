"""More starts, for rows of low rank, on which the steps can end in a poor local minimum.

Where about s directions hold all but the noise, the steps fit that noise with atoms so alike
that a pursuit wastes picks, and the principal axes do better. Where rows are mixtures of
similar sources, the sources do better. And a faint direction may find no atom, since it gains
only once all others have made way for it.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from .._coding.encoder import Coding
from .._coding.lasso import LASSO_LARS
from .._coding.pursuit import ORMP
from .._utils.atoms import principal_axes, unit_rows
from .._utils.rows import row_norms
from .batches import Source
from .descent import Outcome, descend
from .objective import LassoObjective, Objective
from .settings import Settings
from .start import drawn_rows, within_signs
from .step import Learnt, Trainer
from .stop import Schedule


def best_of_restarts(
    found: Outcome, source: Source, objective: Objective, schedule: Schedule
) -> Outcome:
    """Give a descent, or a better one from another start."""
    shape, settings = found.learnt.atoms.shape, objective.settings
    # With fewer rows than for a few steps, the loss says little of new ones.
    enough = source.n_rows >= 2 * settings.rows_an_atom * shape[0]
    low = 0 < 2 * min(found.curve) < settings.low_rank * source.size**2
    if not (enough and low and is_free(objective, shape)):
        return found
    restarts = Restarts(found, source, objective, schedule)
    signed = not (objective.problem.positive or objective.positive_dict)
    axes = found.learnt.result
    if signed:
        leading = principal_axes(restarts.rows, shape[0])
        axes[: len(leading)] = leading
    if signed and restarts.losses(axes)[0] < restarts.least[0]:
        restarts.run_from(axes, objective)
    elif are_mixtures(restarts.rows, settings):
        restarts.seek_sources(axes)
    while signed and restarts.seek_faint_directions():
        pass
    return restarts.found


class Restarts:
    """Keeps the best of several descents, by the losses of OMP and ORMP on one sample.

    Where rows are gone, the anchors count too, as rows with the energy of their pasts.
    """

    def __init__(
        self, found: Outcome, source: Source, objective: Objective, schedule: Schedule
    ) -> None:
        self.found, self.source, self.objective = found, source, objective
        self.schedule, self.settings = schedule, objective.settings
        n_rows = self.settings.step_rows(found.learnt.atoms.shape)
        self.rows, self.sample = (
            drawn_rows(source, n_rows, objective),
            source.sample(4 * n_rows),
        )
        pasts = found.learnt.pasts
        self.gone = (found.learnt.anchors * np.sqrt(pasts)[:, None])[pasts > 0]
        self.least = self.losses(found.learnt.result)

    def losses(self, atoms: NDArray[np.float64]) -> NDArray[np.float64]:
        """Give those two losses."""
        trainer = Trainer(Learnt.at(atoms, heat=0), self.source, self.objective)
        held = np.array([trainer.measure(self.sample, turn) for turn in (0, -1)])
        left = self.gone - self.codes(self.gone, atoms) @ atoms
        return held + np.sum(left**2) / (2 * self.source.total)

    def codes(
        self, rows: NDArray[np.floating], atoms: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        """Code some rows, if there are any, by ORMP."""
        if not len(rows):
            return np.zeros((0, len(atoms)))
        coding = replace(self.objective.coding, algorithm=ORMP)
        samples = self.source.samples.with_rows(rows)
        return np.asarray(coding.encode(atoms, samples).codes.toarray(), np.float64)

    def run_from(
        self, atoms: NDArray[np.float64], objective: Objective, heat: float = 0
    ) -> bool:
        """Learn from other atoms, and tell whether that has gained much."""
        trainer = Trainer(Learnt.at(atoms, heat), self.source, objective)
        other, found = descend(trainer, self.schedule).learnt, self.found
        left, weights = self.losses(other.result), (self.settings.omp_share, 1)
        before, after = self.least @ weights, left @ weights
        if after < before:
            pasts = np.sum(self.codes(self.gone, other.result) ** 2, axis=0)
            other = replace(
                other, anchors=other.result, pasts=pasts, n_steps=found.learnt.n_steps
            )
            self.found = found._replace(
                learnt=other, curve=[*found.curve, left[1]], algorithm=ORMP.name
            )
            self.least = left
        return bool(after < (1 - self.settings.worthwhile) * before)

    def seek_sources(self, axes: NDArray[np.float64]) -> None:
        """Push the purest rows outward if they are near the sources, and else the axes."""
        source, objective = self.source, self.objective
        # A faint row has an extreme direction by its noise alone.
        rows, sizes = unit_rows(self.rows)
        rows *= np.minimum(sizes / np.median(sizes), 1)[:, None]
        pure = within_signs(rows[purest(rows, len(axes))], objective)
        if (
            len(pure) == len(axes)
            and self.losses(pure)[1] <= self.settings.reach * self.least[1]
        ):
            self.run_from(
                pushed_outward(pure, source, objective),
                replace(objective, turns=(ORMP,)),
            )
        else:
            self.run_from(pushed_outward(axes, source, objective), objective, heat=1)

    def seek_faint_directions(self) -> bool:
        """Put the residuals' strong axes in place of the atoms that are nearest to others."""
        atoms, share = self.found.learnt.result, self.settings.strong_axis
        if atoms.shape[1] * share <= 2:  # An axis stands out only among many.
            return False
        left = self.rows - self.codes(self.rows, atoms) @ atoms
        if not left.any():
            return False
        axes = principal_axes(left, max(1, len(atoms) // 4))
        strong = np.sum((left @ axes.T) ** 2, axis=0) > share * np.sum(left**2)
        for axis in axes[strong]:
            nearness = (abs(atoms @ atoms.T) - np.eye(len(atoms))).max(axis=1)
            atoms[nearness.argmax()] = axis
        return bool(strong.any()) and self.run_from(atoms, self.objective)


def purest(rows: NDArray[np.float64], count: int) -> list[int]:
    """Take rows one by one, each the farthest from the span of those before it.

    Among mixtures, such a row is a corner of their hull. There are fewer if they span all.
    """
    left, basis = row_norms(rows) ** 2, np.zeros((count, rows.shape[1]))
    floor, taken = rows.shape[1] * np.finfo(np.float64).eps * left.max(), []
    for axis in basis:
        if left[row := int(left.argmax())] <= floor:
            break
        outside = rows[row] - basis @ rows[row] @ basis
        axis[:] = outside / np.linalg.norm(outside)
        left -= (rows @ axis) ** 2
        taken.append(row)
    return taken


def is_free(objective: Objective, shape: tuple[int, ...]) -> bool:
    """Tell whether the atoms are plainly coded, and no more than the features."""
    return (
        objective.is_plain
        and objective.problem.constraint is None
        and shape[0] <= shape[1]
    )


def are_mixtures(rows: NDArray[np.float64], settings: Settings) -> bool:
    """Tell whether the rows are nearly parallel, as mixtures of similar sources are."""
    total = unit_rows(rows)[0].sum(axis=0)
    return bool(np.linalg.norm(total) > settings.parallel * len(rows))


def pushed_outward(
    atoms: NDArray[np.float64], source: Source, objective: Objective
) -> NDArray[np.float64]:
    """Take steps under an L1 penalty, which is least where the atoms enclose the rows.

    Without one, the atoms would settle on averages and differences of the sources.
    """
    settings = objective.settings
    alpha = settings.outward_penalty * source.size
    coding = Coding(objective.problem, LASSO_LARS, options={"alpha": alpha})
    lasso = LassoObjective(coding, objective.positive_dict, 0, settings)
    trainer = Trainer(Learnt.at(atoms, heat=0), source, lasso)
    trainer.take(
        source.draw(settings.step_rows(atoms.shape), 3 * settings.round_steps), 1
    )
    return trainer.learnt().result
