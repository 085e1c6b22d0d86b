"""Turns array arguments into arrays. Each error names the argument and the way out."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import check_array

from .memory import check_memory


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


def check_samples(X: Any) -> Any:
    """Give X as a real 2-D array or CSR matrix, without reading or copying an array."""
    if is_float_matrix(X):
        return X
    with explained("X must be a 2-D array of real numbers, with at least one row."):
        check_indices(X)
        X = check_array(
            X,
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
            f"X must have one row for each sample, but its shape is {X.shape}. Flatten "
            "a stack of patches with X.reshape(len(X), -1)."
        )
    if X.dtype.kind not in "biuf":
        raise TypeError(f"X must hold real numbers, but its dtype is {X.dtype}.")
    if sparse.issparse(X) and not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()  # So that `data` holds the entries themselves.
    return X


def check_atoms(atoms: Any, name: str, shape: tuple[int, int]) -> NDArray[np.floating]:
    """Give atoms as a dense float array, as wide as an X of this shape."""
    atoms = dense(check_rows(atoms, name))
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
