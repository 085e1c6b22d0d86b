"""Checks of parameters and data. Each error names the argument and the way out."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import check_array

from ._problem import Problem
from ._utils.atoms import check_indices, check_rows, dense, explained, is_float_matrix
from ._utils.rows import float_type, slabs
from .constraints import Constraint
from .losses import Huber, Logistic, Loss, SquaredError

METHODS = ("replacement_omp", "replacement_greedy", "sds_ma", "sds_omp")
ALGORITHMS = ("omp", "ormp", "threshold", "lars", "lasso_lars", "lasso_cd")
LOSSES: dict[str, Callable[[], Loss]] = {
    "squared_error": SquaredError,
    "huber": Huber,
    "logistic": Logistic,
}


class Allowed(NamedTuple):
    """The values that a parameter takes, in words and as a test."""

    words: str
    test: Callable[[Any], Any]

    def __or__(self, other: Allowed) -> Allowed:
        return Allowed(
            f"{self.words} or {other.words}", lambda v: self.test(v) or other.test(v)
        )


def _is(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _integer(least: int) -> Allowed:
    return Allowed(
        f"an integer of at least {least}", lambda v: _is(v, Integral) and v >= least
    )


def _one_of(*names: str) -> Allowed:
    words = ("one of " if len(names) > 1 else "") + ", ".join(map(repr, names))
    return Allowed(words, lambda v: isinstance(v, str) and v in names)


_NONE = Allowed("None", lambda v: v is None)
_FLAG = Allowed("a bool", lambda v: isinstance(v, bool | np.bool_))
_CALLABLE = Allowed("a callable", callable)
_ARRAY = Allowed("an array", lambda v: v is not None and not np.isscalar(v))
_POSITIVE = Allowed("a positive number", lambda v: _is(v, Real) and 0 < v < np.inf)
_SIZE = Allowed("a number of at least 0", lambda v: _is(v, Real) and 0 <= v < np.inf)

ALLOWED = {
    "n_components": _integer(1) | _NONE,
    "n_nonzero_coefs": _integer(1) | _NONE,
    "transform_n_nonzero_coefs": _integer(1) | _NONE,
    "method": _one_of(*METHODS),
    "candidates": _one_of("auto", "data") | _ARRAY | _CALLABLE,
    "refine": _one_of("auto") | _FLAG,
    "smoothness": _one_of("auto", "coherence", "decay") | _POSITIVE,
    "constraint": _NONE
    | Allowed(
        "an instance of dictsel.constraints.Constraint",
        lambda v: isinstance(v, Constraint),
    ),
    "loss": _one_of(*LOSSES)
    | Allowed("an instance of dictsel.losses.Loss", lambda v: isinstance(v, Loss)),
    "online_policy": _one_of("leader", "hedge"),
    "online_rate": _one_of("auto") | _POSITIVE,
    "forgetting": Allowed("a number in (0, 1]", lambda v: _is(v, Real) and 0 < v <= 1),
    "fit_algorithm": _one_of("lars", "cd"),
    "batch_size": _integer(1),
    "max_no_improvement": _integer(0) | _NONE,
    "n_jobs": _NONE
    | Allowed(
        "a non-zero integer (-1 for all cores)", lambda v: _is(v, Integral) and v
    ),
    "verbose": _FLAG | _integer(0),
    "callback": _CALLABLE | _NONE,
    "tol": _SIZE,
    "random_state": _NONE
    | Allowed(
        "an integer in [0, 2**32)",
        lambda v: isinstance(v, Integral) and 0 <= int(v) < 2**32,
    )
    | Allowed(
        "a numpy.random.RandomState", lambda v: isinstance(v, np.random.RandomState)
    ),
    "max_iter": _integer(0) | _NONE,
    "transform_max_iter": _integer(0),
    **dict.fromkeys(["algorithm", "transform_algorithm"], _one_of(*ALGORITHMS)),
    **dict.fromkeys(
        ["alpha", "transform_alpha", "max_error", "transform_max_error"], _SIZE | _NONE
    ),
    **dict.fromkeys(
        ["allow_missing", "sparse_output", "split_sign", "shuffle"]
        + ["positive", "positive_code", "positive_dict"],
        _FLAG,
    ),
}


def check_parameters(parameters: Mapping[str, Any]) -> None:
    """Refuse any of these parameters whose value is not allowed."""
    for name, value in parameters.items():
        if name in ALLOWED and not ALLOWED[name].test(value):
            raise ValueError(f"{name} must be {ALLOWED[name].words}, got {value!r}.")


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


def check_blocks(blocks: Any, n_rows: int, problem: Problem) -> NDArray[np.intp] | None:
    """Turn block labels into numbers."""
    if blocks is None:
        return None
    if not problem.by_block:
        raise ValueError("blocks has a meaning only with constraint=BlockSparsity().")
    blocks = np.asarray(blocks)
    if blocks.shape != (n_rows,):
        raise ValueError(
            f"blocks must hold one label for each of the {n_rows} rows of X, but its "
            f"shape is {blocks.shape}."
        )
    with explained("blocks must hold labels of one kind, such as integers or strings."):
        labels, numbers = np.unique(blocks, return_inverse=True)
    if (labels != labels).any():
        raise ValueError("blocks contains NaN. Give each of those rows a label.")
    return numbers


class Extent(NamedTuple):
    """The least and greatest values of X, and whether it holds NaN."""

    low: float
    high: float
    missing: bool

    @classmethod
    def of(cls, X: Any) -> Extent:
        """Read X once."""
        parts = []
        if sparse.issparse(X):
            if X.nnz < X.shape[0] * X.shape[1]:
                parts.append(cls(0.0, 0.0, False))
            X = X.data[:, None]
        for slab in slabs(X):
            rows = X[slab]
            low, high = float(rows.min()), float(rows.max())
            if missing := bool(np.isnan(low)):
                low = float(np.fmin.reduce(rows, axis=None, initial=np.inf))
                high = float(np.fmax.reduce(rows, axis=None, initial=-np.inf))
            parts.append(cls(low, high, missing))
        return cls.join(parts)

    @classmethod
    def join(cls, parts: list[Extent]) -> Extent:
        """Give the extent of several parts of X together."""
        lows, highs, missing = zip(*parts, strict=True)
        return cls(min(lows), max(highs), any(missing))

    @property
    def largest(self) -> float:
        """The largest absolute value."""
        return max(-self.low, self.high, 0.0)

    def check(self, problem: Problem, *, any_size: bool = False) -> None:
        """Refuse values that the problem cannot take.

        `any_size` is for work that sums no powers of the values.
        """
        if self.missing and not problem.missing:
            raise ValueError(
                "X contains NaN. Set allow_missing=True to treat NaN as a missing entry."
            )
        if self.largest == np.inf:
            raise ValueError("X contains infinity. Replace it, or drop those rows.")
        if not any_size and (self.largest > 1e70 or 0 < self.largest < 1e-70):
            raise ValueError(
                f"The largest value in X is {self.largest:g}, which is too far from 1 to "
                "sum its powers in float64. Rescale X."
            )
        problem.loss._check_range(self.low, self.high)

    def working_type(self, X: Any) -> np.dtype[Any]:
        """Give X's float type, unless its squares would leave the range of float32."""
        return float_type(X) if 1e-9 < self.largest < 1e9 else np.dtype(np.float64)
