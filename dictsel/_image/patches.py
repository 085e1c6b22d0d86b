"""Cuts an image into patches a tile at a time, and adds patches back into one.

An image here has any number of axes that patches slide along, and then one of channels.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

# Where some patches start, along each axis.
Tile = tuple[slice, ...]
Size = tuple[int, ...]


def windows(image: NDArray[Any], size: Size) -> NDArray[Any]:
    """View an image as patches, of shape (*starts, *size, n_channels)."""
    return sliding_window_view(image, (*size, image.shape[-1])).squeeze(len(size))


@dataclass(frozen=True)
class Centring:
    """The means that a flattened patch loses: none, one, or one for each channel."""

    n_means: int

    def subtract(self, rows: NDArray[Any], missing: bool = False) -> NDArray[Any]:
        """Centre the rows in place, on their known entries if any may be `missing`."""
        means = np.empty((len(rows), self.n_means), rows.dtype)
        for i, mean in enumerate(means.T):
            part = rows[:, i :: self.n_means]
            if missing:
                known = np.count_nonzero(part == part, axis=1)
                mean[:] = np.nansum(part, axis=1) / np.maximum(known, 1)
            else:
                mean[:] = np.einsum("ij->i", part) / part.shape[1]
            part -= mean[:, None]
        return means

    def add(self, rows: NDArray[Any], means: NDArray[Any]) -> None:
        """Give rows their means back, in place."""
        for i, mean in enumerate(means.T):
            rows[:, i :: self.n_means] += mean[:, None]


class Cover:
    """Patches at a stride, with last ones flush with the image's edges."""

    def __init__(self, shape: Size, size: Size, stride: Size, n_patches: int) -> None:
        self.size, self.n_patches = size, n_patches
        self.starts = []
        for length, side, step in zip(shape[:-1], size, stride, strict=True):
            last = length - side
            regular = range(0, last + 1, min(step, side))
            flush = [] if regular[-1] == last else [range(last, last + 1)]
            self.starts.append([regular, *flush])

    def tiles(self) -> Iterator[Tile]:
        """Split the patches into boxes of at most `n_patches`."""
        for box in product(*self.starts):
            room, runs = self.n_patches, []
            for starts in reversed(box):
                length = min(len(starts), room)
                runs.append(_runs(starts, length))
                room //= length
            yield from product(*reversed(runs))

    def extent(self, tile: Tile) -> Tile:
        """Give the pixels that a tile's patches lie on."""
        pairs = zip(tile, self.size, strict=True)
        return tuple(slice(run.start, run.stop + side - 1) for run, side in pairs)

    def add(self, total: NDArray[Any], tile: Tile, patches: NDArray[Any]) -> None:
        """Add a tile's patches, shaped as `windows` has them, into an image."""
        region, n_axes = total[self.extent(tile)], len(tile)
        # An axis at a time, so that the additions number the sum of a patch's sides and
        # not their product. Each turn folds the first axis of the patch that is left.
        for axis, (run, side) in enumerate(zip(tile, self.size, strict=True)):
            shape = list(patches.shape)
            shape[axis] = region.shape[axis]
            del shape[n_axes]
            folded = region if axis == n_axes - 1 else np.zeros(shape, total.dtype)
            for i in range(side):
                places = slice(i, i + run.stop - run.start, run.step)
                folded[_along(axis, places)] += patches[_along(n_axes, i)]
            patches = folded

    def add_weights(
        self, total: NDArray[Any], tile: Tile, weights: NDArray[Any]
    ) -> None:
        """Add each patch's weight to all its pixels, in an image of one channel."""
        spread = weights.reshape(weights.shape + (1,) * total.ndim)
        self.add(total, tile, np.broadcast_to(spread, (*weights.shape, *self.size, 1)))

    def average(self, total: NDArray[Any]) -> None:
        """Divide each pixel by the number of patches over it."""
        for axis, side in enumerate(self.size):
            starts = np.bincount(np.concatenate(self.starts[axis]))
            counts = np.convolve(starts, np.ones(side, np.intp))
            total /= counts.reshape(-1, *(1,) * (len(self.size) - axis))


def _along(axis: int, index: int | slice) -> tuple[int | slice, ...]:
    return (*(slice(None),) * axis, index)


def _runs(starts: range, length: int) -> Iterator[slice]:
    for first in range(0, len(starts), length):
        run = starts[first : first + length]
        yield slice(run[0], run[-1] + 1, run.step)
