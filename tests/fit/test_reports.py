"""A fit says what it did, and stops when a callback asks."""

import warnings

import numpy as np
import pytest
from measures import feed
from numpy.testing import assert_allclose, assert_array_equal
from problems import mixtures, random_atoms
from sklearn.exceptions import ConvergenceWarning

import dictsel
from dictsel import DictionaryLearning, ReplacementOMPDictionary
from dictsel._estimators import base
from dictsel._fit import model as fit_model
from dictsel.metrics import explained_energy

ENDLESS = {"tol": 0, "max_no_improvement": None}


@pytest.fixture
def X(seed):
    return mixtures(random_atoms(24, 16, seed), 1500, 3, 0.1, seed)


@pytest.fixture
def learner(seed):
    def make(k=12, **options):
        return ReplacementOMPDictionary(
            k, n_nonzero_coefs=2, random_state=seed, **options
        )

    return make


def loss(model, X):
    return np.sum((X - model.inverse_transform(model.transform(X))) ** 2) / 2


@pytest.mark.parametrize(("k", "n_rounds"), [(12, 12), (12, 0), (256, 0)])
def test_only_what_ran_is_reported(learner, X, k, n_rounds, capsys):
    calls = []
    named = {"candidates": X[:50], "refine": True} if n_rounds else {}
    model = learner(
        k, max_iter=4, callback=calls.append, verbose=1, **ENDLESS, **named
    ).fit(X)
    assert (model.n_iter_, len(model.error_), model.converged_) == (
        4,
        n_rounds + 4,
        False,
    )
    assert [c["stage"] for c in calls] == ["selection"] * n_rounds + ["refinement"] * 4
    assert all(len(c["dictionary"]) == k for c in calls[n_rounds:])
    assert model.error_[-1] == pytest.approx(loss(model, X))
    shown = capsys.readouterr().err
    assert ("Selecting" in shown) == bool(n_rounds) and f"{model.n_steps_}step" in shown


def test_the_curve_is_a_rows_mean_loss_from_the_start_on(learner, X):
    model, start = learner().fit(X), learner(max_iter=0).fit(X)
    assert model.converged_ and len(model.loss_curve_) > 2
    assert model.loss_curve_[0] == pytest.approx(loss(start, X) / len(X), rel=0.1)
    assert model.loss_curve_.min() == pytest.approx(loss(model, X) / len(X), rel=0.1)
    weighted = learner().fit(X, sample_weight=np.full(len(X), 7.0))
    assert weighted.loss_curve_[-1] == pytest.approx(model.loss_curve_[-1], rel=0.2)


def test_a_selection_has_no_curve(learner, X):
    model = learner(candidates=X[:50]).fit(X)
    assert (model.n_iter_, len(model.loss_curve_), model.converged_) == (12, 0, True)


def test_a_stream_checks_each_batch_and_remembers_the_last(learner, X, monkeypatch):
    model = feed(learner(), X, 300)
    assert (model.n_iter_, len(model.loss_curve_), model.converged_) == (0, 5, False)
    assert model.loss_curve_[-1] == pytest.approx(loss(model, X[-300:]) / 300)
    n_passes, curve = model.fit(X).n_iter_, model.loss_curve_
    assert_array_equal(model.partial_fit(X[:9]).loss_curve_[:-1], curve)
    monkeypatch.setattr(fit_model, "MOST_CHECKS", 3)
    assert (len(model.partial_fit(X[:9]).loss_curve_), model.n_iter_) == (3, n_passes)


def test_only_the_default_limit_draws_a_warning(learner, X, monkeypatch):
    monkeypatch.setattr(base, "DEFAULT_PASSES", 1)
    with pytest.warns(ConvergenceWarning, match="max_iter=1 ") as caught:
        learner(max_iter=1).fit(X)
    assert caught[0].filename == __file__
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        learner(max_iter=2).fit(X), learner().fit(X)


@pytest.mark.parametrize(("last", "n_passes"), [(3, 0), (14, 2)])
def test_a_true_callback_leaves_a_usable_model(learner, X, last, n_passes):
    calls = []

    def callback(info):
        calls.append(info)
        return info["n_iter"] == last

    model = learner(candidates=X[:50], refine=True, callback=callback, **ENDLESS).fit(X)
    assert (model.n_iter_, model.converged_) == (n_passes, False)
    assert len(calls) == len(model.error_) == 12 + n_passes
    assert model.error_[-1] == pytest.approx(loss(model, X))
    assert model.set_params(callback=None).partial_fit(X).components_.shape == (12, 16)


def test_scikit_learns_callbacks_see_the_fit_and_can_stop_it(learner, X):
    pytest.importorskip("sklearn.callback")
    events, scores = [], []

    class Watcher:
        def setup(self, estimator, context):
            events.append("setup")

        def on_fit_task_begin(self, estimator, context):
            pass

        def on_fit_task_end(self, estimator, context, *, X=None, fitted_estimator=None):
            events.append(context.task_name)
            scores.append(explained_energy(fitted_estimator, X))
            return events.count("refinement") == 3

        def teardown(self, estimator, context):
            events.append("teardown")

    model = learner(candidates=X[:50], refine=True, **ENDLESS)
    model.set_callbacks(Watcher()).fit(X)
    assert events == [
        "setup",
        *["selection"] * 12,
        *["refinement"] * 3,
        "fit",
        "teardown",
    ]
    assert scores[0] < scores[11] < scores[-1] == explained_energy(model, X)


def test_an_alpha_that_leaves_no_code_is_named_with_its_limit(X, seed):
    most = np.linalg.norm(X, axis=1).max()
    with pytest.warns(UserWarning, match=f"alpha must be below {most:.4g}"):
        DictionaryLearning(3, alpha=2 * most, max_iter=2, random_state=seed).fit(X)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        DictionaryLearning(3, alpha=most / 10, max_iter=2, random_state=seed).fit(X)
        DictionaryLearning(3, max_iter=2).fit(0 * X)


@pytest.mark.parametrize(
    "name",
    [
        "ReplacementOMPDictionary",
        "ReplacementGreedyDictionary",
        "SparseDictionarySelection",
        "DictionaryLearning",
        "MiniBatchDictionaryLearning",
    ],
)
def test_a_mistyped_keyword_names_the_class(name):
    with pytest.raises(TypeError, match=f"^{name}.*n_component'"):
        getattr(dictsel, name)(n_component=3)


def test_the_plot_of_a_learner_is_its_curve(learner, X):
    plt = pytest.importorskip("matplotlib.pyplot")
    line = dictsel.plot.error_curve(model := learner().fit(X))
    assert_allclose(line.get_ydata(), model.loss_curve_)
    assert "atoms" not in line.axes.get_xlabel()
    plt.close(line.figure)
