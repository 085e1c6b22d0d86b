"""Learning within ``fit``."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from measures import energy_left, feed, leaves, on_most_of, recovered
from numpy.testing import assert_allclose, assert_array_equal
from problems import VARIANTS, mixtures, photograph_patches, random_atoms, variant
from sklearn.datasets import load_digits

from dictsel import ReplacementOMPDictionary, sparse_encode
from dictsel._fit import config
from dictsel._samples import Samples


@pytest.fixture
def X(seed):
    return mixtures(random_atoms(24, 16, seed), 1500, 2, seed=seed)


@pytest.fixture
def model(seed):
    def make(k=24, s=2, **options):
        options = {"random_state": seed} | options
        return ReplacementOMPDictionary(k, n_nonzero_coefs=s, **options)

    return make


@pytest.mark.parametrize(
    "k, d, s, n", [(12, 20, 2, 400), (50, 20, 3, 1500), (96, 48, 4, 4000)]
)
def test_planted_atoms_are_recovered(k, d, s, n, seed, model):
    shares, n_steps = [], []
    for trial in range(5 * seed, 5 * seed + 5):
        atoms = random_atoms(k, d, trial)
        fitted = model(k, s, random_state=trial).fit(mixtures(atoms, n, s, 0.02, trial))
        shares.append(recovered(fitted, atoms, 0.95)), n_steps.append(fitted.n_steps_)
    assert np.median(shares) == 1 and np.mean(shares) > 0.98
    assert np.median(n_steps) < 250  # Well short of the longest plan, of 400.


@pytest.mark.parametrize("positive", [False, True])
def test_a_single_atom_is_renewed_without_neighbours(positive, seed, model):
    rng, atoms = np.random.default_rng(seed), random_atoms(1, 16, seed)
    rows = rng.normal(size=(3000, 1)) * atoms + 0.01 * rng.normal(size=(3000, 16))
    assert recovered(model(1, 1, positive_code=positive).fit(rows), atoms) == 1


def rare_atoms(seed):
    rng, atoms = np.random.default_rng(seed), random_atoms(128, 64, seed)
    bids = rng.gumbel(size=(10_000, 128)) - np.log(np.arange(1, 129))
    used = bids >= np.sort(bids, axis=1)[:, [-6]]
    rows = (used * rng.standard_normal(used.shape)) @ atoms
    return atoms, rows + 0.01 * rng.standard_normal(rows.shape)


def test_rare_atoms_are_found(seed, model):
    atoms, rows = rare_atoms(seed)
    fits = (model(128, 6, random_state=3 * seed + i).fit(rows) for i in range(3))
    assert np.mean([recovered(fitted, atoms, 0.95) for fitted in fits]) >= 0.95


def test_an_early_pickle_keeps_no_stream_from_rare_atoms(seed, model):
    (atoms, rows), gains = rare_atoms(seed), []
    for i in range(4 * seed, 4 * seed + 4):
        early = feed(model(128, 6, random_state=i), rows[:2000], 250)
        streams = early, pickle.loads(pickle.dumps(early))
        whole, resumed = (feed(each, rows[2000:], 250) for each in streams)
        gains.append(recovered(resumed, atoms, 0.95) - recovered(whole, atoms, 0.95))
    assert np.mean(gains) > -1 / 128


def test_more_work_is_never_worse(seed, model):
    rows = photograph_patches(8000, seed)

    def error(**options):
        starts = range(3 * seed, 3 * seed + 3)
        fits = (model(64, 4, random_state=i, **options).fit(rows) for i in starts)
        return np.mean([fitted.error_[-1] for fitted in fits])

    short, long = (error(max_iter=n, tol=0, max_no_improvement=None) for n in (2, 40))
    assert long < min(short, 1.01 * error())


def test_plain_updates_gain_little_on_sparse_counts(seed, model):
    rng = np.random.default_rng(seed)
    topics = rng.dirichlet(np.full(300, 0.05), 30)
    rows = rng.poisson(20 * rng.dirichlet(np.full(30, 0.1), 1500) @ topics).astype(
        float
    )
    signs = {"positive_code": True, "positive_dict": True}
    fitted = model(20, 3, random_state=seed, **signs).fit(rows)
    atoms = fitted.components_.copy()
    for _ in range(5):
        W = sparse_encode(
            rows, atoms, algorithm="omp", n_nonzero_coefs=3, positive=True
        )
        for j, w in enumerate(W.T):
            atoms[j] = np.maximum(atoms[j] + w @ (rows - W @ atoms) / (w @ w), 0)
    explained = np.sum(rows**2) - [
        2 * fitted.error_[-1],
        np.sum((rows - W @ atoms) ** 2),
    ]
    assert explained[1] < 1.005 * explained[0]


@pytest.mark.parametrize("name", VARIANTS)
def test_refinement_obeys_each_rule_and_gains_under_it(name, seed):
    case = variant(name, 800, seed=seed)
    losses = [
        case.measure(
            case.estimator(candidates=case.pool(0.5), refine=refine).fit(
                case.X, blocks=case.blocks
            )
        )
        for refine in (False, True)
    ]
    assert losses[1] < 0.8 * losses[0]


@pytest.mark.parametrize("name", [name for name in VARIANTS if name != "groups"])
def test_automatic_candidates_find_the_atoms_under_each_rule(name, seed):
    case = variant(name, 800, seed=seed)
    fitted = case.estimator().fit(case.X, blocks=case.blocks)
    case.measure(fitted)
    assert recovered(fitted, case.atoms, 0.95) == 1


@on_most_of(5)
def test_any_batch_size_is_as_good(model, seed):
    digits = load_digits().data

    def left(**options):
        fitted = model(32, 3, random_state=seed, **options).fit(digits[::2])
        return energy_left(fitted, digits[1::2], 3)

    errors = [left(batch_size=size) for size in (1, 700, 10**6)]
    unrefined = left(refine=False)
    assert max(errors) < min(1.05 * min(errors), 0.9 * unrefined)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
@pytest.mark.parametrize("name", ["plain", "blocks", "average", "missing", "huber"])
def test_scale_does_not_change_the_atoms(name, scale, seed):
    case = variant(name, 600, seed=seed)
    a, b = (
        case.estimator(max_iter=15).fit(case.X * c, blocks=case.blocks)
        for c in (1, scale)
    )
    assert_allclose(a.components_, b.components_, atol=1e-5)
    assert_allclose(a.error_ * scale**2, b.error_, rtol=1e-4)


@pytest.mark.parametrize("name", ["plain", "blocks", "average", "huber"])
def test_threads_do_not_change_the_atoms(name, eager_threads, seed):
    case = variant(name, 600, seed=seed)
    a, b = (
        case.estimator(max_iter=9, n_jobs=n).fit(case.X, blocks=case.blocks)
        for n in (1, 2)
    )
    assert_array_equal(a.components_, b.components_)
    assert_array_equal(a.error_, b.error_)


def test_attributes_describe_the_result(model, X, seed):
    calls = []
    rows = X + mixtures(random_atoms(24, 16, seed), 1500, 1, 0.1, seed + 1)
    fitted = model(callback=calls.append).fit(rows)
    codes = fitted.transform(rows)
    error = np.sum((rows - fitted.inverse_transform(codes)) ** 2) / 2
    assert fitted.error_[-1] == pytest.approx(error)
    assert fitted.error_[-2] == pytest.approx(error, rel=0.1)
    assert_array_equal(fitted.atom_usage_, np.count_nonzero(codes, axis=0))
    n_passes = -(-fitted.n_steps_ * (1500 // 8) // 1500)
    assert fitted.n_iter_ == len(fitted.error_) == len(calls) == n_passes
    assert_allclose(calls[-1]["dictionary"], fitted.components_)


def test_the_schedule_is_followed(model, X):
    endless = model(max_iter=30, tol=0, max_no_improvement=None).fit(X)
    assert (endless.n_iter_, endless.n_steps_) == (30, -(-30 * 1500 // (1500 // 8)))
    assert model(max_no_improvement=None).fit(X).converged_
    assert (
        model(tol=10).fit(X).n_steps_
        < model(tol=10, max_no_improvement=200).fit(X).n_steps_
    )
    none = model(max_iter=0).fit(X)
    assert (none.n_iter_, none.n_steps_) == (0, 0)
    assert_array_equal(none.components_, none.candidates_[none.selected_indices_])


def test_a_large_tol_ends_a_fit_within_its_first_pass(model, seed):
    rows = photograph_patches(20_000, seed)
    quick, start = (
        model(64, 4, **o).fit(rows) for o in ({"tol": 0.7}, {"max_iter": 0})
    )
    assert quick.converged_ and quick.n_iter_ == 1 and quick.n_steps_ <= 30
    assert energy_left(quick, rows, 4) < 0.9 * energy_left(start, rows, 4)


def test_bounding_large_residuals_helps_on_new_rows(model, seed, monkeypatch):
    held_out = photograph_patches(20_000, seed + 100)

    def error():
        trials = range(10 * seed, 10 * seed + 10)
        fits = (model(100, 5).fit(photograph_patches(2000, trial)) for trial in trials)
        return sum(energy_left(fitted, held_out, 5) for fitted in fits)

    bounded = error()
    monkeypatch.setattr(config, "SETTINGS", replace(config.SETTINGS, ample_rows=1e-9))
    assert bounded < 0.995 * error()


def test_a_fit_to_rows_without_noise_converges(model, seed):
    for trial in range(10 * seed, 10 * seed + 10):
        rows = mixtures(
            abs(random_atoms(8, 32, trial)) ** 3, 100, 2, 0, trial, positive=True
        )
        assert model(8, 2, positive_code=True).fit(rows).converged_


def test_atoms_that_fit_exactly_stay(model, seed):
    atoms = np.linalg.qr(random_atoms(8, 8, seed))[0]
    fitted = model(8, candidates=atoms, refine=True).fit(
        mixtures(atoms, 100, 2, 0, seed)
    )
    assert fitted.n_steps_ == 0
    assert_allclose(fitted.components_, atoms[fitted.selected_indices_])


@pytest.mark.parametrize("options", [{}, {"candidates": random_atoms(40, 16)}])
def test_a_fit_holds_no_rows(options, model, X):
    def size(rows):
        state = leaves(model(**options).fit(rows).__getstate__())
        return sum(leaf.size for leaf in state if getattr(leaf, "ndim", 0) == 2)

    assert size(X[:200]) == size(X)


def test_rows_are_fetched_in_few_calls(monkeypatch, model, X):
    calls, take = [], Samples.take
    monkeypatch.setattr(Samples, "take", lambda *args: calls.append(1) or take(*args))
    fitted = model(max_iter=30, tol=0, max_no_improvement=None).fit(
        np.asfortranarray(X)
    )
    assert len(calls) <= fitted.n_steps_ / 10 + 4
