"""What ``partial_fit`` does. It builds a new state, and never writes into the old one."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._samples import Samples, n_repeated
from .._selection.experts import Experts, follow_leaders, hedge, margins
from .buffer import FIRST_ROWS, Phase, Stream, parts, useful_parts
from .config import Config
from .exemplars import advance_pooled
from .model import Model
from .offline import fit_model
from .pool import named_candidates
from .progress import Progress
from .refining import refine, scale_of

REPLAY_WORK = 100.0  # A row's multiply-adds for each candidate, beside its product.


def advance(
    model: Model | None, stream: Stream, samples: Samples, config: Config, n_seen: int
) -> tuple[Model, Stream]:
    """Learn from one batch, which follows `n_seen` rows."""
    extent = samples.extent()
    extent.check(config.problem)
    stream = stream.remembering(samples, config)
    if config.max_candidates:
        return advance_pooled(model, stream, samples, config, n_seen)
    if stream.phase is Phase.REFINING:
        return refine(model, stream, samples, config, n_seen, extent.missing)
    if stream.phase is Phase.WARMING:
        return _warm_up(model, stream, samples, config, n_seen)
    return _follow(model, stream, samples, config, n_seen)


def _follow(
    model: Model | None, stream: Stream, samples: Samples, config: Config, n_seen: int
) -> tuple[Model, Stream]:
    """Show a batch to the experts. Once, they start again from all the first rows."""
    # Rows wait here only in a stream that was pickled by an older release.
    if model is not None and stream.waiting.n_rows:
        waiting, stream = stream.waiting, stream.without(stream.waiting.n_rows)
        rows = waiting.as_samples(samples, config.problem)
        model, stream = _select(model, stream, rows, config, int(waiting.blocks[0]))
    if (first := stream.first) is not None:
        leads = config.online_policy == "leader" and config.problem.coupling.independent
        if not (
            leads and config.forgetting == 1 and n_repeated(samples.counts) < FIRST_ROWS
        ):
            stream = stream.matured(config)
        else:
            first = first.joined(*parts(samples, n_seen))
            stream = replace(stream, first=first)
            if model is not None and n_repeated(first.weights) >= FIRST_ROWS:
                model, stream = (
                    replace(model, experts=None),
                    replace(stream.matured(config), n_learnt=0.0),
                )
                samples = first.as_samples(samples, config.problem)
    return _select(model, stream, samples, config, n_seen)


def _select(
    model: Model | None, stream: Stream, samples: Samples, config: Config, place: int
) -> tuple[Model, Stream]:
    """Let the experts learn from rows, whose `place` in the stream seeds their draws."""
    n_rows, n_features = n_repeated(samples.counts), samples.shape[1]
    extent = samples.extent()
    extent.check(config.problem)
    scale = scale_of(model, stream, samples)
    config = config.for_data(extent.missing, scale, n_features)
    if model is None:
        candidates = named_candidates(samples, config).astype(samples.dtype, copy=False)
    else:
        candidates = model.candidates
    plan = config.plan(candidates, extent.working_type(samples), exact=False)

    kept = config.forgetting**n_rows
    if model is None or model.experts is None:
        experts = Experts.after(np.zeros((plan.n_rounds, len(candidates))))
        holders = []
    else:
        experts = model.experts.discounted(kept)
        holders = model.indices.tolist()
    n_learnt = kept * stream.n_learnt + n_rows

    work = samples.shape[0] * len(candidates) * (n_features + REPLAY_WORK)
    with samples.shards(plan.shard, work) as shards:
        if config.online_policy == "leader":
            needed = margins(plan.n_rounds, n_learnt)
            selection = follow_leaders(shards, plan, experts, holders, needed)
        else:
            draws = np.random.default_rng([stream.seed, place]).random(plan.n_rounds)
            selection = hedge(shards, plan, experts, config.online_rate, draws)
        indices, errors, _ = selection
        usage = shards.usage()[indices]
    model = Model(
        candidates[indices], candidates, indices, errors, usage, scale, experts
    )
    return (
        model.caught_up(samples, config, plan),
        replace(stream, n_learnt=n_learnt if experts.scores.any() else 0.0),
    )


def _warm_up(
    model: Model | None, stream: Stream, samples: Samples, config: Config, n_seen: int
) -> tuple[Model, Stream]:
    """Select afresh among automatic candidates as the first rows double."""
    stream = stream.joined_by(*useful_parts(samples, config, n_seen))
    waiting, n_features = stream.waiting, samples.shape[1]
    enough = waiting.n_rows >= config.step_rows(n_features)
    if (
        model is not None
        and not enough
        and waiting.n_rows < max(2 * stream.n_learnt, 1)
    ):
        return model, stream
    rows = samples.with_rows(np.zeros((1, n_features), samples.dtype))
    if waiting.n_rows:
        rows = waiting.as_samples(samples, config.problem)
    model = fit_model(rows, config, stream.seed, Progress())
    stream = replace(stream, n_learnt=float(waiting.n_rows))
    return model, stream.matured(config).without(waiting.n_rows) if enough else stream
