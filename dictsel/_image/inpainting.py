"""Fills gaps from the codes of the patches around them, as far as those agree."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from .._estimators.reconstruct import Rebuilder
from .patches import Centring, Cover, windows
from .smooth import interpolate

# The error of the coded fill, over the variance of the patches that it averages. With learned
# atoms, 0 loses 0.45 dB of the pilot and 0.3 dB after the passes, and 2 loses 0.4 dB and none.
DISTRUST = 0.5
# Passes over the gaps start from this many times a channel's detail. Half as much loses 0.45
# dB, and twice as much 0.25 dB.
FIRST_LEVEL = 2.0
# They start from this many times the coded patches' scatter if that is less, as where the atoms
# are exact. No photograph gets so low.
ERRORS = 12.0
# Detail is what a mean over this many pixels along each axis takes away. 4 lose 0.2 dB,
# and 12 lose 0.05 dB.
DETAIL_SIDE = 7


def fill(
    rebuild: Rebuilder,
    pixels: NDArray[Any],
    gaps: NDArray[np.bool_],
    cover: Cover,
    centring: Centring,
) -> NDArray[np.float64]:
    """Replace each NaN, in place, and give a noise level for each channel's fill.

    Codes continue textures and edges, but may be wild where they have little to go by. A
    smooth surface is never wild. So the fill leaves it only by that part of the codes'
    difference from it which their own scatter does not explain.
    """
    if max(cover.size) == 1 and gaps.all(axis=-1).any():
        raise ValueError(
            f"Patches of size {cover.size} cannot reach from the known pixels to all the "
            "missing ones. Use atoms that span more than one pixel."
        )
    # In units of the range, so that no square overflows.
    unit = float(np.nanmax(pixels)) - float(np.nanmin(pixels)) or 1.0
    coded, scatter, reached = _code_gaps(rebuild, pixels, gaps, cover, centring, unit)
    # Codes only extrapolate into a hole: where a whole patch is missing, or half of one at
    # the image's edge. There they may agree on anything.
    odd = [side - 1 + side % 2 if side > 2 else side for side in cover.size]
    reached &= ~ndimage.grey_opening(gaps.all(axis=-1), odd, mode="reflect")
    unsure = np.zeros(pixels.shape[-1])
    for i in range(len(unsure)):
        values, lost = pixels[..., i], gaps[..., i]
        if not lost.any():
            continue
        judged, errors = lost & reached, scatter[..., i]
        if lost.all():
            if not judged.any():
                raise ValueError(
                    f"Channel {i} of image is missing everywhere, so it has no mean of "
                    'its own. Use center=True, not "channels".'
                )
            values[judged] = coded[..., i][judged]
            interpolate(values, ~judged)
            continue
        interpolate(values, lost)
        change = np.where(judged, coded[..., i] - values, 0)
        errors *= judged
        unsure[i] = errors.sum() / judged.sum() if reached[lost].all() else np.inf
        ndimage.uniform_filter(errors, cover.size, errors)
        found = ndimage.uniform_filter(np.square(change / unit), cover.size)
        # Among spectra without neighbours, a smooth surface means nothing.
        if max(cover.size) > 1:
            np.divide(errors, found, out=errors, where=found > 0)
            change *= np.clip(1 - DISTRUST * errors, 0, 1)
        values += change
    spreads = np.array([_detail(each / unit) for each in np.moveaxis(pixels, -1, 0)])
    shares = np.sqrt(unsure[spreads > 0]) / spreads[spreads > 0]
    return unit * spreads * min(FIRST_LEVEL, ERRORS * shares.max(initial=0))


def _detail(values: NDArray[Any]) -> float:
    """Give the typical distance of a value from the mean of those around it."""
    values -= values.flat[0]
    values -= ndimage.uniform_filter(values, DETAIL_SIDE)
    return float(np.std(values))


def _code_gaps(
    rebuild: Rebuilder,
    pixels: NDArray[Any],
    gaps: NDArray[np.bool_],
    cover: Cover,
    centring: Centring,
    unit: float,
) -> tuple[NDArray[Any], NDArray[Any], NDArray[np.bool_]]:
    """Give the mean of the patches over each gap, their variance, and where there are any."""
    d, view = rebuild.atoms.shape[1], windows(pixels, cover.size)
    middle = float(np.nanmin(pixels)) + unit / 2
    total, squares = np.zeros(pixels.shape), np.zeros(pixels.shape)
    weight = np.zeros((*pixels.shape[:-1], 1))
    gap_view, inner = (
        windows(gaps, cover.size),
        tuple(range(len(cover.size), view.ndim)),
    )
    for tile in cover.tiles():
        if not gaps[cover.extent(tile)].any():
            continue
        known = d - np.count_nonzero(gap_view[tile], inner)
        useful = (known > 0) & (known < d)
        if centring.n_means > 1:
            useful &= ~gap_view[tile].all(inner[:-1]).any(axis=-1)
        if not useful.any():
            continue
        rows = view[tile][useful].reshape(-1, d)
        means = centring.subtract(rows, missing=True)
        rebuilt = rebuild(rows)
        # What a code misses of the known values, it misses of the others too, and the more
        # so the less it knows.
        misses = np.nansum(np.square((rows - rebuilt) / unit), axis=1) / known[useful]
        trust = useful * (known / d) ** 2
        misses /= trust[useful]
        centring.add(rebuilt, means)
        rows = (rebuilt - np.float64(middle)).astype(np.float64, copy=False) / unit
        patches, shape = np.zeros((*known.shape, d)), view[tile].shape
        patches[useful] = rows * trust[useful][:, None]
        cover.add(total, tile, patches.reshape(shape))
        patches[useful] = (rows**2 + misses[:, None]) * trust[useful][:, None]
        cover.add(squares, tile, patches.reshape(shape))
        cover.add_weights(weight, tile, trust)
    reached = weight > 0
    for sums in total, squares:
        np.divide(sums, weight, out=sums, where=reached)
    squares -= total**2
    total *= unit
    total += middle
    return total, np.maximum(squares, 0, dtype=np.float32), reached[..., 0]
