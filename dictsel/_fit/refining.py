"""A batch of a stream whose atoms move."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .._learning.replay import Lesson, learn, rows_held
from .._samples import Held, Samples, n_repeated
from .buffer import Stream, useful_parts
from .config import Config
from .model import NO_HISTORY, Model
from .offline import fit_model, typical_size
from .progress import Progress

SCALE_ROWS = 1024  # The first rows of a stream, which set the scale of its loss.


def refine(
    model: Model | None,
    stream: Stream,
    samples: Samples,
    config: Config,
    n_seen: int,
    missing: bool,
) -> tuple[Model, Stream]:
    """Learn from all of a batch, and report on it."""
    d, k = samples.shape[1], config.n_components
    if model is None:
        model = opening(samples, config, stream.seed)
    scale = scale_of(model, stream, samples)
    # Rows with missing entries may be held even if none is in this batch.
    objective = config.for_data(config.problem.missing, scale, d).objective(
        model.indices
    )
    lesson = Lesson(
        objective,
        config.schedule.batch_size,
        config.forgetting,
        config.may_restart,
        stream.seed,
        samples.n_jobs,
    )
    learnt, replay, size = model.learnt, stream.replay, rows_held(objective, (k, d))
    assert learnt is not None and replay is not None
    for part in [stream.waiting], useful_parts(samples, config, n_seen):
        for lot in (lot for held in part for lot in _lots(held, size)):
            learnt, replay = learn(learnt, replay, lot, lesson)
    algorithm = replay.algorithm or model.algorithm
    model = replace(model.moved_to(learnt, config), algorithm=algorithm)
    usage, error = model.usage_and_loss(samples, config.for_data(missing, scale, d))
    history = (model.history or NO_HISTORY).checked(error / samples.counts.sum())
    model = replace(
        model, errors=np.array([error]), usage=usage, scale=scale, history=history
    )
    n_learnt = stream.n_learnt + n_repeated(samples.counts)
    return model, replace(
        stream.without(stream.waiting.n_rows), replay=replay, n_learnt=n_learnt
    )


def opening(samples: Samples, config: Config, seed: int) -> Model:
    """Give the atoms at which a fit to the first batch would start."""
    start = replace(config, schedule=config.schedule._replace(max_iter=0))
    model = fit_model(samples, start, seed, Progress())
    assert model.learnt is not None
    if model.learnt.heat:
        return model
    # The user gave them. So that a few rows do not undo them, each stands for a typical row.
    energy = (
        np.average(samples.norms() ** 2, weights=samples.counts) * samples.counts.mean()
    )
    pasts = np.full(len(model.indices), energy)
    return replace(model, learnt=replace(model.learnt, pasts=pasts))


def _lots(held: Held, size: int) -> Iterator[Held]:
    """Split rows into runs of whole blocks, of about this many."""
    start = 0
    while start < held.n_rows:
        stop = held.whole_blocks(min(start + size, held.n_rows))
        yield held.view(slice(start, stop))
        start = stop


def scale_of(model: Model | None, stream: Stream, samples: Samples) -> float:
    """Give the geometric mean of the first rows' typical sizes."""
    old = 0.0 if model is None else model.scale
    if old and stream.n_learnt >= SCALE_ROWS:
        return old
    new, share = (
        typical_size(samples),
        1 / (1 + stream.n_learnt / n_repeated(samples.counts)),
    )
    return float(old ** (1 - share) * new**share) if old and new else old or new
