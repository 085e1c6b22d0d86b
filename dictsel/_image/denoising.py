"""Rebuilds every patch of an image, and averages where patches overlap."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._estimators.reconstruct import Rebuilder
from .._utils.rows import float_type
from .noise import error_bound
from .patches import Centring, Cover, windows

# Levels in a noise map count as at least this share of its largest, to have an inverse.
LEAST_LEVEL = 1e-6


def code_to_noise(
    rebuild: Rebuilder,
    pixels: NDArray[Any],
    cover: Cover,
    centring: Centring,
    levels: NDArray[Any],
) -> NDArray[np.floating]:
    """Let each patch take atoms until the rest could be noise."""
    top, d = float(levels.max()), rebuild.atoms.shape[1]
    rebuild = rebuild.bounded(top**2 * error_bound(d, centring.n_means))
    if levels.min() < top:
        return _weigh_patches(rebuild, pixels, cover, centring, levels)
    return average_patches(rebuild, pixels, cover, centring)


def average_patches(
    rebuild: Rebuilder, pixels: NDArray[Any], cover: Cover, centring: Centring
) -> NDArray[np.floating]:
    """Code all patches alike, and give them equal weight."""
    view, total = (
        windows(pixels, cover.size),
        np.zeros(pixels.shape, float_type(pixels)),
    )
    for tile in cover.tiles():
        patches = np.array(view[tile], total.dtype, order="C")
        rows = patches.reshape(-1, rebuild.atoms.shape[1])
        means = centring.subtract(rows)
        rows = rebuild(rows)
        centring.add(rows, means)
        cover.add(total, tile, rows.reshape(patches.shape))
    cover.average(total)
    return total


def _weigh_patches(
    rebuild: Rebuilder,
    pixels: NDArray[Any],
    cover: Cover,
    centring: Centring,
    levels: NDArray[Any],
) -> NDArray[np.floating]:
    """Code each patch down to its own noise, and weigh it by the inverse of its variance.

    One error bound serves all, as each patch is scaled to have the largest level.
    """
    d, top = rebuild.atoms.shape[1], float(levels.max())
    view, level_view = windows(pixels, cover.size), windows(levels, cover.size)
    total = np.zeros(pixels.shape, float_type(pixels))
    weight = np.zeros((*pixels.shape[:-1], 1), total.dtype)
    for tile in cover.tiles():
        patches = np.array(view[tile], total.dtype, order="C")
        rows = patches.reshape(-1, d)
        shares = np.divide(level_view[tile], top, dtype=np.float64).reshape(
            len(rows), -1
        )
        variances = np.einsum("ij,ij->i", shares, shares) / shares.shape[1]
        weights = 1 / np.maximum(variances, LEAST_LEVEL**2).astype(total.dtype)[:, None]
        means = centring.subtract(rows)
        scales = np.sqrt(weights)
        rows = rebuild(rows * scales) / scales
        centring.add(rows, means)
        rows *= weights
        cover.add(total, tile, rows.reshape(patches.shape))
        cover.add_weights(weight, tile, weights.reshape(patches.shape[: len(tile)]))
    total /= weight
    np.copyto(total, pixels, where=levels == 0)
    return total
