"""Sparse coding on a fixed dictionary."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from .._coding.algorithms import ALGORITHMS, coding_of
from .._coding.encoder import Coding, as_configured, check_room_for_codes
from .._coding.products import with_products
from .._couplings import coupling_of
from .._problem import Problem, sparsity_level
from .._samples import Samples
from .._utils.arrays import (
    check_columns,
    check_dictionary,
    check_numbers,
    check_signals,
)
from .._utils.checks import check, one_of
from ..constraints import Constraint
from ..losses import SquaredError
from .columns import check_signs
from .direct import transform_directly
from .labels import by_label, by_labels, coupling_by_label, labels_of
from .mixin import CodingMixin
from .parameters import check_parameters
from .state import VersionedMixin, public, transaction


@public
def sparse_encode(
    X: ArrayLike,
    dictionary: ArrayLike,
    *,
    gram: ArrayLike | None = None,
    cov: ArrayLike | None = None,
    algorithm: str = "lasso_lars",
    n_nonzero_coefs: int | None = None,
    alpha: float | ArrayLike | None = None,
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
    sum_to_one: bool = False,
    ridge: float = 0.0,
) -> Any:
    """Find sparse codes such that ``codes @ dictionary`` is close to X.

    It stands in for :func:`sklearn.decomposition.sparse_encode`, and has its default
    algorithm, the lasso.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The samples. For OMP and ORMP, they and the atoms may be complex.
    dictionary : array-like of shape (n_components, n_features)
        The atoms. Their norms do not affect which ones OMP and ORMP choose.
    gram : array-like of shape (n_components, n_components), default=None
        ``dictionary @ dictionary.T``. No algorithm needs this or `cov`. If either holds
        anything else, beyond rounding, the coding runs in scikit-learn, and what
        scikit-learn lacks is refused.
    cov : array-like of shape (n_components, n_samples), default=None
        ``dictionary @ X.T``. See `gram`.
    algorithm : str, default="lasso_lars"
        ``"omp"`` adds the atom most correlated with the residual, and ``"ormp"`` the
        one that lowers the error most. ``"ormp_swap"`` improves on that by swaps, and
        ``"ormp_screened"`` saves time among thousands of atoms, at about OMP's error.
        ``"lasso_lars"`` and ``"lasso_cd"`` both give the
        lasso's optimum. ``"threshold"`` and ``"lars"`` run in scikit-learn.
    n_nonzero_coefs : int, default=None
        The most non-zeros in a row, for OMP, ORMP and ``"lars"``. None means a tenth
        of `n_features`, or no limit under `max_error` or `sum_to_one`. The lasso and
        ``"threshold"`` ignore it, with a warning.
    alpha : float or array-like, default=None
        The lasso's penalty, or the threshold. None means 1. The lasso also takes the shapes
        (n_components,) and (n_samples, n_components). No effect on the others.
    copy_cov : bool, default=True
        No effect: `cov` is never written to.
    init : array-like of shape (n_samples, n_components), default=None
        The atoms and signs from which the lasso starts. No effect on the others.
    max_iter : int, default=1000
        Passed on to scikit-learn. dictsel's own lasso always runs to its optimum.
    n_jobs : int, default=None
        The number of threads, as in joblib. It does not change the result.
    check_input : bool, default=True
        No effect: input is always checked.
    verbose : int, default=0
        Passed on to scikit-learn. No effect on OMP, ORMP and the lasso.
    positive : bool, default=False
        Whether codes must be non-negative. Refused with ``"lars"``.
    max_error : float, default=None
        OMP and ORMP stop at a row once its squared residual is this small, and at a
        block once the mean of its rows' is. No effect on the others.
    sparse_output : bool, default=False
        Whether to return a CSR matrix.
    allow_missing : bool, default=False
        Whether NaN marks a missing entry, which OMP, ORMP and the lasso leave out.
    constraint : Constraint, default=None
        From :mod:`dictsel.constraints`, for OMP and ORMP. Under average sparsity the
        rows of X spend their joint budget exactly.
    blocks : array-like of shape (n_samples,), default=None
        Each row's block, under :class:`~dictsel.constraints.BlockSparsity`.
    sum_to_one : bool, default=False
        Whether codes are fractions of the atoms as they are given: non-negative, and adding
        up to one. For the pursuits alone, which then all add the best atom, as ORMP does.
    ridge : float, default=0.0
        Adds ``ridge / 2 * ||code||^2`` to half the squared error, for the pursuits and the
        lasso, which it makes the elastic net. An error bound then counts twice that term.

    Returns
    -------
    {ndarray, sparse matrix} of shape (n_samples, n_components)
        The codes: float32 for float32 X, and otherwise float64. If X or the atoms are
        complex, so are the codes, at that precision.

    Examples
    --------
    >>> import numpy as np
    >>> from dictsel import sparse_encode
    >>> sparse_encode([[3, 0.4]], np.eye(2), algorithm="omp", max_error=0.25)
    array([[3., 0.]])
    """
    check_parameters(locals())
    rows = check_signals(X)
    atoms = check_dictionary(dictionary, "dictionary", rows.shape)
    check_columns(dictionary, "dictionary", X)
    problem = Problem(
        sparsity_level(atoms.shape, fractions=sum_to_one),
        coupling_by_label(constraint, labels_of(dictionary)),
        missing=allow_missing,
        positive=positive,
        fractions=sum_to_one,
        ridge=ridge,
    )
    problem.check_candidates(len(atoms))
    coding = coding_of(
        algorithm,
        problem,
        atoms.shape,
        n_nonzero_coefs=n_nonzero_coefs,
        max_error=max_error,
        alpha=by_labels(alpha, "alpha", labels_of(X), labels_of(dictionary)),
        max_iter=max_iter,
        init=init,
        verbose=verbose,
    )
    if n_nonzero_coefs is not None and coding.algorithm.takes_alpha:
        warnings.warn(
            f"n_nonzero_coefs={n_nonzero_coefs} has no effect: algorithm={algorithm!r} "
            "follows alpha. Set algorithm='omp' or 'ormp' to count atoms.",
            stacklevel=2,
        )
    check_room_for_codes(rows, len(atoms), sparse_output)
    samples = Samples(
        rows,
        problem.coupling.read_blocks(
            by_label(blocks, "blocks", labels_of(X)), rows.shape[0]
        ),
        n_jobs,
    )
    coding = with_products(coding, atoms, samples, gram, cov)
    return as_configured(coding.encode(atoms, samples, sparse_output).codes)


@public
class SparseCoder(VersionedMixin, CodingMixin, BaseEstimator):
    """Sparse coding on a fixed dictionary, as a transformer.

    It stands in for :class:`sklearn.decomposition.SparseCoder`. It needs `fit` only
    under average sparsity, where that sets the price of an atom.

    Parameters
    ----------
    dictionary : array-like of shape (n_components, n_features)
        The atoms. Their norms do not affect which ones OMP and ORMP choose. For those two,
        the atoms and the samples may be complex.
    transform_algorithm : str, default="omp"
        ``"omp"`` adds the atom most correlated with the residual, and ``"ormp"`` the
        one that lowers the error most. ``"ormp_swap"`` improves on that by swaps, and
        ``"ormp_screened"`` saves time among thousands of atoms, at about OMP's error.
        ``"lasso_lars"`` and ``"lasso_cd"`` both give the
        lasso's optimum. ``"threshold"`` and ``"lars"`` run in scikit-learn.
    transform_n_nonzero_coefs : int, default=None
        The most non-zeros in a row, for OMP, ORMP and ``"lars"``. None means a tenth
        of `n_features`, or no limit under `transform_max_error` or `sum_to_one`.
    transform_alpha : float or array-like of shape (n_components,), default=None
        The lasso's penalty, for all atoms or for each, or the threshold. None means 1.
        No effect on the others.
    split_sign : bool, default=False
        Whether to give the positive and the negative parts in separate columns.
    n_jobs : int, default=None
        The number of threads, as in joblib. It does not change the result.
    positive_code : bool, default=False
        Whether codes must be non-negative. Refused with ``"lars"``.
    transform_max_iter : int, default=1000
        No effect: the lasso always runs to its optimum.
    transform_max_error : float, default=None
        OMP and ORMP stop at a row once its squared residual is this small, and at a
        block once the mean of its rows' is. No effect on the others.
    sparse_output : bool, default=False
        Whether `transform` returns a CSR matrix.
    allow_missing : bool, default=False
        Whether NaN marks a missing entry, which OMP, ORMP and the lasso leave out.
    constraint : Constraint, default=None
        From :mod:`dictsel.constraints`, for OMP and ORMP.
    sum_to_one : bool, default=False
        Whether codes are fractions of the atoms as they are given: non-negative, and adding
        up to one. For the pursuits alone, which then all add the best atom, as ORMP does.
    ridge : float, default=0.0
        Adds ``ridge / 2 * ||code||^2`` to half the squared error, for the pursuits and the
        lasso, which it makes the elastic net. An error bound then counts twice that term.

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

    # scikit-learn's coder takes no weights, so a pipeline's are meant for its other steps.
    __metadata_request__fit = {"sample_weight": False}
    _check_samples = staticmethod(check_signals)

    def __init__(
        self,
        dictionary: ArrayLike,
        *,
        transform_algorithm: str = "omp",
        transform_n_nonzero_coefs: int | None = None,
        transform_alpha: float | ArrayLike | None = None,
        split_sign: bool = False,
        n_jobs: int | None = None,
        positive_code: bool = False,
        transform_max_iter: int = 1000,
        transform_max_error: float | None = None,
        sparse_output: bool = False,
        allow_missing: bool = False,
        constraint: Constraint | None = None,
        sum_to_one: bool = False,
        ridge: float = 0.0,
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
        self.sum_to_one = sum_to_one
        self.ridge = ridge

    def _n_atoms(self, n_features: int) -> int:
        return check_numbers(self.dictionary, "dictionary").shape[0]

    def _atoms(self) -> NDArray[np.floating]:
        return check_dictionary(self.dictionary, "dictionary")

    def _coding(self, shape: tuple[int, ...]) -> Coding:
        labels = labels_of(self.dictionary)
        alpha = by_label(self.transform_alpha, "transform_alpha", labels)
        coding = self._read_coding(shape, SquaredError(), alpha, labels=labels)
        coding.problem.check_candidates(shape[0])
        return coding

    def _given_atoms(self) -> Any:
        return self.dictionary

    def _read(self, X: Any, reset: bool) -> tuple[Any, NDArray[np.floating]]:
        check_parameters(vars(self))
        check(self.transform_algorithm, "transform_algorithm", one_of(*ALGORITHMS))
        rows = check_signals(X)
        validate_data(self, X, reset=reset, skip_check_array=True)
        check_columns(self.dictionary, "dictionary", X)
        return rows, check_dictionary(self.dictionary, "dictionary", rows.shape)

    def fit(
        self,
        X: ArrayLike,
        y: Any = None,
        sample_weight: Any = None,
        *,
        blocks: Any = None,
    ) -> SparseCoder:
        """Check the input, and under average sparsity find the price of an atom.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts toward the price. None means once. Metadata
            routing passes it only after ``set_fit_request(sample_weight=True)``.
        blocks : array-like of shape (n_samples,), default=None
            Each row's block. It is only checked.

        Returns
        -------
        self
        """
        with transaction(self):
            rows, atoms = self._read(X, reset=True)
            coding = self._coding(atoms.shape)
            samples = self._samples(rows, blocks, sample_weight, labels_of(X))
            coding.check_types(atoms, samples)
            check_signs(self.split_sign, rows, atoms)
            samples.extent().check(coding.problem, any_size=True)
            self._calibrate(samples, atoms)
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
        codes = transform_directly(self, X, self.dictionary) if blocks is None else None
        if codes is None:
            codes = self._code(*self._read(X, reset=False), blocks, labels_of(X))
        return codes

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
        return self._rebuild(X, self._atoms())

    @property
    def n_components_(self) -> int:
        """The number of atoms."""
        return np.shape(self.dictionary)[0]

    @property
    def _n_features_out(self) -> int:
        return self.n_components_ * (1 + self.split_sign)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        constraint = (
            self.constraint if isinstance(self.constraint, Constraint) else None
        )
        tags.requires_fit = coupling_of(constraint).n_price_rows > 0
        return tags
