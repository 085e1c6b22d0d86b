"""What a stream keeps between batches, and what may not change meanwhile."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._samples import Samples
from .._utils.rows import float_type, spread
from .config import Config
from .offline import Model, named_candidates

RECENT_ROWS = 1024


@dataclass(frozen=True)
class Stream:
    """What a stream keeps beside its model, in plain arrays and numbers.

    Rows are `waiting` until there are enough to learn from. With automatic candidates or
    refinement, a stream is `warming` until it has a step's worth, and its model is then a
    stopgap. `n_learnt` counts the rows behind a stopgap, a fit or the experts' scores,
    less those forgotten. `recent` rows set the price of an atom. `first` holds the rows
    and blocks of a young stream of named candidates, until it selects on them afresh.
    """

    seed: int
    warming: bool
    waiting: NDArray[np.floating]
    waiting_blocks: NDArray[np.intp]
    recent: NDArray[np.floating]
    n_learnt: float = 0.0
    reservoir: dict[str, Any] | None = None
    first: tuple[NDArray[np.floating], NDArray[np.intp]] | None = None

    @classmethod
    def start(cls, source: Samples, seed: int, warming: bool) -> Stream:
        """Hold no rows yet."""
        none = np.zeros((0, source.shape[1]), source.dtype)
        blocks = np.zeros(0, np.intp)
        first = None if warming else (none, blocks)
        return cls(seed, warming, none, blocks, none, first=first)

    @classmethod
    def after_fit(cls, source: Samples, seed: int) -> Stream:
        """Carry on from a fit to these rows, without holding them."""
        return replace(
            cls.start(source, seed, False), n_learnt=float(source.shape[0]), first=None
        )

    def remembering(self, X: Any) -> Stream:
        """Add rows, or an even spread of them, to the recent ones."""
        rows = np.vstack([self.recent, spread(X, RECENT_ROWS, float_type(X))])
        return replace(self, recent=rows[-RECENT_ROWS:])

    def joined_by(self, rows: NDArray[np.floating], blocks: NDArray[np.intp]) -> Stream:
        """Let more rows wait. Block numbers must never fall."""
        return replace(
            self,
            waiting=np.vstack([self.waiting, rows]),
            waiting_blocks=np.append(self.waiting_blocks, blocks),
        )

    def whole_blocks(self, n_rows: int) -> int:
        """Give the fewest leading rows, from `n_rows` up, that split no block."""
        blocks = self.waiting_blocks
        return int(np.searchsorted(blocks, blocks[n_rows - 1], side="right"))

    def without(self, n_rows: int) -> Stream:
        """Let the first waiting rows go."""
        return replace(
            self,
            waiting=self.waiting[n_rows:].copy(),
            waiting_blocks=self.waiting_blocks[n_rows:].copy(),
        )


def fixed_for_stream(config: Config) -> dict[str, Any]:
    """Give the parameters that cannot change in mid-stream."""
    return {
        "n_components": config.n_components,
        "candidates": config.kind,
        "method": config.method,
        "refine": config.refine,
        "positive_code": bool(config.problem.positive),
        "positive_dict": config.positive_dict,
    }


def check_unchanged(
    fixed: dict[str, Any], model: Model, source: Samples, config: Config
) -> None:
    """Refuse to carry on with other components or candidates."""
    way_out = "Set it back, or start afresh with fit or a clone."
    for name, value in fixed_for_stream(config).items():
        if value != fixed[name]:
            raise ValueError(
                f"{name} changed in mid-stream, from {fixed[name]!r} to {value!r}. {way_out}"
            )
    if config.kind == "array":
        pool, old = named_candidates(source, config), model.candidates
        if pool.shape != old.shape or np.abs(pool - old).max() > 1e-6:
            raise ValueError(f"candidates changed in mid-stream. {way_out}")
