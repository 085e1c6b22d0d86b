"""What ``partial_fit`` does. It builds a new state, and never writes into the old one."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from .._samples import Extent, Samples, n_repeated
from .._selection.experts import Experts, follow_leaders, hedge, margins, replayed
from .._selection.plan import Plan
from .._selection.review import Review
from .buffer import Stream
from .config import Config
from .exemplars import among, fit_exemplars, renewed, with_automatic
from .model import Model
from .offline import fit_model
from .pool import named_candidates
from .progress import Progress
from .refining import refine, scale_of

REPLAY_WORK = 100.0  # A row's multiply-adds for each candidate, beside its product.


def begin(
    samples: Samples, config: Config, seed: int, progress: Progress
) -> tuple[Model, Stream]:
    """Fit to all rows, and give the state from which a stream carries on."""
    stream = Stream.start(samples, config, seed)
    if not (stream.pool_size and config.kind == "data"):
        model = fit_model(samples, config, seed, progress)
        return model, stream.without_reviews().after_fit(model, samples)
    samples.extent().check(config.problem)
    stream = stream.drawing(samples, np.arange(samples.shape[0]), config)
    assert stream.review is not None
    model = fit_exemplars(samples, config, stream.review.draw, seed, progress)
    stream = stream.after_fit(model, samples)
    return model, stream.without_reviews() if config.refine else stream


def advance(
    model: Model | None, stream: Stream, samples: Samples, config: Config, n_seen: int
) -> tuple[Model, Stream]:
    """Learn from one batch, which follows `n_seen` rows."""
    extent = samples.extent()
    extent.check(config.problem)
    stream = stream.remembering(samples, config)
    if config.refine:
        return refine(model, stream, samples, config, n_seen, extent.missing)
    if (waiting := stream.waiting).n_rows:
        rows = waiting.as_samples(samples, config.problem)
        stream = stream.without(waiting.n_rows)
        model, stream = _select(
            model, stream, rows, config, waiting.blocks, rows.extent()
        )
    numbers = n_seen + np.arange(samples.shape[0])
    return _select(model, stream, samples, config, numbers, extent)


def _select(
    model: Model | None,
    stream: Stream,
    samples: Samples,
    config: Config,
    numbers: NDArray[np.intp],
    extent: Extent,
) -> tuple[Model, Stream]:
    """Learn from rows that have these numbers in the stream, and review if that is due."""
    stream = stream.drawing(samples, numbers, config)
    review, first = stream.review, int(numbers[0])
    model = model and _renewed(model, stream, config, first)
    fixed_hedge = config.online_policy == "hedge" and review is None
    if (model is None or model.experts is None) and not fixed_hedge:
        model = _renewed(_afresh(model, stream, samples, config), stream, config, first)
        return model, stream.after_fit(model, samples)

    old, (model, stream) = model, _follow(model, stream, samples, config, first, extent)
    if review is None:
        return model, stream
    assert old is not None and old.experts is not None
    added = np.array([model.errors[-1], samples.counts.sum()])
    review = replace(review, fresh=review.fresh + added)
    if review.is_due(old.experts.at_stake(old.indices, model.indices)):
        rows = review.draw.held.as_samples(samples, config.problem)
        model, weight = _afresh(model, stream, rows, config), review.reviewed[1]
        review = Review.of(review.draw, model.errors[-1], weight + review.fresh[1])
        model = _reporting(model, samples, config, extent)
    return model, replace(stream, review=review)


def _renewed(model: Model, stream: Stream, config: Config, first: int) -> Model:
    if stream.review is None or model.rows is None:
        return model
    return renewed(model, stream.review.draw, first, config, stream.pool_size)


def _afresh(
    model: Model | None, stream: Stream, rows: Samples, config: Config
) -> Model:
    """Fit to some rows, among the model's candidates if there is one."""
    if rows.weights is not None and not config.problem.coupling.separable:
        # A custom constraint cannot be told of weights.
        plain = rows.unweighted(rows.shape[0] + 1)
        model, scale = _afresh(model, stream, plain, config), rows.weights.sum()
        scale /= plain.shape[0]
        experts = model.experts and model.experts.discounted(scale)
        return replace(model, experts=experts, errors=scale * model.errors)
    seed = stream.seed
    numbers: NDArray[np.intp] | None
    if config.kind == "auto":
        pool, numbers = with_automatic(model, rows, config, seed)
    elif model is not None:
        pool, numbers = model.candidates, model.rows
    elif stream.review is not None and stream.pool_size:
        return fit_exemplars(rows, config, stream.review.draw, seed, Progress())
    else:
        return fit_model(rows, config, seed, Progress())
    config = among(pool, numbers, config)
    if model is not None:
        config = config.for_data(config.problem.missing, model.scale, rows.shape[1])
    new = fit_model(rows, config, seed, Progress())
    return replace(
        new,
        components=pool[new.indices],
        candidates=pool,
        rows=numbers,
        scale=(model and model.scale) or new.scale,
    )


def _plan(
    pool: NDArray[np.floating],
    rows: NDArray[np.intp] | None,
    samples: Samples,
    config: Config,
    extent: Extent,
) -> tuple[Plan, float]:
    """Set up the rounds on a batch, and give their work."""
    dtype, (n_rows, n_features) = extent.working_type(samples), samples.shape
    plan = among(pool, rows, config).plan(pool, dtype, exact=False)
    return plan, n_rows * len(pool) * (n_features + REPLAY_WORK)


def _reporting(model: Model, samples: Samples, config: Config, extent: Extent) -> Model:
    """Give the losses and the usage of a batch."""
    config = config.for_data(extent.missing, model.scale, samples.shape[1])
    plan, work = _plan(model.candidates, model.rows, samples, config, extent)
    with samples.at_work(work) as samples, samples.shards(plan.shard, work) as shards:
        errors = replayed(shards, plan, model.indices.tolist())
        model = replace(model, errors=errors, usage=shards.usage()[model.indices])
        return model.caught_up(samples, config, plan)


def _follow(
    model: Model | None,
    stream: Stream,
    samples: Samples,
    config: Config,
    place: int,
    extent: Extent,
) -> tuple[Model, Stream]:
    """Let the experts learn from rows, whose `place` in the stream seeds their draws."""
    n_rows, n_features = n_repeated(samples.counts), samples.shape[1]
    scale = scale_of(model, stream, samples)
    config = config.for_data(extent.missing, scale, n_features)
    if model is None:
        pool = named_candidates(samples, config).astype(samples.dtype, copy=False)
        rows = None
    else:
        pool, rows = model.candidates, model.rows
    plan, work = _plan(pool, rows, samples, config, extent)

    kept = config.forgetting**n_rows
    n_learnt = kept * stream.n_learnt + n_rows
    experts = Experts.after(np.zeros((0, len(pool))))
    if model is not None and model.experts is not None:
        experts = model.experts
    experts = experts.discounted(kept, plan.n_rounds)

    with samples.at_work(work) as samples, samples.shards(plan.shard, work) as shards:
        if config.online_policy == "leader":
            assert model is not None
            needed = margins(plan.n_rounds, n_learnt)
            holders = model.indices.tolist()
            selection = follow_leaders(shards, plan, experts, holders, needed)
        else:
            draws = np.random.default_rng([stream.seed, place]).random(plan.n_rounds)
            selection = hedge(shards, plan, experts, config.online_rate, draws)
        indices, errors, _ = selection
        usage = shards.usage()[indices]
        model = Model(
            pool[indices], pool, indices, errors, usage, scale, experts, rows=rows
        )
        if config.online_policy == "leader":
            model = model.caught_up(samples, config, plan)
        else:  # The supports hold the atoms that were played, and not these.
            usage, loss = model.usage_and_loss(samples, config)
            model = replace(model, errors=np.append(errors[:-1], loss), usage=usage)
    return model, replace(stream, n_learnt=n_learnt if experts.scores.any() else 0.0)
