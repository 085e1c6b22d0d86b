"""The data and candidates that the benchmarks share.

Everything is seeded and comes from files that ship inside scikit-image,
scikit-learn and PyWavelets, so nothing is downloaded. The standard workload is::

    X = patches(N_SAMPLES)
    candidates = standard_candidates(X)
    held_out = patches(N_SAMPLES, seed=1)
    unseen = patches(N_SAMPLES, seed=1, images=OTHER)

with ``N_COMPONENTS`` atoms and ``N_NONZERO_COEFS`` non-zeros a sample. All arrays
are C-contiguous float64, with one sample or atom in each row.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pywt
import skimage.color
import skimage.data
import skimage.util
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from sklearn.datasets import load_digits

from dictsel.candidates import dct, exemplars, overcomplete_dct, union, wavelet

Array = NDArray[np.float64]

N_SAMPLES = 20_000
N_CANDIDATES = 1024
N_COMPONENTS = 256
N_NONZERO_COEFS = 8

# Names of functions in skimage.data.
STANDARD = ("camera", "astronaut", "coffee", "brick", "coins", "rocket")
OTHER = ("chelsea", "moon", "grass", "gravel", "clock", "text")
COLOUR = ("astronaut", "coffee", "rocket", "chelsea")


def patches(
    n: int, *, seed: int = 0, images: Sequence[str] = STANDARD, size: int = 8
) -> Array:
    """Draw mean-free grey patches, as an array of shape (n, size * size).

    Pixels lie in [0, 1] before the mean is removed. The images contribute equally,
    in shuffled order. Positions are drawn with replacement, so any `n` works, and
    the patches of two seeds can overlap.
    """
    greys = [_photograph(name, grey=True) for name in images]
    return _centre(_draw(greys, n, size, np.random.default_rng(seed)))


def bases(size: int = 8) -> Array:
    """Join the DCT, Haar, db4 and coif1 bases, without their duplicates."""
    shape = (size, size)
    names = ("haar", "db4", "coif1")
    return union(dct(shape), *(wavelet(shape, name) for name in names))


def standard_candidates(X: Array) -> Array:
    """Give 1,024 distinct unit atoms for the 8 x 8 patches `X`.

    They are the four bases, an overcomplete DCT, and rows of `X` to fill up.
    """
    fixed = union(bases(), overcomplete_dct((8, 8)))
    n_drawn = N_CANDIDATES - len(fixed)
    while True:
        atoms = union(fixed, exemplars(X, n_drawn, random_state=0))
        if len(atoms) == N_CANDIDATES:
            return atoms
        n_drawn += N_CANDIDATES - len(atoms)  # some patches repeat a fixed atom


def digits(*, seed: int = 0) -> tuple[Array, Array]:
    """Give 1,347 training and 450 held-out 8 x 8 digits in [0, 1], not centred."""
    return _split(load_digits().data / 16, seed)


def faces(*, seed: int = 0) -> tuple[Array, Array]:
    """Give 75 training and 25 held-out mean-free faces of 25 x 25 pixels."""
    images = skimage.data.lfw_subset()[:100]  # the other hundred are backgrounds
    return _split(_centre(images.reshape(len(images), -1).astype(np.float64)), seed)


def stain_densities() -> Array:
    """Give the optical densities of a stained tissue's pixels, in which stains add up."""
    pixels = skimage.data.immunohistochemistry().reshape(-1, 3)
    return -np.log(np.maximum(pixels, 1) / 255)


def colour_patches(
    n: int = N_SAMPLES, *, seed: int = 0, size: int = 8, centred: bool = True
) -> tuple[Array, Array]:
    """Give n training and n // 4 held-out (size, size, 3) patches, mean-free if asked.

    They come from the left three quarters and the right quarter of each
    photograph, so the two parts share no pixel.
    """
    rng = np.random.default_rng(seed)
    images = [_photograph(name, grey=False) for name in COLOUR]
    left, right = zip(
        *(np.hsplit(image, [3 * image.shape[1] // 4]) for image in images), strict=True
    )
    train, held_out = _draw(left, n, size, rng), _draw(right, n // 4, size, rng)
    return (_centre(train), _centre(held_out)) if centred else (train, held_out)


def ecg_windows(*, size: int = 32) -> tuple[Array, Array]:
    """Give every mean-free window of an electrocardiogram, scaled to [-1, 1].

    The first 768 values train and the last 256 are held out, so the two parts
    share no value.
    """
    signal = pywt.data.ecg().astype(np.float64)
    train, held_out = (
        _centre(sliding_window_view(part, size).copy())
        for part in np.split(signal / np.abs(signal).max(), [768])
    )
    return train, held_out


@cache
def _photograph(name: str, *, grey: bool) -> Array:
    image = skimage.util.img_as_float64(getattr(skimage.data, name)())
    return skimage.color.rgb2gray(image) if grey and image.ndim == 3 else image


def _draw(
    images: Sequence[Array], n: int, size: int, rng: np.random.Generator
) -> Array:
    shape = (size, size, *images[0].shape[2:])
    X = np.empty((n, int(np.prod(shape))))
    shares = np.array_split(rng.permutation(n), len(images))
    for image, rows in zip(images, shares, strict=True):
        windows = sliding_window_view(image, shape)
        top, left = (rng.integers(stop, size=len(rows)) for stop in windows.shape[:2])
        X[rows] = windows[top, left].reshape(len(rows), X.shape[1])
    return X


def _centre(X: Array) -> Array:
    """Remove each row's mean in place, leaving a flat row exactly zero."""
    X -= X[:, :1].copy()
    X -= X.mean(axis=1, keepdims=True)
    return X


def _split(X: Array, seed: int) -> tuple[Array, Array]:
    X = np.random.default_rng(seed).permutation(X)
    n_train = 3 * len(X) // 4
    return X[:n_train], X[n_train:]
