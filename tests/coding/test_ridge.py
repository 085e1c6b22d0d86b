"""A ridge in each coder and in the L1 fit, and a penalty for each row and atom."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pursuits import gaussian, pursue_each
from sklearn.linear_model import ElasticNet

from dictsel import (
    DictionaryLearning,
    MiniBatchDictionaryLearning,
    ReplacementOMPDictionary,
    SparseCoder,
    sparse_encode,
)
from dictsel.constraints import AverageSparsity, BlockSparsity, MatroidSparsity

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def padded(X, atoms, ridge):
    """Give the problem without a ridge that has the same codes."""
    k = len(atoms)
    return np.pad(X, [(0, 0), (0, k)]), np.hstack([atoms, np.sqrt(ridge) * np.eye(k)])


def uneven(rng, shape):
    return gaussian(rng, shape) * rng.uniform(0.2, 2, (shape[0], 1))


def assert_optimal(X, atoms, codes, alpha, ridge, positive=False, tolerance=1e-9):
    X, atoms, codes = (np.asarray(each, np.float64) for each in (X, atoms, codes))
    slopes = np.nan_to_num(X - codes @ atoms) @ atoms.T - ridge * codes
    outside = np.maximum((slopes if positive else abs(slopes)) - alpha, 0)
    gaps = np.where(codes != 0, abs(slopes * np.sign(codes) - alpha), outside)
    sizes = np.outer(
        np.linalg.norm(np.nan_to_num(X), axis=1), np.linalg.norm(atoms, axis=1)
    )
    assert (gaps <= tolerance * sizes).all()
    assert codes.any() and (codes.min() >= 0 or not positive)


@pytest.mark.parametrize("algorithm", ["omp", "ormp"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_pursuits_take_more_atoms_than_features(
    algorithm, dtype, seed, instruction_set
):
    rng = np.random.default_rng(seed)
    X, atoms = gaussian(rng, (4, 6), dtype), uneven(rng, (40, 6)).astype(dtype)
    expected = pursue_each(X, atoms, 8, algorithm, ridge=3.0)
    coder = SparseCoder(
        atoms, transform_algorithm=algorithm, transform_n_nonzero_coefs=8, ridge=3.0
    )
    for codes in coder.transform(X), coder.transform(X[:1]), coder.prepare().encode(X):
        assert_allclose(codes, expected[: len(codes)], atol=1e-4)


def test_an_error_bound_may_take_more_atoms_than_features():
    # With n of these atoms, the objective is 1 / (n + 1).
    codes = sparse_encode(
        [[1]], np.ones((9, 1)), algorithm="omp", ridge=1, max_error=0.21
    )
    assert_allclose(codes, [[0.2] * 4 + [0] * 5])


@pytest.mark.parametrize("algorithm", ["omp", "ormp", "ormp_screened"])
@pytest.mark.parametrize("n_rows", [1, 30])
def test_long_codes_among_many_atoms(algorithm, n_rows, seed):
    rng = np.random.default_rng(seed)
    X, atoms = gaussian(rng, (n_rows, 30)), uneven(rng, (1100, 30))
    codes = sparse_encode(X, atoms, algorithm=algorithm, n_nonzero_coefs=40, ridge=20)
    exact = algorithm.removesuffix("_screened")
    expected = sparse_encode(*padded(X, atoms, 20), algorithm=exact, n_nonzero_coefs=40)
    assert_allclose(codes, expected, atol=1e-9)


@pytest.mark.parametrize(
    "options",
    [
        {"algorithm": "ormp_swap"},
        {"positive": True},
        {"sum_to_one": True},
        {"allow_missing": True},
        {"max_error": 4.0},
        {"constraint": MatroidSparsity(np.arange(20) % 4, 1)},
        {"constraint": AverageSparsity(6)},
        {"constraint": BlockSparsity(), "blocks": np.arange(12) % 3},
        {"constraint": BlockSparsity(), "blocks": np.arange(12) % 3, "positive": True},
    ],
    ids=" ".join,
)
def test_a_ridge_goes_with_the_other_options(options, seed):
    rng = np.random.default_rng(seed)
    X, atoms = gaussian(rng, (12, 9)), uneven(rng, (20, 9))
    if "allow_missing" in options:
        X[::2, :3] = X[1] = np.nan
    options = {"algorithm": "ormp", "n_nonzero_coefs": 3} | options
    codes = sparse_encode(X, atoms, ridge=1.5, **options)
    assert_allclose(codes, sparse_encode(*padded(X, atoms, 1.5), **options), atol=1e-9)
    assert not np.allclose(codes, sparse_encode(X, atoms, **options))


@pytest.mark.parametrize("kind", ["wide", "copies", "peaks", "holes"])
@pytest.mark.parametrize("ridge", [1e-6, 0.3, 1e9])
@pytest.mark.parametrize("positive", [False, True])
def test_the_elastic_net_is_optimal(kind, ridge, positive, seed, instruction_set):
    rng = np.random.default_rng(seed)
    X, atoms = gaussian(rng, (30, 8)), uneven(rng, (70, 8))
    if kind == "copies":
        atoms = np.vstack([atoms[:9], atoms[:9], 3 * atoms[:9], 0 * atoms[:1]])
    if kind == "peaks":
        atoms = np.exp(
            -((np.linspace(0, 1, 8) - np.linspace(0, 1, 70)[:, None]) ** 2) / 0.05
        )
    if kind == "holes":
        X[:, 1:][rng.random((30, 7)) < 0.3] = np.nan
    options = {"ridge": ridge, "positive": positive, "allow_missing": kind == "holes"}
    for alpha in 0, 0.05:
        codes = sparse_encode(X, atoms, alpha=alpha, **options)
        assert_optimal(X, atoms, codes, alpha, ridge, positive, 1e-8)
    warm = sparse_encode(
        X, atoms, alpha=alpha, init=codes, sparse_output=True, **options
    )
    assert_optimal(X, atoms, warm.toarray(), alpha, ridge, positive, 1e-8)
    single = sparse_encode(X.astype(np.float32), atoms, alpha=alpha, **options)
    assert_optimal(X, atoms, single, alpha, ridge, positive, 1e-4)


def test_the_elastic_net_of_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    X, atoms = gaussian(rng, (3, 10)), uneven(rng, (25, 10))
    peer = ElasticNet(
        0.1, l1_ratio=0.25, fit_intercept=False, tol=1e-13, max_iter=10**6
    )
    codes = sparse_encode(X, atoms, alpha=0.25, ridge=0.75)
    assert_allclose(codes, peer.fit(atoms.T, X.T).coef_, atol=1e-7)


@pytest.mark.parametrize("ridge", [0, 0.5])
def test_a_penalty_for_each_row_and_atom(ridge, seed, eager_threads, instruction_set):
    rng = np.random.default_rng(seed)
    X, atoms = gaussian(rng, (200, 12)), uneven(rng, (30, 12))
    atoms[3] = 0
    alpha = rng.choice([0, 0.1, 1, 3, np.inf], (200, 30), p=[0.05, 0.3, 0.3, 0.25, 0.1])
    alpha[0], alpha[1] = 0, np.inf
    codes = sparse_encode(X, atoms, alpha=alpha, ridge=ridge)
    assert not codes[np.isinf(alpha)].any()
    assert_optimal(X, atoms, codes, alpha, ridge, tolerance=1e-7)
    shared = sparse_encode(
        X, atoms, alpha=np.asfortranarray(alpha), ridge=ridge, n_jobs=3
    )
    assert_array_equal(shared, codes)


def test_a_frame_of_penalties_is_matched_by_label():
    X = pd.DataFrame(np.ones((2, 2)), index=["x", "y"])
    atoms = pd.DataFrame(np.eye(2), index=["a", "b"])
    alpha = pd.DataFrame([[0.4, 0.3], [0.2, 0.1]], index=["y", "x"], columns=["b", "a"])
    assert_allclose(sparse_encode(X, atoms, alpha=alpha), [[0.9, 0.8], [0.7, 0.6]])


def test_against_spams(seed):
    spams = pytest.importorskip("spams")
    rng = np.random.default_rng(seed)
    X, atoms = gaussian(rng, (20, 16)), gaussian(rng, (40, 16))
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    weights = rng.uniform(0.5, 2, (20, 40))
    theirs = spams.lasso(X.T, atoms.T, lambda1=0.6, lambda2=0.3).T.toarray()
    codes = sparse_encode(X, atoms, alpha=0.6, ridge=0.3)
    assert_optimal(X, atoms, codes, 0.6, 0.3)
    # SPAMS stops short of the optimum at as many atoms as there are features.
    whole = np.count_nonzero(theirs, axis=1) < 16
    assert whole.sum() >= 10
    assert_allclose(codes[whole], theirs[whole], atol=1e-7)
    theirs = spams.lassoWeighted(X.T, atoms.T, weights.T, lambda1=0.6)
    assert_allclose(
        sparse_encode(X, atoms, alpha=0.6 * weights), theirs.T.toarray(), atol=1e-7
    )


@pytest.mark.parametrize("kind", [DictionaryLearning, MiniBatchDictionaryLearning])
def test_the_fit_minimises_the_elastic_net(kind, seed):
    rng = np.random.default_rng(seed)
    X = 3 * gaussian(rng, (600, 6)) * np.geomspace(1, 0.1, 6)

    def objective(atoms):
        codes = sparse_encode(X, atoms, alpha=0.3, ridge=2)
        penalty = 0.3 * abs(codes).sum() + np.sum(codes**2)
        return np.sum((X - codes @ atoms) ** 2) / 2 + penalty, codes

    options = {"alpha": 0.3, "tol": 1e-4, "random_state": seed}
    model = kind(10, ridge=2, **options).fit(X)
    atoms = model.components_.copy()
    reached, codes = objective(atoms)
    assert_allclose(model.error_[-1], reached, rtol=1e-4)
    assert_allclose(
        model.set_params(transform_algorithm="lasso_cd").transform(X), codes
    )
    assert reached < objective(kind(10, **options).fit(X).components_)[0]
    # Plain updates of each atom in turn gain little more.
    for _ in range(20):
        for j, weights in enumerate(codes.T):
            atom = weights @ (X - codes @ atoms) + weights @ weights * atoms[j]
            atoms[j] = atom / np.linalg.norm(atom) if atom.any() else atoms[j]
        further, codes = objective(atoms)
    assert further > 0.99 * reached


def test_refusals():
    X = np.eye(3)
    for options, message in [
        ({"algorithm": "lars"}, "'lars' does not go with ridge"),
        ({"algorithm": "threshold"}, "'threshold' does not go with ridge"),
        ({"gram": 2 * X}, "does not go with ridge"),
        ({"ridge": -1}, "ridge must be a number of at least 0"),
        ({"alpha": np.ones((2, 3))}, r"each row of X. Its shape is \(2, 3\)"),
        (
            {
                "algorithm": "omp",
                "constraint": MatroidSparsity(oracle=lambda x, atoms: True),
            },
            "ridge does not go with MatroidSparsity with an oracle",
        ),
    ]:
        with pytest.raises(ValueError, match=message):
            sparse_encode(X, X, **{"ridge": 1} | options)
    with pytest.raises(
        ValueError, match="Only sparse_encode takes an alpha for each row"
    ):
        SparseCoder(X, transform_algorithm="lasso_cd", transform_alpha=X).transform(X)
    with pytest.raises(
        ValueError, match="ridge does not go with a fit that counts atoms"
    ):
        ReplacementOMPDictionary(2, ridge=1).fit(X)
    model = ReplacementOMPDictionary(2, candidates=X, loss="huber").fit(X)
    with pytest.raises(ValueError, match="ridge does not go with the Huber loss"):
        model.set_params(ridge=1).transform(X)
