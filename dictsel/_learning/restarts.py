"""Two more starts, for rows of low rank. Learning runs again from one that is within reach.

Where about s directions hold all but the noise, the steps fit that noise with atoms so alike
that a pursuit wastes picks, and the principal axes do better. Where rows are mixtures of
similar sources, the sources do better, and the purest rows are near them.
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
    """Give a descent that has converged, or a better one from another start."""
    shape, settings = found.learnt.atoms.shape, objective.settings
    # With fewer rows than for a few steps, the loss says little of new ones.
    enough = source.n_rows >= 2 * settings.rows_an_atom * shape[0]
    low = 0 < 2 * min(found.curve) < settings.low_rank * source.size**2
    if not (found.converged and enough and low and is_free(objective, shape)):
        return found
    rows = drawn_rows(source, settings.step_rows(shape), objective)
    sample = source.sample(2 * settings.step_rows(shape))

    def losses(atoms: NDArray[np.float64]) -> NDArray[np.float64]:
        trainer = Trainer(Learnt.at(atoms, heat=0), source, objective)
        return np.array([trainer.measure(sample, turn) for turn in (0, -1)])

    least = losses(found.learnt.result)

    def run_from(atoms: NDArray[np.float64], heat: float, objective: Objective) -> None:
        nonlocal found, least
        other = descend(
            Trainer(Learnt.at(atoms, heat), source, objective), schedule
        ).learnt
        if (left := losses(other.result)) @ (settings.omp_share, 1) < least @ (
            settings.omp_share,
            1,
        ):
            other = replace(other, n_steps=found.learnt.n_steps)
            found, least = (
                found._replace(learnt=other, curve=[*found.curve, left[0]]),
                left,
            )

    axes = found.learnt.result
    if not (objective.problem.positive or objective.positive_dict):
        leading = principal_axes(rows, shape[0])
        axes[: len(leading)] = leading
        if losses(axes)[0] < least[0]:
            run_from(axes, 0, objective)
            return found
    if not are_mixtures(rows, settings):
        return found
    # A faint row has an extreme direction by its noise alone.
    rows, sizes = unit_rows(rows)
    rows *= np.minimum(sizes / np.median(sizes), 1)[:, None]
    pure = within_signs(rows[purest(rows, shape[0])], objective)
    if len(pure) == shape[0] and losses(pure)[1] <= settings.reach * least[1]:
        run_from(
            pushed_outward(pure, source, objective),
            0,
            replace(objective, turns=(ORMP,)),
        )
    else:
        run_from(pushed_outward(axes, source, objective), 1, objective)
    return found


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
        objective.in_engine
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
