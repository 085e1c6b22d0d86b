"""Turns selection under fractions into selection under non-negative weights."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# The height, over the largest distance of a candidate from their centre. The loss is then
# within 1 / HEIGHT^2 of that of exact fractions, and higher would cost digits.
HEIGHT = 64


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
        centre = candidates.mean(axis=0)
        reach = np.linalg.norm(candidates - centre, axis=1).max() or np.linalg.norm(
            centre
        )
        return cls(centre, HEIGHT * float(reach or 1))

    def __call__(self, rows: NDArray[np.floating]) -> NDArray[np.float64]:
        """Lift samples or candidates."""
        return np.column_stack([rows - self.centre, np.full(len(rows), self.height)])
