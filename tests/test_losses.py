"""Selection under other losses, masks and sign rules."""

from dataclasses import replace

import numpy as np
import pytest
import reference
from problems import FAMILIES, LOSSES, Case, PseudoHuber, assert_textbook

from dictsel.losses import Huber, Logistic, Loss, SquaredError

SMALL = Case(T=7, n=11, k=6, s=2)
RULES = [
    {"missing": True},
    {"positive": True},
    {"missing": True, "positive": True},
    {"loss": "huber"},
    {"loss": "logistic"},
    {"loss": "custom"},
    {"loss": "huber", "missing": True, "positive": True},
]


class Interpreted(Loss):
    """A loss's own `evaluate`, called from Python in place of its kernel."""

    def __init__(self, loss):
        self.loss, self.smoothness = loss, loss.smoothness
        self.ridge = loss.ridge or 1e-14

    def evaluate(self, y, z):
        return self.loss.evaluate(y, z)


@pytest.mark.parametrize("name", LOSSES)
def test_gradients_and_curvatures_are_the_derivatives(name):
    loss, step = LOSSES[name], 1e-6
    y, z = np.linspace(0, 1, 50), np.linspace(-9, 7, 50)
    _, gradient, curvature = loss.evaluate(y, z)
    slopes = (
        np.subtract(loss.evaluate(y, z + step), loss.evaluate(y, z - step)) / step / 2
    )
    np.testing.assert_allclose([gradient, curvature], slopes[:2], atol=1e-8)
    assert 0 <= curvature.min() and curvature.max() <= loss.smoothness


@pytest.mark.parametrize("d", [5, 21, 531])
@pytest.mark.parametrize("name", ["squared", "huber", "logistic"])
def test_kernels_equal_evaluate(name, d, instruction_set, seed):
    case = replace(SMALL, loss=name, missing=True, d=d, seed=seed)
    compiled, interpreted = case.fit(), case.fit(loss=Interpreted(LOSSES[name]))
    np.testing.assert_array_equal(compiled.components_, interpreted.components_)
    np.testing.assert_allclose(compiled.error_, interpreted.error_, rtol=1e-8)
    codes, others = compiled.transform(case.X), interpreted.transform(case.X)
    np.testing.assert_array_equal(codes != 0, others != 0)

    def objectives(W):
        """Newton's method stops by these, which hardly fix a weight where the loss is flat."""
        values = LOSSES[name].evaluate(np.nan_to_num(case.X), W @ compiled.components_)[
            0
        ]
        ridge = LOSSES[name].ridge * np.sum(W**2, axis=1) / 2
        return np.sum(values, axis=1, where=~np.isnan(case.X)) + ridge

    np.testing.assert_allclose(objectives(codes), objectives(others), 1e-8, 1e-12)


@pytest.mark.parametrize(
    "case",
    [
        *(
            replace(SMALL, method=method, smoothness=M, **rules)
            for rules in RULES
            for method, M in [("replacement_omp", "auto"), ("replacement_omp", "decay")]
        ),
        *(replace(SMALL, smoothness="coherence", **rules) for rules in RULES[2:5]),
        *(
            replace(SMALL, method="replacement_greedy", T=3, n=7, k=5, **rules)
            for rules in RULES[3:]
        ),
        *(Case("replacement_greedy", T=6, n=13, k=7, **rules) for rules in RULES[:3]),
        Case(T=8, d=23, n=67, k=14, s=10, missing=True, positive=True),
    ],
    ids=str,
)
def test_selection_equals_refitting(case, instruction_set, seed):
    case = replace(case, seed=seed)
    assert_textbook(case)
    assert_textbook(case, np.float32)


@pytest.mark.parametrize(
    "case",
    [
        replace(SMALL, family=family, **rules)
        for family in FAMILIES[1:]
        for rules in RULES[:5]
    ],
    ids=str,
)
def test_selection_equals_refitting_under_every_constraint(case, seed):
    case = replace(case, seed=seed)
    assert_textbook(case)


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize(
    ("loss", "spoil"),
    [
        (Huber(1e-3), lambda X: X),
        (Huber(0.5), lambda X: X * np.where(np.abs(X) > 2, 1e6, 1)),
        (Logistic(ridge=1e-6), lambda X: 1.0 * (X > 0)),
        (PseudoHuber(), lambda X: 300 * X),
    ],
    ids=["nearly-absolute", "huge-outliers", "separable", "flat"],
)
def test_weights_are_optimal_where_the_loss_is_nearly_flat(loss, spoil, positive, seed):
    case = Case(T=7, s=6, positive=positive, seed=seed)
    X = spoil(case.X)
    model = case.estimator(loss=loss).fit(X)

    def objective(y, weights, atoms):
        value = loss.evaluate(y, weights @ atoms)[0].sum()
        return value + loss.ridge * weights @ weights / 2

    for y, code in zip(X, model.transform(X), strict=True):
        weights, atoms = code[code != 0], model.components_[code != 0]
        best = reference.best_weights(y, atoms, loss, positive)
        assert objective(y, weights, atoms) <= objective(y, best, atoms) * (1 + 1e-6)


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_hubers_default_threshold_follows_the_data(scale, seed):
    X = Case(seed=seed).X
    model, scaled = (
        Case(seed=seed).estimator(loss="huber").fit(X * c) for c in (1, scale)
    )
    assert scaled.loss_.threshold == pytest.approx(scale * np.median(np.abs(X)))
    np.testing.assert_array_equal(scaled.selected_indices_, model.selected_indices_)
    np.testing.assert_allclose(scaled.error_ / scale**2, model.error_, rtol=1e-8)


def test_the_logistic_loss_takes_and_gives_probabilities(seed):
    case = Case(loss="logistic", seed=seed)
    model = case.fit()
    codes = model.transform(case.X)
    expected = 1 / (1 + np.exp(-codes @ model.components_))
    np.testing.assert_allclose(model.inverse_transform(codes), expected)
    for method in (model.fit, model.transform):
        with pytest.raises(ValueError, match=r"X in \[0, 1\]"):
            method(2 * case.X)


@pytest.mark.parametrize("kind", [SquaredError, Huber, Logistic])
def test_a_subclass_of_a_compiled_loss_has_its_own_evaluate_called(kind, seed):
    class Own(kind):
        smoothness = 1.0
        evaluate = PseudoHuber.evaluate

    loss, case = Own(), replace(SMALL, loss="logistic", seed=seed)
    loss.ridge = PseudoHuber.ridge
    expected = case.fit(loss=PseudoHuber()).error_
    np.testing.assert_array_equal(case.fit(loss=loss).error_, expected)


class Answering(Loss):
    def __init__(self, answer):
        self.answer = answer

    def evaluate(self, y, z):
        return self.answer(*PseudoHuber().evaluate(y, z))


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda f, g, h: None, "Answering.evaluate must return"),
        (lambda f, g, h: (f, g), "Answering.evaluate must return"),
        (lambda f, g, h: (f.sum(), g, h), "Answering.evaluate must return"),
        (lambda f, g, h: (f, g[1:], h), "Answering.evaluate must return"),
        (lambda f, g, h: (f, g, "h"), "Answering.evaluate must return"),
        (lambda f, g, h: (f, g, -h), "must be convex"),
        (lambda f, g, h: (f * np.nan, g, h), "NaN or infinity"),
        (lambda f, g, h: (f, g + np.inf, h), "NaN or infinity"),
    ],
)
def test_a_senseless_loss_is_refused(answer, message):
    with pytest.raises(ValueError, match=message):
        SMALL.fit(loss=Answering(answer))


def test_a_loss_whose_value_rounds_to_zero_does_not_crawl(seed):
    case = replace(SMALL, seed=seed)
    calls = []
    model = case.fit(loss=Answering(lambda *terms: calls.append(1) or terms))
    calls.clear()
    model.transform(1e-30 * case.X[:1])
    assert 0 < len(calls) < 60 * case.k


@pytest.mark.parametrize("n_jobs", [1, 3])
@pytest.mark.parametrize("n_good_calls", [0, 400])
def test_what_a_loss_raises_reaches_the_caller(n_good_calls, n_jobs, eager_threads):
    def failing():
        calls = iter(range(n_good_calls, -(10**9), -1))
        return Answering(lambda *terms: terms if next(calls) > 0 else 1 / 0)

    case = Case(T=70, k=4, s=2)
    model = case.fit(n_jobs=n_jobs)
    components = model.components_
    for method in (model.fit, model.transform):
        model.set_params(loss=failing())
        with pytest.raises(ZeroDivisionError):
            method(case.X)
    assert model.components_ is components


@pytest.mark.parametrize("value", [0, -1, np.inf, np.nan, "1"])
def test_bad_arguments_are_refused(value):
    for kind, name in [(Huber, "threshold"), (Huber, "ridge"), (Logistic, "ridge")]:
        with pytest.raises(ValueError, match=f"{name} must be a positive number"):
            kind(**{name: value})
    for name in ("smoothness", "ridge"):
        loss = PseudoHuber()
        setattr(loss, name, value)
        with pytest.raises(ValueError, match=f"{name} must be a positive number"):
            SMALL.fit(loss=loss)


def test_a_loss_given_by_name_takes_nested_parameters():
    model = Case().estimator(loss="huber").set_params(loss__threshold=0.3)
    assert model.fit(Case().X).loss_.threshold == 0.3
