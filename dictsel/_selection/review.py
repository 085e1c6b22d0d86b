"""When a stream selects afresh, on a sample of its rows.

Leaders change, which leaves the later slots' scores stale, and a candidate that joins the pool
has no score for the rows before it. A review mends both.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .._utils.rows import SLAB_ENTRIES
from .draw import Draw

# A review is due once the rows have doubled, or the new ones have added this share to the loss
# beyond what as many earlier ones left.
SURPRISE = 0.1
# The rows held: this many for each candidate that may come or go, or each atom,
ROWS_A_CANDIDATE = 4
# and at least so many, unless they are very wide.
LEAST_ROWS = 4096


def rows_drawn(n_candidates: int, n_features: int) -> int:
    """Give the most rows that a stream holds for its reviews."""
    least = min(LEAST_ROWS, 4 * SLAB_ENTRIES // n_features)
    return max(ROWS_A_CANDIDATE * n_candidates, least)


@dataclass(frozen=True)
class Review:
    """The rows for the next review, and what calls for it.

    `reviewed` has the total loss and weight of the rows up to the last review, and `fresh`
    those of the rows since.
    """

    draw: Draw
    reviewed: NDArray[np.float64]
    fresh: NDArray[np.float64]

    @classmethod
    def of(cls, draw: Draw, loss: float = 0.0, weight: float = 0.0) -> Review:
        """Begin after a selection that left this total loss, on rows of this weight."""
        return cls(draw, np.array([loss, weight]), np.zeros(2))

    def is_due(self, at_stake: float) -> bool:
        """Tell whether the stream has grown or changed enough.

        `at_stake` is what the earlier rows may have lost, by atoms that have just given way.
        """
        (old_loss, old_weight), (new_loss, new_weight) = self.reviewed, self.fresh
        if not self.draw.held.n_rows or new_weight >= old_weight:
            return self.draw.held.n_rows > 0
        excess = new_loss - old_loss * new_weight / old_weight
        return bool(max(excess, at_stake) > SURPRISE * abs(old_loss))

    def discounted(self, factor: float) -> Review:
        """Let the past count for less."""
        draw = self.draw.discounted(factor)
        return Review(draw, factor * self.reviewed, factor * self.fresh)

    def released(self, candidates: NDArray[np.intp] | None) -> Review | None:
        """Hold only rows that are `candidates`, by their numbers in the stream.

        If then none stands for the others, a review would forget them, so there is none.
        """
        if not self.draw.held.n_rows:
            return self
        if candidates is None or not (draw := self.draw.within(candidates)).held.n_rows:
            return None
        return replace(self, draw=draw)
