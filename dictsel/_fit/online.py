"""What ``partial_fit`` does. It builds a new state, and never writes into the old one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .._refinement import replay
from .._refinement.rules import can_judge
from .._refinement.sampling import is_scalable
from .._samples import Held, Samples, n_repeated
from .._selection.experts import Experts, follow_leaders, hedge, margins
from .._utils.rows import slabs, take
from .buffer import FIRST_ROWS, Phase, Stream
from .config import ATOM_WORK, Config
from .exemplars import advance_pooled
from .model import History, Model
from .offline import fit_model, typical_size
from .pool import named_candidates
from .progress import Progress

# The rounds cost much the same for few rows as for many. So under the leader policy rows
# wait until they are this share of those learnt, or this many.
GATHERED_SHARE = 1 / 8
GATHERED_ROWS = 1024
SCALE_ROWS = 1024  # The first rows of a stream, which set the scale of its loss.
# A fit to the first rows takes as many steps as fit in this many multiply-adds: no more than
# the most, and none if too few to help.
FIRST_FIT_WORK, FEWEST_STEPS, MOST_STEPS = 2**26, 12, 100
# A stopgap is renewed when the rows have doubled. If it is refined, also when they surprise
# it, provided that they have grown by GROWTH or it had enough to judge them by.
GROWTH = 1.25
# A batch speaks for the rows that wait with it, but for no more than this many times its own.
LIKE_BATCHES = 4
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
    if stream.phase in (Phase.YOUNG, Phase.SELECTING):
        return _gather_and_select(model, stream, samples, config, n_seen)

    if config.kind in ("data", "callable"):
        pool = named_candidates(samples, config) if model is None else model.candidates
        config = replace(config, candidates=pool)
    n_rows = stream.waiting.n_rows + samples.shape[0]
    if stream.phase is Phase.REFINING and n_rows >= replay.hop(config.step_rows):
        # The steps and the report share their threads.
        with samples.at_work(_step_work(n_rows, config, samples)) as samples:
            return _learn(model, stream, samples, config, n_seen, extent.missing)
    return _learn(model, stream, samples, config, n_seen, extent.missing)


def _step_work(n_rows: int, config: Config, samples: Samples) -> float:
    """Give the multiply-adds of the steps that so many new rows bring on."""
    return 2.0 * n_rows * config.n_components * samples.shape[1]


def _learn(
    model: Model | None,
    stream: Stream,
    samples: Samples,
    config: Config,
    n_seen: int,
    missing: bool,
) -> tuple[Model, Stream]:
    """Pass a batch through a stream that warms up or refines."""
    history = (model and model.history) or History(0, np.zeros(0), False)
    nothing = config.problem.loss.predict(np.zeros((1, samples.shape[1])))
    for part in _parts(samples, n_seen):
        # A row that the zero code fits has nothing to teach.
        useful = ((part.rows > nothing) | (part.rows < nothing)).any(axis=1)
        stream = stream.joined_by(part if useful.all() else part.part(useful))
        if stream.phase is Phase.WARMING:
            model, stream = _warm_up(model, stream, samples, config)
        assert model is not None
        if stream.phase is Phase.REFINING:
            model, stream = _refine(model, stream, samples, config)
        elif stream.phase is Phase.SELECTING and stream.waiting.n_rows:
            model, stream = _select_on_waiting(model, stream, samples, config)
    assert model is not None
    if config.refine:
        model = _report_on(model, samples, config, missing)
        if _is_surprised(model, stream, samples, config):
            model = _preview(model, stream, samples, config)
            model = _report_on(model, samples, config, missing)
        mean = model.errors[-1] / samples.counts.sum()
        model = replace(model, history=history.checked(mean))
    return model, stream


def _parts(samples: Samples, n_seen: int) -> Iterator[Held]:
    """Give dense runs of the rows that count, with block numbers no other batch uses."""
    runs: list[Any] = list(slabs(samples.X))
    numbers, counts = np.arange(samples.shape[0]), samples.counts
    if samples.blocks is not None:
        runs, numbers = [np.argsort(samples.blocks, kind="stable")], samples.blocks
    for run in runs:
        part = Held(
            take(samples.X, run, samples.dtype), n_seen + numbers[run], counts[run]
        )
        yield part if part.weights.all() else part.part(part.weights > 0)


def _gather_and_select(
    model: Model | None, stream: Stream, samples: Samples, config: Config, n_seen: int
) -> tuple[Model, Stream]:
    """Let a small batch wait if it may, and show a large one to the experts as it is."""
    gathers = config.online_policy == "leader" and config.problem.coupling.independent
    n_rows = n_repeated(samples.counts)
    if (first := stream.first) is not None:
        if not (gathers and config.forgetting == 1 and n_rows < FIRST_ROWS):
            stream = stream.matured(config)
        else:
            first = first.joined(*_parts(samples, n_seen))
            stream = replace(stream, first=first)
            if model is not None and n_repeated(first.weights) >= FIRST_ROWS:
                stream = replace(stream.matured(config), waiting=first, n_learnt=0.0)
                return _select_on_waiting(
                    replace(model, experts=None), stream, samples, config
                )

    quota = gathers * min(GATHERED_SHARE * stream.n_learnt, GATHERED_ROWS)
    if model is not None and n_rows < quota:
        stream = stream.joined_by(*_parts(samples, n_seen))
        if n_repeated(stream.waiting.weights) < quota:
            return model, stream
        return _select_on_waiting(model, stream, samples, config)
    if model is not None and stream.waiting.n_rows:
        model, stream = _select_on_waiting(model, stream, samples, config)
    return _select(model, stream, samples, config, n_seen)


def _select_on_waiting(
    model: Model, stream: Stream, samples: Samples, config: Config
) -> tuple[Model, Stream]:
    waiting = stream.waiting
    samples, place = waiting.as_samples(samples, config.problem), int(waiting.blocks[0])
    return _select(model, stream.without(waiting.n_rows), samples, config, place)


def _select(
    model: Model | None, stream: Stream, samples: Samples, config: Config, place: int
) -> tuple[Model, Stream]:
    """Let the experts learn from rows, whose `place` in the stream seeds their draws."""
    n_rows, n_features = n_repeated(samples.counts), samples.shape[1]
    extent = samples.extent()
    extent.check(config.problem)
    scale = _scale(model, stream, samples)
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


def _scale(model: Model | None, stream: Stream, samples: Samples) -> float:
    """Give the geometric mean of the first rows' typical sizes."""
    old = 0.0 if model is None else model.scale
    if old and stream.n_learnt >= SCALE_ROWS:
        return old
    new, share = (
        typical_size(samples),
        1 / (1 + stream.n_learnt / n_repeated(samples.counts)),
    )
    return float(old ** (1 - share) * new**share) if old and new else old or new


def _warm_up(
    model: Model | None, stream: Stream, samples: Samples, config: Config
) -> tuple[Model, Stream]:
    """Fit afresh as the first rows grow, and once more when there are enough."""
    n_rows = stream.waiting.n_rows
    enough = n_rows >= config.step_rows
    work = (
        min(max(n_rows, 1), config.step_rows)
        * config.n_components
        * (samples.shape[1] + ATOM_WORK)
    )
    n_steps = min(FIRST_FIT_WORK // work, MOST_STEPS)
    if n_steps < FEWEST_STEPS or (enough and config.has_start):
        n_steps = 0
    if model is not None and not enough and n_rows < max(2 * stream.n_learnt, 1):
        if not (n_steps and _outgrown(model, stream, samples, config)):
            return model, stream
    if enough and config.refine:
        n_rows = stream.waiting.whole_blocks(config.step_rows)
    held = stream.waiting.part(slice(n_rows))
    if n_rows == 0:
        samples = samples.with_rows(np.zeros((1, samples.shape[1]), held.rows.dtype))
    else:
        tamed = held._replace(rows=replay.tamed(held.rows, config.problem))
        samples = tamed.as_samples(samples, config.problem)
    schedule = config.schedule._replace(max_iter=n_steps, thorough=False)
    brief = replace(config, schedule=schedule)
    model = fit_model(samples, brief, stream.seed, Progress())
    stream = replace(stream, n_learnt=float(n_rows))
    if not enough:
        return model, stream
    stream = stream.matured(config)
    if config.refine:
        return _refine(
            model, replace(stream, n_learnt=0.0), samples, config, opening=n_rows
        )
    return model, stream.without(n_rows)


def _outgrown(model: Model, stream: Stream, samples: Samples, config: Config) -> bool:
    """Tell whether the rows since a stopgap have added much to its loss."""
    config = config.for_data(config.problem.missing, model.scale, samples.shape[1])
    parts = slice(int(stream.n_learnt)), slice(int(stream.n_learnt), None)
    old, new = (stream.waiting.part(part) for part in parts)
    judges = can_judge(old.n_rows, config.n_components)
    grown = stream.waiting.n_rows >= GROWTH * old.n_rows
    if not (old.n_rows and new.n_rows and (judges or grown)):
        return False
    old_loss, new_loss = (
        model.usage_and_loss(held.as_samples(samples, config.problem), config)[1]
        for held in (old, new)
    )
    return old_loss + new_loss > replay.SURPRISE * old_loss


def _refine(
    model: Model, stream: Stream, samples: Samples, config: Config, opening: int = 0
) -> tuple[Model, Stream]:
    """Take the steps that are due: those on the `opening` rows, then one for each hop."""
    waiting, rows = stream.waiting, stream.waiting.rows
    hop = replay.hop(config.step_rows)
    if len(rows) < hop:
        return model, stream
    with samples.at_work(_step_work(len(rows), config, samples)) as samples:
        learner = _learner(model, stream, samples, config)
        done = opening
        if opening:
            learner.open(waiting.part(slice(done)), stream.seed)
        while len(rows) - done >= hop:
            new = slice(done, stream.waiting.whole_blocks(done + hop))
            learner.learn(waiting.part(new), stream.seed)
            done = new.stop
    return (
        model.moved_to(learner.refiner.result, learner.refiner, config),
        replace(stream.without(done), reservoir=learner.reservoir),
    )


def _learner(
    model: Model, stream: Stream, samples: Samples, config: Config
) -> replay.Learner:
    """Give a learner that carries on from a copy of the model's refiner."""
    assert model.refiner is not None
    # Rows with missing entries may be in the reservoir even if none is in this batch.
    config = config.for_data(config.problem.missing, model.scale, samples.shape[1])
    config = replace(config, precise=model.refiner.atoms.dtype == np.float64)
    rules = config.rules(model.indices, samples)
    return replay.Learner(
        model.refiner.copy(rules),
        stream.reservoir,
        rules,
        config.forgetting,
        stream.n_learnt,
    )


def _is_surprised(
    model: Model, stream: Stream, samples: Samples, config: Config
) -> bool:
    """Tell whether the last batch, some of which waits, is of a new kind."""
    if not (stream.waiting.n_rows and model.refiner and is_scalable(config.problem)):
        return False
    if stream.phase is Phase.WARMING or stream.reservoir is None:
        return False
    energy = float((samples.norms() ** 2 * samples.counts).sum())
    times = min(max(stream.waiting.n_rows / samples.shape[0], 1), LIKE_BATCHES)
    return replay.is_surprising(
        times * model.errors[-1], times * energy, model.refiner, stream.reservoir
    )


def _preview(model: Model, stream: Stream, samples: Samples, config: Config) -> Model:
    """Show atoms that know the waiting rows too. The stream goes on from the old state."""
    with samples.at_work(_step_work(config.step_rows, config, samples)) as samples:
        learner = _learner(model, stream, samples, config)
        learner.learn(stream.waiting, stream.seed, surprised=True)
    assert model.refiner is not None
    return model.moved_to(learner.refiner.result, model.refiner, config)


def _report_on(model: Model, samples: Samples, config: Config, missing: bool) -> Model:
    """Give the model the loss and the use of its atoms on a batch."""
    config = config.for_data(missing, model.scale, samples.shape[1])
    usage, error = model.usage_and_loss(samples, config)
    return replace(model, errors=np.array([error]), usage=usage)
