"""`transform` on a few rows, which takes a short way to the engine."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from dictsel import ReplacementOMPDictionary, SparseCoder, sparse_encode


@pytest.fixture
def X(seed):
    return np.random.default_rng(seed).standard_normal((40, 12))


@pytest.fixture(params=["dictionary", "components_"])
def fitted(request, X):
    """Give a model that codes with three atoms, and the name of its atoms."""
    if request.param == "dictionary":
        return SparseCoder(X[10:].copy(), transform_n_nonzero_coefs=3).fit(
            X
        ), request.param
    model = ReplacementOMPDictionary(20, n_nonzero_coefs=3, candidates="data")
    return model.fit(X), request.param


def test_every_edit_counts(fitted, X):
    model, name = fitted
    before = dict(vars(model))
    row = X[:1, ::-1].copy()
    assert np.count_nonzero(model.transform(row)) == 3
    assert vars(model).keys() == before.keys()
    getattr(model, name)[7] = row / 2
    assert model.transform(row)[0] == pytest.approx(2 * np.eye(model.n_components_)[7])
    setattr(model, name, X[5:9])
    expected = sparse_encode(X[:1], X[5:9], algorithm="omp", n_nonzero_coefs=3)
    assert_array_equal(model.transform(X[:1]), expected)
    model.set_params(transform_n_nonzero_coefs=1, sparse_output=True, split_sign=True)
    codes = model.transform(X[:1])
    assert sparse.issparse(codes) and codes.nnz == 1 and codes.shape == (1, 8)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_edit_is_refused(fitted, X, value):
    model, name = fitted
    model.transform(X[:1])
    getattr(model, name)[3, 3] = value
    with pytest.raises(ValueError, match=f"{name} must be a 2-D array of finite"):
        model.transform(X[:1])


@pytest.mark.parametrize("value", [True, 1.0, [1], 0])
def test_a_bad_parameter_is_refused_after_one_that_equals_it(fitted, X, value):
    model = fitted[0].set_params(transform_n_nonzero_coefs=1)
    model.transform(X[:1])
    with pytest.raises(ValueError, match="transform_n_nonzero_coefs must be"):
        model.set_params(transform_n_nonzero_coefs=value).transform(X[:1])


@pytest.mark.parametrize("name", ["transform_alpha", "transform_max_iter"])
def test_an_unused_parameter_is_still_checked(fitted, X, name):
    with pytest.raises(ValueError, match=f"{name} must be"):
        fitted[0].set_params(**{name: -1}).transform(X[:1])


def test_features_are_still_checked(fitted, X):
    model = fitted[0]
    with pytest.raises(ValueError, match="features"):
        model.transform(X[:1, :5])
    model.fit(pd.DataFrame(X).add_prefix("x"))
    with pytest.warns(UserWarning, match="feature names"):
        model.transform(X[:1])


@pytest.mark.parametrize("n_rows", [1, 3, 40])
@pytest.mark.parametrize("algorithm", ["omp", "ormp", "ormp_screened"])
def test_it_gives_the_bits_of_the_usual_way(fitted, X, algorithm, n_rows):
    model = fitted[0].set_params(transform_algorithm=algorithm, positive_code=True)
    assert_array_equal(
        model.transform(X[:n_rows]), model.transform(X[:n_rows].tolist())
    )
