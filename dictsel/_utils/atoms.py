"""Validate and normalise sets of atoms, and find the atoms that repeat."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.utils import check_array

from .rows import check_memory

# Between these, a sum of squares has lost nothing to overflow or underflow.
_MIN_SQUARE, _MAX_SQUARE = 1e-280, 1e280
_BLOCK_ROWS = 96  # the fewest rows compared in one product
_BLOCK_ENTRIES = 2**20  # the most entries in one temporary array


def _is_integer(value: object) -> bool:
    """Tell whether `value` is a Python or NumPy integer, and not a bool."""
    return isinstance(value, Integral) and not isinstance(value, bool)


def check_count(value: Any, name: str, minimum: int) -> None:
    """Refuse an argument that is not an integer of at least `minimum`."""
    message = f"{name} must be an integer of at least {minimum}, got {value!r}."
    if not _is_integer(value):
        raise TypeError(message)
    if value < minimum:
        raise ValueError(message)


def split_shape(shape: Any) -> tuple[tuple[int, ...], int]:
    """Validate `shape`, and give the lengths in space and the number of channels."""
    sizes = tuple(shape) if np.iterable(shape) else (shape,)
    expected = "a length, (height, width) or (height, width, n_channels)"
    if not all(_is_integer(size) for size in sizes):
        raise TypeError(f"shape must be {expected}, in integers, got {shape!r}.")
    if not 1 <= len(sizes) <= 3 or min(sizes) < 1:
        raise ValueError(f"shape must be {expected}, each at least 1, got {shape!r}.")
    sizes = tuple(int(size) for size in sizes)
    return sizes[:2], sizes[2] if len(sizes) == 3 else 1


@contextmanager
def explained(demand: str) -> Iterator[None]:
    """Put what an argument must be in front of the error that converting it raises."""
    try:
        yield
    except (TypeError, ValueError) as error:
        cause = str(error)
        if cause.startswith("Complex data"):  # The rest prints the array.
            cause = "Complex data not supported. Give each part its own features."
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{demand} {cause}") from None


def check_indices(matrix: Any) -> None:
    """Refuse a sparse matrix whose indices are out of range, at which SciPy may crash."""
    if sparse.issparse(matrix) and hasattr(matrix, "check_format"):
        copy.copy(matrix).check_format(full_check=True)  # It rebinds the arrays.


def is_float_matrix(rows: Any) -> bool:
    """Tell whether rows need no conversion, and so can skip the slow general check."""
    plain = type(rows) is np.ndarray and rows.ndim == 2 and rows.size > 0
    return plain and rows.dtype in (np.float64, np.float32)


def check_rows(rows: Any, name: str, *, min_rows: int = 1) -> Any:
    """Give an argument as a finite, real 2-D array, or as CSR if it is sparse."""
    if is_float_matrix(rows) and len(rows) >= min_rows and np.isfinite(rows).all():
        return rows
    demand = f"{name} must be a 2-D array of finite real numbers."
    with explained(demand), np.errstate(invalid="ignore"):
        check_indices(rows)
        if not sparse.issparse(rows) and np.ndim(rows) > 2:
            raise ValueError(
                f"Its shape is {np.shape(rows)}: flatten a stack of patches with "
                "patches.reshape(len(patches), -1)."
            )
        return check_array(
            rows,
            accept_sparse="csr",
            dtype=[np.float64, np.float32],
            ensure_min_samples=min_rows,
        )


def dense(rows: Any) -> NDArray[Any]:
    """Give the result of `check_rows` as a NumPy array."""
    if not sparse.issparse(rows):
        return np.asarray(rows)
    check_memory(
        float(rows.dtype.itemsize) * rows.shape[0] * rows.shape[1],
        "Atoms are held dense, so give fewer candidates or a smaller dictionary.",
    )
    return rows.toarray()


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
    with np.errstate(over="ignore", under="ignore"):
        squares = np.einsum("ij,ij->i", unit, unit)
        extreme = np.flatnonzero((squares < _MIN_SQUARE) | (squares > _MAX_SQUARE))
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
        # A crowd of equal rows forms one block, so that it is searched only once.
        stop = int(keys.searchsorted(keys[start] + reach, "right"))
        stop = min(max(stop, start + _BLOCK_ROWS), len(order))
        low = keys.searchsorted(keys[start] - reach, "left")
        high = keys.searchsorted(keys[stop - 1] + reach, "right")
        rows, others = order[start:stop], np.sort(order[low:high])
        step = max(1, _BLOCK_ENTRIES // unit.shape[1])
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
    entries = _BLOCK_ENTRIES // 256  # start small: a crowd matches its first row
    while pending.size and start < len(others):
        entries = min(4 * entries, _BLOCK_ENTRIES)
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
