"""How much of a patch may be noise, and how much noise an image has."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from .patches import windows

# About what the best of some hundred atoms takes from pure noise, in variances. A patch
# with no more than that beyond the noise's mean energy has nothing left to code.
CHANCE_GAIN = 12.0
# A probe is a small patch in which noise is measured. Its pixels, at most and at least:
PROBE_PIXELS, MIN_PROBE_PIXELS = 64, 8
# The values in all probes together, at most: 16 MB, whatever the size of the image.
MAX_PROBED = 2**21
# The shares of the frequencies, from the highest, and of the probes, from the flattest,
# over which noise is measured. Less of either holds less of the image, but scatters more.
BANDS = (1 / 2, 1 / 4, 1 / 8, 1 / 16)
SHARES = tuple(2.0**-i for i in range(8))
# Chance makes the least of many measures too low. So each is handicapped by the square of its
# relative error, in these units: a precise one is little off, and a rough one may be far off.
ROUGH_ERROR = 0.2
# The standard errors that are taken off the measure among fine detail, at most.
DETAIL_ERRORS = 4
# Where the upper half of the frequencies holds more than the measure, even in this share of
# the probes, from the flattest, fine detail is everywhere. The fall from one to the other is
# then taken to go on for half as long again.
PLAIN_SHARE = 1 / 4
# Chance gives about the first ratio, which is taken off. No fall counts for more than the last.
CHANCE_FALL, STEEPEST_FALL = 1.02, 8.0
# Where frequencies take turns to be measured, so many leave three quarters to rank the probes.
N_TURNS = 4
# A probe is blank if its high frequencies hold less than this share of the largest value.
BLANK = 1e-12
# The probes with gaps that are used, at most: each takes a QR factorisation.
MAX_GAPPED = 4096
# Noise that neighbours share has no floor: the highest eighth of its frequencies holds less
# than the next quarter, by this ratio if it was blurred by 0.45 pixels.
LEAST_SLOPE = 1.35
# Yet it is broad: its mean is at most this many times its median frequency's, which a blur of
# 1 pixel reaches. A tone or a smooth signal has far more.
MOST_PEAK = 12.0
# It is also alike everywhere. In the first of these shares of the probes, from the flattest,
# it holds over 0.85 of what it holds in the second, where gravel and grass hold under 0.7.
EVEN_SHARES, EVENNESS = (1 / 64, 1 / 16), 0.75
# The share of the frequencies, from the lowest, that the image's shading fills.
SHADING = 1 / 32


def error_bound(n_features: int, n_means: int) -> float:
    """Give the squared error at which a patch is coded well enough, in variances.

    A margin that grew with the patch, as a quantile of the noise's energy does, would
    hide more and more of the signal.
    """
    return max(n_features - n_means, 1) + CHANCE_GAIN


def noise_level(pixels: NDArray[Any]) -> float:
    """Estimate the standard deviation of the noise, from the flattest parts of an image.

    Noise gives every cosine coefficient of a probe the same variance, independently. So
    the low frequencies can rank the probes, without biasing what the high ones measure.
    The image only ever adds to a measure, so the least that is precise enough wins.

    Fine detail reaches the highest frequencies, and is lost if it is taken for noise, while
    a level that is too low costs little there. So the estimate errs low on such an image.
    """
    probes, coverage = _probes(pixels)
    scale = np.fmax.reduce(np.abs(probes), None, initial=0)
    if scale == 0:
        return 0.0
    spectra, share = _spectra(probes / scale)
    squares, coverage = spectra**2, coverage * share
    squares = squares[squares[:, : squares.shape[1] // 2].mean(axis=1) > BLANK**2]
    if not len(squares):
        return 0.0
    if shared := _shared_variance(squares, coverage):
        return float(scale * math.sqrt(shared))
    variance, error = _least_measure(squares, coverage)
    further = math.log(_fall(squares, variance)) / 2
    variance *= math.exp(-further - min(DETAIL_ERRORS * error, further))
    return float(scale * math.sqrt(variance))


def _spectra(probes: NDArray[np.float64]) -> tuple[NDArray[np.float64], float]:
    """Give each probe's cosine coefficients but the mean, by falling frequency.

    A probe with gaps has as many known values as a typical one, or is dropped. Its cosines
    are made orthonormal over those values, from the lowest frequency up. Also give the share
    that is left by thinning at random. Only that lessens their overlap, since the probes with
    few gaps are neighbours.
    """
    size, gaps = probes.shape[1:-1], np.isnan(probes)
    n, axes = math.prod(size), range(1, probes.ndim - 1)
    grid = np.meshgrid(*(np.arange(side) / side for side in size), indexing="ij")
    falling = np.argsort(-np.sum(grid, axis=0), axis=None, kind="stable")
    if np.all(gaps == gaps[..., :1]):
        # Across channels too, since colours vary far less than brightness does.
        probes = fft.dct(probes, norm="ortho")
    rows = np.moveaxis(probes, -1, 1).reshape(-1, n)
    counts = np.count_nonzero(rows == rows, axis=1)
    n_known = int(np.median(counts[counts > 0]))
    if n_known < MIN_PROBE_PIXELS:
        raise ValueError(
            "Too few pixels of image are known to estimate its noise. Give the level as a "
            "number."
        )
    rows = rows[counts >= n_known]
    if n_known == n:
        rows = fft.dctn(rows.reshape(-1, *size), axes=axes, norm="ortho")
        return rows.reshape(-1, n)[:, falling[:-1]], 1.0
    share = min(MAX_GAPPED / len(rows), 1)
    rows = rows[np.random.default_rng(0).permutation(len(rows))[:MAX_GAPPED]]
    cosines = fft.dctn(np.eye(n).reshape(n, *size), axes=axes, norm="ortho").reshape(
        n, n
    )
    cosines, spectra = cosines[:, falling[::-1][:n_known]], []
    for part in np.array_split(rows, math.ceil(len(rows) * n * n / MAX_PROBED)):
        known = np.argsort(np.isnan(part), axis=1, kind="stable")[:, :n_known]
        bases = np.linalg.qr(cosines[known])[0]
        spectra.append(
            np.einsum("ij,ijk->ik", np.take_along_axis(part, known, 1), bases)
        )
    return np.vstack(spectra)[:, :0:-1], share


def _flattest_spectra(
    squares: NDArray[np.float64], shares: Sequence[float]
) -> NDArray[np.float64]:
    """Give the mean squares of each share of the probes, from the flattest.

    The frequencies take turns to be measured, while the others rank the probes.
    """
    spectra, totals = np.zeros((len(shares), squares.shape[1])), squares.sum(axis=1)
    counts = [math.ceil(share * len(squares)) for share in shares]
    for turn in range(N_TURNS):
        measured = squares[:, turn::N_TURNS]
        order = np.argsort(totals - measured.sum(axis=1))
        for spectrum, count in zip(spectra, counts, strict=True):
            spectrum[turn::N_TURNS] = measured[order[:count]].mean(axis=0)
    return spectra


def _error(n_squares: float, coverage: float) -> float:
    """Give a mean's relative error. Probes that overlap share noise, and count as fewer."""
    return math.sqrt(2 * max(coverage, 1) / n_squares)


def _shared_variance(squares: NDArray[np.float64], coverage: float) -> float:
    """Give the variance of noise that neighbouring pixels share, or 0 if there is none."""
    squares = squares[:, : -math.ceil(SHADING * squares.shape[1])]
    flattest, spectrum = _flattest_spectra(squares, EVEN_SHARES)
    n_top, mean = math.ceil(len(spectrum) / 8), float(spectrum.mean())
    doubt = math.exp(_error(n_top * EVEN_SHARES[1] * len(squares), coverage))
    top, below = spectrum[:n_top].mean(), spectrum[n_top : 3 * n_top].mean()
    sloped, broad = (
        below > LEAST_SLOPE * doubt * top,
        mean <= MOST_PEAK * np.median(spectrum),
    )
    return mean if sloped and broad and flattest.mean() >= EVENNESS * mean else 0.0


def _fall(squares: NDArray[np.float64], variance: float) -> float:
    """Give the upper frequencies' energy in plain probes, over the variance: 1 for noise."""
    n_high = math.ceil(BANDS[0] * squares.shape[1])
    flattest = np.argsort(squares[:, n_high:].sum(axis=1))
    upper = squares[flattest[: math.ceil(PLAIN_SHARE * len(squares))], :n_high].mean()
    return max(1.0, float(upper / max(variance, upper / STEEPEST_FALL)) / CHANCE_FALL)


def _least_measure(
    squares: NDArray[np.float64], coverage: float
) -> tuple[float, float]:
    """Give a variance and its relative error, from squares by probe and falling frequency."""
    measures = []
    for band in BANDS:
        n_high = math.ceil(band * squares.shape[1])
        flattest = np.argsort(squares[:, n_high:].sum(axis=1))
        sums = np.cumsum(squares[:, :n_high].mean(axis=1)[flattest])
        for share in SHARES:
            n_probes = math.ceil(share * len(sums))
            variance = sums[n_probes - 1] / n_probes
            measures.append((variance, _error(n_probes * n_high, coverage)))
    # Along an edge, a probe may be clean though it is not flat. Its low frequencies hide that.
    upper = squares[:, : math.ceil(BANDS[0] * squares.shape[1])]
    for share, spectrum in zip(SHARES, _flattest_spectra(upper, SHARES), strict=True):
        measures.append((spectrum.mean(), _error(share * upper.size, coverage)))
    variances, errors = np.transpose(measures)
    with np.errstate(divide="ignore"):
        return measures[np.argmin(np.log(variances) + (errors / ROUGH_ERROR) ** 2)]


def _probes(pixels: NDArray[Any]) -> tuple[NDArray[np.float64], float]:
    """Copy patches that are nearly cubes. Also give how many lie on a pixel, on average."""
    shape, axes = pixels.shape[:-1], tuple(range(pixels.ndim - 1))
    size = [1] * len(shape)
    while free := [axis for axis in axes if size[axis] < shape[axis]]:
        axis = min(free, key=size.__getitem__)
        if math.prod(size) // size[axis] * (size[axis] + 1) > PROBE_PIXELS:
            break
        size[axis] += 1
    if math.prod(size) < MIN_PROBE_PIXELS:
        raise ValueError(
            f"image is too small to estimate its noise, at {shape}. Give the level as a number."
        )
    view = windows(pixels, tuple(size))
    grid = view.shape[: len(shape)]
    total, most = math.prod(grid), MAX_PROBED // math.prod(view.shape[len(shape) :])
    # At random, since even steps could fall in with a texture. The seed is fixed.
    drawn = np.random.default_rng(0).choice(total, min(total, most + 1), replace=False)
    probes = view[np.unravel_index(np.sort(drawn), grid)]
    # A constant channel has no noise.
    low, high = np.fmin.reduce(pixels, axes), np.fmax.reduce(pixels, axes)
    probes, low, high = probes[..., low < high], low[low < high], high[low < high]
    # Nor has a pixel that is saturated, or that has the value of a blank border.
    inside, spoilt = (
        tuple(axis + 1 for axis in axes),
        (probes == low) | (probes == high),
    )
    least = np.fmin.reduce(probes, inside)
    spoilt |= np.isin(probes, least[least == probes.max(inside)])
    whole = ~spoilt.any((*inside, -1))
    coverage = len(drawn) * math.prod(size) / math.prod(shape)
    return (probes[whole] if whole.any() else probes).astype(np.float64), coverage
