"""Other dictionaries, for two kinds of data on which the steps end in a poor local minimum.

Where about s directions hold all but the noise, the steps fit that noise with atoms so alike
that OMP wastes picks, and the principal axes do better. Where rows are mixtures of similar
sources, the steps settle on averages and differences of those, and the sources do better.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .._coding.encoder import Coding
from .._coding.lasso import LASSO_LARS
from .._coding.pursuit import OMP, ORMP
from .._utils.atoms import principal_axes, unit_rows
from .._utils.rows import row_norms
from .penalised import LassoRules
from .recycling import directions
from .rules import Rules, can_judge
from .sampling import Batch, Sampler
from .schedule import Refinement, Schedule, refine
from .steps import Challenge, Refiner

# A rival must lower the loss by this share, so that rounding does not decide.
LEAST_GAIN = 1e-3
# The axes are tried if the best s directions leave at most this many times the loss. Where they
# won on the panel that was 1.1, and where they lost at least 1.6.
AXES_REACH = 1.3
# Enough to find those directions, since they then stand far above the rest.
POWER_STEPS = 2
PARALLEL = 0.9  # Rows may be such mixtures if their mean direction is this long.
# The sources are sought if the purest rows leave at most this many times the loss, by ORMP.
# That was 0.8 to 1.6 on planted mixtures, and mostly above 1.8 on the rest of the panel.
PURE_REACH = 1.7
# An L1 penalty of this share of a row's norm, for so many steps, pushes those rows outward to
# the sources. From half to twice as much, or with more steps, the error was level.
PENALTY, PENALISED_STEPS = 0.1, 30
# Near the sources, OMP's loss is several times ORMP's, and would own a sum.
OMP_SHARE = 0.25


@dataclass(frozen=True)
class BothPursuits(Rules):
    """Judges by both OMP and ORMP. Among similar atoms, either alone can be far off."""

    def losses(self, atoms: NDArray[np.floating], batch: Batch) -> NDArray[np.float64]:
        """Give each row's loss by ORMP, and a share of that by OMP."""
        omp, ormp = (self.losses_by(each, atoms, batch) for each in (OMP, ORMP))
        return ormp + OMP_SHARE * omp


def best_of_rivals(
    found: Refinement, sampler: Sampler, rules: Rules, schedule: Schedule
) -> Refinement:
    """Give a refinement that has converged, or a rival that does better on its sample."""
    (k, d), problem = found.atoms.shape, rules.problem
    free = ORMP.is_direct(problem) and rules.counts_atoms and not rules.n_kept
    settled = schedule.thorough and found.converged and can_judge(len(sampler.norms), k)
    if not (free and settled and k <= d) or found.sample is None:
        return found
    sample, loss = found.sample, found.loss
    if not (problem.positive or rules.positive_dict):
        if _outside_best_span(sample.rows, problem.n_nonzero) <= AXES_REACH * loss:
            axes = principal_axes(sample.rows.astype(np.float64), k)
            atoms = np.vstack([axes, found.atoms[len(axes) :]])
            if (left := rules.losses(atoms, sample).sum()) < (1 - LEAST_GAIN) * loss:
                return found.replaced_by(atoms, left)

    judge = BothPursuits(**vars(replace(rules, pursuits=(ORMP,))))
    if (start := _promising_rows(found.atoms, sample, judge)) is None:
        return found
    start = _pushed_outward(start, sampler, rules, schedule)
    alone = schedule._replace(thorough=False)
    atoms = refine(start, sampler, judge, alone, longest_ramp=0).atoms
    before, after = (judge.losses(each, sample).sum() for each in (found.atoms, atoms))
    left = rules.losses(atoms, sample).sum()
    # OMP, which `transform` uses, must not be left with more than it had at the start.
    if after < (1 - LEAST_GAIN) * before and left < found.first_loss:
        return found.replaced_by(atoms, left)
    return found


def _outside_best_span(rows: NDArray[np.floating], rank: int) -> float:
    """Give about the least loss that so many directions can leave."""
    rows = rows.astype(np.float64)
    basis = rows[:: max(1, len(rows) // rank)][:rank].T
    for _ in range(POWER_STEPS):
        basis = np.linalg.qr(rows.T @ (rows @ np.linalg.qr(basis)[0]))[0]
    return float(np.vdot(rows, rows) - np.sum((rows @ basis) ** 2)) / 2


def _promising_rows(
    atoms: NDArray[np.float64], sample: Batch, rules: Rules
) -> NDArray[np.float64] | None:
    """Give the purest rows as atoms, if the rows look like mixtures of sources near them."""
    rows, sizes = unit_rows(sample.rows)
    sizes /= sample.scales
    if np.linalg.norm(rows.sum(axis=0)) < PARALLEL * np.count_nonzero(sizes):
        return None
    # A faint row has an extreme direction by its noise alone.
    rows *= np.minimum(sizes / np.median(sizes[sizes > 0]), 1)[:, None]
    corners = rows[purest(rows, len(atoms))]
    pure = directions(corners, rules.problem.positive, rules.positive_dict)
    if len(pure) < len(atoms) or not pure.any(axis=1).all():
        return None
    theirs, ours = (rules.losses_by(ORMP, each, sample).sum() for each in (pure, atoms))
    return np.asarray(pure, np.float64) if theirs <= PURE_REACH * ours else None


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


def _pushed_outward(
    atoms: NDArray[np.float64], sampler: Sampler, rules: Rules, schedule: Schedule
) -> NDArray[np.float64]:
    """Take steps under an L1 penalty, which is least where the atoms enclose the rows."""
    alpha = PENALTY * np.median(sampler.norms[sampler.norms > 0])
    coding = Coding(rules.problem, LASSO_LARS, options={"alpha": alpha})
    lasso = LassoRules(
        coding, rules.positive_dict, rules.step_rows, rules.samples, 0, rules.precise
    )
    refiner = Refiner.start(atoms, 0, lasso)
    batches = sampler.batches(rules.step_rows, atoms.shape[1], schedule.shuffle)
    for _ in range(PENALISED_STEPS):
        refiner.step(next(batches), lasso, Challenge(False, False))
    return refiner.result
