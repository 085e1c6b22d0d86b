"""What ``partial_fit`` does. It builds a new state, and never writes into the old one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from .._refinement import replay
from .._refinement.steps import Refiner
from .._samples import Samples
from .._selection.experts import Experts, follow_leaders, hedge, margins
from .._utils.atoms import unit_rows
from .._utils.rows import Blocks, slabs, take
from .._utils.threads import threads
from .buffer import Stream
from .config import Config
from .offline import Model, fit_model, named_candidates, priced, rules_of, typical_size
from .progress import Progress

# The rounds cost much the same for few rows as for many. So under the leader policy rows
# wait until they are this share of those learnt, or this many.
GATHERED_SHARE = 1 / 8
GATHERED_ROWS = 1024
# Early leaders change often, and leave the scores stale. So once a stream has this many
# rows, the experts start again from an offline fit to them.
FIRST_ROWS = 4096
SCALE_ROWS = 1024  # The first rows of a stream, which set the scale of its loss.


def advance(
    model: Model | None, stream: Stream, source: Samples, config: Config, n_seen: int
) -> tuple[Model, Stream]:
    """Learn from one batch, which follows `n_seen` rows."""
    extent = source.extent()
    extent.check(config.problem)
    if config.problem.priced:
        stream = stream.remembering(source.X)
    if not (stream.warming or config.refine):
        return _gather_and_select(model, stream, source, config, n_seen)

    if config.kind in ("data", "callable"):
        pool = named_candidates(source, config) if model is None else model.candidates
        config = replace(config, candidates=pool)
    nothing = config.problem.loss.predict(np.zeros((1, source.shape[1])))
    for rows, blocks in _parts(source, n_seen):
        # A row that the zero code fits has nothing to teach.
        useful = ((rows > nothing) | (rows < nothing)).any(axis=1)
        stream = stream.joined_by(rows[useful], blocks[useful])
        if stream.warming:
            model, stream = _warm_up(model, stream, config)
        assert model is not None
        if stream.warming or not len(stream.waiting):
            continue
        learn = _refine if config.refine else _select_on_waiting
        model, stream = learn(model, stream, config)
    assert model is not None
    if config.refine:
        model = _report_on(model, source, config, extent.missing)
    return model, stream


def _parts(
    source: Samples, n_seen: int
) -> Iterator[tuple[NDArray[np.floating], NDArray[np.intp]]]:
    """Give dense runs of rows, with rising block numbers that no other batch uses."""
    if source.blocks is None:
        for slab in slabs(source.X):
            numbers = n_seen + np.arange(slab.start, slab.stop)
            yield take(source.X, slab, source.dtype), numbers
    else:
        order = Blocks.of(source.shape[0], source.blocks).order
        yield take(source.X, order, source.dtype), n_seen + source.blocks[order]


def _gather_and_select(
    model: Model | None, stream: Stream, source: Samples, config: Config, n_seen: int
) -> tuple[Model, Stream]:
    """Let a small batch wait if it may, and show a large one to the experts as it is."""
    gathers = config.online_policy == "leader" and config.problem.by_sample
    stream = _keep_first(stream, source, n_seen, gathers and config.forgetting == 1)
    if model is not None and stream.first and len(stream.first[0]) >= FIRST_ROWS:
        rows, blocks = stream.first
        stream = replace(
            stream, waiting=rows, waiting_blocks=blocks, n_learnt=0.0, first=None
        )
        return _select_on_waiting(replace(model, scores=None), stream, config)

    quota = gathers * min(GATHERED_SHARE * stream.n_learnt, GATHERED_ROWS)
    if model is not None and source.shape[0] < quota:
        for rows, blocks in _parts(source, n_seen):
            stream = stream.joined_by(rows, blocks)
        if len(stream.waiting) < quota:
            return model, stream
        return _select_on_waiting(model, stream, config)
    if model is not None and len(stream.waiting):
        model, stream = _select_on_waiting(model, stream, config)
    return _select(model, stream, source, config, n_seen)


def _keep_first(stream: Stream, source: Samples, n_seen: int, wanted: bool) -> Stream:
    """Add a batch to the first rows, or let them go if it would outweigh them."""
    if stream.first is None or not wanted or source.shape[0] >= FIRST_ROWS:
        return replace(stream, first=None)
    rows, blocks = zip(stream.first, *_parts(source, n_seen), strict=True)
    return replace(stream, first=(np.vstack(rows), np.concatenate(blocks)))


def _select_on_waiting(
    model: Model, stream: Stream, config: Config
) -> tuple[Model, Stream]:
    blocks = stream.waiting_blocks
    source = Samples(stream.waiting, blocks if config.problem.by_block else None)
    return _select(model, stream.without(len(blocks)), source, config, int(blocks[0]))


def _select(
    model: Model | None, stream: Stream, source: Samples, config: Config, place: int
) -> tuple[Model, Stream]:
    """Let the experts learn from rows, whose `place` in the stream seeds their draws."""
    n_rows, n_features = source.shape
    extent = source.extent()
    extent.check(config.problem)
    scale = _scale(model, stream, source)
    config = config.for_data(extent.missing, scale, n_features)
    if model is None:
        candidates = named_candidates(source, config).astype(source.dtype, copy=False)
    else:
        candidates = model.candidates
    plan = config.plan(unit_rows(candidates)[0], extent.working_type(source.X))

    kept = config.forgetting**n_rows
    if model is None or model.scores is None or model.gaps is None:
        experts = Experts.after(np.zeros((plan.n_rounds, len(candidates))))
        holders = []
    else:
        experts = Experts(model.scores, model.gaps).discounted(kept)
        holders = model.indices.tolist()
    n_learnt = kept * stream.n_learnt + n_rows

    work = n_rows * len(candidates) * (n_features + 100.0)
    with (
        threads(config.n_jobs, work) as team,
        source.shards(plan.task, team) as shards,
    ):
        if config.online_policy == "leader":
            needed = margins(plan.n_rounds, n_learnt)
            selection = follow_leaders(shards, plan, experts, holders, needed)
        else:
            draws = np.random.default_rng([stream.seed, place]).random(plan.n_rounds)
            selection = hedge(shards, plan, experts, config.online_rate, draws)
        indices, errors, _ = selection
        usage = shards.usage()[indices]
    return (
        Model(candidates[indices], candidates, indices, errors, usage, scale, *experts),
        replace(stream, n_learnt=n_learnt if experts.scores.any() else 0.0),
    )


def _scale(model: Model | None, stream: Stream, source: Samples) -> float:
    """Give the geometric mean of the first rows' typical sizes."""
    old = 0.0 if model is None else model.scale
    if old and stream.n_learnt >= SCALE_ROWS:
        return old
    new, share = typical_size(source), 1 / (1 + stream.n_learnt / source.shape[0])
    return float(old ** (1 - share) * new**share) if old and new else old or new


def _warm_up(
    model: Model | None, stream: Stream, config: Config
) -> tuple[Model, Stream]:
    """Select afresh as the first rows double, and once more when there are enough."""
    n_rows = len(stream.waiting)
    enough = n_rows >= config.step_rows
    stale = n_rows >= max(2 * stream.n_learnt, 1)
    early = 5 * stream.n_learnt < config.step_rows
    if model is not None and not enough and not (stale and early):
        return model, stream
    if enough and config.refine:
        n_rows = stream.whole_blocks(config.step_rows)
    rows, blocks = stream.waiting[:n_rows], stream.waiting_blocks[:n_rows]
    if n_rows == 0:
        source = Samples(np.zeros((1, rows.shape[1]), rows.dtype))
    else:
        tamed = replay.tamed(rows, config.problem)
        source = Samples(tamed, blocks if config.problem.by_block else None)
    brief = replace(config, schedule=config.schedule._replace(max_iter=0))
    model = fit_model(source, brief, stream.seed, Progress())
    stream = replace(stream, n_learnt=float(n_rows), warming=not enough)
    if not enough:
        return model, stream
    if config.refine:
        return _refine(model, replace(stream, n_learnt=0.0), config, opening=n_rows)
    return model, stream.without(n_rows)


def _refine(
    model: Model, stream: Stream, config: Config, opening: int = 0
) -> tuple[Model, Stream]:
    """Take the steps that are due: those on the `opening` rows, then one for each hop."""
    rows, blocks = stream.waiting, stream.waiting_blocks
    hop = replay.hop(config.step_rows)
    if len(rows) < hop:
        return model, stream
    assert model.refiner is not None
    # Rows with missing entries may be in the reservoir even if none is in this batch.
    config = config.for_data(config.problem.missing, model.scale, rows.shape[1])

    with threads(config.n_jobs, 2.0 * len(rows) * model.components.size) as team:
        rules = rules_of(config, model.indices, team)
        refiner = Refiner.restore(model.refiner, rules)
        learner = replay.Learner(
            refiner, stream.reservoir, rules, config.forgetting, stream.n_learnt
        )
        done = opening
        if opening:
            learner.open(rows[:done], blocks[:done], stream.seed)
        while len(rows) - done >= hop:
            new = slice(done, stream.whole_blocks(done + hop))
            learner.learn(rows[new], blocks[new], stream.seed)
            done = new.stop
    components = refiner.result.astype(model.components.dtype)
    return (
        replace(model, components=components, refiner=vars(refiner)),
        replace(stream.without(done), reservoir=vars(learner.reservoir)),
    )


def _report_on(model: Model, source: Samples, config: Config, missing: bool) -> Model:
    """Give the model the loss and the use of its atoms on a batch."""
    config = config.for_data(missing, model.scale, source.shape[1])
    work = 3.0 * source.shape[0] * model.components.size
    with threads(config.n_jobs, work) as team:
        rules = rules_of(config, model.indices, team)
        pursuit = priced(source.X, model.components, rules)
        usage, error = source.code(model.components, pursuit, team)
    errors = np.append(model.errors[: config.n_components], error)
    return replace(model, errors=errors, usage=usage)
