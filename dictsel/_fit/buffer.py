"""What a stream keeps between batches, and what may not change meanwhile."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._learning.replay import Replay
from .._learning.step import Learnt
from .._samples import Held, Samples, n_repeated
from .._selection.draw import Draw
from .._selection.review import Review, rows_drawn
from .._utils.rows import slabs, spread, take
from .config import Config
from .model import Model
from .pool import named_candidates

SAME = 1e-6  # Candidates this close may be the same ones, held in float32.


@dataclass(frozen=True)
class Stream:
    """What a stream keeps beside its model.

    One that refines has a `replay`. One that selects may have a `review`, and a `pool_size`
    if its rows become candidates. `n_learnt` counts the rows behind the model, less those
    that the experts have forgotten. `recent` rows set the price of an atom. Rows are
    `waiting` only in a stream of an older format, until its next batch.
    """

    seed: int
    waiting: Held
    recent: NDArray[np.floating]
    n_learnt: float = 0.0
    replay: Replay | None = None
    review: Review | None = None
    pool_size: int = 0

    @classmethod
    def start(cls, samples: Samples, config: Config, seed: int) -> Stream:
        """Hold no rows yet."""
        none = Held.none(samples.shape[1], samples.dtype)
        replay = Replay.of(none) if config.refine else None
        pool_size = config.pool_size(samples.shape[0])
        review = Review.of(Draw.none(none)) if pool_size or config.reviews else None
        return cls(seed, none, none.rows, 0.0, replay, review, pool_size)

    def drawing(
        self, samples: Samples, numbers: NDArray[np.intp], config: Config
    ) -> Stream:
        """Offer the rows with these numbers to the draw, if there is one."""
        if (review := self.review) is None:
            return self
        if config.forgetting < 1:
            review = review.discounted(config.forgetting ** n_repeated(samples.counts))
        size = rows_drawn(self.pool_size or config.n_components, samples.shape[1])
        # Unless a draw was asked for, a stream repeats without a random_state.
        seed = self.seed if config.max_candidates or config.kind == "auto" else 0
        draw = review.draw.joined_by(samples, numbers, config.problem, seed, size)
        return replace(self, review=replace(review, draw=draw))

    def after_fit(self, model: Model, samples: Samples) -> Stream:
        """Carry on from a fit to these rows."""
        stream = replace(self, n_learnt=n_repeated(samples.counts))
        if self.replay is not None and len(model.errors):
            replay = Replay.of(self.waiting, model.errors[-1], samples.counts.sum())
            stream = replace(stream, replay=replace(replay, n_gone=samples.shape[0]))
        if self.review is not None:
            review = Review.of(self.review.draw, model.errors[-1], samples.counts.sum())
            stream = replace(stream, review=review)
        return stream

    def without_reviews(self) -> Stream:
        """Draw no more rows, which fixes the pool."""
        return replace(self, review=None, pool_size=0)

    def remembering(self, samples: Samples, config: Config) -> Stream:
        """Add rows, or an even spread of them, to the recent ones, if a price needs them."""
        if not (n_rows := config.problem.coupling.n_price_rows):
            return self
        rows = np.vstack(
            [self.recent, spread(samples.unweighted(n_rows).X, n_rows, samples.dtype)]
        )
        return replace(self, recent=rows[-n_rows:])

    def without_rows(
        self,
        learnt: Learnt | None,
        candidates: NDArray[np.intp] | None,
    ) -> tuple[Stream, Learnt | None]:
        """Give the state for a pickle: with no rows but the `candidates`, by their numbers."""
        review = self.review and self.review.released(candidates)
        stream = replace(self, recent=self.recent[:0].copy(), review=review)
        if self.replay is not None and learnt is not None:
            replay, learnt = self.replay.released(learnt)
            stream = replace(stream, replay=replay)
        return stream, learnt

    def without(self, n_rows: int) -> Stream:
        """Let the first waiting rows go."""
        return replace(self, waiting=self.waiting.part(slice(n_rows, None)))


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


def useful_parts(samples: Samples, config: Config, n_seen: int) -> Iterator[Held]:
    """Give such runs without the rows that the zero code fits, which have nothing to teach."""
    nothing = config.problem.loss.predict(np.zeros((1, samples.shape[1])))
    for part in _parts(samples, n_seen):
        useful = ((part.rows > nothing) | (part.rows < nothing)).any(axis=1)
        if useful.any():
            yield part if useful.all() else part.part(useful)


def fixed_for_stream(config: Config) -> dict[str, Any]:
    """Give the parameters that cannot change in mid-stream."""
    return {
        "n_components": config.n_components,
        "candidates": config.kind,
        "method": config.method.name,
        "refine": config.refine,
        "sum_to_one": config.problem.fractions,  # Before the settings that it implies.
        "positive_code": bool(config.problem.positive),
        "positive_dict": config.positive_dict,
        "normalize_atoms": not config.own_units,
        "keep": config.kept,
        "max_candidates": config.max_candidates,
    }


def check_unchanged(
    fixed: dict[str, Any], model: Model, samples: Samples, config: Config
) -> None:
    """Refuse to carry on with other components or candidates."""
    way_out = "Set it back, or start afresh with fit or a clone."
    for name, value in fixed_for_stream(config).items():
        if value != fixed[name]:
            raise ValueError(
                f"{name} changed in mid-stream, from {fixed[name]!r} to {value!r}. {way_out}"
            )
    if np.shape(model.components) != (len(model.indices), samples.shape[1]):
        raise ValueError(
            f"components_ was set to the shape {np.shape(model.components)}, but the stream "
            f"has {len(model.indices)} atoms of {samples.shape[1]} features. {way_out}"
        )
    if (width := np.shape(model.candidates)[-1]) != samples.shape[1]:
        raise ValueError(
            f"The candidates have {width} features, but X has {samples.shape[1]}. {way_out}"
        )
    if config.kind == "array":
        pool, old = named_candidates(samples, config), model.candidates
        sizes = np.linalg.norm(pool, axis=1, keepdims=True)
        if pool.shape != old.shape or (np.abs(pool - old) > SAME * sizes).any():
            raise ValueError(f"candidates changed in mid-stream. {way_out}")
