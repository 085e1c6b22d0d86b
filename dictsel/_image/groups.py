"""Lays out groups of similar patches, and runs one pass of the kernel over them.

The kernel reads *planes*: an image with its channels first, and a margin after each row.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core import similar
from .._core.team import Team
from .patches import Size

# The figures beside these are means over photographs with noise of 10 to 50 in 255.
# About the pixels of a patch. 25 lose 0.04 dB, and 49 lose 0.05 dB.
PATCH_PIXELS = 36
# The patches of a group. 16 lose 0.1 dB, and 48 gain 0.03 dB in half as much time again.
GROUP_SIZE = 32
# The patches among which they are sought. 256 lose 0.07 dB, and 2,304 gain 0.02 dB.
WINDOW_PATCHES = 1024
# Patches are matched in this many planes at most. In colour, one alone loses 0.03 dB.
MAX_GUIDES = 3
# The grid of groups moves by the powers of this share of a side, one for each axis. As the
# inverse of the plastic number, it spreads the grids evenly.
SHIFT = 0.7548776662
# The last axis of a window holds whole vectors of this many lanes.
LANES = 16


def best_order(shape: Size, atom_size: Size) -> list[int]:
    """Order the axes so that the last is spanned and long, since vectors run along it."""
    lengths = [
        min(n, 4 * LANES) * (side > 1) for n, side in zip(shape, atom_size, strict=True)
    ]
    return sorted(range(len(shape)), key=lengths.__getitem__)


class Groups(NamedTuple):
    """Where each group's patch and window start, in tiles that threads may take at once."""

    references: NDArray[np.intp]
    corners: NDArray[np.intp]
    bounds: NDArray[np.intp]


class Layout:
    """The patches and windows of an image, which span only the axes that atoms span."""

    def __init__(self, shape: Size, atom_size: Size) -> None:
        self.shape, self.padded = shape, (*shape[:-1], shape[-1] + similar.MARGIN)
        size, window = [1] * len(shape), [1] * len(shape)
        spanned = [axis for axis, side in enumerate(atom_size) if side > 1]
        # What a short axis cannot take goes to the longer ones.
        for n_done, axis in enumerate(sorted(spanned, key=shape.__getitem__)):
            root = 1 / (len(spanned) - n_done)
            side = round((PATCH_PIXELS / math.prod(size)) ** root)
            size[axis] = max(min(side, shape[axis] // 2), 1)
            width = max(round((WINDOW_PATCHES / math.prod(window)) ** root), 1)
            width += -width % LANES if axis == len(shape) - 1 else 0
            window[axis] = min(width, shape[axis] - size[axis] + 1)
        self.size, self.window = tuple(size), tuple(window)
        self.group_size, self.run_length, self.row_length = (
            GROUP_SIZE,
            size[-1],
            window[-1],
        )
        self.runs = self._places([*map(np.arange, size[:-1]), np.arange(1)])
        self.rows = self._places([*map(np.arange, window[:-1]), np.arange(1)])

    @property
    def has_choice(self) -> bool:
        """Whether a window holds so many patches that its nearest may be similar."""
        return math.prod(self.window) >= 4 * GROUP_SIZE

    def work(self, n_planes: int) -> float:
        """Give about the multiply-adds of a pass."""
        return math.prod(self.shape) * (WINDOW_PATCHES + 3.0 * n_planes * GROUP_SIZE**2)

    def planes(self, n_planes: int, dtype: Any) -> NDArray[Any]:
        """Make planes of zeros."""
        return np.zeros((n_planes, *self.padded), dtype)

    def inside(self, planes: NDArray[Any]) -> NDArray[Any]:
        """View planes without their margin."""
        return planes[..., : self.shape[-1]]

    def patch_sums(self, values: NDArray[Any]) -> NDArray[Any]:
        """Give one plane that has, where each patch starts, the sum of its pixels' values."""
        plane = self.planes(1, values.dtype)
        self.inside(plane)[0] = values
        return self._box_sums(plane, forward=False)

    def estimate(
        self,
        team: Team,
        guide: NDArray[Any],
        pilot: NDArray[Any],
        noisy: NDArray[Any],
        variances: NDArray[np.float64],
        shares: NDArray[Any] | None,
        turn: int,
        wanted: NDArray[np.bool_] | None = None,
    ) -> NDArray[Any]:
        """Filter a group for each patch of a grid that moves by turns, and average them.

        `wanted` marks the patches that need a group. A pixel in no group keeps the pilot's.
        """
        total, weight = np.zeros_like(pilot), np.zeros_like(pilot)
        guide = guide[:MAX_GUIDES]
        for groups in self._rounds(turn, wanted):
            similar.add_estimates(
                team,
                self,
                groups,
                guide,
                pilot,
                noisy,
                variances,
                shares,
                total,
                weight,
            )
        for sums, starts, old in zip(total, weight, pilot, strict=True):
            weights = self._box_sums(starts[None], forward=True)[0]
            np.divide(sums, weights, out=sums, where=weights > 0)
            np.copyto(sums, old, where=weights == 0)
        return total

    def _rounds(self, turn: int, wanted: NDArray[np.bool_] | None) -> Iterator[Groups]:
        """Give tiles that lie two apart, so that sums are in one order on any threads."""
        lines = []
        for axis, length in enumerate(self.shape):
            side, width = self.size[axis], self.window[axis]
            last, shift = length - side, int(turn * SHIFT ** (axis + 1) % 1 * side)
            starts = np.unique(np.r_[0, shift:last:side, last]).astype(np.intp)
            corners = np.clip(starts - width // 2, 0, last + 1 - width)
            overrun = similar.MARGIN if axis == len(self.shape) - 1 else 0
            tiles = corners // (width + side + overrun)
            halves = (tiles % 2 == 0, tiles % 2 == 1)
            lines.append([(starts[h], corners[h], tiles[h]) for h in halves if h.any()])
        for chosen in product(*lines):
            references, corners, tiles = map(self._places, zip(*chosen, strict=True))
            order = np.argsort(tiles, kind="stable")
            if wanted is not None:
                order = order[wanted.ravel()[references[order]]]
            if len(order):
                bounds = np.flatnonzero(np.diff(tiles[order], prepend=-1, append=-1))
                yield Groups(references[order], corners[order], bounds)

    def _places(self, indices: Any) -> NDArray[np.intp]:
        """Give the offsets in a plane of a grid, which has some indices along each axis."""
        terms = [
            each.astype(np.intp) * math.prod(self.padded[axis + 1 :])
            for axis, each in enumerate(indices)
        ]
        return reduce(np.add.outer, terms).ravel()

    def _box_sums(self, plane: NDArray[Any], forward: bool) -> NDArray[Any]:
        """Sum over a patch in place. A running sum would lose the small terms."""
        sums, terms = plane.ravel(), np.empty(plane.size, plane.dtype)
        for axis, side in enumerate(self.size):
            terms[:] = sums
            step = math.prod(self.padded[axis + 1 :])
            for shift in range(step, side * step, step):
                if forward:
                    sums[shift:] += terms[:-shift]
                else:
                    sums[:-shift] += terms[shift:]
        return plane
