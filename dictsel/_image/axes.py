"""Checks an image, and tells the axes that patches slide along from that of channels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._utils.arrays import check_type, explained, masked_as_nan
from .._utils.checks import COUNT, check
from .patches import Size

# A last axis that is longer than this (red, green, blue and alpha) may be a depth.
MAX_COLOURS = 4


def as_list(image: Any, patch_size: Any) -> Sequence[Any]:
    """Tell several images from one that is given as a list of its rows or frames."""
    n_axes = len(tuple(patch_size)) if np.iterable(patch_size) else 2
    several = isinstance(image, list | tuple) and any(
        isinstance(each, np.ndarray) and each.ndim >= n_axes for each in image
    )
    return image if several else [image]


def check_image(image: Any) -> NDArray[Any]:
    """Give an image as an array. It is a copy only if masked entries must become NaN."""
    check_type(image, "image")
    with explained("image must be an array of real numbers."):
        pixels = np.asarray(masked_as_nan(image))
    if pixels.dtype.kind not in "biuf":
        raise TypeError(
            f"image must be an array of real numbers, but its dtype is {pixels.dtype}."
        )
    if pixels.ndim == 0 or pixels.size == 0:
        raise ValueError(
            f"image must have an axis and not be empty, but its shape is {pixels.shape}."
        )
    return pixels


def with_channels(pixels: NDArray[Any], patch_size: Any) -> NDArray[Any]:
    """View an image with a last axis of channels, after one for each side of a patch."""
    if np.iterable(patch_size):
        n_axes = len(tuple(patch_size))
    elif pixels.ndim <= 3:
        n_axes = min(pixels.ndim, 2)
    else:
        raise ValueError(
            f"image has shape {pixels.shape}, so give patch_size as a tuple, with a length "
            "for each axis but that of the channels."
        )
    if n_axes == 0 or pixels.ndim not in (n_axes, n_axes + 1):
        raise ValueError(
            f"patch_size is {patch_size!r} and image has shape {pixels.shape}. Give a "
            "length for each axis, without the channels."
        )
    return pixels[..., None] if pixels.ndim == n_axes else pixels


def for_each_axis(value: Any, name: str, pixels: NDArray[Any]) -> Size:
    """Read a length for each axis but that of the channels, or one for all."""
    n_axes = pixels.ndim - 1
    lengths = tuple(value) if np.iterable(value) else (value,) * n_axes
    if len(lengths) != n_axes:
        raise ValueError(
            f"{name} must be an integer, or one for each of the {n_axes} axes of a patch, "
            f"without the channels, got {value!r}."
        )
    for length in lengths:
        check(length, name, COUNT)
    return tuple(map(int, lengths))


def check_fits(size: Size, pixels: NDArray[Any]) -> None:
    """Refuse a patch that is larger than the image."""
    shape = pixels.shape[:-1]
    if any(side > length for side, length in zip(size, shape, strict=True)):
        picture = len(shape) == 2
        words = "{} high and {} wide" if picture else " x ".join(["{}"] * len(shape))
        raise ValueError(
            f"patch_size is {size}, but image is only {words.format(*shape)}. Use smaller "
            "patches, and put channels last."
        )


def size_of_atoms(n_features: int, pixels: NDArray[Any], patch_size: Any) -> Size:
    """Give the size of the patches that atoms stand for: without `patch_size`, square."""
    n_channels, side = pixels.shape[-1], round(n_features ** (1 / 3))
    advice = ""
    if patch_size is not None:
        size = for_each_axis(patch_size, "patch_size", pixels)
    elif pixels.ndim == 2:
        size = (n_features // n_channels,)
    else:
        size = (math.isqrt(n_features // n_channels),) * 2
        if side**3 == n_features and n_channels > MAX_COLOURS:
            advice = f" For a volume or a video, pass patch_size={(side,) * 3}."
    if math.prod(size) * n_channels != n_features:
        given = "a square patch" if patch_size is None else f"a patch of size {size}"
        raise ValueError(
            f"The model's atoms have {n_features} features, which is not {given} of an "
            f"image with {n_channels} channel(s). Give the patch_size that the model was "
            f"fitted on, and an image with the same channels, on its last axis.{advice}"
        )
    others = advice if side != n_channels else ""  # Or both give the same patches.
    grey = math.isqrt(n_features)
    if (
        patch_size is None
        and len(size) == 2
        and size[0] < grey
        and grey**2 == n_features
    ):
        others += (
            f" If the atoms are grey, of {grey} x {grey}, pass one channel at a time."
        )
    if others:
        raise ValueError(
            f"Atoms of {n_features} features fit image in more than one way. If they span "
            f"its {n_channels} channels, pass patch_size={size}.{others}"
        )
    check_fits(size, pixels)
    return size


def per_pixel(
    values: Any, name: str, shape: Size, pixels: NDArray[Any]
) -> NDArray[Any]:
    """View values for each pixel, or for each entry of an image of `shape`, like `pixels`."""
    if values.shape not in (shape, pixels.shape[:-1]):
        raise ValueError(
            f"{name} has shape {values.shape} and image has shape {shape}. Give one entry "
            "for each pixel, or for each value. Pass patch_size by its name."
        )
    return values if values.ndim == pixels.ndim else values[..., None]


def has_nan(pixels: NDArray[Any]) -> bool:
    """Refuse infinity, and tell whether there is NaN."""
    if pixels.dtype.kind != "f":
        return False
    if np.isinf([f.reduce(pixels, axis=None) for f in (np.fmin, np.fmax)]).any():
        raise ValueError("image contains infinity. Replace it with a number or NaN.")
    return bool(np.isnan(pixels.min()))
