"""Cuts an image into patches a tile at a time, and adds patches back into one."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

# The top rows and the left columns of some patches.
Tile = tuple[slice, slice]
Pair = tuple[int, int]


def windows(image: NDArray[Any], size: Pair) -> NDArray[Any]:
    """View an (H, W, C) image as patches, of shape (top, left, height, width, C)."""
    return sliding_window_view(image, (*size, image.shape[2]))[:, :, 0]


def subtract_means(rows: NDArray[np.floating], missing: bool) -> NDArray[np.floating]:
    """Centre the rows in place, on their known entries if any may be `missing`."""
    if missing:
        known = np.count_nonzero(rows == rows, axis=1)
        means = np.nansum(rows, axis=1) / np.maximum(known, 1).astype(rows.dtype)
    else:
        means = np.einsum("ij->i", rows) / rows.shape[1]
    rows -= means[:, None]
    return means


class Cover:
    """Patches at a stride, with a last row and column flush with the image's edges."""

    def __init__(self, shape: tuple[int, ...], size: Pair, stride: Pair) -> None:
        self.shape, self.size = shape, size
        self.starts = []
        for length, side, step in zip(shape, size, stride, strict=False):
            last = length - side
            regular = range(0, last + 1, min(step, side))
            flush = [] if regular[-1] == last else [range(last, last + 1)]
            self.starts.append([regular, *flush])

    def tiles(self, n_patches: int) -> Iterator[Tile]:
        """Split the patches into rectangles of at most this many."""
        for tops, lefts in product(*self.starts):
            width = min(len(lefts), n_patches)
            yield from product(_runs(tops, n_patches // width), _runs(lefts, width))

    def extent(self, tile: Tile) -> Tile:
        """Give the rows and columns of pixels that a tile's patches lie on."""
        (tops, lefts), (height, width) = tile, self.size
        return (
            slice(tops.start, tops.stop + height - 1),
            slice(lefts.start, lefts.stop + width - 1),
        )

    def counts(self, axis: int) -> NDArray[np.intp]:
        """Count the rows (or columns) of patches over each row (or column) of pixels."""
        starts = np.bincount(np.concatenate(self.starts[axis]))
        return np.convolve(starts, np.ones(self.size[axis], np.intp))

    def add(self, total: NDArray[Any], tile: Tile, patches: NDArray[Any]) -> None:
        """Add a tile's patches, shaped as `windows` has them, into an image."""
        (tops, lefts), (height, width) = tile, self.size
        band = total[self.extent(tile)[0]]
        # Down and then across: height + width additions, and not their product.
        strips = np.zeros(
            (len(band), patches.shape[1], *patches.shape[3:]), total.dtype
        )
        for i in range(height):
            strips[i :: tops.step][: len(patches)] += patches[:, :, i]
        for j in range(width):
            band[:, j:][:, lefts] += strips[:, :, j]


def _runs(starts: range, length: int) -> Iterator[slice]:
    for first in range(0, len(starts), length):
        run = starts[first : first + length]
        yield slice(run[0], run[-1] + 1, run.step)
