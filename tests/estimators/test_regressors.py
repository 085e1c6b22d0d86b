"""The four names of orthogonal matching pursuit, against scikit-learn's and a textbook's."""

import inspect
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from pursuits import gaussian, pursue, pursue_each
from scipy.optimize import nnls
from sklearn import linear_model
from sklearn.model_selection import GroupKFold
from sklearn.utils import estimator_checks

import dictsel
from dictsel import (
    OrthogonalMatchingPursuit,
    OrthogonalMatchingPursuitCV,
    orthogonal_mp,
    orthogonal_mp_gram,
)
from dictsel.constraints import AverageSparsity, BlockSparsity, GroupSparsity

CLASSES = ["OrthogonalMatchingPursuit", "OrthogonalMatchingPursuitCV"]


def problem(seed, shape=(40, 60), n_targets=3, dtype=np.float64):
    """Give columns of unequal norms and means, and noisy targets on five of them."""
    rng = np.random.default_rng(seed)
    X = (gaussian(rng, shape, dtype) + 0.3) * rng.uniform(0.3, 3, shape[1])
    y = X[:, :5] @ gaussian(rng, (5, n_targets), dtype) + gaussian(
        rng, (shape[0], n_targets)
    )
    return X.astype(dtype), (y + 2).astype(dtype)


def from_products(module, X, y, **options):
    energies = np.sum(abs(y) ** 2, axis=0, keepdims=y.ndim == 1)
    adjoint = X.conj().T
    return module.orthogonal_mp_gram(
        adjoint @ X, adjoint @ y, norms_squared=energies, **options
    )


def from_columns(module, X, y, **options):
    return module.orthogonal_mp(X, y, **options)


ROUTES = pytest.mark.parametrize("route", [from_columns, from_products])


def with_warnings(function, *arguments, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = function(*arguments, **options)
    return result, {(each.category, str(each.message)) for each in caught}


def assert_same(ours, theirs, atol=1e-9):
    assert np.shape(ours) == np.shape(theirs)
    assert np.result_type(ours) == np.result_type(theirs)
    assert_allclose(ours, theirs, atol=atol)


@pytest.mark.parametrize("name", [*CLASSES, "orthogonal_mp", "orthogonal_mp_gram"])
def test_every_keyword_and_default(name):
    theirs, ours = (
        [
            (p.name, p.kind, p.default)
            for p in inspect.signature(each).parameters.values()
        ]
        for each in (getattr(linear_model, name), getattr(dictsel, name))
    )
    assert ours[: len(theirs)] == theirs


@ROUTES
@pytest.mark.parametrize("shape", [(40, 60), (90, 25)])
@pytest.mark.parametrize(
    "options",
    [{}, {"n_nonzero_coefs": 1}, {"n_nonzero_coefs": 20}, {"tol": 150}, {"tol": 1e9}],
    ids=str,
)
def test_functions(route, shape, options, seed, instruction_set):
    X, y = problem(seed, shape)
    # scikit-learn's paths for several targets must be of one length.
    cases = [(y, False), (y[:, :1], False), (y[:, 0], True), (y, "tol" not in options)]
    for targets, path in cases:
        asked = options | {"return_path": path, "return_n_iter": True}
        (ours, warned), (theirs, expected) = (
            with_warnings(route, module, X, targets, **asked)
            for module in (dictsel, linear_model)
        )
        assert_same(ours[0], theirs[0])
        assert (ours[1], warned) == (theirs[1], expected)


@pytest.mark.parametrize("precompute", [False, True, "auto"])
def test_a_tol_beyond_reach(precompute, seed):
    X, y = problem(seed, (30, 6), 1)
    options = {"tol": 1e-3, "precompute": precompute}
    for call in (
        lambda module: module.orthogonal_mp(X, y, **options),
        lambda module: module.OrthogonalMatchingPursuit(**options).fit(X, y).coef_,
    ):
        ours, theirs = with_warnings(call, dictsel), with_warnings(call, linear_model)
        assert_same(ours[0], theirs[0])
        assert ours[1] == theirs[1] and bool(ours[1]) == bool(precompute)


@pytest.mark.parametrize(
    ("shape", "n_targets"), [((100, 3000), 1), ((100, 1500), 20), ((3000, 120), 1)]
)
@pytest.mark.parametrize("order", "CF")
def test_sizes_at_which_the_engine_guesses(shape, n_targets, order, seed):
    X, y = problem(seed, shape, n_targets)
    X = np.asarray(X, order=order)
    ours, theirs = (
        m.orthogonal_mp(X, y, n_nonzero_coefs=30) for m in (dictsel, linear_model)
    )
    assert_same(ours, theirs)


@ROUTES
def test_float32(route, seed):
    X, y = problem(seed, dtype=np.float32)
    ours, theirs = (route(m, X, y, n_nonzero_coefs=4) for m in (dictsel, linear_model))
    assert_same(ours, theirs, 1e-3)


@ROUTES
def test_an_early_end_warns(route, seed):
    X = problem(seed)[0]
    for y, options, n_steps in [
        (X[:, 0] * 0, {"n_nonzero_coefs": 2}, 0),
        (X[:, np.linalg.norm(X, axis=0).argmax()], {"n_nonzero_coefs": 3}, 1),
    ]:
        with pytest.warns(RuntimeWarning, match="ended prematurely") as caught:
            coef, n_iter = route(dictsel, X, y, return_n_iter=True, **options)
        assert n_iter == n_steps and caught[0].filename == __file__
        assert_allclose(X @ coef, y, atol=1e-10)
    with pytest.warns(RuntimeWarning, match="ended prematurely"):
        route(dictsel, X[:, [0, 0, 1]], X[:, 2], tol=1e-3)


@ROUTES
@pytest.mark.filterwarnings("error")
def test_an_exact_fit_meets_a_tiny_tol(route, seed):
    X = problem(seed, (90, 8))[0]
    coef = np.random.default_rng(seed).normal(size=(12, 20))
    X = np.hstack([X, X[:, :4]])
    assert_allclose(X @ route(dictsel, X, X @ coef, tol=1e-20), X @ coef, atol=1e-9)


@ROUTES
def test_a_shorter_path_keeps_its_last_coefficients(route):
    y = np.array([[3.0, 3], [0.1, 2], [0, 0]])
    path = route(dictsel, np.eye(3), y, tol=0.1, return_path=True)
    assert_allclose(path[:, 0].T, [[3, 0, 0], [3, 0, 0]])
    assert_allclose(path[:, 1].T, [[3, 0, 0], [3, 2, 0]])


@ROUTES
@pytest.mark.parametrize("algorithm", ["omp", "ormp"])
@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
@pytest.mark.parametrize("ridge", [0, 20.0])
@pytest.mark.parametrize("constraint", ["none", "groups", "blocks"])
def test_further_keywords(route, algorithm, dtype, ridge, constraint, seed):
    X, y = problem(seed, (20, 24), 2, dtype)
    groups = np.arange(24) % 9 if constraint == "groups" else None
    rule = "raw" if algorithm == "omp" and groups is None else algorithm
    options = {"algorithm": algorithm, "ridge": ridge}
    if constraint != "none":
        options["constraint"] = (
            BlockSparsity() if groups is None else GroupSparsity(groups)
        )
    path, n_iter = route(
        dictsel,
        X,
        y,
        n_nonzero_coefs=3,
        return_path=True,
        return_n_iter=True,
        **options,
    )
    assert n_iter == [3, 3]
    textbook = pursue if constraint == "blocks" else pursue_each
    for s in 1, 2, 3:
        expected = textbook(y.T, X.T, s, rule, groups=groups, ridge=ridge)
        assert_same(path[..., s - 1], expected.T)
    assert_same(route(dictsel, X, y, tol=1e9, **options), path[..., 0])


@ROUTES
@pytest.mark.parametrize("algorithm", ["omp", "ormp"])
def test_non_negative_paths(route, algorithm, seed):
    X, y = problem(seed, (12, 40), 1)
    options = {"positive": True, "algorithm": algorithm}
    path = route(dictsel, X, y, n_nonzero_coefs=10, return_path=True, **options)
    for s, coef in enumerate(path.T[:-1], 1):
        assert_allclose(
            coef, route(dictsel, X, y, n_nonzero_coefs=s, **options), atol=1e-9
        )
        assert_allclose(coef[coef > 0], nnls(X[:, coef > 0], y[:, 0])[0], atol=1e-9)
        assert np.count_nonzero(coef) == s


@pytest.mark.parametrize(
    "options", [{}, {"tol": 200}, {"fit_intercept": False}], ids=str
)
@pytest.mark.parametrize("shape", [(40, 60), (90, 25)])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_regressor(options, shape, dtype, seed):
    X, y = problem(seed, shape, dtype=dtype)
    for targets in y, y[:, 0], y[:, :1]:
        ours, theirs = (
            module.OrthogonalMatchingPursuit(**options).fit(X, targets)
            for module in (dictsel, linear_model)
        )
        atol = 1e-3 if dtype == np.float32 else 1e-9
        assert_same(ours.coef_, theirs.coef_, atol)
        assert np.shape(ours.intercept_) == np.shape(theirs.intercept_)
        assert_allclose(ours.intercept_, theirs.intercept_, atol=atol)
        assert_same(
            pickle.loads(pickle.dumps(ours)).predict(X), theirs.predict(X), atol
        )
        assert ours.n_iter_ == theirs.n_iter_
        assert ours.n_nonzero_coefs_ == theirs.n_nonzero_coefs_
        assert_allclose(ours.score(X, targets), theirs.score(X, targets), atol=atol)


@pytest.mark.parametrize(
    "options",
    [{}, {"max_iter": 15, "cv": 3}, {"fit_intercept": False}],
    ids=str,
)
def test_cross_validation(options, seed):
    X, y = problem(seed, (60, 80), 1)
    ours = OrthogonalMatchingPursuitCV(n_jobs=2, **options).fit(X, y[:, 0])
    theirs = linear_model.OrthogonalMatchingPursuitCV(**options).fit(X, y[:, 0])
    for name in "coef_", "intercept_", "n_nonzero_coefs_", "n_iter_":
        assert_same(getattr(ours, name), getattr(theirs, name))


def test_metadata_reaches_the_splitter(seed):
    X, y = problem(seed, n_targets=1)
    groups, model = np.arange(40) % 4, OrthogonalMatchingPursuitCV(cv=GroupKFold(4))
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        model.fit(X, y[:, 0], groups=groups)
    with sklearn.config_context(enable_metadata_routing=True):
        model.fit(X, y[:, 0], groups=groups)
    listed = OrthogonalMatchingPursuitCV(cv=list(GroupKFold(4).split(X, groups=groups)))
    assert_array_equal(model.coef_, listed.fit(X, y[:, 0]).coef_)


def test_complex_groups_by_cross_validation(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(gaussian(rng, (200, 12), complex), columns=list("abcdefghijkl"))
    y = (
        X @ np.r_[1j, 2, -1, np.zeros(9)]
        + (3 - 1j)
        + 0.01 * gaussian(rng, 200, complex)
    )
    groups = pd.Series(np.arange(12) // 3, X.columns).iloc[np.arange(12) * 5 % 12]
    model = OrthogonalMatchingPursuitCV(constraint=GroupSparsity(groups)).fit(X, y)
    assert_allclose(model.coef_, np.r_[1j, 2, -1, np.zeros(9)], atol=0.01)
    assert np.count_nonzero(model.coef_) == 3 * model.n_nonzero_coefs_
    assert abs(model.intercept_ - (3 - 1j)) < 0.01
    errors, spread = abs(model.predict(X) - y) ** 2, abs(y - y.mean()) ** 2
    assert_allclose(1 - model.score(X, y), errors.sum() / spread.sum())


def test_offsets_and_constant_columns(seed):
    X, y = problem(seed, (50, 6), 1)
    X[:, 5] = 0.1
    model = OrthogonalMatchingPursuit(n_nonzero_coefs=6, algorithm="ormp")
    with pytest.warns(RuntimeWarning, match="prematurely"):
        model.fit(X + 1e6, y + 1e9)
    expected = linear_model.LinearRegression().fit(X[:, :5], y[:, 0]).coef_
    assert_allclose(model.coef_, [*expected, 0], atol=1e-6)


@pytest.mark.filterwarnings("ignore:Orthogonal matching pursuit ended")
@pytest.mark.parametrize("name", CLASSES)
def test_estimator_checks(name):
    model, expected = getattr(dictsel, name)(), {"check_complex_data": "It is taken."}
    results = estimator_checks.check_estimator(
        model, on_skip=None, expected_failed_checks=expected
    )
    unpassed = {r["check_name"] for r in results if r["status"] != "passed"}
    assert len(results) > 40 and unpassed <= {"check_array_api_input", *expected}
    estimator_checks.check_dataframe_column_names_consistency(name, model)


def test_refusals():
    X, y = np.eye(3), np.ones(3)
    for options, message in [
        ({"n_nonzero_coefs": 4}, "cannot be more than the number of features"),
        (
            {"n_nonzero_coefs": 3, "constraint": GroupSparsity([0, 0, 1])},
            "number of groups",
        ),
        ({"algorithm": "lasso_cd"}, "algorithm must be one of 'omp', 'ormp'"),
        ({"tol": -1}, "tol must be"),
        ({"constraint": AverageSparsity()}, "does not go with AverageSparsity"),
        ({"constraint": BlockSparsity(), "positive": True}, "BlockSparsity.*positive"),
    ]:
        with pytest.raises(ValueError, match=message):
            orthogonal_mp(X, y, **options)
    for arguments, message in [
        ((X, y[:2]), "y has 2 rows, but X has 3"),
        ((X, y * np.nan), "y must.*NaN"),
        ((X, np.ma.masked_equal([1, 2, 3], 2)), "masked"),
    ]:
        with pytest.raises(ValueError, match=message):
            orthogonal_mp(*arguments)
    for bad in np.nan, np.inf:
        for constraint in None, GroupSparsity([0, 0, 1]):
            for target in y, 1j * y:
                with pytest.raises(ValueError, match="X must be.*(NaN|infinity)"):
                    orthogonal_mp(np.diag([1, 1, bad]), target, constraint=constraint)
    with pytest.raises(ValueError, match="Complex data does not go with positive"):
        orthogonal_mp(X, 1j * y, positive=True)
    for gram in X[:, :2], -X, np.triu(X + 1), (X + 1j).T @ (X + 1j) + 3 * X:
        with pytest.raises(ValueError, match="Gram must be"):
            orthogonal_mp_gram(gram, y)
    with pytest.raises(ValueError, match="Lower max_iter"):
        OrthogonalMatchingPursuitCV(max_iter=4).fit(X, y)
    with pytest.raises(ValueError, match="needs the precomputed norms"):
        orthogonal_mp_gram(X, y, tol=1)
