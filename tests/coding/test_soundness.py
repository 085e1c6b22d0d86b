"""What every pursuit promises among nearly dependent atoms, by the true residual."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from problems import SharedBudget, blends, one_atom_of_each_kind, spectra

from dictsel import sparse_encode
from dictsel.candidates import gabor, overcomplete_dct
from dictsel.constraints import AverageSparsity, BlockSparsity, MatroidSparsity

FLOATS = [np.float64, np.float32]
PURSUITS = ["omp", "ormp", "ormp_screened", "ormp_swap"]
# The share of a row's energy by which rounding may raise its error.
SLACK = {np.float64: 1e-11, np.float32: 1e-6}
N_ROWS, D = 24, 64
TIMES = np.linspace(0, 1, D)


def twins(rng, n):
    """Give a few directions, each many times over at distances of every size."""
    gaps = 10 ** rng.uniform(-7, -1, (n, 1)) * rng.standard_normal((n, D))
    return rng.standard_normal((12, D))[rng.integers(12, size=n)] + gaps


FAMILIES = {
    "wide peaks": lambda rng, n: 1 / (1 + 20 * (TIMES - rng.random((n, 1))) ** 2),
    "peaks": lambda rng, n: np.exp(-((TIMES - rng.random((n, 1))) ** 2) / 0.02),
    "decays": lambda rng, n: np.exp(-TIMES / 10 ** rng.uniform(-2, 0, (n, 1))),
    "powers": lambda rng, n: TIMES ** rng.uniform(0, 40, (n, 1)),
    "offsets": lambda rng, n: 100 + rng.standard_normal((n, D)),
    "low rank": lambda rng, n: (
        rng.standard_normal((n, 9)) @ rng.standard_normal((9, D))
    ),
    "twins": twins,
    "spectra": lambda rng, n: spectra(n, rng.integers(2**31))[:, :D],
}
RULES = [
    "plain",
    "positive",
    "holes",
    "fractions",
    "caps",
    "oracle",
    "blocks",
    "average",
]
CASES = [
    (algorithm, rule)
    for algorithm in PURSUITS
    for rule in RULES
    if algorithm != "ormp_swap" or rule in RULES[:5]
]


def problem(family, algorithm, rule, dtype, seed):
    """Give rows, atoms and options. Only so many atoms are screened."""
    rng = np.random.default_rng(seed)
    screened = algorithm == "ormp_screened" and rule in ("plain", "positive", "average")
    atoms = FAMILIES[family](rng, 1100 if screened else 150).astype(dtype)
    X = blends(atoms.astype(float), N_ROWS, 4, 0.01, seed).astype(dtype)
    if rule == "holes":
        X[::2, ::7] = np.nan
    options = {
        "positive": {"positive": True},
        "holes": {"allow_missing": True},
        "fractions": {"sum_to_one": True},
        "caps": {"constraint": MatroidSparsity(np.arange(len(atoms)) % 5, 3)},
        "oracle": {"constraint": MatroidSparsity(oracle=one_atom_of_each_kind)},
        "blocks": {"constraint": BlockSparsity(), "blocks": np.arange(N_ROWS) // 3},
        "average": {"constraint": AverageSparsity()},
    }
    return X, atoms, {"algorithm": algorithm} | options.get(rule, {})


def squared_errors(X, atoms, codes):
    return np.nansum((X - codes.astype(float) @ atoms.astype(float)) ** 2, axis=1)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("algorithm", "rule"), CASES)
@pytest.mark.parametrize("family", FAMILIES)
def test_no_row_is_worse_than_with_fewer_atoms(family, algorithm, rule, dtype, seed):
    X, atoms, options = problem(family, algorithm, rule, dtype, seed)
    # A pursuit lowers the error of a whole block, and a near-tie may favour any of its rows.
    pooled = partial(np.bincount, options.get("blocks", np.arange(N_ROWS)))
    energies = pooled(np.nansum(X.astype(float) ** 2, axis=1))
    # A search may end in another local optimum, but is never behind ORMP with fewer atoms.
    fewer = options | {"algorithm": algorithm.removesuffix("_swap")}
    best = np.inf if rule == "fractions" else energies
    for s in (1, 3, 6, 7, 12, 16, 17, 32):
        codes = (
            sparse_encode(X, atoms, n_nonzero_coefs=s, **o) for o in (options, fewer)
        )
        left, shorter = (pooled(squared_errors(X, atoms, each)) for each in codes)
        assert (left <= best + SLACK[dtype] * energies).all()
        best = np.minimum(best, shorter)


@pytest.mark.parametrize(
    "case",
    [
        ("decays", "ormp", "plain", 42),
        ("twins", "ormp_screened", "average", 11),
        ("powers", "ormp", "average", 4),
    ],
)
def test_a_row_keeps_its_float32_code_where_float64_takes_a_worse_turn(case):
    test_no_row_is_worse_than_with_fewer_atoms(*case[:3], np.float32, case[3])


def test_no_swap_gains_less_than_the_rounding_of_its_weights_loses():
    test_no_row_is_worse_than_with_fewer_atoms(
        "low rank", "ormp_swap", "holes", np.float32, 19
    )


@pytest.mark.parametrize("rule", ["plain", "blocks"])
@pytest.mark.parametrize("algorithm", ["omp", "ormp"])
@pytest.mark.parametrize("offset", [30, 100])
def test_float32_is_as_good_as_float64_under_an_offset(offset, algorithm, rule, seed):
    _, atoms, options = problem("offsets", algorithm, rule, np.float32, seed)
    atoms += offset - 100
    X = blends(atoms.astype(float), N_ROWS, 4, 0.01, seed).astype(np.float32)
    double, single = (
        sparse_encode(X.astype(each), atoms, n_nonzero_coefs=8, **options)
        for each in FLOATS
    )
    assert single.dtype == np.float32
    left = [squared_errors(X, atoms, codes).sum() for codes in (single, double)]
    assert left[0] < 1.1 * left[1]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("family", FAMILIES)
def test_no_row_is_worse_than_zero_under_a_custom_constraint(family, dtype, seed):
    X, atoms, options = problem(family, "ormp", "plain", dtype, seed)
    codes = sparse_encode(
        X, atoms, n_nonzero_coefs=2, constraint=SharedBudget(), **options
    )
    assert (
        squared_errors(X, atoms, codes) <= squared_errors(X, atoms, 0 * codes)
    ).all()


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("algorithm", "rule"), [case for case in CASES if case[1] != "average"]
)
@pytest.mark.parametrize("family", FAMILIES)
def test_no_code_depends_on_the_other_rows(family, algorithm, rule, dtype, seed):
    X, atoms, options = problem(family, algorithm, rule, dtype, seed)
    kept = np.arange(N_ROWS) // 3 % 3 == 1  # Whole blocks.
    if rule == "holes":
        X[kept] = np.nan_to_num(X[kept])
    codes = sparse_encode(X, atoms, n_nonzero_coefs=12, **options)
    noise = np.random.default_rng(seed).standard_normal(X.shape)
    for others in (0 * noise, 1e12 * noise, atoms[:N_ROWS]):
        changed = np.where(kept[:, None], X, others).astype(dtype)
        again = sparse_encode(changed, atoms, n_nonzero_coefs=12, **options)
        assert_array_equal(again[kept], codes[kept])


def test_a_refused_atom_stays_out_on_a_photograph():
    camera = pytest.importorskip("skimage.data").camera()
    X = camera.reshape(64, 8, 64, 8).swapaxes(1, 2).reshape(-1, 64) / 255
    X, atoms = (X - X.mean(axis=1)[:, None]).astype("f4"), overcomplete_dct((8, 8))
    fewer, more = (
        squared_errors(
            X, atoms, sparse_encode(X, atoms, algorithm="ormp", n_nonzero_coefs=s)
        )
        for s in (16, 32)
    )
    assert (more <= fewer + 1e-6 * np.sum(X**2, axis=1)).all()


@pytest.mark.parametrize("constraint", [None, AverageSparsity()], ids=str)
@pytest.mark.parametrize("dtype", FLOATS)
def test_a_refused_atom_stays_out_among_wide_peaks(dtype, constraint, seed):
    t = np.linspace(0, 1, 64)
    atoms = 1 / (1 + 20 * (t - np.linspace(0, 1, 400)[:, None]) ** 2)
    X = blends(atoms, 300, 4, 0.01, seed).astype(dtype)
    codes = sparse_encode(
        X, atoms, algorithm="ormp", n_nonzero_coefs=20, constraint=constraint
    )
    assert squared_errors(X, atoms, codes).max() < 0.01 * np.sum(X**2, axis=1).min()


@pytest.mark.parametrize("algorithm", [*PURSUITS, "lasso_lars"])
def test_subnormal_numbers_change_nothing_and_stay_alive(algorithm, seed):
    atoms = gabor(256).astype("f4")
    tiny = np.abs(atoms) < np.finfo("f4").tiny
    assert atoms[tiny].any()
    X = np.random.default_rng(seed).standard_normal((20, 256)).astype("f4")
    codes, expected = (
        sparse_encode(X, each, algorithm=algorithm)
        for each in (atoms, np.where(tiny, 0, atoms))
    )
    np.testing.assert_allclose(codes, expected, atol=1e-6)
    least = np.finfo(float).smallest_subnormal
    assert (least + least).tobytes() == np.int64(2).tobytes()


@pytest.mark.parametrize("n_rows", [1, 40])
@pytest.mark.parametrize("dtype", FLOATS)
def test_rows_of_subnormal_numbers_are_coded(dtype, n_rows):
    X = (
        np.tile([64, 0, -8], (n_rows, 1)).astype(dtype)
        * np.finfo(dtype).smallest_subnormal
    )
    codes = sparse_encode(X, np.eye(3, dtype=dtype), algorithm="omp", n_nonzero_coefs=2)
    assert_array_equal(codes, X)


@pytest.mark.parametrize("n_rows", [1, 40])
@pytest.mark.parametrize("algorithm", ["omp", "ormp"])
def test_no_long_atom_is_taken_twice(algorithm, n_rows, instruction_set, seed):
    """In float32, the small squares of these atoms are lost beside the large one."""
    rng, (k, d) = np.random.default_rng(seed), (4, 100_000)
    atoms = (1.7e-4 * rng.choice([-1, 1], (k, d))).astype(np.float32)
    atoms[range(k), range(k)] = 1
    X = np.eye(n_rows, d, 10, np.float32)
    X[:, 1] = 1
    options = {"algorithm": algorithm, "n_nonzero_coefs": 3}
    expected = sparse_encode(X.astype(np.float64), atoms.astype(np.float64), **options)
    assert abs(sparse_encode(X, atoms, **options) - expected).max() < 0.01
