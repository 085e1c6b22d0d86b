"""Improves a restored image, the pilot, by passes over groups of similar patches."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._utils.threads import threads
from .components import Components
from .denoising import LEAST_LEVEL
from .groups import Layout

# The passes of n_passes="auto". On noise, 3 lose 0.04 dB, and 12 gain nothing. On gaps, 12 lose
# 0.5 dB, and 48 gain 0.15 dB.
NOISE_PASSES, GAP_PASSES = 6, 24
# The share of the noise that the first pass would leave in for the next. It falls to none.
# 0.7 and 0.95 are within 0.01 dB.
FIRST_KEPT = 0.85
# Gaps are filtered as if for noise that falls to this share of its first level. Half and twice
# as much lose 0.1 dB.
LAST_LEVEL = 0.12


def noise_passes(gaps: NDArray[np.bool_] | None) -> int:
    """Give the automatic passes over noise. Gaps settle more slowly than noise does."""
    share = 0 if gaps is None else gaps.mean()
    return round(NOISE_PASSES + share * (GAP_PASSES - NOISE_PASSES))


def remove_noise(
    layout: Layout,
    pilot: NDArray[Any],
    pixels: NDArray[Any],
    levels: NDArray[Any],
    gaps: NDArray[np.bool_] | None,
    n_passes: int,
    n_jobs: int | None,
) -> None:
    """Improve the pilot in place. At the `gaps`, the noisy `pixels` hold a guess.

    Each pass takes a part of the noise out, and its full estimate is the next one's pilot.
    """
    typical, shares = _split_levels(levels, pilot.shape)
    with threads(n_jobs, n_passes * layout.work(pilot.shape[-1])) as team:
        basis = Components(layout, pixels, typical, gaps)
        if not basis.resolves_noise:
            return
        basis.drop_noise(pixels)
        estimate, first = basis.planes(pilot), basis.planes(pixels)
        known = 1.0 if gaps is None else 1 - gaps.mean(axis=-1)
        # The noise's energy in the known pixels, unless a map puts all of it in the gaps.
        share = np.mean(known * (1 if shares is None else shares))
        energy = share * math.prod(layout.shape) or 1.0
        if shares is not None:
            shares = layout.patch_sums(shares.astype(basis.dtype))
            shares = np.maximum(shares / math.prod(layout.size), LEAST_LEVEL**2)
        # `left` is the share of each plane's noise that is still in `noisy`.
        noisy, guide, left = first.copy(), estimate, np.ones(len(first))
        for turn in range(1, n_passes + 1):
            estimate = layout.estimate(
                team, guide, estimate, noisy, left**2, shares, turn
            )
            if turn == n_passes:
                break
            kept = FIRST_KEPT * (1 - turn / n_passes)
            _fill_from(estimate, noisy, basis, np.minimum(kept / left, 1))
            taken = _energies(noisy - first, basis) / energy
            guide, left = noisy, np.maximum(1 - np.sqrt(taken), kept)
        basis.write(estimate, pilot, levels > 0)


def settle_gaps(
    layout: Layout,
    pixels: NDArray[Any],
    gaps: NDArray[np.bool_],
    levels: NDArray[np.float64],
    n_passes: int,
    n_jobs: int | None,
) -> None:
    """Improve the filled gaps in place, as if they held noise that starts at `levels`."""
    axes = tuple(range(pixels.ndim - 1))
    low, high = pixels.min(axes), pixels.max(axes)
    wanted = layout.patch_sums(gaps.max(axis=-1))
    with threads(n_jobs, n_passes * layout.work(pixels.shape[-1])) as team:
        basis = Components(layout, pixels, levels, gaps)
        if not basis.resolves_noise:
            return
        planes = basis.planes(pixels)
        for turn, level in enumerate(np.geomspace(LAST_LEVEL, 1, n_passes)[::-1]):
            variances = np.full(len(planes), level**2)
            estimate = layout.estimate(
                team, planes, planes, planes, variances, None, turn, wanted
            )
            _fill_from(estimate, planes, basis)
            del estimate
        basis.write(planes, pixels, gaps & (levels > 0))
    np.clip(pixels, low, high, out=pixels)


def _fill_from(
    estimate: NDArray[Any],
    planes: NDArray[Any],
    basis: Components,
    kept: NDArray[np.float64] | None = None,
) -> None:
    """Give planes the estimate at the gaps. Elsewhere each keeps a share of its difference."""
    planes -= estimate
    basis.clear(planes)
    if kept is not None:
        planes *= kept.astype(planes.dtype).reshape(-1, *(1,) * (planes.ndim - 1))
    planes += estimate


def _energies(planes: NDArray[Any], basis: Components) -> NDArray[np.float64]:
    """Give each plane's energy outside the gaps. The planes are spoilt."""
    basis.clear(planes)
    squares = np.square(planes, out=planes).reshape(len(planes), -1)
    return squares.sum(axis=1, dtype=np.float64)


def _split_levels(
    levels: NDArray[Any], shape: tuple[int, ...]
) -> tuple[NDArray[np.float64], NDArray[np.float64] | None]:
    """Give a level for each channel, and for each pixel its variance in those units."""
    top = float(levels.max())
    if levels.min() == top:
        return np.full(shape[-1], top), None
    variances = np.square(np.divide(levels, top, dtype=np.float64))
    typical = variances.mean(axis=tuple(range(len(shape) - 1)))
    shares = variances @ np.divide(1, typical, out=0 * typical, where=typical > 0)
    shares /= np.count_nonzero(typical)
    return np.broadcast_to(top * np.sqrt(typical), shape[-1]), shares
