"""What ``fit`` does: gather candidates, select among them, and perhaps refine."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._atoms import unit_rows
from ._core.team import Team
from ._progress import Progress
from ._rows import take
from ._settings import Settings
from ._solvers.coding import Pursuit
from ._solvers.pool import automatic_candidates, nonnegative
from ._solvers.refinement import Rules, refine
from ._solvers.sampling import Sampler, is_scalable
from ._solvers.selection import Selection, select
from ._source import Source
from ._threads import threads
from ._transform import find_prices
from ._validation import check_atoms


@dataclass(frozen=True)
class Model:
    """The outcome of a fit, in plain arrays and numbers.

    `usage` is by component. A stream carries on from the experts' `scores` and `gaps`,
    or under refinement from the state of the `refiner`.
    """

    components: NDArray[np.floating]
    candidates: NDArray[np.floating]
    indices: NDArray[np.intp]
    errors: NDArray[np.float64]
    usage: NDArray[np.intp]
    scale: float
    scores: NDArray[np.float64] | None = None
    gaps: NDArray[np.float64] | None = None
    refiner: dict[str, Any] | None = None


def fit_model(
    source: Source, settings: Settings, seed: int, progress: Progress
) -> Model:
    """Fit to all rows of a source."""
    (n_rows, n_features), k = source.shape, settings.n_components
    extent = source.extent()
    extent.check(settings.problem)
    scale = typical_size(source)
    settings = settings.for_data(extent.missing, scale, n_features)
    problem, rng = settings.problem, np.random.default_rng(seed)
    automatic = settings.kind == "auto"
    pool = None if automatic else named_candidates(source, settings)

    with threads(settings.n_jobs, n_rows * k * (n_features + 200.0)) as team:
        if automatic or settings.refine:
            sampler = Sampler(source.take, source.norms(), problem, rng, source.blocks)
        if pool is None:
            pool = _automatic_candidates(sampler, settings)

        # Refinement moves automatic atoms far, so a sample is enough to choose them.
        rows, dtype, factor = source, extent.working_type(source.X), 1.0
        if automatic and settings.refine:
            batch = sampler.draw(settings.step_rows)
            rows, factor = (
                Source(batch.rows, batch.blocks if problem.by_block else None),
                batch.factor,
            )
            dtype = np.dtype(np.float32 if is_scalable(problem) else np.float64)
        selection, usage = _select(rows, pool, settings, dtype, factor, team, progress)
        indices, candidates = selection.indices, pool.astype(source.dtype, copy=False)
        model = Model(
            candidates[indices],
            candidates,
            indices,
            selection.errors * factor,
            usage,
            scale,
        )
        if not settings.refine:
            if settings.method == "sds_omp":
                return model
            return replace(
                model, scores=selection.scores, gaps=np.zeros(len(selection.scores))
            )

        rules = rules_of(settings, indices, team)
        atoms, errors, refiner = refine(
            pool[indices], sampler, rules, settings.schedule, progress.refined
        )
        components = atoms.astype(source.dtype)
        usage, error = source.code(
            components, priced(source.X, components, rules), team
        )
    return replace(
        model,
        components=components,
        errors=np.append(np.append(model.errors, errors)[:-1], error),
        usage=usage,
        refiner=vars(refiner),
    )


def _select(
    rows: Source,
    pool: NDArray[np.float64],
    settings: Settings,
    dtype: np.dtype[Any],
    factor: float,
    team: Team,
    progress: Progress,
) -> tuple[Selection, NDArray[np.intp]]:
    """Give the selection, and the use of each atom in it."""
    plan = settings.plan(pool, dtype)
    with rows.shards(plan.task, team) as shards:
        selection = select(
            shards, plan, lambda atom, loss: progress.chose(pool, atom, loss * factor)
        )
        return selection, shards.usage()[selection.indices]


def rules_of(settings: Settings, indices: NDArray[np.intp], team: Team) -> Rules:
    """Give the rules for refining the candidates at these indices."""
    pursuit = Pursuit(settings.problem, atom_ids=indices)
    return Rules(pursuit, settings.positive_dict, settings.step_rows, team)


def priced(X: Any, atoms: NDArray[np.floating], rules: Rules) -> Pursuit:
    """Give the pursuit that keeps the rows of X within the constraint."""
    pursuit = rules.pursuit
    if not pursuit.problem.priced:
        return pursuit
    return pursuit.priced_from(find_prices(X, atoms, pursuit, rules.team))


def typical_size(source: Source) -> float:
    """Give the median size of the non-zero entries in a sample of rows, or else 0."""
    n_rows, n_features = source.shape
    sizes = np.abs(
        source.take(np.arange(0, n_rows, 1 + n_rows // max(16, 2**14 // n_features)))
    )
    sizes = sizes[sizes > 0]
    return float(np.median(sizes)) if sizes.size else 0.0


def named_candidates(source: Source, settings: Settings) -> NDArray[np.float64]:
    """Give the user's candidates as unit rows."""
    atoms = settings.candidates
    if settings.kind == "data":
        atoms = take(source.X, slice(None), source.dtype)
        if settings.problem.missing:
            atoms = np.nan_to_num(atoms)
    elif settings.kind == "callable":
        X = source.X
        if isinstance(X, np.ndarray):
            X = take(X, slice(None), source.dtype).view()
            X.flags.writeable = False
        atoms = atoms(X)
    pool, norms = unit_rows(check_atoms(atoms, "candidates", source.shape))

    if (n_usable := np.count_nonzero(norms)) < settings.n_components:
        raise ValueError(
            f"n_components={settings.n_components} is more than the {n_usable} non-zero "
            f"candidates (n_samples={source.shape[0]}). Lower n_components, or give more "
            "candidates."
        )
    if settings.positive_dict and pool.min() < 0:
        raise ValueError(
            "positive_dict=True does not go with candidates that have negative entries. "
            'Give non-negative candidates, or use candidates="auto".'
        )
    if settings.problem.constraint is not None:
        settings.problem.constraint._check_candidates(len(pool))
    return pool


def _automatic_candidates(sampler: Sampler, settings: Settings) -> NDArray[np.float64]:
    problem, rows = settings.problem, sampler.draw(settings.step_rows).rows
    # What is left to explain when all weights are zero.
    rows = np.nan_to_num(
        rows - problem.loss.predict(np.zeros_like(rows[:1])), copy=False
    )
    pool = automatic_candidates(
        rows,
        settings.n_components,
        sampler.rng,
        positive_code=problem.positive,
        positive_dict=settings.positive_dict,
    )
    given = settings.dict_init
    if settings.positive_dict and len(given):
        given = unit_rows(nonnegative(given, problem.positive))[0]
    return np.vstack([given, pool])
