"""What ``partial_fit`` does. It builds a new state, and never writes into the old one."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._atoms import unit_rows
from ._fitting import Model, fit_model, named_candidates, priced, rules_of, typical_size
from ._progress import Progress
from ._rows import Units, slabs, spread, take
from ._settings import Settings
from ._solvers import replay
from ._solvers.online import Experts, follow_leaders, hedge
from ._solvers.refinement import Refiner
from ._source import Source
from ._threads import threads

WARM_UP_PASSES = 12
RECENT_ROWS = 1024


@dataclass(frozen=True)
class Stream:
    """What a stream keeps beside its model, in plain arrays and numbers.

    With automatic candidates or refinement, it is `warming` until it has a step's worth of
    non-zero rows. Until then they are `waiting`, and the model is a fit to `n_fitted` of
    them. Later, rows wait there for their step. `recent` rows set the price of an atom.
    """

    seed: int
    warming: bool
    waiting: NDArray[np.floating]
    waiting_blocks: NDArray[np.intp]
    recent: NDArray[np.floating]
    n_fitted: int = 0
    reservoir: dict[str, Any] | None = None

    @classmethod
    def start(cls, source: Source, seed: int, warming: bool) -> Stream:
        """Hold no rows yet."""
        none = np.zeros((0, source.shape[1]), source.dtype)
        return cls(seed, warming, none, np.zeros(0, np.intp), none)

    def remembering(self, X: Any) -> Stream:
        """Add rows, or an even spread of them, to the recent ones."""
        rows = np.vstack([self.recent, spread(X, RECENT_ROWS, self.recent.dtype)])
        return replace(self, recent=rows[-RECENT_ROWS:])


def fixed_for_stream(settings: Settings) -> dict[str, Any]:
    """Give the parameters that cannot change in mid-stream."""
    return {
        "n_components": settings.n_components,
        "candidates": settings.kind,
        "method": settings.method,
        "refine": settings.refine,
        "positive_code": bool(settings.problem.positive),
        "positive_dict": settings.positive_dict,
    }


def check_unchanged(
    fixed: dict[str, Any], model: Model, source: Source, settings: Settings
) -> None:
    """Refuse to carry on with other components or candidates."""
    way_out = "Set it back, or start afresh with fit or a clone."
    for name, value in fixed_for_stream(settings).items():
        if value != fixed[name]:
            raise ValueError(
                f"{name} changed in mid-stream, from {fixed[name]!r} to {value!r}. {way_out}"
            )
    if settings.kind == "array":
        pool = named_candidates(source, settings)
        if (
            pool.shape != model.candidates.shape
            or np.abs(pool - model.candidates).max() > 1e-6
        ):
            raise ValueError(f"candidates changed in mid-stream. {way_out}")


def advance(
    model: Model | None, stream: Stream, source: Source, settings: Settings, n_seen: int
) -> tuple[Model, Stream]:
    """Learn from one batch, which follows `n_seen` rows."""
    extent = source.extent()
    extent.check(settings.problem)
    if settings.problem.priced:
        stream = stream.remembering(source.X)
    if not (stream.warming or settings.refine):
        scale = (
            model.scale if model is not None and model.scale else typical_size(source)
        )
        settings = settings.for_data(extent.missing, scale, source.shape[1])
        rng = np.random.default_rng([stream.seed, n_seen])
        dtype = extent.working_type(source.X)
        return _select(model, source, settings, dtype, scale, rng), stream

    if settings.refine and settings.kind in ("data", "callable"):
        pool = named_candidates(source, settings) if model is None else model.candidates
        settings = replace(settings, candidates=pool)
    # Blocks get numbers that no other batch uses.
    numbers = n_seen + (
        np.arange(source.shape[0]) if source.blocks is None else source.blocks
    )
    if source.blocks is None and settings.refine:
        parts: Any = slabs(source.X)
    else:
        parts = [Units.of(source.shape[0], source.blocks).rows(slice(None))]
    for part in parts:
        stream = _admit(
            stream, take(source.X, part, stream.waiting.dtype), numbers[part], settings
        )
        if stream.warming:
            model, stream = _warm_up(model, stream, settings)
        assert model is not None
        if settings.refine and not stream.warming:
            model, stream = _refine(model, stream, settings)
    assert model is not None
    if settings.refine:
        model = _report_on(model, source, settings, extent.missing)
    return model, stream


def _select(
    model: Model | None,
    source: Source,
    settings: Settings,
    dtype: np.dtype[Any],
    scale: float,
    rng: np.random.Generator,
) -> Model:
    """Let the experts learn from a batch."""
    n_rows = source.shape[0]
    if model is None:
        pool = named_candidates(source, settings)
        candidates = pool.astype(source.dtype, copy=False)
    else:
        candidates = model.candidates
        pool = (
            candidates if candidates.dtype == np.float64 else unit_rows(candidates)[0]
        )
    plan = settings.plan(pool, dtype)
    if model is None or model.scores is None or model.gaps is None:
        experts = Experts.after(np.zeros((plan.n_rounds, len(pool))))
    else:
        experts = Experts(model.scores, model.gaps).discounted(
            settings.forgetting**n_rows
        )

    work = n_rows * len(pool) * (source.shape[1] + 100.0)
    with (
        threads(settings.n_jobs, work) as team,
        source.shards(plan.task, team) as shards,
    ):
        if settings.online_policy == "leader":
            selection = follow_leaders(shards, plan, experts)
        else:
            draws = rng.random(plan.n_rounds)
            selection = hedge(shards, plan, experts, settings.online_rate, draws)
        usage = shards.usage()[selection.indices]
    indices = selection.indices
    return Model(
        candidates[indices],
        candidates,
        indices,
        selection.errors,
        usage,
        scale,
        *experts,
    )


def _admit(
    stream: Stream,
    rows: NDArray[np.floating],
    blocks: NDArray[np.intp],
    settings: Settings,
) -> Stream:
    """Let rows wait, but for those that a zero code fits."""
    useful = (
        np.abs(rows - settings.problem.loss.predict(np.zeros_like(rows[:1]))) > 0
    ).any(axis=1)
    return replace(
        stream,
        waiting=np.vstack([stream.waiting, rows[useful]]),
        waiting_blocks=np.append(stream.waiting_blocks, blocks[useful]),
    )


def _whole_blocks(blocks: NDArray[np.intp], n_rows: int) -> int:
    """Give the fewest leading rows, from `n_rows` up, that split no block."""
    return int(np.searchsorted(blocks, blocks[n_rows - 1], side="right"))


def _warm_up(
    model: Model | None, stream: Stream, settings: Settings
) -> tuple[Model, Stream]:
    """Fit afresh whenever the rows have grown by half, and once more when there are enough."""
    n_rows = len(stream.waiting)
    enough = n_rows >= settings.step_rows
    if model is not None and not enough and n_rows <= 1.5 * stream.n_fitted:
        return model, stream
    if enough and settings.refine:
        n_rows = _whole_blocks(stream.waiting_blocks, settings.step_rows)
    rows, blocks = stream.waiting[:n_rows], stream.waiting_blocks[:n_rows]
    if n_rows == 0:
        source = Source(np.zeros((1, rows.shape[1]), rows.dtype))
    else:
        tamed = replay.tamed(rows, settings.problem)
        source = Source(tamed, blocks if settings.problem.by_block else None)
    passes = min(settings.schedule.max_iter, WARM_UP_PASSES)
    brief = replace(settings, schedule=settings.schedule._replace(max_iter=passes))
    model = fit_model(source, brief, stream.seed, Progress())
    if not enough:
        return model, replace(stream, n_fitted=n_rows)

    reservoir = None
    if settings.refine:
        reservoir = vars(replay.Reservoir.of(rows.copy(), blocks.copy()))
    return model, replace(_after(stream, n_rows), warming=False, reservoir=reservoir)


def _after(stream: Stream, n_rows: int) -> Stream:
    return replace(
        stream,
        waiting=stream.waiting[n_rows:].copy(),
        waiting_blocks=stream.waiting_blocks[n_rows:].copy(),
    )


def _refine(model: Model, stream: Stream, settings: Settings) -> tuple[Model, Stream]:
    """Take a step for each quarter of a step's rows that waits."""
    rows, blocks = stream.waiting, stream.waiting_blocks
    n_new = settings.step_rows // replay.NEW_SHARE
    if len(rows) < n_new:
        return model, stream
    assert model.refiner is not None
    if stream.reservoir is None:
        reservoir = replay.Reservoir.of(rows[:0], blocks[:0])
    else:
        reservoir = replay.Reservoir(**stream.reservoir).copy()
    # Rows with missing entries may be in the reservoir even if none is in this batch.
    settings = settings.for_data(settings.problem.missing, model.scale, rows.shape[1])

    done = 0
    with threads(settings.n_jobs, 4.0 * len(rows) * model.components.size) as team:
        rules = rules_of(settings, model.indices, team)
        refiner = Refiner.restore(model.refiner, rules)
        while len(rows) - done >= n_new:
            new = slice(done, _whole_blocks(blocks, done + n_new))
            rng = np.random.default_rng([stream.seed, refiner.n_steps])
            replay.step(
                refiner,
                reservoir,
                rows[new],
                blocks[new],
                rules,
                settings.forgetting,
                rng,
            )
            done = new.stop
    components = refiner.result.astype(model.components.dtype)
    return (
        replace(model, components=components, refiner=vars(refiner)),
        replace(_after(stream, done), reservoir=vars(reservoir)),
    )


def _report_on(
    model: Model, source: Source, settings: Settings, missing: bool
) -> Model:
    """Give the model the loss and the use of its atoms on a batch."""
    settings = settings.for_data(missing, model.scale, source.shape[1])
    with threads(
        settings.n_jobs, 3.0 * source.shape[0] * model.components.size
    ) as team:
        rules = rules_of(settings, model.indices, team)
        pursuit = priced(source.X, model.components, rules)
        usage, error = source.code(model.components, pursuit, team)
    errors = np.append(model.errors[: settings.n_components], error)
    return replace(model, errors=errors, usage=usage)
