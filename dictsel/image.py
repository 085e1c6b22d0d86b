"""Patches of images, and whole images restored patch by patch.

An image has shape ``(height, width)`` or ``(height, width, n_channels)``. A patch spans
all channels and is flattened in C order, like the atoms of :mod:`dictsel.candidates`.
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
from scipy.special import chdtri
from sklearn.utils import check_random_state

from ._estimators.reconstruct import Rebuilder
from ._utils.checks import COUNT, FLAG, check, number
from ._utils.patches import Cover, Pair, subtract_means, windows
from ._utils.rows import float_type
from .losses import Logistic

__all__ = ["denoise", "inpaint", "patch_batches"]

# The share of patches of pure noise whose energy exceeds the error bound.
_FALSE_ALARMS = 0.04
# The pixel values in a batch, unless the caller gives its size.
_BATCH_ENTRIES = 2**19


def patch_batches(
    image: ArrayLike | Sequence[NDArray[Any]],
    patch_size: int | tuple[int, int],
    *,
    batch_size: int = 1024,
    stride: int | tuple[int, int] = 1,
    max_patches: int | None = None,
    center: bool = True,
    random_state: Any = None,
) -> Iterator[NDArray[np.floating]]:
    """Generate the patches of one image or of several, a batch at a time.

    Parameters
    ----------
    image : array-like of shape (height, width[, n_channels]), or a list of ndarrays
        Several images may differ in size, but not in their channels. NaN is passed on,
        for a model with ``allow_missing=True``.
    patch_size : int or (int, int)
        The height and width of a patch.
    batch_size : int, default=1024
        The patches in each batch but the last.
    stride : int or (int, int), default=1
        The step between patches, down and across, from the top left corner.
    max_patches : int, default=None
        Draw this many distinct patches (or all, if there are fewer) from all the images,
        in random order, as ``partial_fit`` should get them. None gives every patch, row
        by row and image by image.
    center : bool, default=True
        Whether to subtract from each patch its mean, over all channels and without NaN.
    random_state : int, RandomState instance or None, default=None
        Draws the patches. No effect without `max_patches`.

    Returns
    -------
    generator of ndarray of shape (batch_size, patch_height * patch_width * n_channels)
        Each batch is a new array.

    Examples
    --------
    >>> import numpy as np
    >>> from dictsel.image import patch_batches
    >>> [batch.shape for batch in patch_batches(np.eye(12), 8, batch_size=10)]
    [(10, 64), (10, 64), (5, 64)]
    """
    size, steps = _pair(patch_size, "patch_size"), _pair(stride, "stride")
    check(batch_size, "batch_size", COUNT)
    check(center, "center", FLAG)
    images = [_check_image(each) for each in _as_list(image)]
    channels = sorted({each.shape[2] for each in images})
    if len(channels) > 1:
        raise ValueError(
            f"The images must have the same number of channels, but they have {channels}. "
            "Convert them all to grey or all to colour."
        )
    for each in images:
        _check_fits(size, each)
    missing = any([_has_nan(each) for each in images])
    grids = [windows(each, size)[:: steps[0], :: steps[1]] for each in images]
    bounds = np.cumsum([0] + [grid.shape[0] * grid.shape[1] for grid in grids])
    dtype = np.result_type(*{float_type(each) for each in images})
    total, drawn = int(bounds[-1]), None
    if max_patches is not None:
        check(max_patches, "max_patches", COUNT)
        rng = np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))
        drawn = rng.choice(total, min(total, max_patches), replace=False)
        total = len(drawn)

    def generate() -> Iterator[NDArray[np.floating]]:
        for first in range(0, total, batch_size):
            stop = min(first + int(batch_size), total)
            numbers = np.arange(first, stop) if drawn is None else drawn[first:stop]
            owners = np.searchsorted(bounds, numbers, side="right") - 1
            batch = np.empty((len(numbers), *grids[0].shape[2:]), dtype)
            for owner in np.unique(owners):
                grid, own = grids[owner], owners == owner
                batch[own] = grid[
                    np.divmod(numbers[own] - bounds[owner], grid.shape[1])
                ]
            rows = batch.reshape(len(batch), -1)
            if center:
                subtract_means(rows, missing)
            yield rows

    return generate()


def denoise(
    model: Any,
    image: ArrayLike,
    patch_size: int | tuple[int, int] | None = None,
    *,
    noise: float | None = None,
    stride: int | tuple[int, int] = 1,
    center: bool = True,
    batch_size: int | None = None,
) -> NDArray[np.floating]:
    """Code every patch of an image, rebuild it, and average where patches overlap.

    Parameters
    ----------
    model : estimator
        A fitted dictsel estimator or a :class:`~dictsel.SparseCoder`. It is not changed.
    image : array-like of shape (height, width) or (height, width, n_channels)
        The noisy image.
    patch_size : int or (int, int), default=None
        The height and width of an atom. None means that atoms are square.
    noise : float, default=None
        The standard deviation of the noise, in the image's grouped. Each patch then takes
        atoms until the rest could be noise, by OMP (or by ORMP if that is the model's
        algorithm), whatever the model's sparsity level and constraint. None codes as
        ``model.transform`` does.
    stride : int or (int, int), default=1
        The step between patches, down and across: larger is faster and worse. To cover
        every pixel, it is clipped to the patch size, and patches are added at the edges.
    center : bool, default=True
        Whether to code each patch without its mean. Say what was done in training.
    batch_size : int, default=None
        The most patches coded at a time. None means 8,192 for grey 8x8 patches, and
        fewer for larger ones.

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
    pixels = _check_image(image)
    cover, n_patches = _plan(rebuild, pixels, patch_size, stride, center, batch_size)
    if _has_nan(pixels):
        raise ValueError("image contains NaN. Fill it in with inpaint first.")
    d, dtype = rebuild.atoms.shape[1], float_type(pixels)
    if noise is not None:
        _check_noise(noise, rebuild)
        bound = float(noise) ** 2 * chdtri(max(d - center, 1), _FALSE_ALARMS)
        rebuild = rebuild.bounded(bound)

    view, total = windows(pixels, cover.size), np.zeros(pixels.shape, dtype)
    for tile in cover.tiles(n_patches):
        patches = np.array(view[tile], dtype, order="C")
        rows = patches.reshape(-1, d)
        means = subtract_means(rows, missing=False) if center else None
        rows = rebuild(rows)
        if means is not None:
            rows += means[:, None]
        cover.add(total, tile, rows.reshape(patches.shape))
    total /= cover.counts(0)[:, None, None]
    total /= cover.counts(1)[:, None]
    return total.reshape(np.shape(image))


def inpaint(
    model: Any,
    image: ArrayLike,
    mask: ArrayLike | None = None,
    patch_size: int | tuple[int, int] | None = None,
    *,
    stride: int | tuple[int, int] = 1,
    center: bool = True,
    batch_size: int | None = None,
) -> NDArray[np.floating]:
    """Fill in the missing pixels of an image. The others keep their values.

    Each patch with a gap is coded from its known pixels, by OMP (or by ORMP if that is
    the model's algorithm) with the model's other transform parameters. Overlaps are
    averaged, with more weight for patches that know more. A hole wider than a patch is
    filled from its rim inwards, which gives a smooth patch of colour and no texture.

    Parameters
    ----------
    model : estimator
        A fitted dictsel estimator or a :class:`~dictsel.SparseCoder`. It does not need
        ``allow_missing=True``, and is not changed.
    image : array-like of shape (height, width) or (height, width, n_channels)
        NaN marks a missing value.
    mask : array-like of bool, of shape (height, width) or the image's, default=None
        True marks further missing values.
    patch_size : int or (int, int), default=None
        The height and width of an atom. None means that atoms are square.
    stride : int or (int, int), default=1
        The step between patches, down and across: larger is faster and worse. To cover
        every pixel, it is clipped to the patch size, and patches are added at the edges.
    center : bool, default=True
        Whether to code each patch without its mean. Say what was done in training.
    batch_size : int, default=None
        The most patches coded at a time. None means 8,192 for grey 8x8 patches, and
        fewer for larger ones.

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
    rebuild = Rebuilder.of(model, "model").masked()
    pixels = _check_image(image)
    cover, n_patches = _plan(rebuild, pixels, patch_size, stride, center, batch_size)
    pixels = np.array(pixels, float_type(pixels), order="C")
    if mask is not None:
        np.copyto(pixels, np.nan, where=_check_mask(mask, np.shape(image)))
    if _has_nan(pixels) and np.isnan(pixels).all():
        raise ValueError(
            "Every pixel of image is missing. In mask, True marks the missing ones."
        )
    while np.isnan(pixels).any():
        if not _fill_rim(rebuild, pixels, cover, n_patches, center):
            # Patches that do not overlap cannot reach into a hole.
            cover = Cover(pixels.shape, cover.size, (1, 1))
            if not _fill_rim(rebuild, pixels, cover, n_patches, center):
                raise ValueError(
                    f"Patches of size {cover.size} cannot reach from the known pixels to "
                    "all the missing ones. Use atoms that are at least 2 x 2."
                )
    return pixels.reshape(np.shape(image))


def _fill_rim(
    rebuild: Rebuilder, pixels: NDArray[Any], cover: Cover, n_patches: int, center: bool
) -> bool:
    """Fill each gap that shares a patch with a known value. Tell if there was one."""
    gaps, d = np.isnan(pixels), rebuild.atoms.shape[1]
    view, gap_view = windows(pixels, cover.size), windows(gaps, cover.size)
    total, weight = np.zeros(pixels.shape), np.zeros((*pixels.shape[:2], 1))
    for tile in cover.tiles(n_patches):
        if not gaps[cover.extent(tile)].any():
            continue
        known = d - np.count_nonzero(gap_view[tile], axis=(2, 3, 4))
        useful = (known > 0) & (known < d)
        if not useful.any():
            continue
        rows = view[tile][useful].reshape(-1, d)
        means = subtract_means(rows, missing=True)[:, None] if center else 0
        trust = useful * (known / d) ** 2
        patches = np.zeros((*known.shape, d))
        patches[useful] = (rebuild(rows) + means) * trust[useful][:, None]
        shape = view[tile].shape
        cover.add(total, tile, patches.reshape(shape))
        trust = np.broadcast_to(trust[:, :, None, None, None], (*shape[:4], 1))
        cover.add(weight, tile, trust)
    gaps &= weight > 0
    np.divide(total, weight, out=pixels, where=gaps)
    return bool(gaps.any())


def _plan(
    rebuild: Rebuilder,
    pixels: NDArray[Any],
    patch_size: Any,
    stride: Any,
    center: Any,
    batch_size: Any,
) -> tuple[Cover, int]:
    """Check what restoring an image needs. Give its patches, and the size of a batch."""
    d, n_channels = rebuild.atoms.shape[1], pixels.shape[2]
    side = math.isqrt(d // n_channels)
    size = (side, side) if patch_size is None else _pair(patch_size, "patch_size")
    if size[0] * size[1] * n_channels != d:
        given = "a square patch" if patch_size is None else f"a patch of size {size}"
        raise ValueError(
            f"The model's atoms have {d} features, which is not {given} of an image with "
            f"{n_channels} channel(s). Give the patch_size that the model was fitted on, "
            "and an image with the same channels, on its last axis."
        )
    _check_fits(size, pixels)
    check(center, "center", FLAG)
    if center and isinstance(rebuild.problem.loss, Logistic):
        raise ValueError("The logistic loss needs values in [0, 1]. Pass center=False.")
    if batch_size is None:
        batch_size = max(_BATCH_ENTRIES // d, 256)
    check(batch_size, "batch_size", COUNT)
    return Cover(pixels.shape, size, _pair(stride, "stride")), int(batch_size)


def _as_list(image: Any) -> Sequence[Any]:
    """Tell several images from one that is given as nested lists."""
    several = isinstance(image, list | tuple) and any(
        isinstance(each, np.ndarray) and each.ndim >= 2 for each in image
    )
    return image if several else [image]


def _check_image(image: Any) -> NDArray[Any]:
    """Give an image as an array with an axis for channels, without copying an array."""
    pixels = np.asarray(image)
    if pixels.dtype.kind not in "biuf":
        raise TypeError(
            f"image must be an array of real numbers, but its dtype is {pixels.dtype}."
        )
    if pixels.ndim not in (2, 3) or pixels.size == 0:
        raise ValueError(
            "image must have shape (height, width) or (height, width, n_channels), and "
            f"not be empty, but its shape is {pixels.shape}."
        )
    return np.atleast_3d(pixels)


def _has_nan(pixels: NDArray[Any]) -> bool:
    """Refuse infinity, and tell whether there is NaN."""
    if pixels.dtype.kind != "f":
        return False
    if np.isinf([f.reduce(pixels, axis=None) for f in (np.fmin, np.fmax)]).any():
        raise ValueError("image contains infinity. Replace it with a number or NaN.")
    return bool(np.isnan(pixels.min()))


def _check_mask(mask: Any, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    mask = np.asarray(mask)
    if mask.shape not in (shape, shape[:2]):
        raise ValueError(
            f"mask has shape {mask.shape} and image has shape {shape}. Give one flag for "
            "each pixel, or for each value. Pass patch_size by its name."
        )
    if mask.dtype != bool and not np.isin(mask, (0, 1)).all():
        raise ValueError(
            "mask must hold True for a missing pixel and False for a known one. Compare "
            "it with a threshold, as in mask > 0."
        )
    return np.atleast_3d(mask.astype(bool, copy=False))


def _check_noise(noise: Any, rebuild: Rebuilder) -> None:
    words = "None or a standard deviation of at least 0"
    check(noise, "noise", number(words, lambda v: 0 <= float(v) < 1e150))
    if isinstance(rebuild.problem.loss, Logistic):
        raise ValueError("noise does not go with the logistic loss. Leave it as None.")


def _check_fits(size: Pair, pixels: NDArray[Any]) -> None:
    if size[0] > pixels.shape[0] or size[1] > pixels.shape[1]:
        raise ValueError(
            f"patch_size is {size}, but image is only {pixels.shape[0]} high and "
            f"{pixels.shape[1]} wide. Use smaller patches, and put channels last."
        )


def _pair(value: Any, name: str) -> Pair:
    pair = tuple(value) if np.iterable(value) else (value, value)
    if len(pair) != 2:
        raise ValueError(
            f"{name} must be an integer or a pair (down, across), without the channels, "
            f"got {value!r}."
        )
    for each in pair:
        check(each, name, COUNT)
    return int(pair[0]), int(pair[1])
