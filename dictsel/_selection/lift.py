"""Turns selection under fractions into selection under non-negative weights."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# The height, over the median distance of a candidate from their centre. The loss of a row at
# that distance is then within 1 / HEIGHT^2 of that of exact fractions, and higher would cost
# digits. Medians leave a sentinel or a zero candidate no say.
HEIGHT = 256


class Lift(NamedTuple):
    """Moves rows by `centre`, and gives them one more feature of value `height`.

    Weights that add up to one do not notice the move, and rebuild the new feature. Any
    others miss it, and pay dearly.
    """

    centre: NDArray[np.float64]
    height: float

    @classmethod
    def of(cls, candidates: NDArray[np.float64]) -> Lift:
        """Suit the lift to candidates in their own units."""
        centre = np.median(candidates, axis=0)
        distances = np.linalg.norm(candidates - centre, axis=1)
        reach = np.median(distances) or distances.max() or np.linalg.norm(centre)
        return cls(centre, HEIGHT * float(reach or 1))

    def __call__(self, rows: NDArray[np.floating]) -> NDArray[np.float64]:
        """Lift samples or candidates. A row of which nothing is known stays so."""
        heights = np.where(np.isnan(rows).all(axis=1), np.nan, self.height)
        return np.column_stack([rows - self.centre, heights])
