"""The fit that a young stream makes to the rows that it holds."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from .annealing import USUAL_TOL
from .batches import Source
from .descent import Outcome, descend
from .objective import Objective
from .restarts import best_of_restarts
from .step import Learnt, Trainer
from .stop import Schedule

MOST_PAIRED = 8192  # Pairing more atoms would take over a gigabyte.


def relearnt(
    learnt: Learnt,
    source: Source,
    objective: Objective,
    batch_size: int,
    may_restart: bool,
) -> Outcome:
    """Anneal afresh, and try other starts where a fit would.

    A stream cools while it has few rows, and so settles in a poorer minimum than a fit does.
    Few rows need full heat to leave it. On more, that would only undo rare atoms. Atoms that
    were given get none, as in a fit.
    """
    settings = objective.settings
    heat = min(1, settings.few_rows * len(learnt.atoms) / source.n_seen)
    given = learnt.pasts.any() and source.n_seen == source.n_rows
    start = replace(learnt, ages=0 * learnt.ages, heat=learnt.heat if given else heat)
    n_passes = settings.young_passes
    schedule = Schedule(n_passes, USUAL_TOL, None, True, batch_size)
    work = n_passes * source.n_rows * objective.row_work(*learnt.atoms.shape)
    with source.at_work(work) as busy:
        end = descend(Trainer(start, busy, objective), schedule)
        if may_restart:
            end = best_of_restarts(end, busy, objective, schedule)
        paired = in_places_of(learnt, end.learnt, objective)
    # These steps saw no new rows. But atoms younger than the stream would soon undo them.
    # Half of each of its steps is replay.
    n_steps = 2 * source.n_seen / settings.step_rows(learnt.atoms.shape, batch_size)
    return end._replace(learnt=replace(paired, ages=np.maximum(learnt.ages, n_steps)))


def in_places_of(old: Learnt, new: Learnt, objective: Objective) -> Learnt:
    """Give each new atom the place and sign of an old one, so that codes change least."""
    if not objective.problem.coupling.anonymous:
        return new
    n_kept, signed = objective.n_kept, not objective.problem.positive
    cosines = old.average[n_kept:] @ new.average[n_kept:].T
    partners = linear_sum_assignment(abs(cosines) if signed else cosines, maximize=True)
    order = np.append(np.arange(n_kept), n_kept + partners[1])
    flipped = np.append(np.zeros(n_kept, np.bool_), signed & (cosines[partners] < 0))
    atoms, average, anchors = (
        np.where(flipped[:, None], -each[order], each[order])
        for each in (new.atoms, new.average, new.anchors)
    )
    return replace(
        new,
        atoms=atoms,
        average=average,
        anchors=anchors,
        masses=new.masses[order],
        pasts=new.pasts[order],
    )
