"""The fit that a young stream makes to the rows that it holds."""

import pickle
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from measures import feed, recovered
from numpy.testing import assert_allclose, assert_array_equal
from problems import mixtures, photograph_patches, random_atoms

from dictsel import ReplacementOMPDictionary
from dictsel._learning import relearning, replay
from dictsel._learning.batches import Source
from dictsel._learning.descent import descend
from dictsel._learning.step import Learnt, Trainer
from dictsel._learning.stop import Judge
from dictsel._samples import Samples
from dictsel._utils.rows import row_norms
from dictsel.metrics import match_atoms


def model(seed, k=12, s=2, **options):
    return ReplacementOMPDictionary(k, n_nonzero_coefs=s, random_state=seed, **options)


@pytest.fixture
def fitted_rows(monkeypatch):
    """The number of rows in each such fit."""
    counts = []

    def noting(learnt, source, *others):
        counts.append(source.n_rows)
        return relearning.relearnt(learnt, source, *others)

    monkeypatch.setattr(replay, "relearnt", noting)
    return counts


@pytest.fixture
def heats(monkeypatch):
    """The heat at which each such fit begins."""
    heats = []

    def noting(trainer, schedule):
        heats.append(trainer.heat)
        return descend(trainer, schedule)

    monkeypatch.setattr(relearning, "descend", noting)
    return heats


@pytest.mark.parametrize(
    ("forgetting", "expected"),
    [(1, [16_000]), (0.9999, [])],
    ids=["plain", "forgetful"],
)
def test_a_stream_fits_only_its_first_full_buffer(
    forgetting, expected, fitted_rows, seed
):
    atoms = random_atoms(12, 16, seed)
    X = mixtures(atoms, 50_000, 2, 0.01, seed)
    fitted = feed(model(seed, forgetting=forgetting), X, 500)
    pickle.dumps(fitted)
    assert fitted_rows == expected
    assert recovered(fitted, atoms) == 1


def test_after_a_fit_a_stream_is_young_once_it_has_two_fifths_of_the_rows(
    fitted_rows, seed
):
    X = mixtures(random_atoms(12, 16, seed), 5100, 2, 0.01, seed)
    fitted = feed(model(seed).fit(X[:3000]), X[3000:4900], 100)
    pickle.dumps(fitted)
    assert fitted_rows == []
    pickle.dumps(fitted.partial_fit(X[4900:]))
    assert fitted_rows == [2100]


@pytest.mark.parametrize("pickle_rows", [False, True])
def test_only_a_stream_that_lost_rows_fits_them_as_they_grow(
    pickle_rows, fitted_rows, seed
):
    X = mixtures(random_atoms(12, 16, seed), 60_000, 2, 0.1, seed)
    fitted = model(seed, pickle_rows=pickle_rows).partial_fit(X[:1000])
    fitted = pickle.loads(pickle.dumps(fitted))
    fitted_rows.clear()
    feed(fitted, X[1000:20_000], 500)
    assert fitted_rows[-1] == 16_000
    assert len(fitted_rows) == 1 if pickle_rows else 3 <= len(fitted_rows) <= 20
    # Once it has thinned its rows it makes no more, and a pickle of them knows that.
    fitted_rows.clear()
    feed(pickle.loads(pickle.dumps(fitted.set_params(pickle_rows=True))), X, 500)
    assert fitted_rows == []


@pytest.mark.parametrize(("n_rows", "heat"), [(100, 1), (192, 1), (960, 0.2)])
@pytest.mark.parametrize("given", [False, True])
def test_more_rows_get_less_heat_and_given_atoms_none(given, n_rows, heat, heats, seed):
    atoms = random_atoms(12, 16, seed)
    fitted = model(seed, dict_init=atoms if given else None)
    pickle.dumps(fitted.partial_fit(mixtures(atoms, n_rows, 2, 0.1, seed)))
    assert_allclose(heats, [0 if given else heat])


def test_rows_that_are_gone_lower_the_heat_too(heats, seed):
    X = mixtures(random_atoms(12, 16, seed), 960, 2, 0.1, seed)
    model(seed).fit(X[:480]).partial_fit(X[480:])
    assert_allclose(heats, [0.2])


def test_a_heated_stream_gains_while_it_cools_though_it_began_lower(seed):
    X, gains = mixtures(random_atoms(24, 32, seed), 4000, 4, 0.01, seed), []
    fitted = model(seed, 24, 4).fit(X)
    objective = fitted._config(X.shape).objective()
    source = Source(Samples(X), row_norms(X), objective, np.random.default_rng(seed))
    for heat in 0.0, 1.0:
        judge = Judge(
            Trainer(replace(fitted._learnt, heat=heat), source, objective), 256, 256
        )
        judge.curve += [20 * judge.curve[0], 10 * judge.curve[0]]
        gains.append(judge.gained(0.03))
    assert gains == [False, True]


def test_threads_change_no_bit_of_a_resumed_stream(seed):
    X = photograph_patches(4000, seed)
    one, two = (
        model(seed, 128, 6, n_jobs=n_jobs).fit(X[:2000]).partial_fit(X[2000:])
        for n_jobs in (1, 2)
    )
    assert_array_equal(one.components_, two.components_)


def test_ever_louder_rows_call_for_no_more_fits(fitted_rows, seed):
    X = mixtures(random_atoms(12, 16, seed), 4000, 2, 0.1, seed)
    X *= np.exp(np.arange(4000) / 200)[:, None]
    feed(model(seed).fit(X[:200]), X[200:], 20)
    assert len(fitted_rows) > 2
    assert all(later >= 1.25 * earlier for earlier, later in pairwise(fitted_rows))


def test_a_resumed_stream_has_its_atoms_where_they_are_most_alike(seed):
    original = feed(model(seed, 64, 4), photograph_patches(4000, seed), 500)
    old, new = original._learnt, pickle.loads(pickle.dumps(original))._learnt
    assert abs(old.result - new.result).max() > 0.01
    cosines = np.sum(old.result * new.result, axis=1)
    assert cosines.min() >= 0
    assert cosines.sum() == pytest.approx(match_atoms(old.result, new.result)[2].sum())
    # The fit's own steps age no atom. Each is as old as the steps on the stream's rows.
    assert_allclose(new.ages, np.maximum(old.ages, 2 * 4000 / 256))


@pytest.mark.parametrize("positive", [False, True])
def test_pairing_undoes_a_shuffle_of_the_free_atoms(positive, seed):
    rng = np.random.default_rng(seed)
    objective = model(seed, positive_code=positive)._config((100, 16)).objective()
    atoms, ages = [random_atoms(12, 16, seed + i) for i in range(3)], np.zeros(12)
    old = Learnt(*atoms, ages, *rng.random((2, 12)), 0.0)
    order = np.append([0, 1], 2 + rng.permutation(10))
    signs = np.append([1, 1], rng.choice([1] if positive else [-1, 1], 10))[:, None]
    new = Learnt(
        *(signs * each[order] for each in (old.atoms, old.average, old.anchors)),
        *(each[order] for each in (old.ages, old.masses, old.pasts)),
        0.0,
    )
    paired = relearning.in_places_of(old, new, replace(objective, n_kept=2))
    for name, value in vars(old).items():
        assert_allclose(getattr(paired, name), value)


def test_pairing_flips_no_atom_of_a_non_negative_code_and_moves_no_kept_one(seed):
    objective = model(seed, positive_code=True)._config((100, 16)).objective()
    old, new = Learnt.at(np.eye(3), 0), Learnt.at(np.eye(3)[[1, 0, 2]] * [1, 1, -1], 0)
    paired = relearning.in_places_of(old, new, replace(objective, n_kept=2))
    assert_array_equal(paired.atoms, new.atoms)
