"""Patches of images, and whole images restored patch by patch.

An image is a signal, a picture, a volume or a video, with or without a last axis of
channels. A tuple as ``patch_size`` has a length for each of the other axes. Otherwise an
array with one axis is a signal, and one with two or three is a picture. A patch spans all
channels and is flattened in C order, like the atoms of :mod:`dictsel.candidates`. The
masked entries of a masked array count as NaN.

Values are never rescaled: a uint8 image gives floats from 0 to 255. Results are float32
for a float32 image, and otherwise float64.

Nothing here holds all patches at once: memory is a batch, plus a few times the image.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_random_state

from ._estimators.reconstruct import Rebuilder
from ._image import axes
from ._image.noise import noise_level
from ._image.patches import Centring, Cover, windows
from ._image.restoring import Restorer
from ._utils.arrays import check_whole
from ._utils.checks import ARRAY, COUNT, FLAG, NONE, at_least, check, number, one_of
from ._utils.memory import check_memory
from ._utils.rows import float_type
from .losses import Logistic

__all__ = ["denoise", "estimate_noise", "inpaint", "patch_batches"]

# The largest noise level whose square, times the size of any patch, is a float.
_MAX_LEVEL = 1e150
# The float32 arrays of an image's size, and of a batch's, that restoring holds at once.
_IMAGE_COPIES, _BATCH_COPIES = 8, 3
# The pixel values in a batch, unless the caller gives its size.
_BATCH_ENTRIES = 2**19


def patch_batches(
    image: ArrayLike | Sequence[NDArray[Any]],
    patch_size: int | Sequence[int],
    *,
    batch_size: int = 1024,
    stride: int | Sequence[int] = 1,
    max_patches: int | None = None,
    center: bool | str = True,
    random_state: Any = None,
) -> Iterator[NDArray[np.floating]]:
    """Generate the patches of one image or of several, a batch at a time.

    Parameters
    ----------
    image : array-like with any channels last, or a list of ndarrays
        Several images may differ in size, but not in their channels. NaN is passed on,
        for a model with ``allow_missing=True``.
    patch_size : int or tuple of int
        The size of a patch, without its channels. Patches of a volume or a video need a
        tuple, and so does a list of signals.
    batch_size : int, default=1024
        The patches in each batch but the last.
    stride : int or tuple of int, default=1
        The step between patches along each axis, from the first corner.
    max_patches : int, default=None
        Draw this many distinct patches (or all, if there are fewer) from all the images,
        in random order, as ``partial_fit`` should get them. None gives every patch, row
        by row and image by image.
    center : bool or "channels", default=True
        Whether to subtract from each patch its mean, over all channels and without NaN.
        ``"channels"`` subtracts each channel's own, which serves colour better.
    random_state : int, RandomState instance or None, default=None
        Draws the patches. No effect without `max_patches`.

    Returns
    -------
    generator of ndarray of shape (batch_size, prod(patch_size) * n_channels)
        Each batch is a new array.

    Examples
    --------
    >>> import numpy as np
    >>> from dictsel.image import patch_batches
    >>> [batch.shape for batch in patch_batches(np.eye(12), 8, batch_size=10)]
    [(10, 64), (10, 64), (5, 64)]
    """
    check(batch_size, "batch_size", COUNT)
    images = [
        axes.with_channels(axes.check_image(each), patch_size)
        for each in axes.as_list(image, patch_size)
    ]
    size = axes.for_each_axis(patch_size, "patch_size", images[0])
    steps = tuple(
        slice(0, None, n) for n in axes.for_each_axis(stride, "stride", images[0])
    )
    if len({each.ndim for each in images}) > 1:
        raise ValueError(
            "The list mixes signals and pictures. Give patch_size as a tuple."
        )
    channels = sorted({each.shape[-1] for each in images})
    if len(channels) > 1:
        raise ValueError(
            f"The images must have the same number of channels, but they have {channels}. "
            "Convert them all to grey or all to colour."
        )
    for each in images:
        axes.check_fits(size, each)
    centring = _centring(center, images[0])
    counts = [
        math.prod(
            len(range(n - side + 1)[step])
            for n, side, step in zip(each.shape, size, steps, strict=False)
        )
        for each in images
    ]
    bounds, n_axes = np.cumsum([0, *counts]), len(size)
    dtype = np.result_type(*{float_type(each) for each in images})
    total, drawn = int(bounds[-1]), None
    if max_patches is not None:
        check(max_patches, "max_patches", COUNT)
        check_memory(
            8.0 * min(total, max_patches),
            f"Lower max_patches, which is {max_patches:,}.",
        )
        rng = np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))
        drawn = rng.choice(total, min(total, max_patches), replace=False)
        total = len(drawn)
    _check_batch(min(total, batch_size), math.prod(size) * channels[0], 2)
    grids = [windows(each, size)[steps] for each in images]
    missing = any([axes.has_nan(each) for each in images])

    def generate() -> Iterator[NDArray[np.floating]]:
        for first in range(0, total, batch_size):
            stop = min(first + int(batch_size), total)
            numbers = np.arange(first, stop) if drawn is None else drawn[first:stop]
            owners = np.searchsorted(bounds, numbers, side="right") - 1
            batch = np.empty((len(numbers), *grids[0].shape[n_axes:]), dtype)
            for owner in np.unique(owners):
                grid, own = grids[owner], owners == owner
                starts = numbers[own] - bounds[owner]
                batch[own] = grid[np.unravel_index(starts, grid.shape[:n_axes])]
            rows = batch.reshape(len(batch), -1)
            centring.subtract(rows, missing)
            yield rows

    return generate()


def denoise(
    model: Any,
    image: ArrayLike,
    patch_size: int | Sequence[int] | None = None,
    *,
    noise: float | str | ArrayLike | None = None,
    stride: int | Sequence[int] = 1,
    center: bool | str = True,
    batch_size: int | None = None,
    n_passes: int | str = "auto",
) -> NDArray[np.floating]:
    """Remove noise from an image.

    Every patch is coded and rebuilt, and overlaps are averaged. Given a `noise`, that
    result is the pilot for some passes, in which each patch is estimated as a mixture of
    the noisy patches that resemble it.

    Parameters
    ----------
    model : estimator
        A fitted dictsel estimator or a :class:`~dictsel.SparseCoder`. It is not changed.
    image : array-like with any channels last
        The noisy image. Given a `noise`, NaN is filled in, as by :func:`inpaint`.
    patch_size : int or tuple of int, default=None
        The size of an atom, without its channels. None means a square, or on a signal the
        atom's length. Patches of a volume or a video need a tuple.
    noise : float, "auto" or array-like, default=None
        The standard deviation of the noise, in the image's units. Each patch then takes
        atoms until the rest could be noise, by OMP (or by ORMP if that is the model's
        algorithm), whatever the model's sparsity level and constraint. None codes as
        ``model.transform`` does.

        ``"auto"`` takes the level from :func:`estimate_noise`. An array has a level for
        each pixel or for each value. A patch's level is their root mean square, quieter
        patches count for more, and a value whose level is 0 is kept.
    stride : int or tuple of int, default=1
        The step between patches, along each axis: larger is faster and worse. To cover
        every pixel, it is clipped to the patch size, and patches are added at the edges.
    center : bool or "channels", default=True
        Whether to code each patch without its mean, or without each channel's. Say what
        was done in training.
    batch_size : int, default=None
        The most patches coded at a time. None means 8,192 for grey 8x8 patches, and
        fewer for larger ones.
    n_passes : int or "auto", default="auto"
        The passes over groups of similar patches, which need a `noise`. ``"auto"`` is 6,
        or more among gaps, and 0 gives the pilot. They run on the model's ``n_jobs``. An
        image with room for fewer than 128 patches gets none.

    Returns
    -------
    ndarray of the image's shape
        It is not clipped to the image's range.

    Examples
    --------
    >>> import numpy as np
    >>> from dictsel import SparseCoder
    >>> from dictsel.candidates import dct
    >>> from dictsel.image import denoise
    >>> from dictsel.metrics import psnr
    >>> clean = np.tile(np.linspace(0, 1, 64), (64, 1))
    >>> noisy = clean + np.random.default_rng(0).normal(0, 0.1, clean.shape)
    >>> restored = denoise(SparseCoder(dct((8, 8))), noisy, noise=0.1)
    >>> psnr(clean, restored) > psnr(clean, noisy) + 10
    True
    """
    rebuild = Rebuilder.of(model, "model", priced=noise is None)
    given = axes.check_image(image)
    pixels = axes.with_channels(given, patch_size)
    restorer = _plan(rebuild, pixels, patch_size, stride, center, batch_size, n_passes)
    if noise is None and restorer.n_passes:
        raise ValueError(
            'n_passes needs a noise level. Pass noise="auto", or a number.'
        )
    if axes.has_nan(pixels):
        if noise is None:
            raise ValueError(
                "image contains NaN or masked entries. Give a noise level, or use inpaint."
            )
        options: dict[str, Any] = {
            "stride": stride,
            "center": center,
            "n_passes": n_passes,
        }
        return inpaint(
            model,
            given,
            None,
            patch_size,
            noise=noise,
            batch_size=batch_size,
            **options,
        )
    if noise is None:
        return restorer.code(pixels).reshape(given.shape)
    levels = _noise_levels(noise, rebuild, given.shape, pixels)
    return restorer.denoise(pixels, levels).reshape(given.shape)


def inpaint(
    model: Any,
    image: ArrayLike,
    mask: ArrayLike | None = None,
    patch_size: int | Sequence[int] | None = None,
    *,
    noise: float | str | ArrayLike | None = None,
    stride: int | Sequence[int] = 1,
    center: bool | str = True,
    batch_size: int | None = None,
    n_passes: int | str = "auto",
) -> NDArray[np.floating]:
    """Fill in the missing pixels of an image. Without a `noise`, the others are kept.

    Each patch with a gap is coded from its known pixels, by OMP (or by ORMP if that is
    the model's algorithm) with the model's other transform parameters. Where overlapping
    patches disagree, or none reaches, a smooth surface through the known pixels takes their
    place. That is the pilot for some passes, in which each patch is estimated as a mixture
    of those that resemble it.

    Parameters
    ----------
    model : estimator
        A fitted dictsel estimator or a :class:`~dictsel.SparseCoder`. It does not need
        ``allow_missing=True``, and is not changed.
    image : array-like with any channels last
        NaN, or the mask of a masked array, marks a missing value.
    mask : array-like of bool, for each pixel or for each value, default=None
        True marks further missing values.
    patch_size : int or tuple of int, default=None
        The size of an atom, without its channels. None means a square, or on a signal the
        atom's length. Patches of a volume or a video need a tuple.
    noise : float, "auto" or array-like, default=None
        The standard deviation of the noise in the known values, as in :func:`denoise`.
        They are then denoised too.
    stride : int or tuple of int, default=1
        The step between patches, along each axis: larger is faster and worse. To cover
        every pixel, it is clipped to the patch size, and patches are added at the edges.
    center : bool or "channels", default=True
        Whether to code each patch without its mean, or without each channel's. Say what
        was done in training.
    batch_size : int, default=None
        The most patches coded at a time. None means 8,192 for grey 8x8 patches, and
        fewer for larger ones.
    n_passes : int or "auto", default="auto"
        The passes over groups of similar patches. ``"auto"`` is 24 over the gaps, and then
        6 or more over any noise. 0 gives the pilot.

    Returns
    -------
    ndarray of the image's shape

    Examples
    --------
    >>> import numpy as np
    >>> from dictsel import SparseCoder
    >>> from dictsel.candidates import dct
    >>> from dictsel.image import inpaint
    >>> clean = np.tile(np.linspace(0, 1, 32), (32, 1))
    >>> lost = np.random.default_rng(0).random(clean.shape) < 0.3
    >>> filled = inpaint(SparseCoder(dct((8, 8))), clean, lost)
    >>> bool(np.abs(filled - clean).max() < 0.02)
    True
    """
    rebuild = Rebuilder.of(model, "model")
    given = axes.check_image(image)
    pixels = axes.with_channels(given, patch_size)
    restorer = _plan(rebuild, pixels, patch_size, stride, center, batch_size, n_passes)
    pixels = np.array(pixels, float_type(pixels), order="C")
    if mask is not None:
        np.copyto(pixels, np.nan, where=_check_mask(mask, given.shape, pixels))
    gaps = np.isnan(pixels) if axes.has_nan(pixels) else None
    if gaps is not None and gaps.all():
        raise ValueError(
            "Every pixel of image is missing. In mask, True marks the missing ones."
        )
    levels = (
        None if noise is None else _noise_levels(noise, rebuild, given.shape, pixels)
    )
    if gaps is not None:
        restorer.fill(pixels, gaps)
    if levels is not None:
        pixels = restorer.denoise(pixels, levels, gaps)
    return pixels.reshape(given.shape)


def estimate_noise(
    image: ArrayLike, patch_size: int | Sequence[int] | None = None
) -> float:
    """Estimate the standard deviation of an image's noise, from its flattest parts.

    This is the level that ``noise="auto"`` uses. Saturated pixels, blank borders and
    constant channels are left out. The noise may be white, or blurred by up to about a
    pixel. The estimate errs low where fine detail is everywhere, but takes an even grain
    for noise.

    Parameters
    ----------
    image : array-like with any channels last
        NaN, or the mask of a masked array, marks a missing value.
    patch_size : int or tuple of int, default=None
        Only the length of a tuple counts: as in :func:`denoise`, it tells a volume or
        several signals from a picture.

    Returns
    -------
    float
        One level for all channels, in the image's units.

    Examples
    --------
    >>> import numpy as np
    >>> from dictsel.image import estimate_noise
    >>> clean = np.tile(np.linspace(0, 1, 128), (128, 1))
    >>> noisy = clean + np.random.default_rng(0).normal(0, 0.1, clean.shape)
    >>> round(estimate_noise(noisy), 2)
    0.1
    """
    pixels = axes.with_channels(axes.check_image(image), patch_size)
    if patch_size is not None:
        axes.for_each_axis(patch_size, "patch_size", pixels)
    if axes.has_nan(pixels) and np.isnan(pixels).all():
        raise ValueError("Every pixel of image is missing.")
    return noise_level(pixels)


def _plan(
    rebuild: Rebuilder,
    pixels: NDArray[Any],
    patch_size: Any,
    stride: Any,
    center: Any,
    batch_size: Any,
    n_passes: Any,
) -> Restorer:
    """Check what restoring an image needs."""
    d = rebuild.atoms.shape[1]
    size = axes.size_of_atoms(d, pixels, patch_size)
    centring = _centring(center, pixels)
    if center and isinstance(rebuild.problem.loss, Logistic):
        raise ValueError("The logistic loss needs values in [0, 1]. Pass center=False.")
    check(n_passes, "n_passes", one_of("auto") | at_least(0))
    if batch_size is None:
        batch_size = max(_BATCH_ENTRIES // d, 256)
    check(batch_size, "batch_size", COUNT)
    check_memory(
        _IMAGE_COPIES * 4.0 * pixels.size,
        f"image has shape {pixels.shape}. Restore it in parts that overlap.",
    )
    steps = axes.for_each_axis(stride, "stride", pixels)
    cover = Cover(pixels.shape, size, steps, int(batch_size))
    n_patches = math.prod(sum(map(len, starts)) for starts in cover.starts)
    _check_batch(min(n_patches, batch_size), d, _BATCH_COPIES)
    return Restorer(
        rebuild, cover, centring, None if n_passes == "auto" else int(n_passes)
    )


def _centring(center: Any, pixels: NDArray[Any]) -> Centring:
    check(center, "center", FLAG | one_of("channels"))
    return Centring(pixels.shape[-1] if isinstance(center, str) else int(center))


def _check_batch(n_patches: int, n_features: int, n_copies: int) -> None:
    check_memory(
        4.0 * n_copies * n_patches * n_features,
        f"A batch has {n_patches:,} patches of {n_features:,} values. Lower batch_size.",
    )


def _check_mask(
    mask: Any, shape: tuple[int, ...], pixels: NDArray[Any]
) -> NDArray[Any]:
    # A comparison with a masked image is masked where the image is, and so missing.
    flags = axes.per_pixel(np.asarray(np.ma.filled(mask, True)), "mask", shape, pixels)
    if flags.dtype != bool and not np.isin(flags, (0, 1)).all():
        raise ValueError(
            "mask must hold True for a missing pixel and False for a known one. Compare "
            "it with a threshold, as in mask > 0."
        )
    return flags.astype(bool, copy=False)


def _noise_levels(
    noise: Any, rebuild: Rebuilder, shape: tuple[int, ...], pixels: NDArray[Any]
) -> NDArray[Any]:
    """Give the standard deviation of the noise: one for all, or an image of them."""
    level = number(
        "a standard deviation of at least 0", lambda v: 0 <= float(v) < _MAX_LEVEL
    )
    check(noise, "noise", NONE | one_of("auto") | ARRAY | level)
    if isinstance(rebuild.problem.loss, Logistic):
        raise ValueError("noise does not go with the logistic loss. Leave it as None.")
    if np.isscalar(noise):
        return np.array(noise_level(pixels) if noise == "auto" else float(noise))  # type: ignore[arg-type]
    check_whole(noise, "noise")
    levels = np.asarray(noise)
    if levels.dtype.kind not in "iuf" or not all(
        map(level.test, (levels.min(initial=0), levels.max(initial=0)))
    ):
        raise ValueError("noise must hold standard deviations: finite, and at least 0.")
    return axes.per_pixel(levels, "noise", shape, pixels) if levels.ndim else levels
