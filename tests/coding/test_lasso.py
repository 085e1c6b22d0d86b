"""The lasso is judged by its optimality conditions, which share no step with the solver."""

from itertools import product

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.fft import dct
from scipy.optimize import nnls
from sklearn import decomposition

from dictsel import ReplacementOMPDictionary, SparseCoder, sparse_encode

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

TIMES = np.linspace(0, 1, 64)


def problem(kind, seed=0):
    rng = np.random.default_rng(seed)
    normal = rng.standard_normal
    if kind == "wide":
        return normal((60, 12)), normal((70, 12))
    if kind == "tall":
        return normal((60, 40)), normal((9, 40))
    if kind == "stains":
        return rng.random((500, 3)), rng.random((2, 3))
    if kind == "one":
        return normal((9, 1)), normal((3, 1))
    if kind == "norms":
        return normal((60, 12)), normal((30, 12)) * np.geomspace(1e-3, 1e3, 30)[:, None]
    if kind == "duplicates":
        atoms = normal((10, 12))
        return normal((60, 12)), np.vstack([atoms, atoms, -atoms, 2 * atoms, 0 * atoms])
    if kind == "dependent":
        atoms = normal((6, 12))
        means = (atoms[:, None] + atoms) / 2
        return normal((60, 12)), np.vstack([*means, normal((9, 6)) @ atoms])
    if kind == "integers":
        return rng.integers(-1, 2, (300, 6)) * 1.0, rng.integers(-1, 2, (40, 6)) * 1.0
    if kind == "bases":
        atoms = np.vstack([dct(np.eye(16), norm="ortho", axis=0), np.eye(16)])
        return (np.eye(16)[:, None] + np.eye(16)).reshape(-1, 16), atoms
    atoms = {
        "peaks": np.exp(-((TIMES - np.linspace(0, 1, 100)[:, None]) ** 2) / 0.02),
        "decays": np.exp(-TIMES / np.geomspace(0.01, 1, 100)[:, None]),
    }[kind]
    return (rng.random((40, 100)) < 0.04) @ atoms + 0.05 * normal((40, 64)), atoms


KINDS = "wide tall stains one norms duplicates dependent integers bases peaks decays".split()


def assert_optimal(X, atoms, codes, alpha, positive=False, tolerance=1e-10):
    """Check each correlation with the residual, at a tolerance relative to the row."""
    X, atoms, codes = (np.asarray(a, np.float64) for a in (X, atoms, codes))
    c = np.nan_to_num(X - codes @ atoms) @ atoms.T
    outside = np.maximum((c if positive else abs(c)) - alpha, 0)
    excess = np.where(codes != 0, abs(c - alpha * np.sign(codes)), outside)
    sizes = np.outer(*(np.linalg.norm(np.nan_to_num(a), axis=1) for a in (X, atoms)))
    assert (excess <= tolerance * sizes).all(), (excess / (sizes + 1e-300)).max()
    assert codes.min() >= 0 or not positive


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-10), ("f4", 2e-5)])
def test_codes_are_optimal(instruction_set, kind, positive, dtype, tolerance, seed):
    X, atoms = (a.astype(dtype) for a in problem(kind, seed))
    for alpha in (1e-3, 0.05, 0.5, 1, 1e3):
        codes = sparse_encode(X, atoms, alpha=alpha, positive=positive)
        assert codes.dtype == dtype
        assert_optimal(X, atoms, codes, alpha, positive, tolerance)


@pytest.mark.parametrize("kind", KINDS[:-2])
@pytest.mark.parametrize("alpha", [0, 1e-9])
def test_no_penalty_is_least_squares(kind, alpha, seed):
    X, atoms = problem(kind, seed)
    codes = sparse_encode(X, atoms, alpha=alpha)
    assert_optimal(X, atoms, codes, alpha)
    assert_allclose(codes @ atoms, X @ np.linalg.pinv(atoms) @ atoms, atol=1e-5)
    codes = sparse_encode(X, atoms, alpha=alpha, positive=True)
    assert_optimal(X, atoms, codes, alpha, positive=True)
    left = np.linalg.norm(X - codes @ atoms, axis=1)
    for x, code, error in zip(X[:20], codes, left, strict=False):
        # The penalty moves the residual by this much, which is more for shorter atoms.
        pull = alpha * np.linalg.norm(np.linalg.pinv(atoms[code != 0]).sum(axis=1))
        assert error <= nnls(atoms.T, x)[1] + pull + 1e-5


@pytest.mark.parametrize("kind", ["peaks", "decays"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-6), ("f4", 1e-3)])
def test_nearly_dependent_atoms_without_a_penalty(kind, dtype, tolerance, seed):
    X, atoms = (a.astype(dtype) for a in problem(kind, seed))
    least = np.linalg.norm(X - sparse_encode(X, atoms, alpha=1e-3) @ atoms, axis=1)
    for alpha in (0, 1e-8, 1e-5):
        codes = sparse_encode(X, atoms, alpha=alpha)
        assert_optimal(X, atoms, codes, alpha, tolerance=tolerance)
        assert (np.linalg.norm(X - codes @ atoms, axis=1) <= 1.001 * least).all()


@pytest.mark.parametrize("gap", [3e-3, 3e-4, 3e-5, 1e-5])
def test_float32_tells_close_atoms_apart_where_the_weights_are_modest(gap):
    atoms, x = np.float32([[1, 0], [1, gap]]), np.float32([[2, gap]])
    for positive in (False, True):
        codes = sparse_encode(x, atoms, alpha=0, positive=positive)
        assert_allclose(codes, [[1, 1]], rtol=1e-6)


def test_float32_codes_on_pairs_of_close_atoms_are_those_of_float64(seed):
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(rng.normal(size=(12, 8)))[0].T
    atoms = np.vstack([axes[:4], axes[:4] + 3e-4 * axes[4:]]).astype("f4")
    X = (rng.uniform(0.5, 2, (30, 8)) @ atoms).astype("f4")
    expected = sparse_encode(X.astype("f8"), atoms, alpha=0)
    assert_allclose(sparse_encode(X, atoms, alpha=0), expected, rtol=1e-5)


@pytest.mark.parametrize("gap", [1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8])
def test_rounding_huge_weights_does_not_spoil_float32_codes(seed, gap):
    rng = np.random.default_rng(seed)
    atoms = (rng.normal(size=12) + gap * rng.normal(size=(30, 12))).astype("f4")
    X = rng.normal(size=(30, 12)).astype("f4").astype("f8")
    codes = sparse_encode(X.astype("f4"), atoms, alpha=0).astype("f8")
    by_one = X - X @ np.linalg.pinv(atoms[:1].astype("f8")) @ atoms[:1]
    left, least = (np.linalg.norm(r, axis=1) for r in (X - codes @ atoms, by_one))
    assert (left <= 1.001 * least).all()


def test_the_rounding_of_a_float32_row_brings_in_no_atom(seed):
    atoms = np.random.default_rng(seed).normal(size=(50, 32)).astype("f4")
    codes = sparse_encode(np.float32(0.3) * atoms, atoms, alpha=0)
    assert_array_equal(codes != 0, np.eye(50))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_free_and_barred_atoms(seed, kind, dtype):
    """Nothing bounds the weights of free atoms, so nearly dependent ones get huge."""
    X, atoms = (a.astype(dtype) for a in problem(kind, seed))
    rng = np.random.default_rng(seed)
    close = kind in ("peaks", "decays")
    tolerance = {"f8": (1e-10, 1e-6), "f4": (2e-5, 1e-3)}[dtype][close]
    for positive, most in product([False, True], np.geomspace(1e-3, 1, 10)):
        alpha = rng.uniform(0, most, len(atoms))
        alpha *= rng.choice([0, 1, np.inf], len(atoms), p=[0.1, 0.8, 0.1])
        codes = sparse_encode(X, atoms, alpha=alpha, positive=positive)
        assert not codes[:, alpha == np.inf].any()
        open_ = alpha < np.inf
        if open_.any():
            given = X, atoms[open_], codes[:, open_], alpha[open_]
            assert_optimal(*given, positive, tolerance)


def test_no_choice_of_signs_is_better(seed):
    rng = np.random.default_rng(seed)
    X, atoms, alpha = rng.normal(size=(30, 3)), rng.normal(size=(5, 3)), 0.2

    def objective(codes):
        return ((X - codes @ atoms) ** 2).sum(1) / 2 + alpha * abs(codes).sum(1)

    best = np.inf
    for signs in map(np.array, product([-1, 0, 1], repeat=5)):
        used = atoms * abs(signs)[:, None]
        codes = (X @ used.T - alpha * signs) @ np.linalg.pinv(used @ used.T)
        best = np.minimum(best, objective(codes))
    assert_allclose(objective(sparse_encode(X, atoms, alpha=alpha)), best)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("positive", [False, True])
def test_masks_penalties_by_atom_and_starts(kind, positive, seed):
    X, atoms = problem(kind, seed)
    rng = np.random.default_rng([seed, 1])
    X[rng.random(X.shape) < 0.3] = X[0] = np.nan
    alpha = rng.uniform(0.01, 0.5, len(atoms))
    alpha[0] = 0
    options = {"alpha": alpha, "positive": positive, "allow_missing": True}
    codes = sparse_encode(X, atoms, **options)
    assert_optimal(X, atoms, codes, alpha, positive)
    for init in (codes, -codes, rng.normal(size=codes.shape)):
        warm = sparse_encode(X, atoms, init=init, **options)
        assert_optimal(X, atoms, warm, alpha, positive)


def test_init_decides_among_equal_optima():
    codes = sparse_encode([[2.0]], [[1.0], [1.0]], alpha=0.5, init=[[0, 9.0]])
    assert_allclose(codes, [[0, 1.5]])


def test_a_tie_on_which_lars_fails():
    X, atoms = problem("bases")
    codes = sparse_encode(X[16 + 14, None], atoms, alpha=0.05)
    assert_allclose(abs(codes).max(), 0.95)


@pytest.mark.parametrize(
    ("dtype", "scale"),
    [("f8", 1e-7), ("f8", 1e-200), ("f8", 1e200), ("f4", 2.0**-100), ("f4", 2.0**100)],
)
def test_there_is_no_absolute_threshold(dtype, scale, seed):
    X, atoms = (a.astype(dtype) for a in problem("wide", seed))
    expected = sparse_encode(X, atoms, alpha=0.3)
    codes = sparse_encode(scale * X, atoms, alpha=0.3 * scale)
    assert_allclose(codes / scale, expected, atol=1e-10)
    codes = sparse_encode(X, scale * atoms, alpha=0.3 * scale)
    assert_allclose(codes * scale, expected, atol=1e-10)


def test_a_penalty_for_each_atom():
    assert_allclose(sparse_encode([[1, 1]], np.eye(2), alpha=(0.1, 0.5)), [[0.9, 0.5]])
    coder = SparseCoder(np.eye(2), transform_algorithm="lasso_cd")
    coder.set_params(transform_alpha=[0, np.inf])
    assert_allclose(coder.transform([[1, 1]]), [[1, 0]])


@pytest.mark.parametrize(
    "alpha", [[1], [[1, 1]] * 2, [1, -1], [1, np.nan], ["a", "b"], [1j, 1]]
)
def test_bad_penalties_are_refused(alpha):
    with pytest.raises(
        (ValueError, TypeError), match="alpha must.*each of the 2 atoms"
    ):
        sparse_encode([[1, 1]], np.eye(2), alpha=alpha)


def test_only_the_lasso_takes_a_penalty_for_each_atom():
    with pytest.raises(ValueError, match="each atom does not go with 'threshold'"):
        sparse_encode([[1, 1]], np.eye(2), alpha=[1, 1], algorithm="threshold")


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_values_that_are_not_finite_are_refused(value, word):
    X, atoms = problem("wide")
    X[-1, -1] = value
    with pytest.raises(ValueError, match=f"X contains {word}"):
        sparse_encode(X, atoms, allow_missing=word == "infinity")


@pytest.mark.parametrize("kind", ["wide", "integers"])
def test_a_code_depends_on_its_row_alone(kind, eager_threads, monkeypatch, seed):
    X, atoms = problem(kind, seed)
    X = np.tile(X, (20, 1))
    expected = sparse_encode(X, atoms, alpha=0.1)
    assert_array_equal(sparse_encode(X[-1:], atoms, alpha=0.1), expected[-1:])
    monkeypatch.setattr("dictsel._coding.lasso.SLAB_PLACES", 1)
    with sklearn.config_context(working_memory=0):
        codes = sparse_encode(
            sparse.csr_matrix(X), atoms, alpha=0.1, n_jobs=3, sparse_output=True
        )
    assert codes.has_canonical_format and codes.data.all()
    assert_array_equal(codes.toarray(), expected)


def test_tabled_overlaps_change_no_bit(instruction_set, monkeypatch, seed):
    X, atoms = problem("wide", seed)
    monkeypatch.setattr("dictsel._coding.lasso.ROWS_AN_ATOM", 1e-9)
    tabled = sparse_encode(X, atoms, alpha=0.01)
    monkeypatch.setattr("dictsel._coding.lasso.MOST_TABLED", 0)
    assert_array_equal(tabled, sparse_encode(X, atoms, alpha=0.01))


def test_a_gram_matrix_of_ones_own_is_honoured(seed):
    X, atoms = problem("tall", seed)
    gram = atoms @ atoms.T + 5 * np.eye(len(atoms))
    expected = decomposition.sparse_encode(X, atoms, gram=gram.copy())
    assert_allclose(sparse_encode(X, atoms, gram=gram), expected)
    assert abs(sparse_encode(X, atoms) - expected).max() > 0.01


@pytest.mark.skipif("sparse_interface" not in sklearn.get_config(), reason="Too old.")
@pytest.mark.parametrize("algorithm", ["omp", "lasso_lars", "threshold"])
@pytest.mark.parametrize(
    ("interface", "kind"),
    [("sparray", sparse.csr_array), ("spmatrix", sparse.csr_matrix)],
)
def test_sparse_codes_have_the_configured_type(algorithm, interface, kind):
    X, atoms = problem("wide")
    options = {"transform_algorithm": algorithm, "sparse_output": True}
    with sklearn.config_context(sparse_interface=interface):
        assert (
            type(sparse_encode(X, atoms, algorithm=algorithm, sparse_output=True))
            is kind
        )
        for model in (
            SparseCoder(atoms, split_sign=True, **options),
            ReplacementOMPDictionary(5, candidates=atoms, **options),
        ):
            codes = model.fit_transform(X)
            assert type(codes) is kind
            assert model.inverse_transform(codes).shape == X.shape
