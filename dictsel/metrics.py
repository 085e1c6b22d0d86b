"""Scores for dictionaries and for restored images, and what codes say of each atom.

A higher score is always better. :func:`explained_energy`, :func:`explained_variance` and
:func:`neg_hidden_error` have scikit-learn's signature for scorers, so they can be passed
as ``scoring=`` to a grid search. With no scorer, a search uses the estimator's ``score``,
a log-likelihood.

:func:`atom_frequencies`, :func:`unused_atoms` and :func:`strongest_rows` read codes, and
:func:`match_atoms` compares two dictionaries.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import linear_sum_assignment
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from ._estimators.base import BaseSelection
from ._estimators.reconstruct import Rebuilder
from ._samples import Extent
from ._usage import atom_frequencies, strongest_rows, unused_atoms
from ._utils.arrays import (
    check_atoms,
    check_columns,
    check_rows,
    check_samples,
    check_type,
    check_whole,
    columns_of,
    dense,
)
from ._utils.atoms import unit_rows
from ._utils.checks import CALLABLE, COUNT, NONE, POSITIVE, Allowed, check, number
from ._utils.memory import check_memory
from ._utils.moments import Moments
from ._utils.rows import SLAB_ENTRIES, Blocks, float_type, take

__all__ = [
    "atom_frequencies",
    "explained_energy",
    "explained_variance",
    "match_atoms",
    "neg_hidden_error",
    "psnr",
    "score_path",
    "strongest_rows",
    "unused_atoms",
]


def explained_energy(
    estimator: Any, X: ArrayLike, y: Any = None, *, blocks: Any = None
) -> float:
    """Give the share of the samples' energy that their reconstructions explain.

    It is ``1 - sum((X - X_hat) ** 2) / sum(X ** 2)`` over the entries that are not
    missing, and 1 if X is zero. It grows with the number of atoms and of non-zeros, so
    use it to compare models of one size, and not to choose the size.

    Parameters
    ----------
    estimator : estimator
        A fitted dictsel estimator, a :class:`~dictsel.SparseCoder`, or a pipeline that
        ends in one. The energy is then that of the last step's input.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The samples, coded as ``transform`` would code them.
    y : None
        Ignored.
    blocks : array-like of shape (n_samples,), default=None
        Each row's block, under :class:`~dictsel.constraints.BlockSparsity`.

    Returns
    -------
    float
        At most 1.

    Examples
    --------
    >>> import numpy as np
    >>> from dictsel import SparseCoder
    >>> from dictsel.metrics import explained_energy
    >>> coder = SparseCoder(np.eye(2), transform_n_nonzero_coefs=1)
    >>> explained_energy(coder, [[4.0, 3.0]])
    0.64
    """
    rebuild, samples = _read(estimator, X)
    error = energy = 0.0
    for rows, labels in _slabs(samples, blocks, rebuild):
        error += np.nansum(np.square(rows - rebuild(rows, labels), dtype=np.float64))
        energy += np.nansum(np.square(rows, dtype=np.float64))
    return float(1 - error / energy) if energy else 1.0


def explained_variance(
    estimator: Any, X: ArrayLike, y: Any = None, *, blocks: Any = None
) -> float:
    """Give the share of the samples' variance that their reconstructions explain.

    It is ``1 - sum((X - X_hat) ** 2) / sum((X - X.mean(axis=0)) ** 2)`` over the entries
    that are not missing. Unlike :func:`explained_energy`, it gives no credit for an offset
    that all rows share. An offset in the errors counts against it.

    Parameters
    ----------
    estimator : estimator
        A fitted dictsel estimator, a :class:`~dictsel.SparseCoder`, or a pipeline that
        ends in one. The variance is then that of the last step's input.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The samples, coded as ``transform`` would code them.
    y : None
        Ignored.
    blocks : array-like of shape (n_samples,), default=None
        Each row's block, under :class:`~dictsel.constraints.BlockSparsity`.

    Returns
    -------
    float
        At most 1, and negative if the mean row would do better. If all rows are equal, it
        is 1 for no error at all and otherwise 0.

    Examples
    --------
    >>> import numpy as np
    >>> from dictsel import SparseCoder
    >>> from dictsel.metrics import explained_variance
    >>> coder = SparseCoder(np.eye(2), transform_n_nonzero_coefs=1)
    >>> explained_variance(coder, [[9.0, 1.0], [5.0, 1.0]])
    0.75
    """
    rebuild, samples = _read(estimator, X)
    error, moments = 0.0, Moments(samples.shape[1])
    for rows, labels in _slabs(samples, blocks, rebuild):
        error += np.nansum(np.square(rows - rebuild(rows, labels), dtype=np.float64))
        moments.add(rows)
    return float(1 - error / moments.scatter if moments.scatter else error == 0)


def neg_hidden_error(
    estimator: Any,
    X: ArrayLike,
    y: Any = None,
    *,
    fraction: float = 0.1,
    random_state: Any = 0,
    blocks: Any = None,
) -> float:
    """Hide some entries, predict them from the rest, and give minus the squared error.

    Atoms that only fit noise predict badly, so this can choose the number of non-zeros
    without a model of the noise. The rows are coded by OMP, or by ORMP if that is the
    ``transform_algorithm``. The estimator does not need ``allow_missing=True``.

    Parameters
    ----------
    estimator : estimator
        A fitted dictsel estimator, a :class:`~dictsel.SparseCoder`, or a pipeline that
        ends in one. The entries are then those of the last step's input.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The samples, which should be held out from ``fit``.
    y : None
        Ignored.
    fraction : float, default=0.1
        The share of each row's known entries to hide, rounded up. Between 0 and 1.
    random_state : int, RandomState instance or None, default=0
        Chooses the entries. It is fixed, so that all models face the same ones.
    blocks : array-like of shape (n_samples,), default=None
        Each row's block, under :class:`~dictsel.constraints.BlockSparsity`.

    Returns
    -------
    float
        Minus the mean squared error of the hidden entries: at most 0.

    Examples
    --------
    >>> import numpy as np
    >>> from dictsel import SparseCoder
    >>> from dictsel.candidates import dct
    >>> from dictsel.metrics import neg_hidden_error
    >>> coder = SparseCoder(dct(16), transform_n_nonzero_coefs=1)
    >>> neg_hidden_error(coder, 5 * dct(16)[:4]) > -1e-20
    True
    """
    check(fraction, "fraction", number("between 0 and 1", lambda v: 0 < v < 1))
    rebuild, samples = _read(estimator, X)
    predict, rng = rebuild.masked(), check_random_state(random_state)
    error, count = 0.0, 0
    for rows, labels in _slabs(samples, blocks, rebuild):
        known = ~np.isnan(rows)
        order = np.argsort(rng.random_sample(rows.shape) - known, axis=1)
        quota = np.ceil(np.round(fraction * known.sum(axis=1, keepdims=True), 12))
        hidden = np.empty(rows.shape, bool)
        np.put_along_axis(hidden, order, np.arange(rows.shape[1]) < quota, axis=1)
        guesses = predict(np.where(hidden, np.nan, rows), labels)
        error += np.square((guesses - rows)[hidden], dtype=np.float64).sum()
        count += int(hidden.sum())
    return float(-error / max(count, 1))


def match_atoms(
    a: ArrayLike, b: ArrayLike
) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.float64]]:
    """Pair the atoms of two dictionaries one to one, so that they are most alike.

    The pairing has the largest sum of absolute cosines, so order, norms and signs do not
    count. Each atom of the smaller dictionary gets a partner.

    Parameters
    ----------
    a : array-like of shape (n_a, n_features)
        Atoms, such as a model's ``components_``. A zero atom has the cosine 0 with all.
    b : array-like of shape (n_b, n_features)
        Other atoms.

    Returns
    -------
    in_a : ndarray of shape (min(n_a, n_b),)
        Indices into `a`, in rising order.
    in_b : ndarray of shape (min(n_a, n_b),)
        The index of each one's partner in `b`.
    cosines : ndarray of shape (min(n_a, n_b),)
        The absolute cosine of each pair.

    Examples
    --------
    >>> from dictsel.metrics import match_atoms
    >>> match_atoms([[1, 0], [0, 1]], [[0, -2], [4, 3]])
    (array([0, 1]), array([1, 0]), array([0.8, 1. ]))
    """
    first, second = dense(check_rows(a, "a")), dense(check_rows(b, "b"))
    if first.shape[1] != second.shape[1]:
        raise ValueError(
            f"a has shape {first.shape} and b has shape {second.shape}, but they must have "
            "the same number of features. Atoms are rows."
        )
    if columns_of(a) and columns_of(b) and columns_of(a) != columns_of(b):
        raise ValueError("a and b must have the same columns, in the same order.")
    # The solver may copy the matrix.
    check_memory(16.0 * len(first) * len(second), "Match fewer atoms at a time.")
    cosines = unit_rows(first)[0] @ unit_rows(second)[0].T
    np.abs(cosines, out=cosines)
    in_a, in_b = linear_sum_assignment(cosines, maximize=True)
    return in_a, in_b, np.minimum(cosines[in_a, in_b], 1)


def psnr(
    reference: ArrayLike, image: ArrayLike, *, data_range: float | None = None
) -> float:
    """Give the peak signal-to-noise ratio, ``10 log10(data_range ** 2 / MSE)``.

    Parameters
    ----------
    reference : array-like
        The true image or signal.
    image : array-like of the same shape
        The one to judge, in the same units.
    data_range : float, default=None
        The distance from the least possible value to the greatest. None means 255 for a
        uint8 reference, 65535 for uint16, and 1 for any other that lies in [0, 1].

    Returns
    -------
    float
        In decibels. Infinite if the two are equal.

    Examples
    --------
    >>> from dictsel.metrics import psnr
    >>> round(psnr([0.0, 1.0], [0.1, 0.9]), 6)
    20.0
    """
    for name, values in ("reference", reference), ("image", image):
        check_type(values, name)
        check_whole(values, name)
    truth, other = np.asarray(reference), np.asarray(image)
    for name, values in ("reference", truth), ("image", other):
        if values.dtype.kind not in "biuf":
            raise TypeError(f"{name} must hold real numbers, not {values.dtype}.")
        if not np.isfinite(values).all():
            raise ValueError(
                f"{name} contains NaN or infinity. Leave those pixels out."
            )
    if truth.shape != other.shape or truth.size == 0:
        raise ValueError(
            "reference and image must have the same shape, and not be empty, but their "
            f"shapes are {truth.shape} and {other.shape}."
        )
    if data_range is None:
        if truth.dtype.kind == "u" and truth.itemsize <= 2:
            data_range = np.iinfo(truth.dtype).max
        elif truth.min() >= 0 and truth.max() <= 1:
            data_range = 1
        else:
            raise ValueError(
                f"reference runs from {truth.min():g} to {truth.max():g}, so its peak is "
                "unknown. Give data_range."
            )
    check(data_range, "data_range", POSITIVE)
    error = np.mean((np.subtract(truth, other, dtype=np.float64) / data_range) ** 2)
    return float(-10 * np.log10(error)) if error else np.inf


def score_path(
    estimator: Any,
    X: ArrayLike,
    n_components: Iterable[int] | None = None,
    *,
    scoring: Callable[..., float] | None = None,
    blocks: Any = None,
    X_train: ArrayLike | None = None,
) -> NDArray[np.float64]:
    """Score dictionaries of many sizes from one fit.

    Atoms are kept in the order chosen, so the first k atoms of an unrefined fit are what
    a fit with ``n_components=k`` would choose from the same candidates. (Automatic
    candidates are built for the size asked, so a separate fit may have others.)

    Parameters
    ----------
    estimator : estimator
        A dictsel estimator, fitted without refinement. It is not changed.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The samples, which should be held out from ``fit``.
    n_components : iterable of int, default=None
        The sizes to score. None means 1, 2, and so on up to the estimator's own.
    scoring : callable, default=None
        ``scoring(estimator, X)``, such as :func:`explained_energy`. None means the
        estimator's ``score``.
    blocks : array-like of shape (n_samples,), default=None
        Each row's block, under :class:`~dictsel.constraints.BlockSparsity`. If given, it
        is passed on to `scoring`.
    X_train : {array-like, sparse matrix} of shape (n_train, n_features), default=None
        The training rows. :class:`~dictsel.constraints.AverageSparsity` needs them to set
        the price of an atom for each size. No effect under other constraints.

    Returns
    -------
    ndarray of shape (n_sizes,)
        The score for each size.

    Examples
    --------
    >>> import numpy as np
    >>> from dictsel import ReplacementOMPDictionary
    >>> from dictsel.metrics import explained_energy, score_path
    >>> X = np.diag([3.0, 2.0, 1.0])
    >>> model = ReplacementOMPDictionary(3, candidates=np.eye(3)).fit(X)
    >>> score_path(model, X, scoring=explained_energy).round(2)
    array([0.64, 0.93, 1.  ])
    """
    if not isinstance(estimator, BaseSelection):
        raise TypeError(
            "estimator must be a fitted dictsel estimator that selects atoms, got "
            f"{type(estimator).__name__}. Of a pipeline, pass the last step and its input."
        )
    check(scoring, "scoring", NONE | CALLABLE)
    check_is_fitted(estimator, "components_")
    estimator._check_training_state("score_path")
    atoms, indices = estimator.components_, estimator.selected_indices_
    if estimator._learnt or not np.array_equal(atoms, estimator.candidates_[indices]):
        raise ValueError(
            "estimator was refined, so its first atoms are not the fit of a smaller size. "
            "Fit it with refine=False, or use GridSearchCV over n_components."
        )
    if len(estimator.error_) > estimator.n_components_:
        raise ValueError(
            "After exchange, the first atoms are not the fit of a smaller size. Fit with "
            "exchange=False, or use GridSearchCV over n_components."
        )
    sizes = _check_sizes(n_components, len(atoms))
    train = None
    if estimator._coding(atoms.shape).problem.coupling.n_price_rows:
        if X_train is None:
            raise ValueError(
                "With AverageSparsity, each size has its own price for an atom. Pass the "
                "training rows as X_train."
            )
        train = estimator._check_fitted_samples(X_train)

    options = {} if blocks is None else {"blocks": blocks}
    score, scores = scoring or type(estimator).score, []
    for size in sizes:
        model = copy(estimator)
        model.n_components = model.n_components_ = size
        model.components_, model.selected_indices_ = atoms[:size], indices[:size]
        if train is not None:
            model._calibrate(model._samples(train), model.components_)
        scores.append(score(model, X, **options))
    return np.array(scores, np.float64)


def _check_sizes(n_components: Any, most: int) -> list[int]:
    if n_components is None:
        return list(range(1, most + 1))
    check(n_components, "n_components", Allowed("a list of sizes", np.iterable))
    sizes = list(n_components)
    for size in sizes:
        check(size, "Each of n_components", COUNT)
        if size > most:
            raise ValueError(
                f"n_components holds {size}, but the estimator has only {most} atoms. Fit "
                "it with the largest size."
            )
    return [int(size) for size in sizes]


def _read(estimator: Any, X: Any) -> tuple[Rebuilder, Any]:
    """Give the last step's coding rules, and its checked input."""
    while isinstance(estimator, Pipeline):
        if len(estimator) > 1:
            X = estimator[:-1].transform(X)
        estimator = estimator[-1]
    rebuild, samples = Rebuilder.of(estimator, "estimator"), check_samples(X)
    validate_data(estimator, X, reset=False, skip_check_array=True)
    check_atoms(rebuild.atoms, "dictionary", samples.shape)
    for name in ("dictionary", "candidates"):
        check_columns(getattr(estimator, name, None), name, X)
    Extent.of(samples).check(rebuild.problem)
    return rebuild, samples


def _slabs(X: Any, blocks: Any, rebuild: Rebuilder) -> Iterator[tuple[Any, Any]]:
    """Give dense runs of rows that split no block, each with its labels."""
    problem = rebuild.problem
    blocks = problem.coupling.read_blocks(blocks, X.shape[0])
    grouped = Blocks.of(X.shape[0], blocks)
    # Under a user's constraint, a row's code may depend on all the other rows.
    separable = problem.coupling.separable
    n_rows = max(1, SLAB_ENTRIES // X.shape[1]) if separable else X.shape[0]
    bounds = grouped.starts[grouped.chunks(n_rows)]
    for span in map(slice, bounds[:-1], bounds[1:]):
        rows = grouped.rows(span)
        yield take(X, rows, float_type(X)), None if blocks is None else blocks[rows]
