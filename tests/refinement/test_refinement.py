"""The learning kernels, the sampler, and refinement within ``fit``."""

import numpy as np
import pytest
from measures import energy_left, leaves, recovered
from numpy.testing import assert_allclose, assert_array_equal
from problems import VARIANTS, codes_of, mixtures, random_atoms, variant
from sklearn.datasets import load_digits

from dictsel import ReplacementOMPDictionary
from dictsel._couplings.rows import Free
from dictsel._problem import Problem
from dictsel._refinement import recycling
from dictsel._refinement.sampling import Sampler
from dictsel._samples import Samples

ATOMS = random_atoms(24, 16)
X = mixtures(ATOMS, 1500, 2)


def model(k=24, s=2, **options):
    return ReplacementOMPDictionary(
        k, n_nonzero_coefs=s, **{"random_state": 0, **options}
    )


@pytest.mark.parametrize("shuffle", [False, True])
def test_batches_estimate_the_second_moments(shuffle):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(900, 3)) * rng.lognormal(size=(900, 1)) * [1, 5, 25]
    source = Samples(rows)
    sampler = Sampler(source.take, source.norms(), Problem(1, Free()), rng)
    batches = sampler.batches(100, 3, shuffle)
    moments = [
        b.factor * np.sum(b.rows**2, axis=0)
        for _, b in zip(range(450), batches, strict=False)
    ]
    assert_allclose(np.mean(moments, axis=0), np.sum(rows**2, axis=0), rtol=0.02)


def test_an_atom_that_stands_for_two_is_split():
    atoms, (u, v) = np.eye(16)[:3], np.eye(16)[[0, 7]]
    pair = np.array([u + v, u - v]) / np.sqrt(2)
    rows = np.tile(pair, (10, 1))
    codes, left = codes_of(rows[:, :3], 1, np.float64), rows - rows[:, :1] * u
    new, gains = recycling.challengers(
        atoms, codes, np.arange(20), left, np.zeros(20), (False, False)
    )
    assert gains.max() == pytest.approx(9 * 0.5)
    assert np.abs(pair @ new[gains.argmax()]).max() == pytest.approx(1)
    lost, won = recycling.trades(
        recycling.nearest(atoms, False), np.array([10.0, 1, 50]), new, gains, 0
    )
    assert lost == [1] and gains[won[0]] == gains.max()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "k, d, s, n", [(12, 20, 2, 400), (50, 20, 3, 1500), (96, 48, 4, 4000)]
)
def test_planted_atoms_are_recovered(k, d, s, n, seed):
    atoms = random_atoms(k, d, seed)
    fitted = model(k, s).fit(mixtures(atoms, n, s, 0.02, seed))
    assert recovered(fitted, atoms, 0.95) == 1
    assert fitted.n_steps_ < 200


@pytest.mark.parametrize("name", VARIANTS)
def test_refinement_obeys_each_rule_and_gains_under_it(name):
    case = variant(name, 800)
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
def test_automatic_candidates_find_the_atoms_under_each_rule(name):
    case = variant(name, 800)
    fitted = case.estimator().fit(case.X, blocks=case.blocks)
    case.measure(fitted)
    assert recovered(fitted, case.atoms, 0.95) == 1


def test_any_batch_size_is_as_good():
    digits = load_digits().data
    errors = [
        energy_left(model(32, 3, batch_size=size).fit(digits[::2]), digits[1::2], 3)
        for size in (1, 700, 10**6)
    ]
    unrefined = energy_left(
        model(32, 3, refine=False).fit(digits[::2]), digits[1::2], 3
    )
    assert max(errors) < min(1.05 * min(errors), 0.9 * unrefined)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
@pytest.mark.parametrize("name", ["plain", "blocks", "average", "missing", "huber"])
def test_scale_does_not_change_the_atoms(name, scale):
    case = variant(name, 600)
    a, b = (
        case.estimator(max_iter=15).fit(case.X * c, blocks=case.blocks)
        for c in (1, scale)
    )
    assert_allclose(a.components_, b.components_, atol=1e-5)
    assert_allclose(a.error_ * scale**2, b.error_, rtol=1e-4)


@pytest.mark.parametrize("name", ["plain", "blocks", "average", "huber"])
def test_threads_do_not_change_the_atoms(name, eager_threads):
    case = variant(name, 600)
    a, b = (
        case.estimator(max_iter=9, n_jobs=n).fit(case.X, blocks=case.blocks)
        for n in (1, 2)
    )
    assert_array_equal(a.components_, b.components_)
    assert_array_equal(a.error_, b.error_)


def test_attributes_describe_the_result():
    calls = []
    fitted = model(callback=calls.append).fit(X + mixtures(ATOMS, 1500, 1, 0.1, seed=1))
    rows = X + mixtures(ATOMS, 1500, 1, 0.1, seed=1)
    codes = fitted.transform(rows)
    error = np.sum((rows - fitted.inverse_transform(codes)) ** 2) / 2
    assert fitted.error_[-1] == pytest.approx(error)
    assert fitted.error_[-2] == pytest.approx(error, rel=0.1)
    assert_array_equal(fitted.atom_usage_, np.count_nonzero(codes, axis=0))
    n_passes = -(-fitted.n_steps_ // 3)
    assert 24 + fitted.n_iter_ == len(fitted.error_) == len(calls) == 24 + n_passes
    assert_allclose(calls[-1]["dictionary"], fitted.components_)


def test_the_schedule_is_followed():
    endless = model(max_iter=30, tol=0, max_no_improvement=None).fit(X)
    assert (endless.n_iter_, endless.n_steps_) == (30, 3 * 30)
    assert model(max_no_improvement=None).fit(X).n_steps_ < 90
    assert model(tol=10, max_no_improvement=1).fit(X).n_steps_ < model().fit(X).n_steps_
    none = model(max_iter=0).fit(X)
    assert (none.n_iter_, none.n_steps_) == (0, 0)
    assert_array_equal(none.components_, none.candidates_[none.selected_indices_])


def test_atoms_that_fit_exactly_stay():
    atoms = np.linalg.qr(random_atoms(8, 8))[0]
    fitted = model(8, candidates=atoms, refine=True).fit(mixtures(atoms, 100, 2, 0))
    assert fitted.n_steps_ == 0
    assert_allclose(fitted.components_, atoms[fitted.selected_indices_])


@pytest.mark.parametrize("options", [{}, {"candidates": random_atoms(40, 16)}])
def test_a_fit_holds_no_rows(options):
    def size(rows):
        state = leaves(model(**options).fit(rows).__getstate__())
        return sum(leaf.size for leaf in state if getattr(leaf, "ndim", 0) == 2)

    assert size(X[:200]) == size(X)


def test_rows_are_fetched_in_few_calls(monkeypatch):
    calls, take = [], Samples.take
    monkeypatch.setattr(Samples, "take", lambda *args: calls.append(1) or take(*args))
    assert model(max_iter=30, tol=0, max_no_improvement=None).fit(X).n_steps_ == 90
    assert len(calls) <= 6
