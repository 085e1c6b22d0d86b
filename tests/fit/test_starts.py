"""Learning goes on from the atoms that it is given, however they are given."""

import pickle

import numpy as np
import pytest
from measures import energy_left, feed
from numpy.testing import assert_allclose, assert_array_equal
from problems import mixtures, random_atoms

from dictsel import (
    DictionaryLearning,
    MiniBatchDictionaryLearning,
    ReplacementOMPDictionary,
)

NAMESAKES = [DictionaryLearning, MiniBatchDictionaryLearning]


@pytest.fixture
def atoms(seed):
    return random_atoms(12, 24, seed)


@pytest.fixture
def X(atoms, seed):
    return mixtures(atoms, 3000, 2, seed=seed)


@pytest.fixture
def learner(seed):
    def make(k=12, **options):
        return ReplacementOMPDictionary(
            k, n_nonzero_coefs=2, random_state=seed, **options
        )

    return make


def cosines(model, atoms):
    return np.sum(model.components_ * atoms, axis=1)


def test_a_warm_start_goes_on_and_grows(learner, X):
    model = learner(6, warm_start=True).fit(X)
    small, before = model.components_, energy_left(model, X, 2)
    assert_allclose(model.set_params(max_iter=0).fit(X).components_, small)
    assert_allclose(model.set_params(n_components=12).fit(X).components_[:6], small)
    assert energy_left(model.set_params(max_iter=1000).fit(X), X, 2) < 0.5 * before
    with pytest.raises(ValueError, match="warm_start.*12 atoms to n_components=3"):
        model.set_params(n_components=3).fit(X)
    assert len(model.set_params(warm_start=False).fit(X).components_) == 3


def test_a_warm_start_keeps_what_was_kept(learner, X):
    given = random_atoms(3, 24, seed=99)
    model = learner(dict_init=given, keep=[2], warm_start=True, max_iter=3)
    assert_allclose(model.fit(X).fit(X).components_[0], given[2])


@pytest.mark.parametrize(
    "options", [{"candidates": "data"}, {"refine": False}, {"min_gain": 1e-9}], ids=str
)
def test_a_warm_start_is_refused_where_atoms_are_selected(learner, X, options):
    with pytest.raises(ValueError, match="warm_start=True does not go with"):
        learner(warm_start=True, **options).fit(X[:100])


@pytest.mark.parametrize("way", ["assigned", "in place", "pickled"])
@pytest.mark.parametrize("n_seen", [40, 1500])
def test_a_stream_goes_on_from_edited_atoms(learner, X, atoms, n_seen, way):
    model, edited = feed(learner(), X[:n_seen], 250), -atoms[::-1]
    if way == "in place":
        model.components_[:] = edited
    else:
        model.components_ = 3 * edited
    if way == "pickled":
        model = pickle.loads(pickle.dumps(model))
    assert cosines(model.partial_fit(X[:5]), edited).min() > 0.99
    assert cosines(feed(model, X, 250), edited).min() > 0.99


def test_a_stream_starts_from_atoms_that_were_set_by_hand(learner, X, atoms):
    model = learner()
    model.components_ = atoms.copy()
    assert cosines(feed(model, X, 100), atoms).min() > 0.99


def test_edits_that_cannot_count_are_refused(learner, X, atoms):
    for options in {"candidates": atoms}, {"dict_init": atoms, "keep": [0]}:
        model = learner(**options).partial_fit(X[:600])
        model.components_[0] *= -1
        with pytest.raises(ValueError, match="components_ was changed"):
            model.partial_fit(X[:600])


@pytest.mark.parametrize("kind", [*NAMESAKES, ReplacementOMPDictionary])
def test_a_short_dict_init_gives_the_first_atoms(kind, X, atoms):
    found = kind(3, dict_init=atoms[:2], max_iter=0).fit(X).components_
    assert_allclose(found[:2], atoms[:2])
    assert np.linalg.norm(found[2]) == pytest.approx(1)


@pytest.mark.parametrize("kind", NAMESAKES)
def test_atoms_that_never_moved_keep_their_norms(kind, X, atoms):
    model = kind(12, dict_init=atoms / 2, max_iter=0).fit(X)
    assert_array_equal(model.components_, atoms / 2)


@pytest.mark.parametrize("kind", NAMESAKES)
def test_no_transform_parameter_changes_the_atoms(kind, X, seed):
    one, five = (
        kind(
            8, alpha=0.1, max_iter=3, transform_n_nonzero_coefs=s, random_state=seed
        ).fit(X)
        for s in (1, 5)
    )
    assert_array_equal(one.components_, five.components_)


def test_dictionary_learning_repeats_without_a_seed(X):
    first, second = (
        DictionaryLearning(8, alpha=0.1, max_iter=3).fit(X) for _ in range(2)
    )
    assert_array_equal(first.components_, second.components_)


def test_the_minibatch_class_can_forget(X, seed):
    options = {"alpha": 0.1, "forgetting": 0.998, "random_state": seed}
    ours, same, plain = (
        feed(model, X, 500).components_
        for model in (
            MiniBatchDictionaryLearning(12, **options),
            ReplacementOMPDictionary(12, **options),
            MiniBatchDictionaryLearning(12, **options | {"forgetting": 1}),
        )
    )
    assert_array_equal(ours, same)
    assert not np.array_equal(ours, plain)
