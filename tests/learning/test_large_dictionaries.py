"""Many atoms: the start that is drawn, the pursuits, and the size of the state."""

import numpy as np
import pytest
from measures import energy_left, feed, leaves, recovered
from numpy.testing import assert_allclose, assert_array_equal
from problems import mixtures, random_atoms
from sklearn.datasets import load_digits

from dictsel import ReplacementOMPDictionary
from dictsel._coding.pursuit import OMP
from dictsel._core.coding.tables import method_of
from dictsel._learning import replay
from dictsel._learning.objective import Objective
from dictsel._learning.step import Trainer

K = 240


@pytest.fixture
def X(seed):
    return mixtures(random_atoms(60, 16, seed), 1500, 2, seed=seed)


@pytest.fixture
def model(seed):
    def make(k=K, s=2, **options):
        options = {"random_state": seed} | options
        return ReplacementOMPDictionary(k, n_nonzero_coefs=s, **options)

    return make


def test_atoms_start_near_distinct_rows_and_are_none_of_them(model, X):
    start = model(max_iter=0).fit(X)
    assert_array_equal(start.components_, start.candidates_)
    unit = X / np.linalg.norm(X, axis=1, keepdims=True)
    cosines = (start.components_ @ unit.T).max(axis=1)
    assert 0.95 < cosines.min() and cosines.max() < 0.9999
    assert len(set((start.components_ @ unit.T).argmax(axis=1))) > 0.9 * K


def test_a_drawn_start_keeps_atoms_and_signs_on_any_threads(
    eager_threads, model, X, seed
):
    given = abs(random_atoms(3, 16, seed + 1))
    options = {"dict_init": given, "keep": [2], "positive_dict": True, "max_iter": 4}
    one, two = (model(n_jobs=n, **options).fit(abs(X)) for n in (1, 2))
    assert_array_equal(one.components_, two.components_)
    assert_allclose(one.components_[0], given[2])
    assert one.components_.min() >= 0
    assert one.error_[-1] < one.error_[0]


def test_a_drawn_start_needs_no_more_than_a_row(model, X):
    fitted = model().partial_fit(X[:1])
    assert_allclose(np.linalg.norm(fitted.components_, axis=1), 1)
    assert energy_left(fitted, X[:1], 2) < 1e-10


def test_the_state_is_linear_in_the_atoms(model, X):
    state = leaves(model(max_iter=1).fit(X).__getstate__())
    assert max(np.size(leaf) for leaf in state) == K * 16


def test_the_rows_that_a_stream_holds_are_bounded_in_bytes(monkeypatch, model, X):
    monkeypatch.setattr(replay, "SLAB_ENTRIES", 1000)
    assert 16_000 < feed(model(12), X, 100)._stream.replay.held.rows.nbytes <= 64_000


def test_two_pursuits_train_better_than_one(monkeypatch, model, seed):
    digits = load_digits().data

    def left():
        fits = (model(36, 4).set_params(random_state=40 * seed + i) for i in range(40))
        return sum(energy_left(each.fit(digits[::2]), digits[1::2], 4) for each in fits)

    both = left()
    monkeypatch.setattr(
        Objective, "pursuits", lambda self, k: [OMP.method(self.problem, k)]
    )
    assert both < left()


def test_thousands_of_atoms_learn_through_the_screened_coder(seed, monkeypatch, model):
    methods, run = set(), Trainer.run

    def noting(self, batches, steps, stops=()):
        methods.update(step.method for step in steps)
        return run(self, batches, steps, stops)

    monkeypatch.setattr(Trainer, "run", noting)
    atoms = random_atoms(1024, 64, seed)
    fitted = model(1024).fit(mixtures(atoms, 16_000, 2, seed=seed))
    assert methods == {method_of(True, True, 1024)}
    assert recovered(fitted, atoms) > 0.98
