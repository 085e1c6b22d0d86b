"""What ``fit`` does: gather candidates, select among them, and perhaps refine."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from .._refinement.sampling import Sampler, learning_type
from .._refinement.schedule import refine
from .._refinement.steps import RAMP
from .._samples import Samples
from .._selection.experts import Experts
from .._selection.greedy import select
from .config import Config
from .model import Model
from .pool import drawn_candidates, named_candidates, starting_atoms
from .progress import Progress

# What a row costs for each atom beside its product, in multiply-adds.
ROUND_WORK = 200.0
# The entries, and the fewest rows, from which to take the typical size of an entry.
SIZE_ENTRIES, SIZE_ROWS = 2**14, 16


def fit_model(samples: Samples, config: Config, seed: int, progress: Progress) -> Model:
    """Fit to all rows."""
    (n_rows, n_features), k = samples.shape, config.n_components
    extent = samples.extent()
    extent.check(config.problem)
    scale = typical_size(samples)
    config = config.for_data(extent.missing, scale, n_features)
    problem, rng = config.problem, np.random.default_rng(seed)
    automatic = config.kind == "auto"
    pool = None if automatic else named_candidates(samples, config)

    work = n_rows * k * (n_features + ROUND_WORK)
    with samples.at_work(work) as samples:
        if automatic or config.refine:
            sampler = Sampler(
                samples.take, samples.norms(), problem, rng, samples.blocks
            )
        if config.has_start:
            return _from_start(samples, sampler, scale, config, progress)
        if pool is None:
            pool = drawn_candidates(sampler, config)

        # Refinement moves automatic atoms far, so a sample is enough to choose them.
        rows, dtype, factor = samples, extent.working_type(samples.X), 1.0
        if automatic and config.refine:
            batch = sampler.draw(config.step_rows)
            rows = samples.with_rows(batch.rows, problem.coupling.blocks(batch.blocks))
            dtype, factor = learning_type(problem), batch.factor
        plan = config.plan(pool, dtype)
        with rows.shards(plan.shard, work) as shards:
            indices, errors, scores = select(
                shards,
                plan,
                lambda atom, loss: progress.chose(pool, atom, loss * factor),
            )
            usage = shards.usage()[indices]
        del shards  # Refinement may need their memory.
        candidates = pool.astype(samples.dtype, copy=False)
        model = Model(
            candidates[indices], candidates, indices, errors * factor, usage, scale
        )
        if config.refine:
            return _refined(model, pool[indices], samples, sampler, config, progress)
    return replace(
        model, experts=Experts.after(scores) if config.method.online else None
    )


def _from_start(
    samples: Samples, sampler: Sampler, scale: float, config: Config, progress: Progress
) -> Model:
    """Refine ``dict_init``. Its loss stands in each of the selection's entries."""
    atoms, indices = starting_atoms(sampler, config), np.arange(config.n_components)
    batch = sampler.draw(config.step_rows)
    loss = batch.factor * config.rules(indices, samples).loss(atoms, batch)
    given, errors = atoms.astype(samples.dtype), np.full(len(atoms), loss)
    model = Model(given, given, indices, errors, np.zeros_like(indices), scale)
    return _refined(model, atoms, samples, sampler, config, progress)


def _refined(
    model: Model,
    chosen: NDArray[np.float64],
    samples: Samples,
    sampler: Sampler,
    config: Config,
    progress: Progress,
) -> Model:
    rules = config.rules(model.indices, samples)
    ramp = 0 if config.has_start else RAMP
    atoms, errors, refiner = refine(
        chosen, sampler, rules, config.schedule, progress.refined, ramp
    )
    model = replace(model, components=atoms.astype(samples.dtype), refiner=refiner)
    usage, error = model.usage_and_loss(samples, config)
    errors = [*model.errors, *errors][:-1] + [error]
    return replace(model, errors=np.array(errors), usage=usage)


def typical_size(samples: Samples) -> float:
    """Give the median size of the non-zero entries in a sample of rows, or else 0."""
    n_rows, n_features = samples.shape
    sizes = np.abs(
        samples.take(
            np.arange(
                0, n_rows, 1 + n_rows // max(SIZE_ROWS, SIZE_ENTRIES // n_features)
            )
        )
    )
    sizes = sizes[sizes > 0]
    return float(np.median(sizes)) if sizes.size else 0.0
