"""Turns an image's channels into the planes that the passes filter one by one, and back."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .groups import Layout

# Float32 serves for noise of at least this share of the image's range. Below the second
# share, float64 cannot tell the noise from rounding either.
SINGLE_LEVEL, DOUBLE_LEVEL = 3e-3, 1e-8
# Chance exceeds this many standard errors once in 30,000 times.
STANDARD_ERRORS = 4.0
# The largest of n normal values is seldom further than this beyond sqrt(2 log n).
PEAK_MARGIN = 1.0
# The pixels from which the components are found, and the values turned at a time, at most.
MAX_SAMPLED = 2**16


class Components:
    """The principal components of the channels across a patch, in units of their noise.

    A channel whose level is zero is left out.
    """

    def __init__(
        self,
        layout: Layout,
        pixels: NDArray[Any],
        levels: NDArray[np.float64],
        gaps: NDArray[np.bool_] | None,
    ) -> None:
        axes, used = tuple(range(pixels.ndim - 1)), levels > 0
        low, high = (f(pixels, axis=axes).astype(np.float64) for f in (np.min, np.max))
        scales = np.divide(1, levels, out=np.zeros(len(levels)), where=used)
        self.layout, self.middle = layout, low / 2 + high / 2
        if gaps is not None and np.all(gaps == gaps[..., :1]):
            gaps = gaps[..., :1]
        self.known = None if gaps is None else ~gaps
        reach = float(np.max((high - low) * scales))
        self.dtype = np.float32 if reach * SINGLE_LEVEL <= 1 else np.float64
        self.resolves_noise = reach * DOUBLE_LEVEL <= 1
        detail = _steps(pixels, layout.size[-1])[:, used] * (
            scales[used] / max(reach, 1)
        )
        basis = np.zeros((np.count_nonzero(used), len(levels)))
        basis[:, used] = np.linalg.eigh(detail.T @ detail)[1].T[::-1]
        self.analysis, self.synthesis = basis * scales, basis * levels

    def drop_noise(self, pixels: NDArray[Any]) -> None:
        """Hold at its mean each component but the first that could be noise alone.

        Passes leave a hundredth of the noise's variance, which adds up over many channels.
        """
        if len(self.analysis) == 1:
            return
        planes = self.layout.inside(self.planes(pixels))
        means = np.array([plane.mean(dtype=float) for plane in planes])
        idle = np.array([False, *map(self._is_noise, planes[1:])])
        self.middle = self.middle + means[idle] @ self.synthesis[idle]
        self.analysis, self.synthesis = self.analysis[~idle], self.synthesis[~idle]

    def _is_noise(self, plane: NDArray[Any]) -> bool:
        """Judge the variance and the peak, of the pixels and of the patches' means."""
        size, plane = self.layout.size, plane - plane.mean()
        starts = tuple(
            slice(n - side + 1) for n, side in zip(plane.shape, size, strict=True)
        )
        sums = self.layout.patch_sums(plane)[0][starts]
        peak = math.sqrt(2 * math.log(plane.size)) + PEAK_MARGIN
        # The strongest direction of pure noise holds this much, as the components are fitted.
        luck = (1 + math.sqrt(len(self.analysis) / plane.size)) ** 2
        return all(
            values.var(dtype=float) / n
            < luck + STANDARD_ERRORS * math.sqrt(2 * n / plane.size)
            and np.abs(values).max() < peak * math.sqrt(n)
            for values, n in ((plane, 1), (sums, math.prod(size)))
        )

    def planes(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """Give an image's components."""
        planes = self.layout.planes(len(self.analysis), self.dtype)
        inside = self.layout.inside(planes)
        for part in _slabs(pixels):
            inside[:, part] = self._analyse(pixels[part] - self.middle)
        return planes

    def write(
        self, planes: NDArray[Any], pixels: NDArray[Any], where: NDArray[np.bool_]
    ) -> None:
        """Turn components back into values of an image."""
        inside, where = self.layout.inside(planes), np.broadcast_to(where, pixels.shape)
        for part in _slabs(pixels):
            values = self._synthesise(inside[:, part]) + self.middle
            np.copyto(pixels[part], values, where=where[part])

    def clear(self, planes: NDArray[Any]) -> None:
        """Make a difference of two images zero at the gaps, in place."""
        inside, known = self.layout.inside(planes), self.known
        if known is None:
            return
        if known.shape[-1] == 1:
            inside *= known[..., 0]
            return
        for part in _slabs(known):
            inside[:, part] = self._analyse(
                self._synthesise(inside[:, part]) * known[part]
            )

    def _analyse(self, values: NDArray[Any]) -> NDArray[Any]:
        return np.tensordot(self.analysis, values, (1, -1))

    def _synthesise(self, planes: NDArray[Any]) -> NDArray[Any]:
        return np.tensordot(planes, self.synthesis, (0, 0))


def _steps(pixels: NDArray[Any], length: int) -> NDArray[Any]:
    """Give the differences of some pixels from those `length` further along the last axis."""
    left, right = pixels[..., :-length, :], pixels[..., length:, :]
    total = math.prod(left.shape[:-1])
    # At random, since even steps could fall in with a texture. The seed is fixed.
    drawn = np.random.default_rng(0).choice(
        total, min(total, MAX_SAMPLED), replace=False
    )
    places = np.unravel_index(drawn, left.shape[:-1])
    return np.subtract(right[places], left[places], dtype=np.float64)


def _slabs(pixels: NDArray[Any]) -> list[slice]:
    length = max(MAX_SAMPLED // pixels[0].size, 1)
    return [slice(first, first + length) for first in range(0, len(pixels), length)]
