"""scikit-learn's functions for orthogonal matching pursuit, in which atoms are columns."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._coding.compiled import NotFiniteError
from .._coding.encoder import Coding
from .._coding.pursuit import OMP, ORMP
from .._coding.regression import Regression, regress, regress_on_products
from .._problem import Problem
from .._utils.arrays import (
    check_dictionary,
    check_whole,
    columns_of,
    explained,
    is_float_matrix,
    n_axes,
)
from .._utils.checks import FLAG, NON_NEGATIVE, NONE, check, one_of
from ..constraints import BlockSparsity, Constraint, GroupSparsity
from .labels import coupling_by_label
from .parameters import ALLOWED
from .state import public

PURSUITS = {"omp": replace(OMP, raw=True), "ormp": ORMP}
# scikit-learn's words, by which scripts filter the warning.
PREMATURE = (
    "Orthogonal matching pursuit ended prematurely due to linear dependence in the "
    "dictionary. The requested precision might not have been met."
)
# A Gram matrix may be this far from symmetric, as a cosine: far more than float32's rounding.
GRAM_SLACK = 1e-3
_ALLOWED = ALLOWED | {
    "algorithm": one_of(*PURSUITS),
    "tol": NON_NEGATIVE | NONE,
    "precompute": FLAG | one_of("auto"),
    **dict.fromkeys(["copy", "copy_X", "copy_Gram", "copy_Xy", "fit_intercept"], FLAG),
    **dict.fromkeys(["return_path", "return_n_iter"], FLAG),
}


def check_options(options: Mapping[str, Any]) -> None:
    """Refuse any parameter of a regression whose value is not allowed."""
    for name in options.keys() & _ALLOWED.keys():
        check(options[name], name, _ALLOWED[name])


def read_coding(
    options: Mapping[str, Any], design: NDArray[Any], y: NDArray[Any], names: Any
) -> Coding:
    """Read checked parameters, for a design's columns and any `names` that they have."""
    constraint, k = options["constraint"], design.shape[1]
    coupling = coupling_by_label(constraint, names and np.array(names, object))
    if coupling.kind not in ("free", GroupSparsity._coupling, BlockSparsity._coupling):
        raise ValueError(
            f"A regression does not go with {coupling.names[0]}. Use GroupSparsity or "
            "BlockSparsity, or else sparse_encode."
        )
    problem = Problem(1, coupling, positive=options["positive"], ridge=options["ridge"])
    problem.check_candidates(k)
    if not coupling.in_engine(problem):
        raise ValueError(
            f"In a regression, {coupling.names[0]} does not go with positive=True. Use "
            "sparse_encode."
        )
    name = "max_iter" if "max_iter" in options else "n_nonzero_coefs"
    limit, tol = options[name], options.get("tol")
    most = n_choices(problem, k)
    if tol is not None:
        limit = most
    elif not limit:
        limit = max(most // 10, 1)
    elif limit > most:
        what = "features" if most == k else "groups"
        raise ValueError(
            f"The number of atoms cannot be more than the number of {what}, {most}. "
            f"Lower {name}."
        )
    pursuit = PURSUITS[options["algorithm"]]
    if np.iscomplexobj(design) or np.iscomplexobj(y):
        pursuit.check_complex(problem)
    return Coding(replace(problem, n_nonzero=int(limit)), pursuit, tol)


def n_choices(problem: Problem, n_features: int) -> int:
    """Count the features, or their groups."""
    labels = problem.coupling.labels(np.arange(n_features))
    return n_features if labels is None else int(labels.max()) + 1


def read_targets(y: Any, name: str, n_rows: int, rows_of: str) -> NDArray[Any]:
    """Give one column or several as a finite matrix, of so many rows."""
    with explained(f"{name} must be an array of one or two dimensions."):
        single = n_axes(y) == 1
    check_whole(y, name)
    targets = check_dictionary(np.asarray(y)[:, None] if single else y, name)
    if len(targets) != n_rows:
        raise ValueError(
            f"{name} has {len(targets)} rows, but {rows_of} has {n_rows}. They must agree."
        )
    return targets


def solve(
    X: NDArray[Any],
    targets: NDArray[Any],
    coding: Coding,
    with_path: bool = False,
    n_jobs: int | None = None,
) -> Regression:
    """Regress in double precision, since columns are often more alike than float32 can tell."""
    rows = np.ascontiguousarray(targets.T, np.result_type(targets, np.float64))
    atoms = X.T.astype(np.result_type(X, np.float64), copy=False)
    try:
        return regress(atoms, rows, coding, with_path, n_jobs)
    except NotFiniteError as error:
        failure = error
    check_dictionary(X, "X")
    raise failure


def takes_gram(X: NDArray[Any], precompute: Any) -> bool:
    """Tell whether scikit-learn would work from a Gram matrix."""
    return bool(X.shape[0] > X.shape[1] if precompute == "auto" else precompute)


def warn_if_short(
    found: Regression, coding: Coding, from_gram: bool, stacklevel: int
) -> None:
    """Warn as scikit-learn does: from a Gram matrix, also if all columns fall short of `tol`.

    Under a sign rule, a short code is usual.
    """
    if (found.short or (from_gram and found.unmet)) and not coding.problem.positive:
        warnings.warn(PREMATURE, RuntimeWarning, stacklevel=stacklevel + 1)


def result_type(X: NDArray[Any], y: NDArray[Any], like_X: bool) -> np.dtype[Any]:
    """Give the type of the coefficients: in the precision of X, or else in double."""
    return np.result_type(
        X,
        bool if like_X else np.float64,
        np.complex64 if np.iscomplexobj(y) else bool,
    )


def n_steps(found: Regression) -> Any:
    """Give scikit-learn's ``n_iter``: a list, unless there is one target."""
    return found.sizes.tolist() if len(found.sizes) > 1 else int(found.sizes[0])


def _results(found: Regression, dtype: Any, with_steps: bool) -> Any:
    coef = found.codes.T if found.path is None else found.path.transpose(2, 0, 1)
    coef = np.squeeze(coef).astype(dtype, copy=False)
    return (coef, n_steps(found)) if with_steps else coef


@public
def orthogonal_mp(
    X: ArrayLike,
    y: ArrayLike,
    *,
    n_nonzero_coefs: int | None = None,
    tol: float | None = None,
    precompute: bool | str = False,
    copy_X: bool = True,
    return_path: bool = False,
    return_n_iter: bool = False,
    algorithm: str = "omp",
    positive: bool = False,
    ridge: float = 0.0,
    constraint: Constraint | None = None,
) -> Any:
    """Find a few columns of X, and their coefficients, such that ``X @ coef`` is close to y.

    It stands in for :func:`sklearn.linear_model.orthogonal_mp`. As there, OMP takes the column
    with the largest inner product with the residual, so long columns are preferred.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The design, real or complex. Its columns are the atoms.
    y : array-like of shape (n_samples,) or (n_samples, n_targets)
        The targets, real or complex.
    n_nonzero_coefs : int, default=None
        The number of columns, or of groups, to take. None means a tenth of them.
    tol : float, default=None
        Take columns until the squared residual is this small, whatever `n_nonzero_coefs` is.
    precompute : bool or "auto", default=False
        As in scikit-learn, it gives the result the type of X, and warns of a `tol` that all
        columns together do not reach. A Gram matrix is computed only where it saves time.
    copy_X : bool, default=True
        No effect: X is never written to.
    return_path : bool, default=False
        Whether to give the coefficients after each step.
    return_n_iter : bool, default=False
        Whether to give the number of steps too.
    algorithm : {"omp", "ormp"}, default="omp"
        ``"ormp"`` takes the column that lowers the error most, whatever its norm. That is
        forward stepwise regression.
    positive : bool, default=False
        Whether the coefficients must be non-negative.
    ridge : float, default=0.0
        Adds ``ridge * ||coef||^2`` to the squared residual, also where `tol` bounds that.
    constraint : GroupSparsity or BlockSparsity, default=None
        The first takes whole groups of columns. Under the second, all targets share their
        columns, and `tol` bounds the mean of their squared residuals.

    Returns
    -------
    coef : ndarray of shape (n_features, n_targets) or (n_features, n_targets, n_steps)
        The coefficients or their path, without the axes of length one. A target whose path
        is shorter than the others keeps its last coefficients.
    n_iter : int or list of int
        The columns or groups that each target took, only if `return_n_iter`.

    Examples
    --------
    >>> import numpy as np
    >>> from dictsel import orthogonal_mp
    >>> orthogonal_mp(np.eye(3), [3, 0.1, -2], n_nonzero_coefs=2)
    array([ 3.,  0., -2.])
    """
    check_options(options := dict(locals()))
    # The pursuit notices bad values as it measures the columns, which saves a pass.
    design: Any = X if is_float_matrix(X) else check_dictionary(X, "X")
    targets = read_targets(y, "y", len(design), "X")
    coding = read_coding(options, design, targets, columns_of(X))
    found = solve(design, targets, coding, return_path)
    from_gram = takes_gram(design, precompute)
    warn_if_short(found, coding, from_gram, stacklevel=2)
    return _results(found, result_type(design, targets, from_gram), return_n_iter)


@public
def orthogonal_mp_gram(
    Gram: ArrayLike,
    Xy: ArrayLike,
    *,
    n_nonzero_coefs: int | None = None,
    tol: float | None = None,
    norms_squared: ArrayLike | None = None,
    copy_Gram: bool = True,
    copy_Xy: bool = True,
    return_path: bool = False,
    return_n_iter: bool = False,
    algorithm: str = "omp",
    positive: bool = False,
    ridge: float = 0.0,
    constraint: Constraint | None = None,
) -> Any:
    """Do what :func:`orthogonal_mp` does, from inner products alone.

    It stands in for :func:`sklearn.linear_model.orthogonal_mp_gram`, and works in the type of
    `Gram`. The other parameters and the results are those of :func:`orthogonal_mp`.

    Parameters
    ----------
    Gram : array-like of shape (n_features, n_features)
        ``X.conj().T @ X``.
    Xy : array-like of shape (n_features,) or (n_features, n_targets)
        ``X.conj().T @ y``.
    norms_squared : array-like of shape (n_targets,), default=None
        The squared norm of each target. `tol` needs it.
    copy_Gram, copy_Xy : bool, default=True
        No effect: neither is ever written to.

    Examples
    --------
    >>> import numpy as np
    >>> from dictsel import orthogonal_mp_gram
    >>> orthogonal_mp_gram(4 * np.eye(3), [3, 0.1, -2], n_nonzero_coefs=2)
    array([ 0.75,  0.  , -0.5 ])
    """
    check_options(options := dict(locals()))
    gram = check_dictionary(Gram, "Gram")
    _check_gram(gram)
    cov = read_targets(Xy, "Xy", len(gram), "Gram")
    coding = read_coding(options, gram, cov, columns_of(Gram))
    energies = None if tol is None else _read_energies(norms_squared, cov.shape[1])
    # The kernel reads rows, and a real Gram matrix is its own transpose.
    rows = gram if gram.flags.c_contiguous and not np.iscomplexobj(gram) else gram.T
    found = regress_on_products(rows, cov.T, energies, coding, return_path)
    warn_if_short(found, coding, True, stacklevel=2)
    return _results(found, result_type(gram, cov, True), return_n_iter)


def _check_gram(gram: NDArray[Any]) -> None:
    """Look at the diagonal and the first row, which shows a conjugate that was left out."""
    squares = gram.diagonal().real
    if gram.shape[0] == gram.shape[1] and squares.min() >= 0:
        slack = GRAM_SLACK * np.sqrt(squares[0]) * np.sqrt(squares)
        if (abs(gram[0] - gram[:, 0].conj()) <= slack).all():
            return
    raise ValueError(
        "Gram must be X.conj().T @ X: square, equal to its conjugate transpose, and with no "
        f"negative entry on its diagonal. Its shape is {gram.shape}."
    )


def _read_energies(norms_squared: Any, n_targets: int) -> NDArray[np.float64]:
    demand = (
        "Gram OMP needs the precomputed norms for tol: norms_squared must hold a finite "
        f"number of at least 0 for each of the {n_targets} targets."
    )
    with explained(demand):
        energies = np.asarray(norms_squared, np.float64).reshape(n_targets)
    if not ((energies >= 0) & (energies < np.inf)).all():
        raise ValueError(demand)
    return energies
