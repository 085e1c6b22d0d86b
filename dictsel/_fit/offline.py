"""What ``fit`` does: gather candidates, select among them, and perhaps refine."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._exchange.search import Exchange
from .._problem import row_losses
from .._refinement.rivals import best_of_rivals
from .._refinement.sampling import Sampler, learning_type, needs_float64
from .._refinement.schedule import refine
from .._refinement.steps import RAMP
from .._samples import Samples
from .._selection.experts import Experts
from .._selection.greedy import select
from .._utils.atoms import padded_rows, unit_rows
from .._utils.rows import slabs
from ..losses import Loss
from .config import Config
from .model import History, Model
from .pool import (
    drawn_atoms,
    drawn_candidates,
    first_rows,
    named_candidates,
    starting_atoms,
)
from .progress import Progress

# What a row costs for each atom beside its product, in multiply-adds.
ROUND_WORK = 200.0
# The entries, and the fewest rows, from which to take the typical size of an entry.
SIZE_ENTRIES, SIZE_ROWS = 2**14, 16
# Unless a sample keeps less than this share of its loss, all rows judge.
CLEAR_GAIN = 0.9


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
                samples.take,
                samples.norms(),
                problem,
                rng,
                samples.blocks,
                samples.weights,
                precise=True,
            )
            drawn = first_rows(sampler, config, n_features)
            config = replace(config, precise=needs_float64(drawn, problem.n_nonzero))
            sampler.dtype = learning_type(problem, config.precise)
        if config.has_start:
            pool = starting_atoms(drawn, sampler, config)
            return _from_start(pool, samples, sampler, scale, config, progress)
        if config.draws_start(n_features):
            pool = drawn_atoms(drawn, sampler, config)
            return _from_start(pool, samples, sampler, scale, config, progress)
        if pool is None:
            pool = drawn_candidates(drawn, sampler, config)

        # Refinement moves automatic atoms far, so a sample is enough to choose them.
        rows, dtype, factor = samples, extent.working_type(samples), 1.0
        if automatic and config.refine:
            batch = sampler.draw(config.step_rows)
            rows = samples.with_rows(batch.rows, problem.coupling.blocks(batch.blocks))
            dtype, factor = sampler.dtype, batch.factor
            del drawn, batch
        model = _selected(
            rows, pool, config.for_start(), dtype, factor, work, progress, scale
        )
        del rows  # Wide ones take much memory.
        model = model.in_type(samples.dtype)
        if not config.refine:
            return model
        return _refined(model, pool[model.indices], samples, sampler, config, progress)


def _from_start(
    pool: NDArray[np.float64],
    samples: Samples,
    sampler: Sampler,
    scale: float,
    config: Config,
    progress: Progress,
) -> Model:
    """Refine atoms that were not selected."""
    others = np.setdiff1d(np.arange(len(pool)), config.kept)
    indices = np.array([*config.kept, *others], np.intp)
    atoms = pool[indices]
    model = Model(atoms, pool, indices, np.zeros(0), np.zeros_like(indices), scale)
    return _refined(
        model.in_type(samples.dtype), atoms, samples, sampler, config, progress
    )


def _refined(
    model: Model,
    chosen: NDArray[np.float64],
    samples: Samples,
    sampler: Sampler,
    config: Config,
    progress: Progress,
) -> Model:
    rules = config.rules(model.indices, samples)
    chosen = unit_rows(chosen)[0] if config.own_units else chosen
    ramp = 0 if config.has_start else RAMP
    schedule = (
        config.schedule._replace(max_iter=0) if progress.stopped else config.schedule
    )
    found = refine(chosen, sampler, rules, schedule, progress, ramp)
    if config.moves_freely:
        found = best_of_rivals(found, sampler, rules, schedule)
    if found.errors and not progress.stopped:
        progress.refined(found.atoms.copy, found.errors[-1])
    atoms, errors, refiner, share = *found[:3], found.share
    del rules  # Its encoder may hold a large Gram matrix.
    start = replace(model, refiner=refiner)
    model = model.moved_to(atoms, refiner, config)
    usage, error = model.usage_and_loss(samples, config)
    if CLEAR_GAIN < share < 1:
        start_usage, start_error = start.usage_and_loss(samples, config)
        if start_error < error:
            refiner.average = padded_rows(chosen, refiner.atoms.dtype)
            model, usage, error = start, start_usage, start_error
    history = History(
        len(errors), np.array(found.curve) / samples.counts.sum(), found.converged
    )
    entries = np.array([*model.errors, *errors])
    entries[-1:] = error
    return replace(model, errors=entries, usage=usage, experts=None, history=history)


def _selected(
    samples: Samples,
    pool: NDArray[np.float64],
    config: Config,
    dtype: np.dtype[Any],
    factor: float,
    work: float,
    progress: Progress,
    scale: float,
) -> Model:
    """Select on rows whose loss, times `factor`, stands for that of all."""
    plan, least_gain = config.plan(pool, dtype), 0.0
    if config.min_gain:
        least_gain = config.min_gain * sum(samples.map(_zero_loss, config.problem.loss))
    with samples.shards(plan.shard, work) as shards:
        (indices, errors, scores), usage = select(
            shards,
            plan,
            lambda atom, loss: progress.chose(pool, atom, loss * factor),
            least_gain,
        )
        supports = shards.supports() if config.exchange else None
    del shards  # What follows may need their memory.
    usage = usage[indices]
    if supports is not None:
        search = Exchange(samples, pool, plan, least_gain)
        found = search.run(
            indices,
            supports,
            errors[-1],
            lambda at, loss: progress.exchanged(pool[at], loss * factor),
        )
        indices, usage, errors = (
            found.indices,
            found.usage,
            np.append(errors, found.losses),
        )
    resumable = config.method.online and len(indices) == config.n_components
    experts = Experts.after(scores) if resumable else None
    model = Model(pool[indices], pool, indices, errors * factor, usage, scale, experts)
    return model.caught_up(samples, config, plan)


def _zero_loss(samples: Samples, loss: Loss) -> float:
    """Compute the loss of the zero code."""
    total, counts = 0.0, samples.counts
    for slab in slabs(samples.X):
        rows = samples.take(np.arange(slab.start, slab.stop))
        total += float(counts[slab] @ row_losses(loss, rows, np.zeros_like(rows)))
    return total


def typical_size(samples: Samples) -> float:
    """Give the median size of the non-zero entries in a sample of rows, or else 0."""
    n_rows = max(SIZE_ROWS, SIZE_ENTRIES // samples.shape[1])
    sizes = np.abs(samples.take(samples.evenly(n_rows)))
    sizes = sizes[sizes > 0]
    return float(np.median(sizes)) if sizes.size else 0.0
