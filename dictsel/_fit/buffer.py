"""What a stream keeps between batches, and what may not change meanwhile."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._learning.replay import Replay
from .._learning.step import Learnt
from .._samples import Held, Samples, n_repeated
from .._utils.rows import slabs, spread, take
from .config import Config
from .model import Model
from .pool import named_candidates

# Early leaders change often, and leave the scores stale. So once a stream has this many
# rows, the experts start again from an offline fit to them.
FIRST_ROWS = 4096
SAME = 1e-6  # Candidates this close may be the same ones, held in float32.


class Phase(Enum):
    """What a stream does with its next batch.

    WARMING: with automatic candidates, it selects afresh as its first rows
    double, until it has a step's worth. Its model is a stopgap.
    YOUNG: with named candidates, the experts learn, and the first rows are kept so that
    they can start again from an offline fit to them.
    SELECTING: the experts learn.
    REFINING: the atoms move, from the first batch on.
    """

    WARMING = "warming"
    YOUNG = "young"
    SELECTING = "selecting"
    REFINING = "refining"

    @classmethod
    def mature(cls, config: Config) -> Phase:
        """Give the phase in which a stream stays."""
        return cls.REFINING if config.refine else cls.SELECTING


@dataclass(frozen=True)
class Stream:
    """What a stream keeps beside its model.

    Rows are `waiting` until there are enough to learn from. `n_learnt` counts the rows
    behind a stopgap or the experts' scores, less those forgotten. `recent` rows set
    the price of an atom. `first` holds the rows of a young stream. Under
    ``max_candidates``, `waiting` is a draw from all rows, and `n_learnt` the rows seen at
    the last selection. A stream that refines has a `replay`, and lets no row wait.
    """

    seed: int
    phase: Phase
    waiting: Held
    recent: NDArray[np.floating]
    n_learnt: float = 0.0
    replay: Replay | None = None
    first: Held | None = None

    @classmethod
    def start(cls, samples: Samples, config: Config, seed: int) -> Stream:
        """Hold no rows yet."""
        none = Held.none(samples.shape[1], samples.dtype)
        if config.refine:
            return cls(seed, Phase.REFINING, none, none.rows, replay=Replay.of(none))
        if config.kind == "auto":
            return cls(seed, Phase.WARMING, none, none.rows)
        return cls(seed, Phase.YOUNG, none, none.rows, first=none)

    @classmethod
    def after_fit(
        cls, model: Model, samples: Samples, config: Config, seed: int
    ) -> Stream:
        """Carry on from a fit to these rows, without holding them."""
        stream = cls.start(samples, config, seed).matured(config)
        if config.refine and len(model.errors):
            replay = Replay.of(stream.waiting, model.errors[-1], samples.counts.sum())
            stream = replace(stream, replay=replay)
        return replace(stream, n_learnt=n_repeated(samples.counts))

    def matured(self, config: Config) -> Stream:
        """Enter the phase in which the stream stays."""
        return replace(self, phase=Phase.mature(config), first=None)

    def remembering(self, samples: Samples, config: Config) -> Stream:
        """Add rows, or an even spread of them, to the recent ones, if a price needs them."""
        if not (n_rows := config.problem.coupling.n_price_rows):
            return self
        rows = np.vstack(
            [self.recent, spread(samples.unweighted(n_rows).X, n_rows, samples.dtype)]
        )
        return replace(self, recent=rows[-n_rows:])

    def without_rows(self, learnt: Learnt | None) -> tuple[Stream, Learnt | None]:
        """Give the state less the rows that are only an aid, for a pickle."""
        stream = replace(self, recent=self.recent[:0].copy(), first=None)
        # It could not start again from a part of its rows.
        if self.phase is Phase.YOUNG:
            stream = replace(stream, phase=Phase.SELECTING)
        if self.replay is not None and learnt is not None:
            replay, learnt = self.replay.released(learnt)
            stream = replace(stream, replay=replay)
        return stream, learnt

    def joined_by(self, *parts: Held) -> Stream:
        """Let more rows wait."""
        return replace(self, waiting=self.waiting.joined(*parts))

    def without(self, n_rows: int) -> Stream:
        """Let the first waiting rows go."""
        return replace(self, waiting=self.waiting.part(slice(n_rows, None)))


def parts(samples: Samples, n_seen: int) -> Iterator[Held]:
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
    """Give those without the rows that the zero code fits, which have nothing to teach."""
    nothing = config.problem.loss.predict(np.zeros((1, samples.shape[1])))
    for part in parts(samples, n_seen):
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
    if config.kind == "array":
        pool, old = named_candidates(samples, config), model.candidates
        sizes = np.linalg.norm(pool, axis=1, keepdims=True)
        if pool.shape != old.shape or (np.abs(pool - old) > SAME * sizes).any():
            raise ValueError(f"candidates changed in mid-stream. {way_out}")
