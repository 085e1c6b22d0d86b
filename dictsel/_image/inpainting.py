"""Fills gaps from the codes of the patches around them, and holes smoothly."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from .._estimators.reconstruct import Rebuilder
from .patches import Cover, subtract_means, windows

# A patch that knows less than this share of its values only guesses at the rest.
WELL_KNOWN = 0.5
# The rounds of averaging at each resolution. The coarser ones leave only kinks to smooth.
N_SWEEPS = 16


def fill(
    rebuild: Rebuilder, pixels: NDArray[Any], cover: Cover, n_patches: int, center: bool
) -> None:
    """Replace each NaN, in place. Some value must be known."""
    # A hole is made of the patches that know nothing. Atoms that are carried into it from
    # its rim may grow without bound, and more so if that is done again and again.
    holes = np.isnan(pixels).all(axis=-1)
    if any(side > 1 for side in cover.size):
        holes = ndimage.grey_opening(holes, cover.size, mode="constant", cval=False)
    elif holes.any():
        raise ValueError(
            f"Patches of size {cover.size} cannot reach from the known pixels to all the "
            "missing ones. Use atoms that span more than one pixel."
        )
    _code_gaps(rebuild, pixels, holes, cover, n_patches, center)
    left = np.isnan(pixels[..., 0])
    for box in ndimage.find_objects(left.view(np.uint8)):
        box = tuple(slice(max(run.start - 1, 0), run.stop + 1) for run in box)
        for channel in np.moveaxis(pixels[box], -1, 0):
            _interpolate(channel, left[box])


def _code_gaps(
    rebuild: Rebuilder,
    pixels: NDArray[Any],
    holes: NDArray[np.bool_],
    cover: Cover,
    n_patches: int,
    center: bool,
) -> None:
    """Fill each gap outside the holes that shares a patch with a known value."""
    gaps, d, n_axes = np.isnan(pixels), rebuild.atoms.shape[1], len(cover.size)
    view, gap_view = windows(pixels, cover.size), windows(gaps, cover.size)
    total, weight = np.zeros(pixels.shape), np.zeros((*pixels.shape[:-1], 1))
    guessed = np.zeros(weight.shape, bool)
    # A channel with no known value has NaN for bounds, which fmin and fmax pass over.
    low, high = (f.reduce(pixels, tuple(range(n_axes))) for f in (np.fmin, np.fmax))
    floor, ceiling = np.tile([low, high], d // len(low))
    for tile in cover.tiles(n_patches):
        extent = cover.extent(tile)
        if not (gaps[extent] & ~holes[extent][..., None]).any():
            continue
        known = d - np.count_nonzero(gap_view[tile], tuple(range(n_axes, view.ndim)))
        useful = (known > 0) & (known < d)
        if not useful.any():
            continue
        rows = view[tile][useful].reshape(-1, d)
        means = subtract_means(rows, missing=True)[:, None] if center else 0
        rows, guessing = rebuild(rows) + means, useful & (known < WELL_KNOWN * d)
        if guessing.any():
            guesses = guessing[useful]
            rows[guesses] = np.fmin(np.fmax(rows[guesses], floor), ceiling)
            cover.add_weights(guessed, tile, guessing)
        trust = useful * (known / d) ** 2
        patches = np.zeros((*known.shape, d))
        patches[useful] = rows * trust[useful][:, None]
        cover.add(total, tile, patches.reshape(view[tile].shape))
        cover.add_weights(weight, tile, trust)
    weight[holes] = 0
    gaps &= weight > 0
    np.divide(total, weight, out=pixels, where=gaps)
    # Where one patch guesses, the gap is wide, and the others extrapolate too.
    gaps &= guessed
    np.fmax(pixels, low, out=pixels, where=gaps)
    np.fmin(pixels, high, out=pixels, where=gaps)


def _interpolate(values: NDArray[Any], gaps: NDArray[np.bool_]) -> None:
    """Make each gap about the mean of its neighbours, from coarse to fine.

    Every step takes means of known values, so the result stays in their range.
    """
    if not gaps.any():
        return
    values[gaps] = 0
    sums, counts = values, ~gaps
    for axis, length in enumerate(values.shape):
        pairs = np.arange(0, length, 2)
        sums = np.add.reduceat(sums, pairs, axis)
        counts = np.add.reduceat(counts, pairs, axis, dtype=values.dtype)
    coarse = sums / np.maximum(counts, 1)
    _interpolate(coarse, counts == 0)
    guess = coarse[np.ix_(*(np.arange(length) // 2 for length in values.shape))]
    np.copyto(values, guess, where=gaps)
    for _ in range(N_SWEEPS):
        ndimage.uniform_filter(values, 3, guess, mode="nearest")
        np.copyto(values, guess, where=gaps)
