"""Turns array arguments into arrays. Each error names the argument and the way out."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import check_array

from .memory import check_memory
from .rows import float_type

# Float types of PyTorch and JAX that NumPy does not have.
_FOREIGN_FLOATS = ("bfloat16", "float8")


@contextmanager
def explained(demand: str) -> Iterator[None]:
    """Put what an argument must be in front of the error that converting it raises."""
    try:
        yield
    except (TypeError, ValueError) as error:
        cause = str(error)
        if cause.startswith("Complex data"):  # The rest prints the array.
            cause = (
                "Complex data not supported here. Only sparse_encode, SparseCoder, a prepared "
                "coder and the OMP regressors take it."
            )
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{demand} {cause}") from None


def check_indices(matrix: Any) -> None:
    """Refuse a sparse matrix whose indices are out of range, at which SciPy may crash."""
    if sparse.issparse(matrix) and hasattr(matrix, "check_format"):
        copy.copy(matrix).check_format(full_check=True)  # It rebinds the arrays.


def check_type(values: Any, name: str) -> None:
    """Refuse a tensor whose float type NumPy cannot read."""
    dtype = str(getattr(values, "dtype", ""))
    if any(foreign in dtype for foreign in _FOREIGN_FLOATS):
        raise TypeError(
            f"{name} has dtype {dtype}, which NumPy lacks. Convert it to float32, which "
            f"loses nothing: {name}.detach().float().cpu() in PyTorch, or else "
            f'{name}.astype("float32").'
        )


def _with_mask(values: Any) -> Any:
    """Join a list of masked arrays, whose masks ``numpy.asarray`` would drop."""
    if isinstance(values, list | tuple) and any(map(np.ma.isMaskedArray, values)):
        return np.ma.stack(values)
    return values


def masked_as_nan(values: Any) -> Any:
    """Give a masked array as a plain one, a copy with NaN if any entry is masked."""
    values = _with_mask(values)
    if not np.ma.isMaskedArray(values):
        return values
    if values.dtype.kind not in "biufO" or not np.ma.is_masked(values):
        return np.asarray(values)  # The caller refuses what is not real.
    plain = np.array(values.filled(0), float_type(values))
    np.copyto(plain, np.nan, where=values.mask)
    return plain


def check_whole(values: Any, name: str) -> None:
    """Refuse masked entries where none may be missing."""
    if np.ma.is_masked(_with_mask(values)):
        raise ValueError(
            f"{name} is a masked array with masked entries, but none may be missing here. "
            "Fill them in, as with numpy.ma.filled, or leave them out."
        )


def columns_of(rows: Any) -> list[Any] | None:
    """Give the names of the columns of a data frame or an Arrow table, if it is one."""
    # Arrow's `columns` are the data. The class is asked, since a pandas frame has an
    # attribute for each of its columns.
    if hasattr(type(rows), "column_names"):
        return list(rows.column_names)
    return list(rows.columns) if hasattr(rows, "columns") else None


def _unframed(rows: Any) -> Any:
    """Give a data frame's values, in float32 if its columns are. Leave all else as it is."""
    if columns_of(rows) is None:
        return rows
    # scikit-learn makes float64 of all the types that pandas adds to NumPy's.
    types = [getattr(t, "numpy_dtype", t) for t in getattr(rows, "dtypes", [None])]
    return check_array(
        rows,
        accept_sparse="csr",
        dtype=np.float32 if all(t == np.float32 for t in types) else "numeric",
        ensure_all_finite=False,
        ensure_min_samples=0,
    )


def n_axes(values: Any) -> int:
    """Do what ``numpy.ndim`` does, also for what only converts to an array."""
    return int(values.ndim if hasattr(values, "ndim") else np.asarray(values).ndim)


def _how_to_flatten(name: str) -> str:
    return (
        f"For a stack of patches, use {name}.reshape(len({name}), -1). For vectors along "
        "the last axis, as in (batch, position, n_features), use "
        f"{name}.reshape(-1, {name}.shape[-1])."
    )


def is_float_matrix(rows: Any) -> bool:
    """Tell whether rows need no conversion, and so can skip the slow general check."""
    plain = type(rows) is np.ndarray and rows.ndim == 2 and rows.size > 0
    return plain and rows.dtype.char in "df" and rows.dtype.isnative


def _as_double(rows: Any) -> Any:
    """Rename a long double that is only a double, as on Windows and Apple silicon.

    NumPy's conversions leave it as it is, and the kernels would refuse it by its name.
    """
    alias = isinstance(rows, np.ndarray) and rows.dtype == np.float64
    return rows.view(np.float64) if alias and rows.dtype.char == "g" else rows


def _is_finite(rows: NDArray[np.floating]) -> bool:
    """Tell that, with no temporary array. Entries near overflow may be taken for infinite."""
    return bool(np.isfinite(np.einsum("ij->", rows)))


def check_rows(rows: Any, name: str, *, min_rows: int = 1) -> Any:
    """Give an argument as a finite, real 2-D array, or as CSR if it is sparse."""
    if is_float_matrix(rows) and len(rows) >= min_rows and _is_finite(rows):
        return rows
    demand = f"{name} must be a 2-D array of finite real numbers."
    check_type(rows, name)
    with explained(demand), np.errstate(invalid="ignore"):
        check_whole(rows, name)
        check_indices(rows)
        if not sparse.issparse(rows) and n_axes(rows) > 2:
            raise ValueError(f"Its shape is {np.shape(rows)}. {_how_to_flatten(name)}")
        rows = check_array(
            _unframed(rows),
            accept_sparse="csr",
            dtype=[np.float64, np.float32],
            ensure_min_samples=min_rows,
        )
    return _as_double(rows)


def dense(rows: Any) -> NDArray[Any]:
    """Give the result of `check_rows` as a NumPy array."""
    if not sparse.issparse(rows):
        return np.asarray(rows)
    check_memory(
        float(rows.dtype.itemsize) * rows.shape[0] * rows.shape[1],
        "Atoms are held dense, so give fewer candidates or a smaller dictionary.",
    )
    return _as_double(rows.toarray())


def check_samples(X: Any) -> Any:
    """Give X as a real 2-D array or CSR matrix, without reading or copying an array.

    A masked array is the exception: its masked entries become NaN, in a copy.
    """
    if is_float_matrix(X):
        return X
    check_type(X, "X")
    with explained("X must be a 2-D array of real numbers, with at least one row."):
        check_indices(X)
        X = check_array(
            masked_as_nan(_unframed(X)),
            accept_sparse="csr",
            dtype="numeric",
            ensure_all_finite=False,
            allow_nd=True,
            input_name="X",
        )
        if X.dtype.kind == "O":
            X = X.astype(np.float64)
    if X.ndim > 2:
        raise ValueError(
            f"X must have one row for each sample, but its shape is {X.shape}. "
            + _how_to_flatten("X")
        )
    if X.dtype.kind not in "biuf":
        raise TypeError(f"X must hold real numbers, but its dtype is {X.dtype}.")
    if sparse.issparse(X) and not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()  # So that `data` holds the entries themselves.
    return _as_double(X)


def _is_complex(values: Any) -> bool:
    if isinstance(values, list | tuple):
        with suppress(ValueError):  # The check for real numbers says what is wrong.
            values = np.asarray(values)
    if columns_of(values) is not None:
        types = getattr(values, "dtypes", [])
        return any(getattr(each, "kind", "") == "c" for each in types)
    dtype = getattr(values, "dtype", "")
    return dtype.kind == "c" if isinstance(dtype, np.dtype) else "complex" in str(dtype)


def _real_or_complex(values: Any, name: str, check: Callable[[Any], Any]) -> Any:
    """Apply a check for real arrays: to complex ones part by part."""
    if not _is_complex(values):
        return check(values)
    check_whole(values, name)
    with explained(f"{name} must be a 2-D array."):
        check_indices(values)
    array = values.tocsr() if sparse.issparse(values) else np.asarray(values)
    if array.ndim != 2 or 0 in array.shape:
        raise ValueError(
            f"{name} must be a 2-D array with at least one row and column, but its shape is "
            f"{array.shape}. For one vector, use {name}[None]."
        )
    array = array.astype(float_type(array), copy=False)
    if not sparse.issparse(array) and array.flags.c_contiguous:
        check(array.view(array.real.dtype))  # One pass, and in order.
    else:
        check(array.real), check(array.imag)
    return array


def check_signals(X: Any) -> Any:
    """Do what `check_samples` does, for real or complex X."""
    return _real_or_complex(X, "X", check_samples)


def check_numbers(rows: Any, name: str) -> Any:
    """Do what `check_rows` does, for real or complex rows."""
    return _real_or_complex(rows, name, lambda part: check_rows(part, name))


def check_dictionary(
    atoms: Any, name: str, shape: tuple[int, int] | None = None
) -> NDArray[Any]:
    """Do what `check_atoms` does, for real or complex atoms, and perhaps for any width."""
    atoms = dense(check_numbers(atoms, name))
    return atoms if shape is None else _as_wide(atoms, name, shape)


def check_atoms(atoms: Any, name: str, shape: tuple[int, int]) -> NDArray[np.floating]:
    """Give atoms as a dense float array, as wide as an X of this shape."""
    return _as_wide(dense(check_rows(atoms, name)), name, shape)


def _as_wide(atoms: NDArray[Any], name: str, shape: tuple[int, int]) -> NDArray[Any]:
    if atoms.shape[1] != shape[1]:
        hint = f" Pass {name}.T: atoms are rows." if len(atoms) == shape[1] else ""
        raise ValueError(
            f"{name} has shape {atoms.shape} and X has shape {shape}, but they must "
            f"have the same number of features.{hint}"
        )
    return atoms


def check_shape(value: Any, name: str, shape: tuple[int, int], axes: str) -> Any:
    """Give an optional argument as a float array of this shape, whose `axes` are named."""
    if value is None:
        return None
    array = dense(check_rows(value, name))
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {axes} = {shape}, got {array.shape}.")
    return array


def check_columns(atoms: Any, name: str, X: Any) -> None:
    """Refuse data frames that hold a column of one name in different places."""
    theirs, ours = columns_of(atoms), columns_of(X)
    if theirs is None or ours is None:
        return
    shared = set(theirs) & set(ours)
    pairs = zip(theirs, ours, strict=False)
    moved = [
        column
        for pair in pairs
        if pair[0] != pair[1]
        for column in pair
        if column in shared
    ]
    if moved:
        raise ValueError(
            f"{name} and X have the columns {list(dict.fromkeys(moved))[:10]} in different "
            f"places, but features are matched by position. Give {name} the order of X."
        )
