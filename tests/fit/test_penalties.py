"""The L1 fit solves scikit-learn's problem, and ``dict_init`` is where learning starts."""

import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline

from dictsel import ReplacementOMPDictionary, sparse_encode
from dictsel.constraints import AverageSparsity


def planted(n_rows=1500, k=12, d=24, s=3, noise=0.02, positive=False, seed=0):
    """Give rows of very different norms, and their unit atoms."""
    rng = np.random.default_rng(seed)
    atoms, codes = rng.normal(size=(k, d)), rng.normal(size=(n_rows, k))
    if positive:
        atoms, codes = np.maximum(atoms, 0), abs(codes)
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    codes *= rng.random((n_rows, k)).argsort(axis=1) < s
    codes *= rng.lognormal(0, 0.7, (n_rows, 1))
    return codes @ atoms + noise * rng.normal(size=(n_rows, d)), atoms


@pytest.fixture
def X(seed):
    return planted(seed=seed)[0]


@pytest.fixture
def truth(seed):
    return planted(seed=seed)[1]


@pytest.fixture
def learner(seed):
    def make(k=12, **options):
        options = {"random_state": seed} | options
        return ReplacementOMPDictionary(k, **options)

    return make


def objective(X, atoms, alpha, positive=False):
    codes = sparse_encode(X, atoms, alpha=alpha, positive=positive, allow_missing=True)
    return np.nansum((X - codes @ atoms) ** 2) / 2 + alpha * abs(codes).sum()


def alternated(X, atoms, alpha, positive=False):
    """Take 30 plain steps on all rows, which can only lower the objective."""
    atoms = atoms.copy()
    for _ in range(30):
        codes = sparse_encode(
            X, atoms, alpha=alpha, positive=positive, allow_missing=True
        )
        for j in np.flatnonzero(codes.any(axis=0)):
            pull = codes[:, j] @ np.nan_to_num(X - codes @ atoms)
            atom = atoms[j] + pull / (codes[:, j] @ codes[:, j])
            atom = np.maximum(atom, 0) if positive else atom
            atoms[j] = atom / max(np.linalg.norm(atom), 1)
    return atoms


@pytest.mark.parametrize("alpha", [0.1, 0.6])
@pytest.mark.parametrize("variant", ["plain", "positive", "missing", "stream"])
def test_the_fit_is_as_good_as_one_from_the_truth(alpha, variant, learner, seed):
    positive = variant == "positive"
    X, atoms = planted(positive=positive, seed=seed)
    if variant == "missing":
        X[np.random.default_rng(seed).random(X.shape) < 0.2] = np.nan
    model = learner(
        alpha=alpha,
        positive_code=positive,
        positive_dict=positive,
        allow_missing=variant == "missing",
    )
    if variant == "stream":
        for batch in np.split(np.tile(X, (8, 1)), 40):
            model.partial_fit(batch)
    else:
        batch = X
        model.fit(X)
    found = model.components_
    assert_allclose(model.error_[-1], objective(batch, found, alpha, positive))
    assert_allclose(np.linalg.norm(found, axis=1), 1)
    assert found.min() >= 0 or not positive
    best = objective(X, alternated(X, atoms, alpha, positive), alpha, positive)
    assert objective(X, found, alpha, positive) < 1.005 * best


def test_estimates_of_the_objective_are_unbiased(learner, seed):
    X, _ = planted(6000, seed=seed)
    errors = learner(alpha=0.5).fit(X).error_
    assert_allclose(errors[-2], errors[-1], rtol=0.05)


@pytest.mark.parametrize("scale", [2.0**-60, 2.0**60])
def test_scaling_rows_and_alpha_changes_nothing(scale, learner, X):
    expected = learner(alpha=0.3).fit(X).components_
    assert_allclose(learner(alpha=0.3 * scale).fit(scale * X).components_, expected)


def test_threads_and_pickling_change_nothing(eager_threads, learner, X):
    one, three = (learner(alpha=0.3, n_jobs=n).fit(X) for n in (1, 3))
    three = pickle.loads(pickle.dumps(three))
    assert_array_equal(one.partial_fit(X).components_, three.partial_fit(X).components_)


@pytest.mark.parametrize("alpha", [0, 1e6])
def test_extreme_penalties_give_unit_atoms(alpha, learner, X):
    model = learner(alpha=alpha).fit(X).partial_fit(X)
    assert_allclose(np.linalg.norm(model.components_, axis=1), 1)
    assert_allclose(model.error_[-1], objective(X, model.components_, alpha))


def test_auto_is_l1_where_only_alpha_is_given(learner, X):
    def atoms(**options):
        return learner(transform_algorithm="threshold", **options).fit(X).components_

    assert_array_equal(atoms(alpha=1), atoms(penalty="l1"))
    assert_array_equal(atoms(alpha=1, penalty="l0"), atoms())
    assert_array_equal(atoms(alpha=1, n_nonzero_coefs=2), atoms())
    assert abs(atoms(alpha=1) - atoms()).max() > 0.01


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"candidates": planted()[1]}, "not refined"),
        ({"refine": False}, "not refined"),
        ({"loss": "huber"}, "(?i:huber)"),
        ({"constraint": AverageSparsity()}, "AverageSparsity"),
    ],
)
def test_what_the_l1_fit_does_not_go_with(options, cause, learner, X):
    with pytest.raises(ValueError, match=f"penalty='l1' does not go with.*{cause}"):
        learner(penalty="l1", **options).fit(X[:50])
    with pytest.warns(UserWarning, match="alpha=0.5 has no effect"):
        model = learner(alpha=0.5, **options).fit(X[:50])
    assert_array_equal(model.components_, learner(**options).fit(X[:50]).components_)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    ("options", "idle"),
    [
        ({}, False),
        ({"n_nonzero_coefs": 2}, True),
        ({"penalty": "l0", "transform_algorithm": "lars"}, True),
        ({"penalty": "l0", "transform_algorithm": "lasso_cd"}, False),
        (
            {"penalty": "l0", "transform_algorithm": "lasso_cd", "transform_alpha": 1},
            True,
        ),
    ],
)
def test_only_an_idle_alpha_draws_a_warning(method, options, idle, learner, X):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        getattr(learner(alpha=0.5, **options), method)(X[:50])
    assert ["has no effect" in str(w.message) for w in caught] == [True] * idle


def test_a_fit_takes_one_alpha(learner, X):
    with pytest.raises(ValueError, match="alpha must be one number.*transform_alpha"):
        learner(alpha=np.ones(12)).fit(X)


def test_a_grid_over_alpha_tells_them_apart(learner, X):
    search = GridSearchCV(
        learner(transform_n_nonzero_coefs=3), {"alpha": [1e-5, 0.2, 50]}, cv=2
    ).fit(X)
    # Annealing starts at a high penalty, so a tiny alpha may find the planted atoms too.
    tiny, useful, huge = search.cv_results_["mean_test_score"]
    assert huge < 0.1 * useful and useful != tiny and useful > 0.9 * tiny


def test_lasso_features_classify_digits(learner, seed):
    X, y = load_digits(return_X_y=True)
    train, test, y_train, y_test = train_test_split(X / 16, y, random_state=seed)
    coder = learner(64, alpha=2, transform_algorithm="lasso_lars")
    pipeline = make_pipeline(coder, RidgeClassifier()).fit(train, y_train)
    assert pipeline.score(test, y_test) >= 0.92


def test_planted_atoms_are_found_from_alpha_alone(seed, learner):
    X, atoms = planted(1000, k=20, d=256, seed=seed)
    found = learner(20, alpha=0.3).fit(X).components_
    assert np.sum(abs(atoms @ found.T).max(axis=1) > 0.98) >= 18


@pytest.mark.parametrize("options", [{"alpha": 0.1}, {"n_nonzero_coefs": 3}])
def test_learning_starts_at_dict_init(options, learner, seed):
    X, atoms = planted(3000, k=48, d=32, seed=seed)
    model = learner(48, dict_init=3 * atoms, max_iter=0, **options)
    assert_allclose(model.fit(X).components_, atoms)
    start = atoms + 0.04 * np.random.default_rng(seed + 1).normal(size=atoms.shape)
    model.set_params(dict_init=start, max_iter=1)
    streamed = learner(48, dict_init=start, **options).partial_fit(X)
    for found in (model.fit(X).components_, streamed.components_):
        assert np.sum(found * atoms, axis=1).min() > 0.99
    assert model.n_iter_ == len(model.error_) == 1
    assert_array_equal(model.selected_indices_, np.arange(48))


def test_a_stream_from_a_good_start_trades_no_atom_for_a_loud_row(learner, seed):
    for trial in range(30 * seed, 30 * seed + 30):
        X, atoms = planted(3000, k=48, d=32, seed=trial)
        start = atoms + 0.04 * np.random.default_rng(seed).normal(size=atoms.shape)
        found = learner(48, n_nonzero_coefs=3, dict_init=start).partial_fit(X)
        assert abs(atoms @ found.components_.T).max(axis=1).min() > 0.9


def test_a_start_obeys_the_sign_rule_and_has_no_zero_atom(learner, X, truth):
    start = truth.copy()
    start[[2, 5]] = 0
    found = learner(dict_init=start, positive_dict=True, max_iter=0).fit(X).components_
    assert found.min() >= 0
    assert_allclose(np.linalg.norm(found, axis=1), 1)


@pytest.mark.parametrize("algorithm", ["omp", "lasso_lars"])
def test_components_can_be_set_without_a_fit(algorithm, learner, X, truth):
    model = learner(transform_algorithm=algorithm)
    model.components_ = truth
    codes = model.transform(X)
    assert_array_equal(codes, sparse_encode(X, truth, algorithm=algorithm))
    assert_allclose(model.inverse_transform(codes), codes @ truth)
    assert np.isfinite(model.score(X))
    with pytest.raises(ValueError, match="features"):
        model.transform(X[:, :5])


@pytest.mark.parametrize("streamed", [False, True])
def test_an_l1_fit_follows_the_weights(streamed, learner, X, seed):
    rows = np.vstack([X, 2 * planted(seed=seed + 1)[0]])
    order = np.random.default_rng(seed).permutation(np.tile(np.arange(3000), 4))
    rows, weights = rows[order], np.where(order < 1500, 1 + order % 3, 0)
    repeated, weighted = learner(alpha=0.1), learner(alpha=0.1)
    fit = "partial_fit" if streamed else "fit"
    getattr(weighted, fit)(rows, sample_weight=weights)
    repeated.fit(rows := rows.repeat(weights, axis=0))
    reached = objective(rows, weighted.components_, 0.1)
    best = objective(rows, repeated.components_, 0.1)
    assert reached == pytest.approx(best, rel=0.01)


def test_the_library_controls_hold_or_are_refused(learner, X, truth):
    fitted = learner(alpha=0.1, dict_init=truth + 0.1, keep=[5]).fit(X)
    assert fitted.selected_indices_[0] == 5
    assert_allclose(
        fitted.components_[0], (truth[5] + 0.1) / np.linalg.norm(truth[5] + 0.1)
    )
    assert objective(X, fitted.components_, 0.1) < objective(X, fitted.candidates_, 0.1)
    with pytest.raises(ValueError, match="'l1' does not go with normalize_atoms=False"):
        learner(penalty="l1", normalize_atoms=False).fit(X)
