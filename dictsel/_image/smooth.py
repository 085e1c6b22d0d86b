"""Fills gaps with the smoothest surface through the known values: a spline in tension."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

# The price of slope beside that of curvature. Without it, the slopes at a wide hole's rim
# carry on far into it, and a lost border is 0.8 dB worse. At 3, random gaps are 0.3 dB worse.
TENSION = 0.5
# The steps of conjugate gradients at each resolution. The coarser ones leave only kinks.
# Half as many lose 0.2 dB in holes, and more gain nothing.
N_STEPS = 48


def interpolate(values: NDArray[Any], gaps: NDArray[np.bool_]) -> None:
    """Fill the gaps of one channel in place, within the range of its known values."""
    if not gaps.any():
        return
    values[gaps] = np.nan
    low, high = (float(f.reduce(values, axis=None)) for f in (np.fmin, np.fmax))
    # Curvature ties a gap to what lies within two pixels.
    (box,) = ndimage.find_objects(gaps.astype(np.uint8))
    box = tuple(slice(max(run.start - 2, 0), run.stop + 2) for run in box)
    values, gaps = values[box], gaps[box]
    surface = ((values - low) / (high - low or 1)).astype(np.float32)
    _descend(surface, gaps, TENSION)
    np.multiply(surface, high - low, out=values, where=gaps, dtype=values.dtype)
    np.add(values, low, out=values, where=gaps)
    np.clip(values, low, high, out=values)


def _descend(values: NDArray[Any], gaps: NDArray[np.bool_], tension: float) -> None:
    """Start from the fill at half the resolution, and lower the surface's energy."""
    if not gaps.any():
        return
    values[gaps] = 0
    sums, counts = values, ~gaps
    for axis, length in enumerate(values.shape):
        pairs = np.arange(0, length, 2)
        sums = np.add.reduceat(sums, pairs, axis)
        counts = np.add.reduceat(counts, pairs, axis, dtype=values.dtype)
    coarse = sums / np.maximum(counts, 1)
    _descend(coarse, counts == 0, 4 * tension)
    for axis, length in enumerate(values.shape):
        coarse = coarse.take(np.arange(length) // 2, axis)
    np.copyto(values, coarse, where=gaps)
    del coarse

    def gradient(surface: NDArray[Any]) -> NDArray[Any]:
        bends = _bends(surface)
        bends += tension * surface
        bends = _bends(bends)
        bends *= gaps
        return bends

    residual = gradient(values)
    direction, energy = residual.copy(), _dot(residual, residual)
    for _ in range(N_STEPS):
        change = gradient(direction)
        if (curvature := _dot(direction, change)) <= np.finfo(np.float32).tiny:
            break
        values -= energy / curvature * direction
        residual -= energy / curvature * change
        before, energy = energy, _dot(residual, residual)
        direction *= energy / before if before else 0
        direction += residual


def _bends(values: NDArray[Any]) -> NDArray[Any]:
    """Give each value's excess over each of its neighbours, summed: minus the Laplacian."""
    bends = np.zeros_like(values)
    for axis in range(values.ndim):
        lines, sums = values.swapaxes(0, axis), bends.swapaxes(0, axis)
        steps = lines[1:] - lines[:-1]
        sums[1:] += steps
        sums[:-1] -= steps
    return bends


def _dot(a: NDArray[Any], b: NDArray[Any]) -> float:
    # Not BLAS's, whose sum depends on its threads.
    return float(np.einsum("i,i", a.ravel(), b.ravel()))
