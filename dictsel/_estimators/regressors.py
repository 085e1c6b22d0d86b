"""scikit-learn's two regressors by orthogonal matching pursuit."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.model_selection import check_cv
from sklearn.utils import column_or_1d
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    process_routing,
)
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted, validate_data

from .._coding.encoder import Coding
from .._coding.regression import Regression
from .._utils.arrays import check_dictionary, check_numbers, columns_of, n_axes
from ..constraints import Constraint
from .regression import (
    check_options,
    n_choices,
    n_steps,
    read_coding,
    read_targets,
    result_type,
    solve,
    takes_gram,
    warn_if_short,
)
from .state import VersionedMixin, public, transaction

# scikit-learn's cross-validation tries a tenth of the features, but at least so many.
LEAST_TRIED = 5


def _centred(
    rows: NDArray[Any], wanted: bool, own: bool = False
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Give rows less their means, and those. A constant column becomes exactly zero.

    Rows that are its `own` may be written over.
    """
    if not wanted:
        return rows, np.zeros(rows.shape[1])
    first = rows[0].astype(np.result_type(rows, np.float64))
    centred = np.subtract(
        rows, first, out=rows if own and rows.dtype == first.dtype else None
    )
    means = centred.mean(axis=0)
    centred -= means
    return centred, means + first


class PursuitRegressor(VersionedMixin, RegressorMixin, BaseEstimator):
    """A linear model whose coefficients come from a pursuit."""

    fit_intercept: bool

    def _read(self, X: Any, y: Any) -> NDArray[Any]:
        check_options(vars(self))
        if sparse.issparse(X):
            raise TypeError("Sparse data was passed for X. Use X.toarray().")
        design = check_dictionary(X, "X")
        validate_data(self, X, y, skip_check_array=True)
        return design

    def _regress(
        self,
        X: NDArray[Any],
        targets: NDArray[Any],
        coding: Coding,
        precompute: Any,
        n_jobs: int | None = None,
    ) -> None:
        """Set the coefficients, the intercept and the number of steps."""
        design, X_mean = _centred(X, self.fit_intercept)
        centred, y_mean = _centred(targets, self.fit_intercept)
        found = solve(design, centred, coding, n_jobs=n_jobs)
        from_gram = takes_gram(X, precompute)
        warn_if_short(found, coding, from_gram, stacklevel=3)
        dtype = result_type(X, targets, self.fit_intercept or from_gram)
        self.coef_ = np.squeeze(found.codes).astype(dtype, copy=False)
        self.n_iter_ = n_steps(found)
        intercept = (y_mean - found.codes @ X_mean).astype(dtype)
        self.intercept_: Any = intercept if self.fit_intercept else 0.0

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Predict the targets.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
        """
        check_is_fitted(self, "coef_")
        # Wrong names come before the NaN that they cause.
        if columns_of(X) is not None:
            validate_data(self, X, reset=False, skip_check_array=True)
        rows = check_numbers(X, "X")
        if columns_of(X) is None:
            validate_data(self, rows, reset=False, skip_check_array=True)
        weights = np.reshape(self.coef_, (-1, rows.shape[1]))
        return rows @ (weights[0] if len(weights) == 1 else weights.T) + self.intercept_

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: Any = None) -> float:
        """Give the coefficient of determination, which for complex targets is by modulus.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Their true targets.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts. None means once.

        Returns
        -------
        float
            The mean over the targets.
        """
        guess = self.predict(X)
        if not (np.iscomplexobj(guess) or np.iscomplexobj(y)):
            return float(r2_score(y, guess, sample_weight=sample_weight))
        truth = read_targets(y, "y", len(guess), "X")
        mean = np.average(truth, axis=0, weights=sample_weight)
        truth, guess = (
            np.vstack([(each - mean).real, (each - mean).imag])
            for each in (truth, guess.reshape(truth.shape))
        )
        weights = None if sample_weight is None else np.tile(sample_weight, 2)
        return float(r2_score(truth, guess, sample_weight=weights))


@public
class OrthogonalMatchingPursuit(MultiOutputMixin, PursuitRegressor):
    """Linear regression on a few features, which a pursuit chooses.

    It stands in for :class:`sklearn.linear_model.OrthogonalMatchingPursuit`. The parameters
    other than `fit_intercept` are described under :func:`orthogonal_mp`.

    Parameters
    ----------
    fit_intercept : bool, default=True
        Whether to centre X and y. The intercept has no sign rule and no ridge.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficients.
    intercept_ : float or ndarray of shape (n_targets,)
        The constant term.
    n_iter_ : int or list of int
        The features or groups that each target took.
    n_nonzero_coefs_ : int or None
        How many were asked for. None under `tol`.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had them.

    Examples
    --------
    >>> from dictsel import OrthogonalMatchingPursuit
    >>> model = OrthogonalMatchingPursuit().fit([[0, 1], [1, 0], [2, 1]], [1, 3, 5])
    >>> model.coef_.round(3), float(model.intercept_.round(3))
    (array([2., 0.]), 1.0)
    """

    def __init__(
        self,
        *,
        n_nonzero_coefs: int | None = None,
        tol: float | None = None,
        fit_intercept: bool = True,
        precompute: bool | str = "auto",
        algorithm: str = "omp",
        positive: bool = False,
        ridge: float = 0.0,
        constraint: Constraint | None = None,
    ) -> None:
        self.n_nonzero_coefs = n_nonzero_coefs
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.algorithm = algorithm
        self.positive = positive
        self.ridge = ridge
        self.constraint = constraint

    def fit(self, X: ArrayLike, y: ArrayLike) -> OrthogonalMatchingPursuit:
        """Choose the features, and find their coefficients.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples, real or complex.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets, real or complex.

        Returns
        -------
        self
        """
        with transaction(self):
            design = self._read(X, y)
            targets = read_targets(y, "y", len(design), "X")
            coding = read_coding(vars(self), design, targets, columns_of(X))
            self._regress(design, targets, coding, self.precompute)
            if self.fit_intercept and n_axes(y) == 1:
                self.intercept_ = self.intercept_[0]
            limit = coding.problem.n_nonzero
            self.n_nonzero_coefs_ = limit if self.tol is None else None
        return self


@public
class OrthogonalMatchingPursuitCV(PursuitRegressor):
    """:class:`OrthogonalMatchingPursuit`, with a cross-validated number of features.

    It stands in for :class:`sklearn.linear_model.OrthogonalMatchingPursuitCV`. One pursuit for
    each fold gives the errors of all numbers. `algorithm`, `positive`, `ridge` and `constraint`
    are described under :func:`orthogonal_mp`.

    Parameters
    ----------
    copy : bool, default=True
        No effect: X is never written to.
    fit_intercept : bool, default=True
        Whether to centre X and y.
    max_iter : int, default=None
        The most features or groups to try. None means a tenth of them, but at least 5.
    cv : int, cross-validation generator or iterable, default=None
        As in :func:`sklearn.model_selection.check_cv`. None means five folds.
    n_jobs : int, default=None
        The number of threads, as in joblib. It does not change the result.
    verbose : bool or int, default=False
        Passed on to joblib.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The coefficients.
    intercept_ : float
        The constant term.
    n_nonzero_coefs_ : int
        The number of features or groups with the least held-out error.
    n_iter_ : int
        How many the last fit took, on all samples.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had them.

    Examples
    --------
    >>> import numpy as np
    >>> from dictsel import OrthogonalMatchingPursuitCV
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 30))
    >>> y = X[:, 3] - 2 * X[:, 7] + 0.1 * rng.normal(size=100)
    >>> np.flatnonzero(OrthogonalMatchingPursuitCV().fit(X, y).coef_)
    array([3, 7])
    """

    def __init__(
        self,
        *,
        copy: bool = True,
        fit_intercept: bool = True,
        max_iter: int | None = None,
        cv: Any = None,
        n_jobs: int | None = None,
        verbose: int = False,
        algorithm: str = "omp",
        positive: bool = False,
        ridge: float = 0.0,
        constraint: Constraint | None = None,
    ) -> None:
        self.copy = copy
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.cv = cv
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.algorithm = algorithm
        self.positive = positive
        self.ridge = ridge
        self.constraint = constraint

    def fit(
        self, X: ArrayLike, y: ArrayLike, **fit_params: Any
    ) -> OrthogonalMatchingPursuitCV:
        """Choose the number of features on the folds, and fit all samples with it.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples, real or complex.
        y : array-like of shape (n_samples,)
            The target, real or complex.
        **fit_params : dict
            For the splitter, such as ``groups``. They need metadata routing.

        Returns
        -------
        self
        """
        with transaction(self):
            design = self._read(X, y)
            target = read_targets(y, "y", len(design), "X")
            # For scikit-learn's warning about a column, and its refusal of several.
            column_or_1d(target.real if n_axes(y) > 1 else target.real[:, 0], warn=True)
            coding = read_coding(vars(self), design, target, columns_of(X))
            if not self.max_iter:
                least = min(LEAST_TRIED, n_choices(coding.problem, design.shape[1]))
                coding = coding.posing(n_nonzero=max(coding.problem.n_nonzero, least))

            splits = check_cv(self.cv).split(
                design.real, **self._for_splitter(fit_params)
            )
            folds = Parallel(self.n_jobs, verbose=self.verbose, prefer="threads")(
                delayed(_held_out_errors)(
                    design, target, *split, coding, self.fit_intercept
                )
                for split in splits
            )
            for _, found in folds:
                warn_if_short(found, coding, False, stacklevel=2)
            # Where a sign rule ends a path early, its last code stands for the longer ones.
            reach = (max if self.positive else min)(len(errors) for errors, _ in folds)
            total = sum(errors.take(range(reach), mode="clip") for errors, _ in folds)
            self.n_nonzero_coefs_ = np.argmin(total) + 1
            best = coding.posing(n_nonzero=int(self.n_nonzero_coefs_))
            self._regress(design, target, best, "auto", self.n_jobs)
            if self.fit_intercept:
                self.intercept_ = self.intercept_[0]
        return self

    def _for_splitter(self, fit_params: dict[str, Any]) -> dict[str, Any]:
        if get_config()["enable_metadata_routing"]:
            return dict(process_routing(self, "fit", **fit_params).splitter.split)
        if fit_params:
            raise ValueError(
                f"Passing {sorted(fit_params)} to fit is only supported if "
                "enable_metadata_routing=True, which sklearn.set_config sets."
            )
        return {}

    def get_metadata_routing(self) -> MetadataRouter:
        """Say that `fit` passes its metadata on to the splitter.

        Returns
        -------
        MetadataRouter
        """
        mapping = MethodMapping().add(caller="fit", callee="split")
        return MetadataRouter(owner=type(self).__name__).add(
            splitter=self.cv, method_mapping=mapping
        )


def _held_out_errors(
    X: NDArray[Any],
    target: NDArray[Any],
    train: Any,
    test: Any,
    coding: Coding,
    centres: bool,
) -> tuple[NDArray[np.float64], Regression]:
    """Give a fold's mean squared error after each step, and its pursuit without the path."""
    design, X_mean = _centred(X[train], centres, own=not isinstance(train, slice))
    centred, y_mean = _centred(target[train], centres)
    found = solve(design, centred, coding, with_path=True, n_jobs=1)
    assert found.path is not None
    path = found.path[0] if found.path.size else found.codes
    used = np.flatnonzero(path.any(axis=0))
    guesses = (X[:, used][test] - X_mean[used]) @ path[:, used].T + y_mean
    return np.mean(abs(guesses - target[test]) ** 2, axis=0), found._replace(path=None)
