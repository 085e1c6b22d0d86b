"""The default rule ranks the atoms of a large dictionary by short codes."""

import numpy as np
import pytest
from measures import energy_left, feed
from numpy.testing import assert_allclose, assert_array_equal
from problems import mixtures, random_atoms

from dictsel import SparseDictionarySelection
from dictsel._selection.methods import default

K, S = 160, 10


@pytest.fixture(autouse=True)
def small_is_large(monkeypatch):
    monkeypatch.setattr(default, "MANY_ATOMS", K)


@pytest.fixture
def pool(seed):
    return random_atoms(300, 160, seed)


@pytest.fixture
def X(pool, seed):
    return mixtures(pool[:K], 1000, S, seed=seed)


@pytest.fixture
def model(pool):
    return lambda k=K, s=S, **options: SparseDictionarySelection(
        k, n_nonzero_coefs=s, candidates=pool, **options
    )


@pytest.mark.parametrize("positive", [False, True])
def test_the_rounds_use_short_codes_and_the_report_whole_ones(model, X, positive):
    fitted = model(positive_code=positive).fit(X)
    short = model(s=default.SHORT_CODE, positive_code=positive).fit(X)
    assert_array_equal(fitted.selected_indices_, short.selected_indices_)
    codes = fitted.transform(X)
    assert_allclose(
        fitted.error_[-1], np.sum((X - codes @ fitted.components_) ** 2) / 2
    )
    assert_array_equal(fitted.atom_usage_, np.count_nonzero(codes, axis=0))
    assert (np.diff(fitted.error_) <= 0).all()


@pytest.mark.parametrize("options", [{}, {"exchange": True}])
def test_planted_atoms_are_still_found(model, X, options):
    fitted = model(**options).fit(X)
    assert sorted(fitted.selected_indices_) == list(range(K))
    assert fitted.atom_usage_.sum() == S * len(X)


def test_a_stream_does_the_same(model, X):
    streamed = feed(model(), X, 500)
    assert streamed.atom_usage_.sum() == S * 500
    assert energy_left(streamed, X, S) < 1.1 * energy_left(model().fit(X), X, S)


@pytest.mark.parametrize(
    "options", [{"min_gain": 1e-9}, {"smoothness": 1.0}, {"k": K - 1}]
)
def test_others_rank_by_whole_codes(model, X, options, monkeypatch):
    errors = model(**options).fit(X).error_
    monkeypatch.setattr(default, "MANY_ATOMS", 10**6)
    assert_array_equal(errors, model(**options).fit(X).error_)
