"""The scorers, PSNR and the path of sizes."""

import pickle
from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from dictsel import (
    ReplacementOMPDictionary,
    SparseCoder,
    SparseDictionarySelection,
    metrics,
)
from dictsel.constraints import AverageSparsity, BlockSparsity, MatroidSparsity
from dictsel.metrics import (
    explained_energy,
    match_atoms,
    neg_hidden_error,
    psnr,
    score_path,
)

# For cases in which the values do not matter.
ATOMS, ROWS = np.split(np.random.default_rng(0).standard_normal((280, 24)), [40])


@pytest.fixture
def atoms(seed):
    return np.random.default_rng(seed).standard_normal((40, 24))


@pytest.fixture
def X(atoms, seed):
    rng = np.random.default_rng([seed, 1])
    weights = rng.permuted(np.tile([1.0, -1.5] + [0] * 8, (240, 1)), axis=1)
    return weights @ atoms[:10] + 0.2 * rng.standard_normal((240, 24))


@pytest.fixture
def blocks(seed):
    return np.random.default_rng([seed, 2]).integers(100, size=240)


def model(atoms, k=10, s=2, **options):
    return SparseDictionarySelection(k, n_nonzero_coefs=s, candidates=atoms, **options)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"split_sign": True, "sparse_output": True},
        {"transform_algorithm": "threshold", "alpha": 2},
        {"transform_max_error": 40.0},
        {"constraint": AverageSparsity()},
        {"constraint": BlockSparsity()},
        {"loss": "logistic"},
        {"allow_missing": True},
    ],
)
def test_explained_energy_is_that_of_transform(options, blocks, monkeypatch, X, atoms):
    monkeypatch.setattr(metrics, "SLAB_ENTRIES", 24 * 50)
    rows = 1.0 * (X > 0) if "loss" in options else X
    rows = np.where(X > 2, np.nan, X) if "allow_missing" in options else rows
    blocks = blocks if isinstance(options.get("constraint"), BlockSparsity) else None
    fitted = model(atoms, **options).fit(rows, blocks=blocks)
    rebuilt = fitted.inverse_transform(fitted.transform(rows, blocks=blocks))
    expected = 1 - np.nansum((rows - rebuilt) ** 2) / np.nansum(rows**2)
    assert_allclose(explained_energy(fitted, rows, blocks=blocks), expected)


@pytest.mark.parametrize("scorer", [explained_energy, neg_hidden_error])
def test_scorers_take_sparse_rows_and_pipelines_and_change_nothing(scorer, X, atoms):
    pipeline = make_pipeline(StandardScaler(), make_pipeline(model(atoms))).fit(X)
    before, scaled = pickle.dumps(pipeline), pipeline[0].transform(X)
    expected = scorer(pipeline[-1][-1], scaled)
    assert scorer(pipeline, X) == expected
    assert_allclose(scorer(pipeline[-1], sparse.csr_matrix(scaled)), expected)
    assert pickle.dumps(pipeline) == before


def test_zero_rows_are_explained_in_full():
    assert explained_energy(SparseCoder(ATOMS), 0 * ROWS) == 1
    assert neg_hidden_error(SparseCoder(ATOMS), 0 * ROWS) == 0


def test_hidden_entries_are_not_seen(X):
    # No entry tells of another, so each hidden one is predicted as zero.
    coder = SparseCoder(np.eye(24), transform_n_nonzero_coefs=24, allow_missing=True)
    rows = np.where(X > 1, np.nan, 3 * np.sign(X))
    assert explained_energy(coder, rows) == 1
    assert_allclose(neg_hidden_error(coder, rows), -9)


def test_hidden_error_is_near_the_noise_for_the_true_atoms(X, atoms, seed):
    coder = SparseCoder(atoms[:10], transform_n_nonzero_coefs=2)
    errors = [-neg_hidden_error(coder, X, random_state=seed + i) for i in (0, 0, 1)]
    assert errors[0] == errors[1] != errors[2]
    assert 0.9 * 0.2**2 < errors[0] < 2 * 0.2**2


def test_scorers_in_a_grid_search(X, atoms):
    scoring = {"energy": explained_energy, "hidden": neg_hidden_error}
    grid = {"n_nonzero_coefs": [1, 2, 8]}
    search = GridSearchCV(
        model(atoms), grid, scoring=scoring, refit="hidden", cv=2
    ).fit(X)
    assert search.best_params_ == {"n_nonzero_coefs": 2}
    assert list(search.cv_results_["rank_test_energy"]) == [3, 2, 1]


def test_psnr():
    dark = np.zeros((2, 2), np.uint8)
    assert_allclose(psnr(dark, dark + 51), 20 * np.log10(5))
    assert_allclose(psnr(dark + 51, dark), 20 * np.log10(5))
    assert_allclose(psnr([-4.0, 6.0], [-3.0, 5.0], data_range=10), 20)
    assert psnr(dark, dark) == np.inf


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "replacement_greedy"},
        {"method": "sds_ma"},
        {"method": "sds_omp"},
        {"smoothness": "coherence"},
        {"constraint": AverageSparsity()},
        {"constraint": BlockSparsity()},
        {"constraint": MatroidSparsity(np.arange(40) % 3, 1)},
        {"loss": "huber", "positive_code": True},
    ],
)
@pytest.mark.parametrize("scoring", [None, explained_energy])
def test_path_equals_separate_fits(options, scoring, X, atoms, blocks):
    train, test, sizes = X[:120], X[120:], [12, 1, 3, 7]
    by_block = isinstance(options.get("constraint"), BlockSparsity)
    labels = {"blocks": blocks[:120]} if by_block else {}
    fitted = model(atoms, 12, 3, **options).fit(train, **labels)
    before = pickle.dumps(fitted)
    path = score_path(fitted, test, sizes, scoring=scoring, X_train=train, **labels)
    assert pickle.dumps(fitted) == before
    score = scoring or SparseDictionarySelection.score
    fits = [
        clone(fitted).set_params(n_components=k).fit(train, **labels) for k in sizes
    ]
    assert_allclose(path, [score(each, test, **labels) for each in fits])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_path_peaks_at_the_planted_size(dtype, X, atoms):
    path = score_path(model(atoms, 20).fit(X[:120].astype(dtype)), X[120:])
    assert path.shape == (20,)
    assert path.argmax() + 1 == 10


def test_path_refuses_a_refined_fit_only(X, seed):
    automatic = ReplacementOMPDictionary(10, max_iter=5, random_state=seed)
    with pytest.raises(ValueError, match="refined.*refine=False"):
        score_path(automatic.fit(X), X)
    automatic.set_params(refine=False).fit(X)
    assert score_path(automatic, X, [10]) == [automatic.score(X)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: explained_energy(StandardScaler(), ROWS), "dictsel estimator"),
        (lambda: explained_energy(model(ATOMS), ROWS), "not fitted"),
        (lambda: explained_energy(model(ATOMS).fit(ROWS), ROWS[:, :5]), "5 features"),
        (lambda: explained_energy(SparseCoder(ATOMS.T), ROWS), "dictionary.T"),
        (lambda: neg_hidden_error(SparseCoder(ATOMS), ROWS * np.nan), "allow_missing"),
        (lambda: neg_hidden_error(SparseCoder(ATOMS), ROWS, fraction=1), "fraction"),
        (lambda: psnr([1.0], [1.0, 2.0]), "same shape"),
        (lambda: psnr([2.0], [1.0]), "Give data_range"),
        (lambda: psnr([1.0], [np.nan]), "image contains NaN"),
        (lambda: psnr([1j], [1.0]), "real numbers"),
        (lambda: psnr([1.0], [0.0], data_range=0), "data_range"),
        (lambda: score_path(SparseCoder(ATOMS), ROWS), "selects atoms"),
        (lambda: score_path(model(ATOMS), ROWS), "not fitted"),
        (lambda: score_path(model(ATOMS).fit(ROWS), ROWS, [11]), "only 10 atoms"),
        (lambda: score_path(model(ATOMS).fit(ROWS), ROWS, [0]), "n_components"),
        (lambda: score_path(model(ATOMS).fit(ROWS), ROWS, 5), "list of sizes"),
        (lambda: score_path(model(ATOMS).fit(ROWS), ROWS, scoring="r2"), "callable"),
        (
            lambda: score_path(
                model(ATOMS, constraint=AverageSparsity()).fit(ROWS), ROWS
            ),
            "X_train",
        ),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.parametrize(("n_a", "n_b"), [(5, 5), (3, 6), (6, 3)])
def test_matched_atoms_are_the_best_of_all_pairings(n_a, n_b, seed):
    rng = np.random.default_rng(seed)
    a, b = rng.standard_normal((n_a, 4)), rng.standard_normal((n_b, 4))
    table = abs(a @ b.T) / np.outer(
        np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1)
    )
    in_a, in_b, cosines = match_atoms(1e200 * a, -b)
    assert len(set(in_a)) == len(set(in_b)) == min(n_a, n_b)
    np.testing.assert_allclose(cosines, table[in_a, in_b])
    wide = table if n_a <= n_b else table.T
    pairings = permutations(range(wide.shape[1]), len(wide))
    assert cosines.sum() == pytest.approx(max(wide[:, p].trace() for p in pairings))


def test_zero_atoms_match_nothing_and_other_widths_are_refused():
    assert match_atoms([[0, 0], [0, 2]], np.eye(2))[2].tolist() == [0, 1]
    with pytest.raises(ValueError, match="same number of features"):
        match_atoms(np.eye(2), np.eye(3))
