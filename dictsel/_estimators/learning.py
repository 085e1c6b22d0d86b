"""scikit-learn's names for dictionary learning, as thin layers on the L1 fit."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if

from .._fit.config import Config
from .._fit.progress import Listener
from .._samples import Samples
from .._utils.checks import FLAG, check
from .base import BaseSelection
from .state import public, transaction

Self = TypeVar("Self", bound="BaseLearning")


class BaseLearning(BaseSelection):
    """An L1 fit. The parameters that scikit-learn lacks stay at their defaults."""

    method = "replacement_omp"
    penalty = "l1"

    def _keep(self, arguments: dict[str, Any]) -> None:
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def _config(
        self, shape: tuple[int, int], X: Any = None, reset: bool = True
    ) -> Config:
        config = super()._config(shape, X, reset)
        return replace(config, dict_init=config.dict_init[: config.n_components])

    def _level_to_fall_back_on(self) -> None:
        """Give none: in scikit-learn, no transform parameter changes the atoms."""

    def _learn(
        self, samples: Samples, config: Config, listener: Listener | None
    ) -> None:
        super()._learn(samples, config, listener)
        self.error_ = self.error_[len(self.error_) - self.n_iter_ :]
        if (
            self.max_iter == 0
        ):  # As in scikit-learn, atoms that never moved keep their norms.
            given = config.dict_init
            places = np.flatnonzero(given.any(axis=1))
            self.components_[places] = given[places]

    def fit(self: Self, X: ArrayLike, y: Any = None) -> Self:  # type: ignore[override]
        """Learn a dictionary for the samples.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.
        y : None
            Ignored.

        Returns
        -------
        self
        """
        return super().fit(X)


for _name, _parameter in inspect.signature(BaseSelection).parameters.items():
    if not hasattr(BaseLearning, _name):
        setattr(BaseLearning, _name, _parameter.default)


@public
class DictionaryLearning(BaseLearning):
    """Dictionary learning under an L1 penalty.

    It stands in for :class:`sklearn.decomposition.DictionaryLearning`, and minimises
    ``0.5 * ||X - codes @ components_||^2 + alpha * ||codes||_1`` over codes and unit atoms.
    It is :class:`ReplacementOMPDictionary` with ``penalty="l1"``, whose page describes the
    parameters and offers more of them.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The atoms.
    error_ : ndarray of shape (n_iter_,)
        The objective after each pass. All but the last may be estimates from a sample.
    n_iter_ : int
        The number of passes over the data.
    loss_curve_ : ndarray
        The mean objective of a row at each check of learning.
    converged_ : bool
        Whether `fit` stopped because the objective was flat.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had them.

    Examples
    --------
    >>> from dictsel import DictionaryLearning
    >>> model = DictionaryLearning(1, alpha=0.5, positive_dict=True)
    >>> model.fit_transform([[3.0, 4.0], [6.0, 8.0]]).round(3)
    array([[4.5],
           [9.5]])
    """

    # The largest steps that refinement takes, which come closest to using all rows in each.
    batch_size = np.iinfo(np.intc).max

    def __init__(
        self,
        n_components: int | None = None,
        *,
        alpha: float = 1,
        max_iter: int = 1000,
        tol: float = 1e-8,
        fit_algorithm: str = "lars",
        transform_algorithm: str = "omp",
        transform_n_nonzero_coefs: int | None = None,
        transform_alpha: float | None = None,
        n_jobs: int | None = None,
        code_init: ArrayLike | None = None,
        dict_init: ArrayLike | None = None,
        callback: Callable[[dict[str, Any]], Any] | None = None,
        verbose: int = False,
        split_sign: bool = False,
        random_state: Any = None,
        positive_code: bool = False,
        positive_dict: bool = False,
        transform_max_iter: int = 1000,
        ridge: float = 0.0,
    ) -> None:
        self._keep(locals())

    def _seed(self) -> int:
        """Give the same atoms without a seed, as scikit-learn's start from an SVD does."""
        return 0 if self.random_state is None else super()._seed()

    def fit_transform(self, X: ArrayLike, y: Any = None) -> Any:  # type: ignore[override]
        """Learn a dictionary, and give the lasso codes under `alpha`.

        As in scikit-learn, they are those of `transform` only if that is the same lasso.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.
        y : None
            Ignored.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            The codes. There are twice as many columns under `split_sign`.
        """
        with transaction(self):
            coder = copy(self.fit(X))
            coder.transform_algorithm, coder.transform_alpha = "lasso_lars", None
            return coder._code(coder._check_fitted_samples(X), coder._atoms(), None)

    @available_if(lambda self: False)
    def partial_fit(self, X: ArrayLike, y: Any = None) -> Any:
        """Not available: use :class:`MiniBatchDictionaryLearning`."""


@public
class MiniBatchDictionaryLearning(BaseLearning):
    """Dictionary learning under an L1 penalty, from all rows or from a stream.

    It stands in for :class:`sklearn.decomposition.MiniBatchDictionaryLearning`. It has the
    objective of :class:`DictionaryLearning`, and by default stops sooner. The parameters
    are described under :class:`ReplacementOMPDictionary`.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The atoms.
    n_iter_ : int
        The number of passes that `fit` made over the data.
    n_steps_ : int
        The batches taken: the steps of `fit`, plus calls of `partial_fit`.
    loss_curve_ : ndarray
        The mean objective of a row at each check of learning.
    converged_ : bool
        Whether `fit` stopped because the objective was flat.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had them.

    Examples
    --------
    >>> from dictsel import MiniBatchDictionaryLearning
    >>> model = MiniBatchDictionaryLearning(1, alpha=0.5, positive_dict=True)
    >>> model.partial_fit([[3.0, 4.0], [6.0, 8.0]]).components_.round(3)
    array([[0.6, 0.8]])
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        alpha: float = 1,
        max_iter: int = 1000,
        fit_algorithm: str = "lars",
        n_jobs: int | None = None,
        batch_size: int = 256,
        shuffle: bool = True,
        dict_init: ArrayLike | None = None,
        transform_algorithm: str = "omp",
        transform_n_nonzero_coefs: int | None = None,
        transform_alpha: float | None = None,
        verbose: int = False,
        split_sign: bool = False,
        random_state: Any = None,
        positive_code: bool = False,
        positive_dict: bool = False,
        transform_max_iter: int = 1000,
        callback: Callable[[dict[str, Any]], Any] | None = None,
        tol: float = 1e-3,
        max_no_improvement: int | None = 10,
        forgetting: float = 1.0,
        pickle_rows: bool = False,
        ridge: float = 0.0,
    ) -> None:
        self._keep(locals())

    def partial_fit(self, X: ArrayLike, y: Any = None) -> MiniBatchDictionaryLearning:
        """Learn from one more batch, of any size. After `fit`, carry on from that fit.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The batch.
        y : None
            Ignored.

        Returns
        -------
        self
        """
        return super().partial_fit(X)


def _for_class(arguments: dict[str, Any], flag: str) -> dict[str, Any]:
    """Give a function's arguments under the names that the classes have for them."""
    check(arguments[flag], flag, FLAG)
    names = {"method": "fit_algorithm", "method_max_iter": "transform_max_iter"}
    kept = {names.get(k, k): v for k, v in arguments.items() if k not in ("X", flag)}
    return kept | {"transform_algorithm": "lasso_lars"}


@public
def dict_learning(
    X: ArrayLike,
    n_components: int,
    *,
    alpha: float,
    max_iter: int = 100,
    tol: float = 1e-8,
    method: str = "lars",
    n_jobs: int | None = None,
    dict_init: ArrayLike | None = None,
    code_init: ArrayLike | None = None,
    callback: Callable[[dict[str, Any]], Any] | None = None,
    verbose: int = False,
    random_state: Any = None,
    return_n_iter: bool = False,
    positive_dict: bool = False,
    positive_code: bool = False,
    method_max_iter: int = 1000,
    ridge: float = 0.0,
) -> tuple[Any, ...]:
    """Factor X into lasso codes and a dictionary, by :class:`DictionaryLearning`.

    It stands in for :func:`sklearn.decomposition.dict_learning`. The parameters are those
    of the class. `method` and `method_max_iter` have no effect.

    Returns
    -------
    code : ndarray of shape (n_samples, n_components)
        The lasso codes.
    dictionary : ndarray of shape (n_components, n_features)
        The atoms.
    errors : ndarray of shape (n_iter,)
        The objective after each pass.
    n_iter : int
        The number of passes, only if `return_n_iter`.

    Examples
    --------
    >>> from dictsel import dict_learning
    >>> code, atoms, errors = dict_learning([[3.0, 4.0]], 1, alpha=1)
    >>> (code @ atoms).round(3)
    array([[2.4, 3.2]])
    """
    model = DictionaryLearning(**_for_class(locals(), "return_n_iter"))
    code = model.set_output(transform="default").fit_transform(X)
    results = code, model.components_, model.error_, model.n_iter_
    return results if return_n_iter else results[:-1]


@public
def dict_learning_online(
    X: ArrayLike,
    n_components: int | None = 2,
    *,
    alpha: float = 1,
    max_iter: int = 100,
    return_code: bool = True,
    dict_init: ArrayLike | None = None,
    callback: Callable[[dict[str, Any]], Any] | None = None,
    batch_size: int = 256,
    verbose: int = False,
    shuffle: bool = True,
    n_jobs: int | None = None,
    method: str = "lars",
    random_state: Any = None,
    positive_dict: bool = False,
    positive_code: bool = False,
    method_max_iter: int = 1000,
    tol: float = 1e-3,
    max_no_improvement: int | None = 10,
    ridge: float = 0.0,
) -> Any:
    """Factor X into lasso codes and a dictionary, by :class:`MiniBatchDictionaryLearning`.

    It stands in for :func:`sklearn.decomposition.dict_learning_online`. The parameters are
    those of the class. `method` and `method_max_iter` have no effect.

    Returns
    -------
    code : ndarray of shape (n_samples, n_components)
        The lasso codes, only if `return_code`.
    dictionary : ndarray of shape (n_components, n_features)
        The atoms.

    Examples
    --------
    >>> from dictsel import dict_learning_online
    >>> code, atoms = dict_learning_online([[3.0, 4.0]], 1)
    >>> (code @ atoms).round(3)
    array([[2.4, 3.2]])
    """
    model = MiniBatchDictionaryLearning(**_for_class(locals(), "return_code")).fit(X)
    return (model.transform(X), model.components_) if return_code else model.components_
