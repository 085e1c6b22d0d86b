"""Sets of candidate atoms for signals and for grey or colour patches.

Every function returns a float64 array of shape ``(n_atoms, n_features)`` with rows
of unit norm, ready to pass as ``candidates``. The complex atoms of :func:`fourier` are the
exception: they are for coding.

A ``shape`` is the length of a signal, ``(height, width)`` or
``(height, width, n_channels)``. Atoms are flattened in C order, to match
``patches.reshape(len(patches), -1)``. A colour atom is a grey one times a cosine
across the channels; those whose channels are all alike are the grey atoms.

Cosines and wavelets come for volumes and video too. The last entry is always the channels,
so a grey volume is ``(depth, height, width, 1)``. For :func:`dct`, the 1 changes nothing.
"""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pywt
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_random_state

from ._utils.arrays import check_rows, dense
from ._utils.atoms import first_duplicates, unit_rows
from ._utils.checks import COUNT, FLAG, at_least, check, split_shape
from ._utils.memory import check_memory

__all__ = [
    "dct",
    "exemplars",
    "fourier",
    "gabor",
    "overcomplete_dct",
    "union",
    "wavelet",
]

_Atoms = NDArray[np.float64]

# A Gabor window's standard deviation, in wavelengths, unless it is given.
_WIDTH_A_WAVELENGTH = 0.4
# Windows of a given width stand this share of it apart. Four atoms then hold a burst of that
# width to 20 dB, wherever it lies and whatever its phase.
_SPACING_A_WIDTH = 0.5


def dct(shape: int | Sequence[int]) -> _Atoms:
    """Build the orthonormal basis of the discrete cosine transform (DCT-II).

    Parameters
    ----------
    shape : int or tuple of int
        A signal's length, ``(height, width)`` or ``(*lengths, n_channels)``.

    Returns
    -------
    ndarray of shape (n_features, n_features)
        The atoms, in the order of the flattened coefficients of
        :func:`scipy.fft.dctn`. The first is constant.

    Examples
    --------
    >>> from dictsel.candidates import dct
    >>> dct((8, 8)).shape
    (64, 64)
    >>> dct(4)[0]
    array([0.5, 0.5, 0.5, 0.5])
    """
    sizes, n_channels = split_shape(shape, volumes=True)
    _check_room(shape, math.prod(sizes) * n_channels)
    return _outer([_cosines(size, size) for size in (*sizes, n_channels)])


def overcomplete_dct(shape: int | Sequence[int], n_atoms: int | None = None) -> _Atoms:
    """Build cosines at more closely spaced frequencies than the DCT's.

    The atoms span the space. The first is constant, and the others have zero mean
    unless the signal or a side of the patch has length 2.

    Parameters
    ----------
    shape : int or tuple of int
        A signal's length, ``(height, width)`` or ``(*lengths, n_channels)``.
    n_atoms : int, default=None
        The number of atoms, at least ``n_features``. None doubles the number of
        frequencies along the signal, or along each side of the patch.

    Returns
    -------
    ndarray of shape (n_atoms, n_features)
        The atoms.

    Examples
    --------
    >>> from dictsel.candidates import overcomplete_dct
    >>> overcomplete_dct((8, 8)).shape
    (256, 64)
    >>> overcomplete_dct(32, 100).shape
    (100, 32)
    """
    sizes, n_channels = split_shape(shape, volumes=True)
    n_features = math.prod(sizes) * n_channels
    long_axes = [axis for axis, size in enumerate(sizes) if size > 1]
    if n_atoms is None:
        n_atoms = n_features * 2 ** len(long_axes)
    check(n_atoms, "n_atoms", COUNT)
    if n_atoms < n_features:
        raise ValueError(
            f"n_atoms={n_atoms} cannot span the {n_features} features of "
            f"shape={shape}. Ask for at least {n_features}, or take rows of dct(shape)."
        )
    if n_atoms > n_features and not long_axes:
        raise ValueError(
            f"n_atoms={n_atoms} is too many: shape={shape} is a single point, which "
            f"has only {n_features} cosine(s). Leave n_atoms as None."
        )

    _check_room(shape, n_atoms)
    counts = list(sizes)
    while math.prod(counts) * n_channels < n_atoms:
        counts[min(long_axes, key=lambda axis: counts[axis] / sizes[axis])] += 1
    axes = list(zip((*sizes, n_channels), (*counts, n_channels), strict=True))
    atoms = _outer([_cosines(size, count) for size, count in axes])

    # The grid of frequencies may hold too many. An evenly spread subgrid with as
    # many frequencies as points is a basis: keep it, and thin the rest evenly.
    keep = np.zeros([count for _, count in axes], dtype=bool)
    keep[np.ix_(*(_spread(size, count) for size, count in axes))] = True
    spare = np.flatnonzero(~keep)
    keep.flat[spare[_spread(n_atoms - n_features, len(spare))]] = True
    return atoms[keep.ravel()]


def fourier(
    shape: int | Sequence[int],
    n_frequencies: int | None = None,
    *,
    analytic: bool = False,
) -> NDArray[Any]:
    """Build waves at evenly spaced frequencies, in any phase.

    Atoms 2j and 2j + 1 are the cosine and the sine of one frequency, so
    ``GroupSparsity(numpy.arange(n_atoms) // 2)`` counts tones. Where the sine is zero, as at
    frequency 0, the cosine stands twice.

    Parameters
    ----------
    shape : int or tuple of int
        A signal's length, ``(height, width)`` or ``(*lengths, n_channels)``.
    n_frequencies : int, default=None
        The number of frequencies along the signal, or along each side: from 0 to 1/2 cycle a
        sample, or if `analytic` from 0 to just below 1. None gives those of the FFT. A patch
        has all their pairs, in both diagonal directions.
    analytic : bool, default=False
        Whether to give one complex exponential for each frequency instead.

    Returns
    -------
    ndarray of shape (n_atoms, n_features)
        The atoms: complex128 if `analytic`. For a signal they follow
        :func:`numpy.fft.rfftfreq`, or if `analytic` :func:`numpy.fft.fftfreq`.

    Examples
    --------
    >>> from dictsel.candidates import fourier
    >>> fourier(64).shape, fourier(64, 100).shape, fourier(32, 128, analytic=True).shape
    ((66, 64), (200, 64), (128, 32))
    """
    sizes, n_channels = split_shape(shape, volumes=True)
    check(analytic, "analytic", FLAG)
    sizes = periods = tuple(size for size in sizes if size > 1) or (1,)
    if n_frequencies is not None:
        check(n_frequencies, "n_frequencies", COUNT)
        count = int(n_frequencies)
        periods = (count if analytic else max(2 * count - 2, 1),) * len(sizes)
    n_entries = math.prod(periods) * math.prod(sizes) * n_channels**2
    check_memory(48.0 * n_entries, "Ask for a smaller shape, or fewer frequencies.")
    waves: NDArray[Any] = _outer(
        [
            np.exp(2j * np.pi / n * (np.outer(np.arange(n), np.arange(size)) % n))
            for n, size in zip(periods, sizes, strict=True)
        ]
    )
    colours = _cosines(n_channels, n_channels)
    if analytic:
        return _outer([waves / np.sqrt(waves.shape[1]), colours])
    # A frequency and its negative have the same pair.
    mirrors = np.ravel_multi_index(tuple(-np.indices(periods)), periods, "wrap").ravel()
    numbers = np.arange(len(mirrors))
    sines = np.where((mirrors == numbers)[:, None], waves.real, waves.imag)
    pairs = np.stack([waves.real, sines], axis=1)[numbers <= mirrors]
    coloured = np.einsum("fpx,cy->fcpxy", pairs, colours)
    return unit_rows(coloured.reshape(-1, waves.shape[1] * n_channels))[0]


def wavelet(
    shape: int | Sequence[int], name: str = "haar", *, level: int | None = None
) -> _Atoms:
    """Build the atoms of a periodised discrete wavelet transform.

    The atoms span the space at every size. They are an orthonormal basis if the
    wavelet is orthogonal and each length is a power of two. A length that is odd
    at some level adds a few atoms.

    Parameters
    ----------
    shape : int or tuple of int
        A signal's length, ``(height, width)`` or ``(*lengths, n_channels)``.
    name : str, default="haar"
        One of ``pywt.wavelist(kind="discrete")``, such as ``"db4"`` or ``"coif1"``.
    level : int, default=None
        The greatest depth. None goes on until one approximation atom is left, and
        0 gives single points.

    Returns
    -------
    ndarray of shape (n_atoms, n_features)
        The atoms, from coarse to fine.

    Examples
    --------
    >>> from dictsel.candidates import wavelet
    >>> wavelet(4).round(2)[:2]
    array([[ 0.5,  0.5,  0.5,  0.5],
           [ 0.5,  0.5, -0.5, -0.5]])
    >>> wavelet((8, 8), "db4").shape
    (64, 64)
    """
    sizes, n_channels = split_shape(shape, volumes=True)
    if not isinstance(name, str):
        raise TypeError(f"name must be a string such as 'haar' or 'db4', got {name!r}.")
    if name not in pywt.wavelist(kind="discrete"):
        raise ValueError(
            f"name={name!r} is not a discrete wavelet. Use 'haar', 'db4', 'coif1' or "
            "another of pywt.wavelist(kind='discrete')."
        )
    if level is not None:
        check(level, "level", at_least(0))
    _check_room(shape, math.prod(sizes) * n_channels)
    depth = (max(sizes) - 1).bit_length()

    smooth = [np.eye(size) for size in sizes]
    details: list[_Atoms] = []
    for _ in range(depth if level is None else min(level, depth)):
        bands = [_split_band(atoms, name) for atoms in smooth]
        smooth, *mixed = (list(factors) for factors in product(*bands))
        details = [_outer(factors) for factors in mixed] + details
    return _finish(np.vstack([_outer(smooth), *details]), n_channels)


def gabor(
    shape: int | Sequence[int],
    *,
    wavelengths: Sequence[float] | None = None,
    n_orientations: int = 8,
    widths: Sequence[float] | None = None,
) -> _Atoms:
    """Build Gabor atoms: waves under a Gaussian window.

    Each wavelength comes in even and odd phase, at centres about half a wavelength
    apart, under a window whose standard deviation is 0.4 wavelengths. Sounds need longer
    windows: give `widths`. The first atom is constant and the others have zero mean. They
    need not span the space: join them to a basis with :func:`union` if that matters.

    Parameters
    ----------
    shape : int or tuple of int
        A signal's length, ``(height, width)`` or ``(height, width, n_channels)``.
    wavelengths : sequence of float, default=None
        In samples or pixels, each at least 2. None means 4, 8, 16 and so on, up to
        the longest side.
    n_orientations : int, default=8
        The number of directions in half a turn. It has no effect on a signal.
    widths : sequence of float, default=None
        The standard deviations of the windows, in samples or pixels, each at least 1. Every
        wavelength comes under each of them, at centres half a width apart, as a cosine and a
        sine that start at the first sample.

    Returns
    -------
    ndarray of shape (n_atoms, n_features)
        The atoms, without duplicates.

    Examples
    --------
    >>> from dictsel.candidates import gabor
    >>> gabor((8, 8), wavelengths=[4], n_orientations=4).shape
    (129, 64)
    """
    sizes, n_channels = split_shape(shape)
    check(n_orientations, "n_orientations", COUNT)
    if wavelengths is None:
        wavelengths = [2**i for i in range(2, max(3, max(sizes).bit_length()))]
    lengths = _check_lengths(
        wavelengths, "wavelengths", 2, " (the shortest wave that can be sampled)"
    )
    # Each wavelength, with the width of a window and the distance between centres.
    kinds = [(length, _WIDTH_A_WAVELENGTH * length, length / 2) for length in lengths]
    if widths is not None:
        pairs = product(lengths, _check_lengths(widths, "widths", 1))
        kinds = [(length, width, _SPACING_A_WIDTH * width) for length, width in pairs]

    sizes = tuple(size for size in sizes if size > 1) or (1,)
    if len(sizes) == 1:
        directions = np.ones((1, 1))
    else:
        angles = np.pi * np.arange(n_orientations) / n_orientations
        directions = np.column_stack([np.sin(angles), np.cos(angles)])
    n_centres = sum(math.prod(size / step + 1 for size in sizes) for *_, step in kinds)
    check_memory(
        64.0 * n_centres * len(directions) * math.prod(sizes) * n_channels**2,
        "Ask for a smaller shape, or fewer wavelengths, widths or orientations.",
    )
    points = np.indices(sizes).reshape(len(sizes), -1)

    atoms = [np.ones((1, points.shape[1]))]
    for length, width, step in kinds:
        for centre in product(*(_centres(size, step) for size in sizes)):
            offsets = (points - np.array(centre)[:, None]) / length
            window = np.exp(-(offsets**2).sum(axis=0) / (2 * (width / length) ** 2))
            # Under long windows, neighbours must be in phase to add up to one between them.
            phases = (
                2
                * np.pi
                * directions
                @ (offsets if widths is None else points / length)
            )
            for waves in np.cos(phases), np.sin(phases):
                # Removing the mean under the window keeps the atom local.
                means = waves @ window / window.sum()
                atoms.append((waves - means[:, None]) * window)
    return _finish(np.vstack(atoms), n_channels)


def exemplars(
    X: ArrayLike,
    n_atoms: int | None = None,
    *,
    random_state: int | np.random.RandomState | None = None,
) -> _Atoms:
    """Take samples as atoms, leaving out zero rows and duplicates.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The samples.
    n_atoms : int, default=None
        How many to draw at random. None takes them all, in their order.
    random_state : int, RandomState instance or None, default=None
        Governs the draw. Pass an int for the same atoms at every call.

    Returns
    -------
    ndarray of shape (n_atoms, n_features)
        Rows of `X`, scaled to unit norm. No two are equal up to sign.

    Examples
    --------
    >>> from dictsel.candidates import exemplars
    >>> exemplars([[3, 4], [0, 0], [-6, -8], [0, 2]])
    array([[0.6, 0.8],
           [0. , 1. ]])
    """
    rows = check_rows(X, "X")
    if n_atoms is None:
        return _distinct(dense(rows))
    check(n_atoms, "n_atoms", COUNT)
    order = check_random_state(random_state).permutation(rows.shape[0])
    n_drawn = int(n_atoms)
    while len(atoms := _distinct(dense(rows[order[:n_drawn]]))) < n_atoms:
        if n_drawn >= len(order):
            raise ValueError(
                f"n_atoms={n_atoms}, but X has only {len(atoms)} non-zero rows that "
                "differ by more than sign and scale. Lower n_atoms, or leave it as "
                "None to take them all."
            )
        n_drawn *= 2
    return atoms[:n_atoms]


def union(*atom_sets: ArrayLike) -> _Atoms:
    """Join sets of atoms, leaving out zero rows and duplicates.

    Atoms are duplicates if, at unit norm and up to sign, they lie within 1e-6 of
    each other. The first is kept.

    Parameters
    ----------
    *atom_sets : array-like of shape (n_atoms_in_set, n_features)
        One or more sets, with rows of any norm.

    Returns
    -------
    ndarray of shape (n_atoms, n_features)
        The atoms that are left, in their order and scaled to unit norm.

    Examples
    --------
    >>> from dictsel.candidates import dct, union, wavelet
    >>> union(dct((8, 8)), wavelet((8, 8))).shape  # both hold the constant atom
    (127, 64)
    """
    if not atom_sets:
        raise ValueError("atom_sets is empty. Pass at least one array of atoms.")
    sets = [
        dense(check_rows(atoms, f"atom_sets[{i}]", min_rows=0))
        for i, atoms in enumerate(atom_sets)
    ]
    if len({atoms.shape[1] for atoms in sets}) > 1:
        raise ValueError(
            "atom_sets must have the same number of columns, got shapes "
            f"{[atoms.shape for atoms in sets]}. Build every set for the same shape, "
            "with one atom in each row."
        )
    return _distinct(np.vstack(sets))


def _check_room(shape: Any, n_atoms: int) -> None:
    """Refuse atoms that cannot fit in memory, beside the one copy that building takes."""
    sizes, n_channels = split_shape(shape, volumes=True)
    n_features = math.prod(sizes) * n_channels
    check_memory(
        2 * 8.0 * n_atoms * n_features,
        f"shape={shape} gives {n_atoms:,} atoms of {n_features:,} features. It is the shape "
        "of a patch, such as (8, 8), and not that of an image.",
    )


def _cosines(size: int, count: int) -> _Atoms:
    """Sample `count` evenly spaced frequencies at `size` points."""
    atoms = np.cos(np.pi / count * np.outer(np.arange(count), np.arange(size) + 0.5))
    if count > size > 2:  # on two points, all vectors of zero mean are parallel
        atoms[1:] -= atoms[1:].mean(axis=1, keepdims=True)
    return unit_rows(atoms)[0]


def _split_band(atoms: _Atoms, name: str) -> list[_Atoms]:
    """Combine one axis's approximation atoms into those of the next level.

    Gives the coarser approximation atoms and the detail atoms, or the one atom
    itself when the axis has no further level.
    """
    if len(atoms) == 1:
        return [atoms]
    impulses = np.eye((len(atoms) + 1) // 2)
    return [
        pywt.idwt(*bands, name, mode="periodization")[:, : len(atoms)] @ atoms
        for bands in [(impulses, None), (None, impulses)]
    ]


def _centres(size: int, spacing: float) -> NDArray[np.float64]:
    """Give the middles of equal cells that are at most `spacing` wide."""
    count = math.ceil(size / spacing)
    return (np.arange(count, dtype=np.float64) + 0.5) * size / count - 0.5


def _spread(count: int, total: int) -> NDArray[np.intp]:
    """Pick `count` evenly spaced indices below `total`, starting at 0."""
    return np.arange(count, dtype=np.intp) * total // max(count, 1)


def _outer(factors: Sequence[_Atoms]) -> _Atoms:
    """Form every separable atom that takes one factor for each axis."""
    atoms: NDArray[Any] = factors[0]
    for factor in factors[1:]:
        atoms = np.kron(atoms, factor)
    return np.ascontiguousarray(atoms)


def _finish(atoms: _Atoms, n_channels: int) -> _Atoms:
    """Drop grey atoms that repeat or are only rounding error, and add colour."""
    atoms = _distinct(atoms[np.abs(atoms).max(axis=1) > 1e-10])
    return _outer([atoms, _cosines(n_channels, n_channels)])


def _distinct(atoms: ArrayLike) -> _Atoms:
    unit, norms = unit_rows(atoms)
    return unit[(norms > 0) & (first_duplicates(unit) == np.arange(len(unit)))]


def _check_lengths(
    values: Any, name: str, least: int, reason: str = ""
) -> NDArray[np.float64]:
    message = (
        f"{name} must be a sequence of finite numbers of at least {least}{reason}, such as "
        f"[4, 8], got {values!r}."
    )
    try:
        lengths = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise TypeError(message) from None
    valid = np.isfinite(lengths) & (lengths >= least)
    if lengths.ndim != 1 or not lengths.size or not valid.all():
        raise ValueError(message)
    return lengths
