"""What ``fit`` does: gather candidates, select among them, and perhaps refine."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._exchange.automatic import Fit, SpanExchange
from .._exchange.search import Exchange
from .._learning.batches import Source
from .._learning.descent import descend
from .._learning.restarts import best_of_restarts
from .._learning.start import first_atoms
from .._learning.step import Learnt, Trainer
from .._problem import row_losses
from .._samples import Samples
from .._selection.experts import Experts
from .._selection.greedy import select
from .._utils.rows import slabs
from ..losses import Loss
from .config import Config
from .model import NO_HISTORY, History, Model
from .pool import drawn_candidates, given_atoms, named_candidates
from .progress import Progress

# What a row costs for each atom beside its product, in multiply-adds.
ROUND_WORK = 200.0
# The entries, and the fewest rows, from which to take the typical size of an entry.
SIZE_ENTRIES, SIZE_ROWS = 2**14, 16
# Unless a sample keeps less than this share of its loss, all rows judge.
CLEAR_GAIN = 0.9
# About what learning takes, which says whether threads repay their start.
USUAL_STEPS = 100


def fit_model(samples: Samples, config: Config, seed: int, progress: Progress) -> Model:
    """Fit to all rows."""
    (n_rows, n_features), k = samples.shape, config.n_components
    extent = samples.extent()
    extent.check(config.problem)
    scale = typical_size(samples)
    config = config.for_data(extent.missing, scale, n_features)
    pool = None if config.kind == "auto" else named_candidates(samples, config)
    work, dtype = n_rows * k * (n_features + ROUND_WORK), extent.working_type(samples)
    if pool is not None and not config.refine:
        with samples.at_work(work) as samples:
            model = _selected(samples, pool, config, dtype, work, progress, scale)
        return model.in_type(samples.dtype)

    # Few rows are drawn again and again.
    n_drawn = config.refine * min(
        config.schedule.max_iter * n_rows, USUAL_STEPS * config.step_rows(n_features)
    )
    with samples.at_work(work * (1 + n_drawn / n_rows)) as samples:
        rng, objective = np.random.default_rng(seed), config.objective()
        source = Source(samples, samples.norms(), objective, rng)
        if config.only_learns:
            pool = first_atoms(given_atoms(config), k, source, objective)
            others = [atom for atom in range(k) if atom not in config.kept]
            indices = np.array([*config.kept, *others], np.intp)
            model = Model(pool[indices], pool, indices, np.zeros(0), 0 * indices, scale)
        else:
            rows = samples
            if pool is None:
                pool = drawn_candidates(source, config)
                # Refinement moves the atoms far, so a sample can choose them.
                if config.refine:
                    rows = source.weighted_sample(config.step_rows(n_features))
            model = _selected(rows, pool, config, dtype, work, progress, scale)
            del rows  # Wide ones take much memory.
        chosen, model = model.components, model.in_type(samples.dtype)
        return (
            _refined(model, chosen, source, config, progress)
            if config.refine
            else model
        )


def _refined(
    model: Model,
    chosen: NDArray[np.floating],
    source: Source,
    config: Config,
    progress: Progress,
) -> Model:
    samples, schedule = source.samples, config.schedule
    objective = config.objective(model.indices)
    n_given = len(config.dict_init) if config.only_learns else 0
    first = Learnt.at(chosen, heat=float(n_given < len(chosen)))
    start = replace(model, learnt=first).without_drawn_rows(config)
    if progress.stopped or not schedule.max_iter:
        usage, error = start.usage_and_loss(samples, config)
        entries = np.append(model.errors[:-1], [error] * bool(len(model.errors)))
        return replace(
            start, errors=entries, usage=usage, experts=None, history=NO_HISTORY
        )

    found = descend(Trainer(first, source, objective), schedule, progress)
    if found.converged and config.may_restart:
        found = best_of_restarts(found, source, objective, schedule)
    learnt = found.learnt.remembering(source.total)
    model = replace(start.moved_to(learnt, config), algorithm=found.algorithm)
    usage, error = model.usage_and_loss(samples, config)
    if CLEAR_GAIN * found.curve[0] < min(found.curve) and learnt.n_steps:
        start_usage, start_error = start.usage_and_loss(samples, config)
        if start_error < error:
            learnt = learnt.placed_at(first.atoms)
            model, usage, error = (
                replace(start, learnt=learnt),
                start_usage,
                start_error,
            )
    if not progress.stopped:
        progress.passed(lambda: learnt.result, error)
    history = History(len(found.errors), np.array(found.curve), found.converged)
    passes = np.array(found.errors[:-1]) * source.total
    entries = np.array([*model.errors, *passes, error])
    return replace(model, errors=entries, usage=usage, experts=None, history=history)


def _selected(
    samples: Samples,
    pool: NDArray[np.float64],
    config: Config,
    dtype: np.dtype[Any],
    work: float,
    progress: Progress,
    scale: float,
) -> Model:
    """Select among the pool, and perhaps exchange."""
    plan, least_gain = config.plan(pool, dtype), 0.0
    if config.min_gain:
        least_gain = config.min_gain * sum(samples.map(_zero_loss, config.problem.loss))
    search = None
    if config.exchange or (config.may_exchange and plan.crowded):
        search = (Exchange if config.exchange else SpanExchange)(
            samples, pool, plan, least_gain
        )
        search.check_room()
    with samples.shards(plan.shard, work) as shards:
        (indices, errors, scores), usage = select(
            shards,
            plan,
            lambda atom, loss: progress.chose(pool, atom, loss),
            least_gain,
        )
        supports = search.supports(shards) if search else None
    del shards  # What follows may need their memory.
    usage, greedy = usage[indices], indices
    if search:
        (indices, usage, *_), errors = search.run(
            Fit(indices, usage, errors[-1], supports),
            errors,
            lambda at, loss: progress.exchanged(pool[at], loss),
        )
    elif least_gain and plan.method.skips_swaps(plan.problem) and len(indices) > 1:
        model = Model(pool[indices], pool, indices, errors, usage, scale)
        model = model.without_idle_end(samples, config, least_gain)
        indices, errors, usage = model.indices, model.errors, model.usage
    if not np.array_equal(indices, greedy):
        # A stream carries on from these atoms, and not from those of the rounds.
        slots = np.arange(min(len(scores), len(indices)))
        scores[slots, indices[slots]] = scores[slots].max(axis=1)
    resumable = config.method.online and len(indices) == config.n_components
    experts = Experts.after(scores) if resumable else None
    model = Model(pool[indices], pool, indices, errors, usage, scale, experts)
    return model if search else model.caught_up(samples, config, plan)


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
