"""Selection among similar candidates is right without an option."""

import pickle

import numpy as np
import pandas as pd
import pytest
from measures import energy_left, feed, leaves
from numpy.testing import assert_allclose, assert_array_equal
from problems import blends, mixtures, random_atoms, spectra

from dictsel import (
    ReplacementGreedyDictionary,
    ReplacementOMPDictionary,
    SparseCoder,
    sparse_encode,
)
from dictsel._exchange import search
from dictsel.constraints import MatroidSparsity


def curves(seed, spread=1.0):
    library = 20 + spread * np.random.default_rng(seed).standard_normal(
        (200, 60)
    ).cumsum(axis=1)
    return library, blends(library[:5], 300, 3, 0.01 * spread, seed)


def model(library, k=5, s=3, **options):
    return ReplacementOMPDictionary(k, n_nonzero_coefs=s, candidates=library, **options)


def loss(fitted, X):
    return np.sum((X - fitted.inverse_transform(fitted.transform(X))) ** 2) / 2


@pytest.mark.parametrize(
    "options", [{}, {"positive_code": True}, {"sum_to_one": True}], ids=str
)
def test_the_curves_are_found_and_transform_reaches_the_error(options, seed):
    library, X = curves(seed)
    fitted = model(library, **options).fit(X)
    assert sorted(fitted.selected_indices_) == list(range(5))
    assert (
        fitted.transform_algorithm_
        == fitted.prepare()._state["algorithm"]
        == "ormp_swap"
    )
    assert loss(fitted, X) == pytest.approx(fitted.error_[-1], rel=0.05)
    assert_allclose(fitted.transform(X[:1]), fitted.transform(X)[:1], atol=1e-9)


def test_nothing_is_added_to_the_papers_methods_or_among_distinct_atoms(seed):
    library, X = curves(seed)
    greedy = ReplacementGreedyDictionary(5, n_nonzero_coefs=3, candidates=library)
    for literal in greedy, model(library, smoothness="coherence"):
        assert len(literal.fit(X).error_) == 5
    pool = random_atoms(40, 60, seed)
    fitted = model(pool).fit(mixtures(pool[:5], 300, 3, seed=seed))
    assert (len(fitted.error_), fitted.transform_algorithm_) == (5, "omp")
    assert ReplacementOMPDictionary(5, max_iter=3).fit(X).transform_algorithm_ == "omp"


def test_the_algorithm_follows_later_settings(seed):
    library, X = curves(seed)
    fitted = model(library).fit(X)
    assert fitted.set_params(loss="huber").transform_algorithm_ == "omp"
    assert fitted.set_params(transform_algorithm="ormp").transform_algorithm_ == "ormp"
    with pytest.raises(ValueError, match="transform_algorithm"):
        SparseCoder(library, transform_algorithm="auto").transform(X)


@pytest.mark.parametrize("exchange", [False, "auto"])
@pytest.mark.parametrize(("value", "spread"), [(-9999, 1), (0, 0.1)])
def test_a_far_candidate_changes_no_fractions(value, spread, exchange, seed):
    library, X = curves(seed, spread)
    plain, beside = (
        model(pool, sum_to_one=True, exchange=exchange).fit(X)
        for pool in (library, np.vstack([library, np.full(60, value)]))
    )
    assert beside.error_[-1] < 1.05 * plain.error_[-1]
    assert not exchange or sorted(beside.selected_indices_) == list(range(5))


@pytest.mark.parametrize("sparse_output", [False, True])
def test_a_row_of_nan_has_no_fractions(sparse_output, seed):
    library, X = curves(seed)
    holed = np.vstack([np.full(60, np.nan), X])
    fitted = model(
        library[:5], sum_to_one=True, allow_missing=True, sparse_output=sparse_output
    )
    assert abs(fitted.fit_transform(holed)[0]).sum() == 0
    usage = fitted.atom_usage_.sum()
    assert usage == fitted.fit(X).atom_usage_.sum()


def test_fractions_may_use_all_atoms_by_default():
    row, atoms = [[0.5, 0.3, 0.2, 0, 0, 0]], np.eye(6)[:3]
    assert_allclose(SparseCoder(atoms, sum_to_one=True).transform(row), [row[0][:3]])
    assert_allclose(
        sparse_encode(row, atoms, algorithm="omp", sum_to_one=True), [row[0][:3]]
    )


def test_fractions_are_named_in_mid_stream_and_score_a_zero_row(seed):
    library, X = curves(seed)
    fitted = model(library, sum_to_one=True).partial_fit(X)
    assert np.isfinite(fitted.score(np.vstack([X, np.zeros(60)])))
    with pytest.raises(ValueError, match="sum_to_one changed"):
        fitted.set_params(sum_to_one=False).partial_fit(X)


def test_pure_rows_are_found_among_their_mixtures(seed):
    sources = spectra(5, seed)
    X = np.vstack([sources, blends(sources, 400, 5, 0, seed)])
    fitted = model("data", s=5, positive_code=True, exchange=True).fit(X)
    assert sorted(fitted.selected_indices_) == list(range(5))
    assert fitted.error_[-1] < 1e-12 * np.sum(X**2)


def test_the_pool_follows_the_weights(seed):
    light, heavy = np.split(random_atoms(8, 32, seed), 2)
    X = np.vstack(
        [mixtures(light, 3000, 1, seed=seed), mixtures(heavy, 20, 1, seed=seed)]
    )
    fitted = model("data", 8, 1, max_candidates=200, random_state=seed)
    fitted.fit(X, sample_weight=np.repeat([1, 1e4], [3000, 20]))
    assert energy_left(fitted, X[3000:], 1) < 0.01


def test_exchange_is_refused_before_the_rounds(monkeypatch):
    library, X = curves(0)
    monkeypatch.setattr(search, "scratch_bytes", lambda _: 1e18)
    calls = []
    with pytest.raises(MemoryError, match="exchange=False"):
        model(library, exchange=True, callback=calls.append).fit(X)
    assert not calls


def test_a_stream_reflects_every_row_and_its_pickle_holds_none(seed):
    pool = random_atoms(40, 32, seed)
    old, new = (
        mixtures(pool[:4], 9000, 2, seed=seed),
        5 * mixtures(pool[4:8], 500, 2, seed=seed),
    )
    fitted = feed(model(pool, 8, 2), old[:1000], 100)
    sizes = [len(leaf) for leaf in leaves(fitted.__getstate__()) if np.ndim(leaf) == 2]
    assert max(sizes) == len(pool)
    fitted = feed(pickle.loads(pickle.dumps(fitted)), old[1000:], 500).partial_fit(new)
    assert_array_equal(np.sort(fitted.selected_indices_), np.arange(8))


def test_exchange_that_moves_no_atom_adds_no_pass(seed):
    sources, seen = spectra(12, seed), []
    X = blends(sources, 300, 3, 1e-3, seed)
    fitted = model(sources, 12, callback=seen.append).fit(X)
    assert len(fitted.error_) == len(seen) == 12
    assert fitted.error_[-1] <= loss(fitted, X) * (1 + 1e-9)
    assert fitted.error_[-1] < model(sources, 12, exchange=False).fit(X).error_[-1]


def test_a_series_of_caps_is_matched_to_numbered_groups():
    caps = pd.Series([1, 2], index=[1, 0])
    constraint = MatroidSparsity([0, 0, 1, 1], caps)
    assert constraint.is_feasible([[0, 1]], 2)
    assert not constraint.is_feasible([[2, 3]], 2)
