"""Sparse coding on a fixed dictionary."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from .._coding.pursuit import Coding
from .._problem import Problem, check_coder
from .._state import VersionedMixin, transaction
from .._transform import (
    PURSUITS,
    CodingMixin,
    check_room_for_codes,
    encode_with_sklearn,
    pursue,
    sparsity_level,
    unlimited_if_bounded,
)
from .._utils.atoms import check_rows, dense
from .._validation import (
    Extent,
    check_atoms,
    check_blocks,
    check_parameters,
    check_samples,
    check_shape,
)
from ..constraints import Constraint
from ..losses import SquaredError


def sparse_encode(
    X: ArrayLike,
    dictionary: ArrayLike,
    *,
    gram: ArrayLike | None = None,
    cov: ArrayLike | None = None,
    algorithm: str = "lasso_lars",
    n_nonzero_coefs: int | None = None,
    alpha: float | None = None,
    copy_cov: bool = True,
    init: ArrayLike | None = None,
    max_iter: int = 1000,
    n_jobs: int | None = None,
    check_input: bool = True,
    verbose: int = 0,
    positive: bool = False,
    max_error: float | None = None,
    sparse_output: bool = False,
    allow_missing: bool = False,
    constraint: Constraint | None = None,
    blocks: ArrayLike | None = None,
) -> Any:
    """Find sparse codes such that ``codes @ dictionary`` is close to X.

    It stands in for :func:`sklearn.decomposition.sparse_encode`, and has its default
    algorithm. Ask for ``"omp"`` or ``"ormp"`` to get the compiled coder.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The samples.
    dictionary : array-like of shape (n_components, n_features)
        The atoms. Their norms do not affect which ones OMP and ORMP choose.
    gram : array-like of shape (n_components, n_components), default=None
        ``dictionary @ dictionary.T``. No effect on OMP and ORMP.
    cov : array-like of shape (n_components, n_samples), default=None
        ``dictionary @ X.T``. No effect on OMP and ORMP.
    algorithm : str, default="lasso_lars"
        ``"omp"`` adds the atom most correlated with the residual, and ``"ormp"`` the
        one that lowers the error most. ``"threshold"``, ``"lars"``, ``"lasso_lars"``
        and ``"lasso_cd"`` run in scikit-learn.
    n_nonzero_coefs : int, default=None
        The most non-zeros in a row, for OMP, ORMP and ``"lars"``. None means a tenth
        of `n_features`, or no limit if `max_error` is set.
    alpha : float, default=None
        The lasso's penalty or the threshold. None means 1. No effect on the others.
    copy_cov : bool, default=True
        No effect: `cov` is never written to.
    init : array-like of shape (n_samples, n_components), default=None
        Where ``"lasso_cd"`` starts. No effect on the others.
    max_iter : int, default=1000
        The most iterations of the lasso. No effect on the others.
    n_jobs : int, default=None
        The number of threads, as in joblib. It does not change the result.
    check_input : bool, default=True
        No effect: input is always checked.
    verbose : int, default=0
        Passed on to scikit-learn. No effect on OMP and ORMP.
    positive : bool, default=False
        Whether codes must be non-negative. Refused with ``"lars"``.
    max_error : float, default=None
        OMP and ORMP stop at a row once its squared residual is this small. No effect
        on the others.
    sparse_output : bool, default=False
        Whether to return a CSR matrix.
    allow_missing : bool, default=False
        Whether NaN marks a missing entry, which OMP and ORMP then leave out.
    constraint : Constraint, default=None
        From :mod:`dictsel.constraints`, for OMP and ORMP. Under average sparsity the
        rows of X spend their joint budget exactly.
    blocks : array-like of shape (n_samples,), default=None
        Each row's block, under :class:`~dictsel.constraints.BlockSparsity`.

    Returns
    -------
    {ndarray, sparse matrix} of shape (n_samples, n_components)
        The codes: float32 for float32 X, and otherwise float64.

    Examples
    --------
    >>> import numpy as np
    >>> from dictsel import sparse_encode
    >>> sparse_encode([[3, 0.4]], np.eye(2), algorithm="omp", max_error=0.25)
    array([[3., 0.]])
    """
    check_parameters(locals())
    samples = check_samples(X)
    atoms = _check_dictionary(dictionary, samples.shape, constraint)
    problem = Problem(
        sparsity_level(atoms.shape, n_nonzero_coefs),
        constraint,
        missing=allow_missing,
        positive=positive,
    )
    check_coder(algorithm, problem, max_error)
    n_rows, k = samples.shape[0], len(atoms)
    check_room_for_codes(samples, k, sparse_output)
    if algorithm not in PURSUITS:
        check_blocks(blocks, n_rows, problem)
        if algorithm != "lasso_cd":
            init = None
        return encode_with_sklearn(
            samples,
            atoms,
            problem,
            sparse_output,
            gram=check_shape(gram, "gram", (k, k), "(n_components, n_components)"),
            cov=check_shape(cov, "cov", (k, n_rows), "(n_components, n_samples)"),
            algorithm=algorithm,
            alpha=alpha,
            init=check_shape(init, "init", (n_rows, k), "(n_samples, n_components)"),
            n_nonzero_coefs=n_nonzero_coefs,
            max_iter=max_iter,
            n_jobs=n_jobs,
            verbose=verbose,
        )
    if n_nonzero_coefs is None:
        problem = unlimited_if_bounded(problem, atoms.shape, algorithm, max_error)
    return pursue(
        samples,
        atoms,
        Coding(problem, algorithm == "ormp", max_error),
        n_jobs,
        blocks=blocks,
        sparse_output=sparse_output,
        joint=True,
    ).codes


def _check_dictionary(
    dictionary: Any, shape: tuple[int, int], constraint: Constraint | None
) -> NDArray[np.floating]:
    atoms = check_atoms(dictionary, "dictionary", shape)
    if constraint is not None:
        constraint._check_candidates(len(atoms))
    return atoms


class SparseCoder(VersionedMixin, CodingMixin, BaseEstimator):
    """Sparse coding on a fixed dictionary, as a transformer.

    It stands in for :class:`sklearn.decomposition.SparseCoder`. It needs `fit` only
    under average sparsity, where that sets the price of an atom.

    Parameters
    ----------
    dictionary : array-like of shape (n_components, n_features)
        The atoms. Their norms do not affect which ones OMP and ORMP choose.
    transform_algorithm : str, default="omp"
        ``"omp"`` adds the atom most correlated with the residual, and ``"ormp"`` the
        one that lowers the error most. ``"threshold"``, ``"lars"``, ``"lasso_lars"``
        and ``"lasso_cd"`` run in scikit-learn.
    transform_n_nonzero_coefs : int, default=None
        The most non-zeros in a row, for OMP, ORMP and ``"lars"``. None means a tenth
        of `n_features`, or no limit if `transform_max_error` is set.
    transform_alpha : float, default=None
        The lasso's penalty or the threshold. None means 1. No effect on the others.
    split_sign : bool, default=False
        Whether to give the positive and the negative parts in separate columns.
    n_jobs : int, default=None
        The number of threads, as in joblib. It does not change the result.
    positive_code : bool, default=False
        Whether codes must be non-negative. Refused with ``"lars"``.
    transform_max_iter : int, default=1000
        The most iterations of the lasso. No effect on the others.
    transform_max_error : float, default=None
        OMP and ORMP stop at a row once its squared residual is this small. No effect
        on the others.
    sparse_output : bool, default=False
        Whether `transform` returns a CSR matrix.
    allow_missing : bool, default=False
        Whether NaN marks a missing entry, which OMP and ORMP then leave out.
    constraint : Constraint, default=None
        From :mod:`dictsel.constraints`, for OMP and ORMP.

    Attributes
    ----------
    n_components_ : int
        The number of atoms.
    n_features_in_ : int
        The number of features seen by `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had them.

    Examples
    --------
    >>> import numpy as np
    >>> from dictsel import SparseCoder
    >>> coder = SparseCoder(np.eye(3), transform_n_nonzero_coefs=2)
    >>> coder.transform([[3.0, 0.1, -2.0]])
    array([[ 3.,  0., -2.]])
    """

    def __init__(
        self,
        dictionary: ArrayLike,
        *,
        transform_algorithm: str = "omp",
        transform_n_nonzero_coefs: int | None = None,
        transform_alpha: float | None = None,
        split_sign: bool = False,
        n_jobs: int | None = None,
        positive_code: bool = False,
        transform_max_iter: int = 1000,
        transform_max_error: float | None = None,
        sparse_output: bool = False,
        allow_missing: bool = False,
        constraint: Constraint | None = None,
    ) -> None:
        self.dictionary = dictionary
        self.transform_algorithm = transform_algorithm
        self.transform_n_nonzero_coefs = transform_n_nonzero_coefs
        self.transform_alpha = transform_alpha
        self.split_sign = split_sign
        self.n_jobs = n_jobs
        self.positive_code = positive_code
        self.transform_max_iter = transform_max_iter
        self.transform_max_error = transform_max_error
        self.sparse_output = sparse_output
        self.allow_missing = allow_missing
        self.constraint = constraint

    def _n_atoms(self, n_features: int) -> int:
        return check_rows(self.dictionary, "dictionary").shape[0]

    def _prepare(self, X: Any, reset: bool) -> tuple[Any, NDArray[np.floating], Coding]:
        check_parameters(vars(self))
        samples = check_samples(X)
        validate_data(self, X, reset=reset, skip_check_array=True)
        atoms = _check_dictionary(self.dictionary, samples.shape, self.constraint)
        return samples, atoms, self._make_pursuit(atoms.shape, SquaredError())

    def fit(self, X: ArrayLike, y: Any = None, *, blocks: Any = None) -> SparseCoder:
        """Check the input, and under average sparsity find the price of an atom.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.
        y : None
            Ignored.
        blocks : array-like of shape (n_samples,), default=None
            Each row's block. It is only checked.

        Returns
        -------
        self
        """
        with transaction(self):
            samples, atoms, pursuit = self._prepare(X, reset=True)
            check_blocks(blocks, samples.shape[0], pursuit.problem)
            Extent.of(samples).check(pursuit.problem, any_size=True)
            self._calibrate(samples, atoms, pursuit)
        return self

    def transform(self, X: ArrayLike, y: Any = None, *, blocks: Any = None) -> Any:
        """Code the samples.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.
        y : None
            Ignored.
        blocks : array-like of shape (n_samples,), default=None
            Each row's block, under :class:`~dictsel.constraints.BlockSparsity`.

        Returns
        -------
        {ndarray, sparse matrix} of shape (n_samples, n_components)
            The codes. There are twice as many columns under `split_sign`.
        """
        samples, atoms, pursuit = self._prepare(X, reset=False)
        return self._code(samples, atoms, pursuit, self.transform_alpha, blocks)

    def inverse_transform(self, X: ArrayLike) -> NDArray[np.floating]:
        """Rebuild samples from their codes.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_components)
            Codes, as `transform` gives them.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        return self._rebuild(X, dense(check_rows(self.dictionary, "dictionary")))

    @property
    def n_components_(self) -> int:
        """The number of atoms."""
        return np.shape(self.dictionary)[0]

    @property
    def _n_features_out(self) -> int:
        return self.n_components_ * (1 + self.split_sign)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = getattr(self.constraint, "_priced", False)
        return tags
