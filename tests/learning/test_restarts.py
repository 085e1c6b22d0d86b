"""The principal axes and the purest rows take over where the steps end in a poor minimum."""

import pickle
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
from measures import energy_left, feed, on_most_of
from numpy.testing import assert_allclose, assert_array_equal
from problems import random_atoms

from dictsel import ReplacementOMPDictionary, sparse_encode
from dictsel._fit import config
from dictsel._learning import restarts

TIMES = np.linspace(0, 1, 48)


def model(k, s, seed=0, **options):
    return ReplacementOMPDictionary(k, n_nonzero_coefs=s, random_state=seed, **options)


def fractions_of(sources, n_rows, s, noise, seed):
    rng = np.random.default_rng(seed)
    supports = rng.random((n_rows, len(sources))).argsort(axis=1)[:, :s]
    rows = np.einsum("ts,tsd->td", rng.dirichlet(np.ones(s), n_rows), sources[supports])
    return rows + noise * rng.standard_normal(rows.shape)


def decays(seed):
    sources = np.exp(-TIMES / np.geomspace(0.01, 1, 100)[:, None])
    return fractions_of(sources, 1200, 4, 0.0025, seed)


def similar_sources(seed):
    """Give 8 positive spectra, with cosines of about 0.95."""
    return 1 + 1.5 * random_atoms(8, 48, seed)


def worst_angle(fitted, sources):
    cosines = abs(fitted.components_ @ sources.T) / np.linalg.norm(sources, axis=1)
    return np.degrees(np.arccos(cosines.max(axis=0).clip(max=1))).max()


@on_most_of(5)
def test_rows_of_low_rank_are_fitted_as_well_as_by_their_axes(seed, monkeypatch):
    X, held_out = decays(seed), decays(seed + 10)
    axes = np.linalg.svd(X, full_matrices=False)[2][:16]
    codes = sparse_encode(held_out, axes, algorithm="omp", n_nonzero_coefs=8)
    by_axes = np.sum((held_out - codes @ axes) ** 2) / np.sum(held_out**2)
    assert energy_left(model(16, 8, seed).fit(X), held_out, 8) < 1.01 * by_axes
    with monkeypatch.context() as patch:
        patch.setattr(config, "SETTINGS", replace(config.SETTINGS, low_rank=0))
        assert energy_left(model(16, 8, seed).fit(X), held_out, 8) > 1.02 * by_axes


@pytest.mark.parametrize("positive", [False, True])
def test_the_sources_of_mixtures_are_found(seed, positive):
    X = fractions_of(sources := similar_sources(seed), 600, 3, 0.002, seed)
    signs = {"positive_code": positive, "positive_dict": positive}
    fitted = model(8, 3, seed, **signs).fit(X)
    assert worst_angle(fitted, sources) < 3
    assert not positive or fitted.components_.min() >= 0


@pytest.mark.parametrize("positive", [False, True])
def test_a_restart_never_costs_the_default_transform(seed, positive, monkeypatch):
    X = fractions_of(similar_sources(seed), 600, 3, 0.002, seed)
    signs = {"positive_code": positive, "positive_dict": positive}
    fitted = pickle.loads(pickle.dumps(model(8, 3, seed, **signs).fit(X)))
    monkeypatch.setattr(config, "SETTINGS", replace(config.SETTINGS, low_rank=0))
    plain = model(8, 3, seed, **signs).fit(X)
    assert (fitted.transform_algorithm_, plain.transform_algorithm_) == ("ormp", "omp")
    assert fitted.error_[-1] < plain.error_[-1]
    for each in fitted, deepcopy(fitted).partial_fit(X):
        left = X - each.inverse_transform(each.transform(X))
        assert each.transform_algorithm_ == "ormp"
        assert each.error_[-1] == pytest.approx(np.sum(left**2) / 2)


def test_the_attributes_and_a_stream_follow_the_restart(seed):
    X, calls = decays(seed), []
    fitted = model(16, 8, seed, callback=calls.append).fit(X)
    atoms, codes = fitted.components_, fitted.transform(X)
    assert fitted.loss_curve_[-1] < fitted.loss_curve_[1:-1].min()
    assert fitted.error_[-1] == pytest.approx(np.sum((X - codes @ atoms) ** 2) / 2)
    assert_array_equal(fitted.atom_usage_, np.count_nonzero(codes, axis=0))
    assert len(calls) == len(fitted.error_)
    assert_allclose(calls[-1]["dictionary"], atoms)
    after = fitted.partial_fit(decays(seed + 1)[:300]).components_
    assert np.einsum("ij,ij->i", after, atoms)[:5].min() > 0.99


@pytest.mark.parametrize(
    "options",
    [
        {"dict_init": decays(99)[:3]},
        {"dict_init": decays(99)[:16]},
        {"candidates": decays(99)[:40], "refine": True},
        {"max_iter": 3},
        {"positive_dict": True},
    ],
)
def test_axes_replace_no_atoms_that_the_user_has_given_or_limited(options, seed):
    atoms = model(16, 8, seed, **options).fit(decays(seed)).components_
    assert abs(atoms @ atoms.T - np.eye(16)).max() > 0.1


@pytest.mark.parametrize("cut", [None, 30, 600])
def test_a_stream_finds_the_sources_too_wherever_it_is_pickled(cut, seed):
    X = fractions_of(sources := similar_sources(seed), 17_000, 3, 0.002, seed)
    fitted = model(8, 3, seed)
    if cut:
        fitted = pickle.loads(pickle.dumps(fitted.partial_fit(X[:cut])))
    feed(fitted, X[cut:], 1000)
    assert worst_angle(fitted, sources) < 3
    assert fitted.transform_algorithm_ == "ormp"


def test_a_pickle_that_restarts_codes_as_before_until_its_next_call(seed):
    X = fractions_of(similar_sources(seed), 700, 3, 0.002, seed)
    fitted = model(8, 3, seed).partial_fit(X[:600])
    loaded = pickle.loads(pickle.dumps(fitted))
    assert_array_equal(loaded.transform(X), fitted.transform(X))
    assert loaded.partial_fit(X[600:]).transform_algorithm_ == "ormp"
    assert fitted.partial_fit(X[600:]).transform_algorithm_ == "omp"


@pytest.mark.parametrize(
    "options",
    [{"dict_init": decays(99)[:3]}, {"candidates": decays(99)[:40], "refine": True}],
)
def test_a_stream_restarts_from_no_atoms_that_the_user_has_given(options, seed):
    X = decays(seed)
    for given in {}, options:
        fitted = model(16, 8, seed, **given).partial_fit(X[:600])
        fitted = pickle.loads(pickle.dumps(fitted)).partial_fit(X[600:])
        assert fitted.transform_algorithm_ == ("omp" if given else "ormp")


def test_a_restart_keeps_what_only_the_rows_that_are_gone_needed(seed):
    lone = random_atoms(1, 48, seed + 1)
    early = np.random.default_rng(seed).uniform(3, 9, (300, 1)) * lone
    X = decays(seed)
    fitted = model(16, 8, seed).fit(np.vstack([early, X[:200]]))
    feed(fitted, X[200:], 100)
    assert energy_left(fitted, early, 8) < 1e-3


def test_the_purest_rows_are_the_corners_and_no_more_than_the_rank(seed):
    sources = similar_sources(seed)
    rows = np.vstack([fractions_of(sources, 100, 3, 0, seed), sources])
    assert sorted(restarts.purest(rows, 12)) == list(range(100, 108))
