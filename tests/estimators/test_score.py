"""The log-likelihood, and the grid searches that rest on it."""

from itertools import product

import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose
from scipy import integrate, sparse, stats
from sklearn.model_selection import GridSearchCV

from dictsel import ReplacementOMPDictionary
from dictsel.candidates import dct, union, wavelet
from dictsel.constraints import (
    AverageSparsity,
    BlockSparsity,
    Constraint,
    MatroidSparsity,
    Replacement,
)
from dictsel.losses import Loss


class PseudoHuber(Loss):
    def evaluate(self, y, z):
        root = np.hypot(1, z - y)
        return (z - y) ** 2 / (root + 1), (z - y) / root, root**-3


class FirstCome(Constraint):
    def best_replacement(self, offer):
        room = offer.supports[:, -1] < 0
        return Replacement(room, np.full(len(room), -1))

    def is_feasible(self, supports, n_nonzero_coefs, X=None):
        return all(len(support) <= n_nonzero_coefs for support in supports)

    def replacement_sparsity(self, n_components):
        return n_components


def planted(k, s, d, noise, seed, *, n_rows=400, atoms=None, signed=True, repeat=1):
    """Give candidates, and rows that mix s of k of them. `noise` is relative."""
    rng = np.random.default_rng(seed)
    atoms = rng.standard_normal((60, d)) if atoms is None else atoms
    used = rng.permuted(np.tile(np.arange(k) < s, (n_rows // repeat, 1)), axis=1)
    weights = used.repeat(repeat, axis=0) * rng.uniform(0.5, 1.5, (n_rows, k))
    weights *= rng.choice([-1, 1], weights.shape) if signed else 1
    X = weights @ atoms[rng.choice(len(atoms), k, replace=False)]
    return atoms, X + noise * X.std() * rng.standard_normal(X.shape)


def search(X, k, s, n_jobs=None, cv=None, **options):
    grid = {
        "n_components": [k - 3, k, k + 3, 2 * k],
        "n_nonzero_coefs": [s - 1, s, s + 1],
    }
    result = GridSearchCV(
        ReplacementOMPDictionary(**options),
        grid,
        cv=cv or [(np.arange(100, len(X)), np.arange(100))],
        refit=False,
        n_jobs=n_jobs,
        error_score="raise",
    ).fit(X)
    return result.best_params_["n_components"], result.best_params_["n_nonzero_coefs"]


def assert_found(X, k, s, expected_k, candidates):
    """Where OMP misses a row's planted atoms, one more atom does pay. Swaps miss none."""
    found = search(X, k, s, candidates=candidates)
    if found == (expected_k, s + 1):
        found = search(X, k, s, candidates=candidates, transform_algorithm="ormp_swap")
    assert found == (expected_k, s)


@pytest.mark.parametrize("noise", [0, 0.03, 0.1, 0.3])
@pytest.mark.parametrize(("k", "s", "d"), [(12, 2, 20), (24, 3, 32), (30, 5, 64)])
def test_search_finds_the_planted_size_among_named_candidates(k, s, d, noise, seed):
    atoms, X = planted(k, s, d, noise, seed)
    assert_found(X, k, s, k, atoms)


def test_search_finds_the_planted_size_with_the_default_fit(seed):
    """About one search in fifty has a fit that ends in a local minimum."""
    misses = []
    for (k, s, d), (i, noise) in product(
        [(12, 2, 20), (20, 3, 32)], enumerate([0.03, 0.1, 0.3])
    ):
        _, X = planted(k, s, d, noise, 3 * seed + i, n_rows=1200)
        if (found := search(X, k, s, cv=3, random_state=seed)) != (k, s):
            misses.append((k, s, noise, found))
    assert len(misses) <= 1


def test_search_on_coherent_bases_takes_the_least_fit_with_all_the_atoms(seed):
    bases = union(dct((8, 8)), *(wavelet((8, 8), name) for name in ("haar", "db4")))
    truth = np.random.default_rng(seed).choice(len(bases), 20, replace=False)
    _, X = planted(20, 4, 64, 0.1, seed, atoms=bases[truth])
    model = ReplacementOMPDictionary(40, n_nonzero_coefs=4, candidates=bases)
    order = model.fit(X[100:]).selected_indices_
    least = next(k for k in (20, 23, 40) if np.isin(truth, order[:k]).all())
    assert_found(X, 20, 4, least, bases)


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_search_in_parallel(backend, seed):
    atoms, X = planted(12, 2, 20, 0.1, seed)
    with parallel_config(backend):
        assert search(X, 12, 2, n_jobs=2, candidates=atoms, random_state=seed) == (
            12,
            2,
        )


@pytest.mark.parametrize(
    "case",
    ["huber", "logistic", "custom", "missing", "positive", "average", "loudness"],
)
def test_search_beyond_plain_least_squares(case, seed):
    atoms, whole = planted(12, 3, 48, 0.1, seed, signed=case != "positive")
    X = whole[:160] if case == "custom" else whole  # Its loss is evaluated in Python.
    chance = np.random.default_rng([seed, 1]).random(X.shape)
    X, options = {
        "huber": (X + 15 * (chance < 0.03), {"loss": "huber"}),
        "logistic": (X + stats.logistic.ppf(chance) / 2 > 0, {"loss": "logistic"}),
        "custom": (5 * X, {"loss": PseudoHuber()}),
        "missing": (np.where(chance < 0.3, np.nan, X), {"allow_missing": True}),
        "positive": (X, {"positive_code": True}),
        "average": (X, {"constraint": AverageSparsity()}),
        "loudness": (X * 10 ** chance[:, :1], {}),
    }[case]
    least = 12
    if case == "custom":
        # From 60 training rows, the first 12 atoms are not always the planted ones.
        model = ReplacementOMPDictionary(n_nonzero_coefs=3, candidates=atoms)
        truth = set(model.set_params(n_components=12).fit(whole).selected_indices_)
        order = (
            model.set_params(n_components=24, **options).fit(X[100:]).selected_indices_
        )
        least = next(k for k in (12, 15, 24) if truth <= set(order[:k]))
    assert search(X, 12, 3, candidates=atoms, **options) == (least, 3)


def test_no_model_explains_pure_noise(seed):
    rng = np.random.default_rng(seed)
    atoms, X = rng.standard_normal((60, 32)), rng.standard_normal((800, 32))
    truth = stats.norm.logpdf(X[400:]).sum(axis=1).mean()
    # Each row is given its own variance, which is worth this much.
    allowance = np.log(4 * np.pi / 32) / 2 + 1 / 2
    for k, s in (3, 1), (32, 8), (60, 20), (60, 31), (60, 32):
        model = ReplacementOMPDictionary(k, n_nonzero_coefs=s, candidates=atoms)
        assert abs(model.fit(X[:400]).score(X[400:]) - truth - allowance) < 1


def test_a_block_names_its_atoms_once(seed):
    atoms, X = planted(12, 3, 32, 0.05, seed, repeat=4)
    blocks, order = np.arange(400) // 4, np.random.default_rng(seed).permutation(400)
    model = ReplacementOMPDictionary(
        12, n_nonzero_coefs=3, candidates=atoms, constraint=BlockSparsity()
    ).fit(X, blocks=blocks)
    together = model.score(X, blocks=blocks)
    assert_allclose(model.score(X[order], blocks=blocks[order]), together)
    assert_allclose(model.score(X, blocks=np.arange(400)), model.score(X))
    alike = np.isclose(model.transform(X), model.transform(X, blocks=blocks)).all(
        axis=1
    )
    rows = alike.reshape(-1, 4).all(axis=1).repeat(4)
    saved = model.score(X[rows], blocks=blocks[rows]) - model.score(X[rows])
    assert_allclose(saved, 3 / 4 * np.log(220 * 2 * 2))


def test_score_equals_the_integral_over_the_variances():
    def integral(values):
        def density(log_variance):
            return stats.norm.pdf(values, scale=np.exp(log_variance / 2)).prod()

        return integrate.quad(density, -15, 40, points=[-3, 0, 3], epsabs=0)[0]

    x = np.array([3.0, -2.0, 0.3, 0.5, -0.1])
    model = ReplacementOMPDictionary(4, n_nonzero_coefs=2, candidates=np.eye(5)[:4])
    coded = integral(x[:2]) * integral(x[2:]) / np.log(1e10) / 6 / 2
    assert_allclose(model.fit([x]).score([x]), np.log((coded + integral(x)) / 2))


def test_score_is_a_mean_over_the_rows(seed):
    atoms, X = planted(12, 2, 20, 0.1, seed)
    model = ReplacementOMPDictionary(12, n_nonzero_coefs=2, candidates=atoms).fit(X)
    expected = np.mean([model.score([row]) for row in X[:20]])
    assert_allclose(model.score(X[:20]), expected)
    assert_allclose(model.score(sparse.csr_matrix(X[:20])), expected)
    assert_allclose(model.score(X[:20].astype(np.float32)), expected, atol=1e-4)
    assert_allclose(model.score(np.vstack([X[:20], 0 * X[:20]])), expected / 2)
    for scale in 1e-200, 1e200:
        assert_allclose(model.score(scale * X[:20]), expected - 20 * np.log(scale))


@pytest.mark.parametrize(
    "options", [{}, {"loss": "huber"}, {"constraint": AverageSparsity()}]
)
@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_scale_shifts_all_scores_alike(options, scale, seed):
    atoms, X = planted(12, 2, 20, 0.1, seed, n_rows=100)
    for k, s in (6, 1), (12, 2), (24, 5):
        model = ReplacementOMPDictionary(
            k, n_nonzero_coefs=s, candidates=atoms, **options
        )
        shift = model.fit(scale * X).score(scale * X) - model.fit(X).score(X)
        assert_allclose(shift, -20 * np.log(scale), atol=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"transform_algorithm": "ormp", "transform_max_error": 0.1},
        {"transform_algorithm": "lasso_cd"},
        {"loss": "huber"},
        {"loss": "logistic", "allow_missing": True},
        {"loss": PseudoHuber(), "allow_missing": True},
        {"allow_missing": True, "positive_code": True},
        {"constraint": AverageSparsity(3)},
        {"constraint": BlockSparsity(), "allow_missing": True},
        {"constraint": MatroidSparsity(np.arange(8) % 2, 1)},
        {"constraint": FirstCome()},
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_score_is_always_finite(options, dtype, seed):
    rng = np.random.default_rng(seed)
    atoms = np.vstack([np.eye(4), rng.standard_normal((4, 4))])
    X = np.vstack([rng.random((6, 4)), np.eye(4), np.zeros((2, 4)), np.ones((1, 4))])
    if options.get("allow_missing"):
        X[0], X[1, 1:], X[2, 0] = np.nan, np.nan, np.nan
    X = X.astype(dtype)
    by_block = isinstance(options.get("constraint"), BlockSparsity)
    for k, s in (1, 1), (2, 4), (8, 1), (8, 4):
        model = ReplacementOMPDictionary(
            k, n_nonzero_coefs=s, candidates=atoms, **options
        )
        model.fit(X)
        for rows in X, X[:1], X[1:2], X[6:7], X[10:12], 1e-30 * X:
            blocks = np.arange(len(rows)) // 2 if by_block else None
            assert np.isfinite(model.score(rows, blocks=blocks))
