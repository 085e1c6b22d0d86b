"""Whole groups and complex numbers, against textbook pursuits."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pursuits import gaussian, pursue, pursue_each
from scipy import sparse

from dictsel import (
    DictionaryLearning,
    ReplacementOMPDictionary,
    SparseCoder,
    metrics,
    sparse_encode,
)
from dictsel.constraints import (
    BlockSparsity,
    GroupSparsity,
)

PURSUITS = pytest.mark.parametrize("algorithm", ["omp", "ormp"])
REALS, COMPLEXES = [np.float64, np.float32], [np.complex128, np.complex64]


def assert_codes(codes, expected):
    atol = 2e-4 if np.finfo(codes.dtype).bits == 32 else 1e-9
    assert_array_equal(abs(codes) > 0, abs(expected) > 0)
    assert_allclose(codes, expected, atol=atol * abs(expected).max())


def grouped(rng, dtype):
    """Give shuffled groups of unequal size. Two have atoms that depend on each other."""
    sizes = [1, 2, 3, 5, 1, 4, 2, 3, 3, 2]
    groups = np.repeat(np.arange(10), sizes)
    atoms = gaussian(rng, (26, 24), dtype)
    atoms[5], atoms[13] = atoms[3] - 2 * atoms[4], atoms[12]
    atoms *= rng.uniform(0.3, 3, (26, 1)).astype(np.finfo(dtype).dtype)
    order = rng.permutation(26)
    return gaussian(rng, (6, 24), dtype), atoms[order], groups[order]


@PURSUITS
@pytest.mark.parametrize("dtype", REALS + COMPLEXES)
@pytest.mark.parametrize("ridge", [0, 2.0])
def test_groups(algorithm, dtype, ridge, seed, instruction_set):
    X, atoms, groups = grouped(np.random.default_rng(seed), dtype)
    expected = pursue_each(X, atoms, 3, algorithm, groups=groups, ridge=ridge)
    options = {"algorithm": algorithm, "n_nonzero_coefs": 3, "ridge": ridge}
    constraint = GroupSparsity(groups)
    codes = sparse_encode(X, atoms, constraint=constraint, **options)
    assert codes.dtype == dtype
    assert_codes(codes, expected)
    assert constraint.is_feasible([np.flatnonzero(code) for code in codes], 3)
    assert not constraint.is_feasible([np.flatnonzero(codes[0])], 2)
    # One row alone has no Gram matrix.
    alone = sparse_encode(
        X[:1], atoms, constraint=constraint, sparse_output=True, **options
    )
    assert alone.has_canonical_format
    assert_codes(alone.toarray(), expected[:1])


@PURSUITS
def test_groups_that_overlap_or_exceed_the_features(algorithm, seed):
    rng = np.random.default_rng(seed)
    X, atoms = gaussian(rng, (5, 20)), gaussian(rng, (60, 20))
    atoms[14], atoms[59] = atoms[0], 0
    groups = np.arange(60) // 14
    for n_rows in 1, 5:
        codes = sparse_encode(
            X[:n_rows],
            atoms,
            algorithm=algorithm,
            n_nonzero_coefs=4,
            constraint=GroupSparsity(groups),
        )
        assert_allclose(codes @ atoms, X[:n_rows], atol=1e-8)
        assert all(len(set(groups[code != 0])) == 2 for code in codes)


@PURSUITS
def test_groups_stop_at_an_error_bound(algorithm, seed):
    X, atoms, groups = grouped(np.random.default_rng(seed), np.float64)
    codes = sparse_encode(
        X, atoms, algorithm=algorithm, max_error=12, constraint=GroupSparsity(groups)
    )
    assert_codes(
        codes, pursue_each(X, atoms, 10, algorithm, groups=groups, max_error=12)
    )


@PURSUITS
def test_groups_of_one_are_no_constraint(algorithm, seed):
    rng = np.random.default_rng(seed)
    X, atoms = gaussian(rng, (300, 12)), gaussian(rng, (40, 12))
    for s in 1, 5:
        options = {"algorithm": algorithm, "n_nonzero_coefs": s}
        codes = sparse_encode(X, atoms, constraint=GroupSparsity(range(40)), **options)
        assert_codes(codes, sparse_encode(X, atoms, **options))


def test_a_series_of_groups_is_matched_by_label():
    atoms = pd.DataFrame(np.eye(3), index=["p", "q", "r"])
    pair = GroupSparsity(pd.Series({"r": "b", "q": "a", "p": "a"}))
    X = [[2, 2, 2.5]]
    assert_allclose(SparseCoder(atoms, constraint=pair).transform(X), [[2, 2, 0]])
    assert_allclose(
        sparse_encode(X, atoms, algorithm="omp", constraint=pair), [[2, 2, 0]]
    )


@PURSUITS
@pytest.mark.parametrize("dtype", COMPLEXES)
@pytest.mark.parametrize("options", [{}, {"ridge": 3.0}, {"max_error": 14.0}], ids=str)
def test_complex(algorithm, dtype, options, seed, instruction_set):
    rng = np.random.default_rng(seed)
    X, atoms = gaussian(rng, (4, 13), dtype), gaussian(rng, (45, 13), dtype)
    expected = pursue_each(X, atoms, 5, algorithm, **options)
    options = options | {"algorithm": algorithm, "n_nonzero_coefs": 5}
    for rows in X, X[:1]:
        codes = sparse_encode(rows, atoms, **options)
        assert codes.dtype == dtype
        assert_codes(codes, expected[: len(rows)])
        packed = sparse_encode(rows, atoms, sparse_output=True, **options)
        assert_array_equal(packed.toarray(), codes)


@PURSUITS
@pytest.mark.parametrize("types", ["Dd", "dD", "Fd", "fD", "DF", "iF"])
def test_the_rows_set_the_precision(algorithm, types, seed):
    rng = np.random.default_rng(seed)
    X = (10 * gaussian(rng, (3, 9), complex if types[0] in "DF" else float)).astype(
        types[0]
    )
    atoms = gaussian(rng, (20, 9), types[1])
    coder = SparseCoder(
        atoms, transform_algorithm=algorithm, transform_n_nonzero_coefs=3
    )
    codes = coder.fit_transform(X)
    assert codes.dtype == (np.complex64 if types[0] in "fF" else np.complex128)
    assert_codes(codes, pursue_each(X, atoms, 3, algorithm))
    prepared = pickle.loads(pickle.dumps(coder.prepare()))
    assert_codes(prepared.encode(X), codes)
    for rebuild in coder.inverse_transform, prepared.decode:
        assert_allclose(rebuild(codes), codes @ atoms, atol=1e-4)
        assert_allclose(rebuild(codes.real), codes.real @ atoms, atol=1e-4)


@PURSUITS
def test_complex_blocks(algorithm, seed, instruction_set):
    rng = np.random.default_rng(seed)
    X, atoms = gaussian(rng, (9, 12), complex), gaussian(rng, (30, 12), complex)
    blocks = rng.permutation([0, 0, 0, 0, 0, 1, 1, 1, 2])
    codes = sparse_encode(
        X,
        atoms,
        algorithm=algorithm,
        max_error=9,
        constraint=BlockSparsity(),
        blocks=blocks,
    )
    for block in range(3):
        expected = pursue(X[blocks == block], atoms, 12, algorithm, max_error=9)
        assert_codes(codes[blocks == block], expected)


@pytest.mark.parametrize(
    "kind", [list, sparse.csr_array, pd.DataFrame, np.asfortranarray]
)
def test_complex_input_of_any_kind(kind):
    X, atoms = np.array([[3, 1j, 0], [0, 2j, 1 + 1j]]), np.diag([1, 1, 1j])
    codes = sparse_encode(
        kind(X), kind(atoms), algorithm="omp", n_nonzero_coefs=2, sparse_output=True
    )
    assert codes.nnz == 4
    assert_allclose(codes.toarray(), [[3, 1j, 0], [0, 2j, 1 - 1j]])


@pytest.mark.parametrize("algorithm", ["omp", "ormp", "ormp_screened"])
@pytest.mark.parametrize("scale", [1e-25, 1, 1e25])
def test_complex_exact_fits_at_any_scale(algorithm, scale, seed):
    rng = np.random.default_rng(seed)
    atoms = gaussian(rng, (600, 100), np.complex64)
    atoms[1], atoms[2] = 1j * atoms[0], 0
    X = np.vstack([(1 + 2j) * atoms[7] - atoms[500], atoms[0], atoms[2]]) * np.float32(
        scale
    )
    codes = sparse_encode(X, atoms, algorithm=algorithm, n_nonzero_coefs=9)
    assert np.count_nonzero(codes, axis=1).tolist() == [2, 1, 0]
    assert_allclose(codes @ atoms, X, atol=1e-4 * scale)


@PURSUITS
@pytest.mark.parametrize("ridge", [0, 50.0])
def test_one_complex_row_among_many_atoms(algorithm, ridge, seed):
    """Alone, it guesses its Gram rows. A prepared coder has them all."""
    rng = np.random.default_rng(seed)
    x, atoms = gaussian(rng, (1, 151), complex), gaussian(rng, (601, 151), complex)
    coder = SparseCoder(
        atoms, transform_algorithm=algorithm, transform_n_nonzero_coefs=12, ridge=ridge
    )
    assert_codes(coder.transform(x), coder.prepare().encode(x))


def test_further_refusals():
    X = np.eye(3)
    with pytest.raises(ValueError, match="GroupSparsity does not go with a fit"):
        ReplacementOMPDictionary(
            2, candidates=X, constraint=GroupSparsity([0, 0, 1])
        ).fit(X)
    with pytest.raises(ValueError, match="2 entries, but there are 3 atoms"):
        sparse_encode(X, X, algorithm="omp", constraint=GroupSparsity([0, 1]))
    with pytest.raises(ValueError, match="groups must hold"):
        GroupSparsity([0, np.nan, 1])
    with pytest.raises(ValueError, match="Complex data not supported here"):
        DictionaryLearning(2).fit(1j * X)
    with pytest.raises(ValueError, match="Complex data not supported here"):
        metrics.explained_energy(SparseCoder(1j * X), X)
    with pytest.raises(ValueError, match="Complex data does not go with split_sign"):
        SparseCoder(X, split_sign=True).transform(1j * X)
    with pytest.raises(ValueError, match="Complex data does not go with positive_code"):
        SparseCoder(X, positive_code=True).prepare().encode(1j * X)
    with pytest.raises(ValueError, match="gram and cov do not go with complex"):
        sparse_encode(1j * X, X, algorithm="omp", gram=X)
    with pytest.raises(ValueError, match="X contains infinity"):
        sparse_encode([[complex(0, np.inf), 0, 0]], X, algorithm="omp")
    with pytest.raises(ValueError, match="dictionary must.*NaN"):
        sparse_encode(X, X + complex(0, np.nan), algorithm="omp")
    with pytest.raises(ValueError, match=r"its shape is \(3,\)"):
        sparse_encode(1j * X[0], X, algorithm="omp")
    with pytest.raises(ValueError, match="masked"):
        sparse_encode(np.ma.masked_equal(1j * X, 0), X, algorithm="omp")
