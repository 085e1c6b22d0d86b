"""What ``fit`` does: gather candidates, select among them, and perhaps refine."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._coding.pursuit import Coding
from .._core.team import Team
from .._refinement.sampling import Sampler, is_scalable
from .._refinement.steps import Rules, refine
from .._samples import Samples
from .._selection.greedy import Selection, select
from .._transform import find_prices
from .._utils.atoms import nonnegative, unit_rows
from .._utils.rows import take
from .._utils.threads import threads
from .._validation import check_atoms
from .config import Config
from .pool import automatic_candidates
from .progress import Progress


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


def fit_model(source: Samples, config: Config, seed: int, progress: Progress) -> Model:
    """Fit to all rows of a source."""
    (n_rows, n_features), k = source.shape, config.n_components
    extent = source.extent()
    extent.check(config.problem)
    scale = typical_size(source)
    config = config.for_data(extent.missing, scale, n_features)
    problem, rng = config.problem, np.random.default_rng(seed)
    automatic = config.kind == "auto"
    pool = None if automatic else named_candidates(source, config)

    with threads(config.n_jobs, n_rows * k * (n_features + 200.0)) as team:
        if automatic or config.refine:
            sampler = Sampler(source.take, source.norms(), problem, rng, source.blocks)
        if pool is None:
            pool = _automatic_candidates(sampler, config)

        # Refinement moves automatic atoms far, so a sample is enough to choose them.
        rows, dtype, factor = source, extent.working_type(source.X), 1.0
        if automatic and config.refine:
            batch = sampler.draw(config.step_rows)
            rows, factor = (
                Samples(batch.rows, batch.blocks if problem.by_block else None),
                batch.factor,
            )
            dtype = np.dtype(np.float32 if is_scalable(problem) else np.float64)
        selection, usage = _select(rows, pool, config, dtype, factor, team, progress)
        indices, candidates = selection.indices, pool.astype(source.dtype, copy=False)
        model = Model(
            candidates[indices],
            candidates,
            indices,
            selection.errors * factor,
            usage,
            scale,
        )
        if not config.refine:
            if config.method == "sds_omp":
                return model
            return replace(
                model, scores=selection.scores, gaps=np.zeros(len(selection.scores))
            )

        rules = rules_of(config, indices, team)
        atoms, errors, refiner = refine(
            pool[indices], sampler, rules, config.schedule, progress.refined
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
    rows: Samples,
    pool: NDArray[np.float64],
    config: Config,
    dtype: np.dtype[Any],
    factor: float,
    team: Team,
    progress: Progress,
) -> tuple[Selection, NDArray[np.intp]]:
    """Give the selection, and the use of each atom in it."""
    plan = config.plan(pool, dtype)
    with rows.shards(plan.task, team) as shards:
        selection = select(
            shards, plan, lambda atom, loss: progress.chose(pool, atom, loss * factor)
        )
        return selection, shards.usage()[selection.indices]


def rules_of(config: Config, indices: NDArray[np.intp], team: Team) -> Rules:
    """Give the rules for refining the candidates at these indices."""
    pursuit = Coding(config.problem, atom_ids=indices)
    return Rules(pursuit, config.positive_dict, config.step_rows, team)


def priced(X: Any, atoms: NDArray[np.floating], rules: Rules) -> Coding:
    """Give the pursuit that keeps the rows of X within the constraint."""
    pursuit = rules.pursuit
    if not pursuit.problem.priced:
        return pursuit
    return pursuit.priced_from(find_prices(X, atoms, pursuit, rules.team))


def typical_size(source: Samples) -> float:
    """Give the median size of the non-zero entries in a sample of rows, or else 0."""
    n_rows, n_features = source.shape
    sizes = np.abs(
        source.take(np.arange(0, n_rows, 1 + n_rows // max(16, 2**14 // n_features)))
    )
    sizes = sizes[sizes > 0]
    return float(np.median(sizes)) if sizes.size else 0.0


def named_candidates(source: Samples, config: Config) -> NDArray[np.float64]:
    """Give the user's candidates as unit rows."""
    atoms = config.candidates
    if config.kind == "data":
        atoms = take(source.X, slice(None), source.dtype)
        if config.problem.missing:
            atoms = np.nan_to_num(atoms)
    elif config.kind == "callable":
        X = source.X
        if isinstance(X, np.ndarray):
            X = take(X, slice(None), source.dtype).view()
            X.flags.writeable = False
        atoms = atoms(X)
    pool, norms = unit_rows(check_atoms(atoms, "candidates", source.shape))

    if (n_usable := np.count_nonzero(norms)) < config.n_components:
        raise ValueError(
            f"n_components={config.n_components} is more than the {n_usable} non-zero "
            f"candidates (n_samples={source.shape[0]}). Lower n_components, or give more "
            "candidates."
        )
    if config.positive_dict and pool.min() < 0:
        raise ValueError(
            "positive_dict=True does not go with candidates that have negative entries. "
            'Give non-negative candidates, or use candidates="auto".'
        )
    if config.problem.constraint is not None:
        config.problem.constraint._check_candidates(len(pool))
    return pool


def _automatic_candidates(sampler: Sampler, config: Config) -> NDArray[np.float64]:
    problem, rows = config.problem, sampler.draw(config.step_rows).rows
    # What is left to explain when all weights are zero.
    rows = np.nan_to_num(
        rows - problem.loss.predict(np.zeros_like(rows[:1])), copy=False
    )
    pool = automatic_candidates(
        rows,
        config.n_components,
        sampler.rng,
        positive_code=problem.positive,
        positive_dict=config.positive_dict,
    )
    given = config.dict_init
    if config.positive_dict and len(given):
        given = unit_rows(nonnegative(given, problem.positive))[0]
    return np.vstack([given, pool])
