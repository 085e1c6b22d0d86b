"""Normalises sets of atoms, and finds the atoms that resemble each other."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.extmath import randomized_svd

from .._core.atoms import SAFE_SQUARES, normalise

_BAND_ROWS = 96  # the fewest rows compared in one product
_BAND_ENTRIES = 2**20  # the most entries in one temporary array


def unit_rows(atoms: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Scale a copy of each row to unit Euclidean norm.

    Parameters
    ----------
    atoms : array-like of shape (n_atoms, n_features)
        Finite rows of any scale.

    Returns
    -------
    unit : ndarray of shape (n_atoms, n_features)
        A C-contiguous float64 copy. A zero row stays zero.
    norms : ndarray of shape (n_atoms,)
        The norms of the given rows.
    """
    unit = np.array(atoms, dtype=np.float64, order="C")
    if (norms := normalise(unit)) is not None:
        return unit, norms
    with np.errstate(over="ignore", under="ignore"):
        squares, (least, most) = np.einsum("ij,ij->i", unit, unit), SAFE_SQUARES
        extreme = np.flatnonzero((squares < least) | (squares > most))
        exponents = np.zeros(len(unit), dtype=np.intc)
        if extreme.size:
            # Scaling by a power of two is exact.
            rows = unit[extreme]
            exponents[extreme] = np.frexp(np.abs(rows).max(axis=1, initial=0.0))[1]
            unit[extreme] = rows = np.ldexp(rows, -exponents[extreme, None])
            squares[extreme] = np.einsum("ij,ij->i", rows, rows)
        norms = np.sqrt(squares)
        unit /= np.where(norms > 0, norms, 1.0)[:, None]
        return unit, np.ldexp(norms, exponents)


def principal_axes(rows: NDArray[np.float64], rank: int) -> NDArray[np.float64]:
    """Give the leading axes of some rows, about the origin: fewer if the rest hold nothing."""
    if len(rows) == 0:
        return rows
    rows = rows / np.abs(rows).max()
    if rows.shape[1] <= 256:
        energies, axes = np.linalg.eigh(rows.T @ rows)
        energies, axes = energies[::-1][:rank], axes.T[::-1][:rank]
    else:
        _, sizes, axes = randomized_svd(
            rows, min(rank, len(rows)), n_iter=1, random_state=0
        )
        energies = sizes**2
    axes = axes[energies > 1e-8 * energies[0]]
    # A sign that depends on the data alone, and not on rounding inside LAPACK.
    return axes * np.where(axes @ np.cos(np.arange(axes.shape[1])) < 0, -1, 1)[:, None]


def first_duplicates(
    unit: NDArray[np.float64], *, signed: bool = False, tolerance: float = 1e-6
) -> NDArray[np.intp]:
    """Find, for each row, the lowest index of a row that equals it.

    Parameters
    ----------
    unit : ndarray of shape (n_atoms, n_features)
        Unit or zero rows, as from `unit_rows`. Zero rows equal one another.
    signed : bool, default=False
        Whether a row differs from its negative.
    tolerance : float, default=1e-6
        Rows closer than this Euclidean distance are equal.

    Returns
    -------
    ndarray of shape (n_atoms,)
        A row's own index if no earlier row equals it. Closeness is not
        transitive, so the row that is named may have an earlier match of its own.
    """
    first = np.arange(len(unit), dtype=np.intp)
    rounding = 4 * (unit.shape[1] + 2) * float(np.finfo(np.float64).eps)

    # Projection never increases a distance, so equal rows have keys within reach.
    keys = unit @ _direction(unit.shape[1])
    if not signed:
        keys = np.abs(keys)
    reach = tolerance + rounding
    order = np.argsort(keys)

    maybe_zero = np.flatnonzero(keys == 0)
    zero = maybe_zero[~unit[maybe_zero].any(axis=1)]
    if zero.size:
        first[zero] = zero[0]
        order = order[~np.isin(order, zero)]

    close = np.diff(keys[order]) <= reach
    crowded = np.zeros(len(order), dtype=bool)
    crowded[1:] = close
    crowded[:-1] |= close
    order = order[crowded]
    keys = keys[order]

    start = 0
    while start < len(order):
        # A crowd of equal rows forms one band, so that it is searched only once.
        stop = int(keys.searchsorted(keys[start] + reach, "right"))
        stop = min(max(stop, start + _BAND_ROWS), len(order))
        low = keys.searchsorted(keys[start] - reach, "left")
        high = keys.searchsorted(keys[stop - 1] + reach, "right")
        rows, others = order[start:stop], np.sort(order[low:high])
        step = max(1, _BAND_ENTRIES // unit.shape[1])
        for part in range(0, len(rows), step):
            pending = rows[part : part + step]
            _match(unit, pending, others, first, signed, tolerance, rounding)
        start = stop
    return first


@lru_cache(maxsize=8)
def _direction(n_features: int) -> NDArray[np.float64]:
    """Give a fixed unit vector with no structure that atoms could share."""
    direction = np.random.default_rng(0).standard_normal(n_features)
    return direction / np.linalg.norm(direction)


def _match(
    unit: NDArray[np.float64],
    pending: NDArray[np.intp],
    others: NDArray[np.intp],
    first: NDArray[np.intp],
    signed: bool,
    tolerance: float,
    rounding: float,
) -> None:
    """Write to `first` each pending row's first match among the sorted `others`."""
    # For unit rows |a - b|^2 = 2 - 2 a.b. That cancels badly, so the products only
    # shortlist pairs, and the distance itself decides.
    threshold = 1 - tolerance**2 / 2 - rounding
    start = 0
    entries = _BAND_ENTRIES // 256  # start small: a crowd matches its first row
    while pending.size and start < len(others):
        entries = min(4 * entries, _BAND_ENTRIES)
        step = max(1, entries // max(len(pending), unit.shape[1]))
        chunk = others[start : start + step]
        start += step
        products = unit[pending] @ unit[chunk].T
        shortlist = (products if signed else np.abs(products)) >= threshold
        todo = np.arange(len(pending))
        while todo.size:
            best = shortlist[todo].argmax(axis=1)
            earlier = shortlist[todo, best] & (chunk[best] < pending[todo])
            todo, best = todo[earlier], best[earlier]
            gaps = unit[chunk[best]]
            if not signed:
                gaps *= np.sign(products[todo, best])[:, None]
            gaps -= unit[pending[todo]]
            equal = np.einsum("ij,ij->i", gaps, gaps) <= tolerance**2
            first[pending[todo[equal]]] = chunk[best[equal]]
            shortlist[todo, best] = False
            todo = todo[~equal]
        pending = pending[(first[pending] == pending) & (pending > chunk[-1])]


def nonnegative(
    atoms: NDArray[np.floating], positive_code: bool
) -> NDArray[np.floating]:
    """Give each atom's positive part, or its negative part if larger and of use."""
    plus, minus = np.maximum(atoms, 0), np.maximum(-atoms, 0)
    flip = np.linalg.norm(minus, axis=1) > np.linalg.norm(plus, axis=1) * (1 + 1e-6)
    return np.where(flip[:, None] & (not positive_code), minus, plus)


def cosine_bands(
    unit: NDArray[np.floating], signed: bool = False
) -> Iterator[NDArray[np.floating]]:
    """Yield bands of the Gram matrix, absolute unless `signed`, with a zero diagonal."""
    step = max(1, _BAND_ENTRIES // len(unit))
    for start in range(0, len(unit), step):
        band = unit[start : start + step] @ unit.T
        np.fill_diagonal(band[:, start:], 0)
        yield band if signed else np.abs(band, out=band)


def largest_cosine(unit: NDArray[np.float64]) -> float:
    """Give the coherence of unit atoms."""
    return min(1.0, max(float(band.max()) for band in cosine_bands(unit)))
