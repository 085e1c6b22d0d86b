"""A ``gram`` or ``cov`` is honoured or refused, and never ignored."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import decomposition

from dictsel import sparse_encode
from dictsel.constraints import AverageSparsity, BlockSparsity


def problem(seed=0):
    rng = np.random.default_rng(seed)
    X, atoms = rng.normal(size=(20, 40)), rng.normal(size=(9, 40))
    return X, atoms / np.linalg.norm(atoms, axis=1, keepdims=True)


def foreign(X, atoms):
    return {"gram": atoms @ atoms.T + np.eye(len(atoms)), "cov": 2 * atoms @ X.T}


def test_omp_solves_the_problem_that_the_products_state():
    x, atoms, options = [[3, 1]], np.eye(2), {"algorithm": "omp", "n_nonzero_coefs": 2}
    assert_allclose(sparse_encode(x, atoms, gram=2 * atoms, **options), [[1.5, 0.5]])
    assert_allclose(
        sparse_encode(x, atoms, cov=[[1.5], [0.5]], **options), [[1.5, 0.5]]
    )


@pytest.mark.parametrize("names", [["gram"], ["cov"], ["gram", "cov"]])
@pytest.mark.parametrize(
    "options",
    [
        {"algorithm": "omp"},
        {"algorithm": "omp", "n_nonzero_coefs": 7},
        {"algorithm": "lars"},
        {"algorithm": "threshold", "positive": True},
        {"algorithm": "lasso_lars", "alpha": 0.1, "positive": True},
        {"algorithm": "lasso_cd", "alpha": 0.1},
    ],
)
def test_foreign_products_give_scikit_learns_codes(seed, names, options):
    X, atoms = problem(seed)
    options = options | {name: foreign(X, atoms)[name] for name in names}
    codes = sparse_encode(X, atoms, **options)
    packed = sparse_encode(
        sparse.csr_matrix(X), atoms, sparse_output=True, n_jobs=2, **options
    )
    expected = decomposition.sparse_encode(X, atoms, **options)
    assert_allclose(codes, expected, atol=1e-10)
    assert_allclose(packed.toarray(), expected, atol=1e-10)


BEYOND = {
    "'ormp'": {"algorithm": "ormp"},
    "'ormp_swap'": {"algorithm": "ormp_swap"},
    "positive=True": {"algorithm": "omp", "positive": True},
    "max_error": {"algorithm": "omp", "max_error": 1.0},
    "sum_to_one": {"algorithm": "omp", "sum_to_one": True},
    "BlockSparsity": {"algorithm": "omp", "constraint": BlockSparsity()},
    "AverageSparsity": {"algorithm": "omp", "constraint": AverageSparsity()},
}


@pytest.mark.parametrize("name", ["gram", "cov"])
@pytest.mark.parametrize("clash", BEYOND)
def test_what_scikit_learn_lacks_is_refused_by_name(name, clash):
    X, atoms = problem()
    with pytest.raises(ValueError, match=f"do not give this {name}.*{clash}"):
        sparse_encode(X, atoms, **BEYOND[clash], **{name: foreign(X, atoms)[name]})


@pytest.mark.parametrize("algorithm", ["omp", "lasso_lars"])
def test_foreign_products_go_with_a_mask_only_if_nothing_is_missing(algorithm, seed):
    X, atoms = problem(seed)
    options = {"algorithm": algorithm, "allow_missing": True}
    products = foreign(X, atoms)
    expected = decomposition.sparse_encode(X, atoms, algorithm=algorithm, **products)
    assert_allclose(sparse_encode(X, atoms, **options, **products), expected)
    X[:, 0] = np.nan
    for name in products:
        with pytest.raises(ValueError, match=f"this {name}.*allow_missing"):
            sparse_encode(X, atoms, **options, **{name: products[name]})
    own = {"gram": atoms @ atoms.T, "cov": atoms @ np.nan_to_num(X).T}
    assert_array_equal(
        sparse_encode(X, atoms, **options, **own), sparse_encode(X, atoms, **options)
    )


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("options", [{}, {"algorithm": "omp"}, *BEYOND.values()])
def test_the_atoms_own_products_change_nothing(seed, dtype, options):
    X, atoms = problem(seed)
    atoms = atoms * np.append(0, np.geomspace(1e-3, 1e3, 8))[:, None]
    rounded = atoms.astype(dtype)
    own = {"gram": rounded @ rounded.T, "cov": rounded @ X.T.astype(dtype)}
    assert_array_equal(
        sparse_encode(X, atoms, **options, **own), sparse_encode(X, atoms, **options)
    )


def test_a_small_change_to_any_one_atom_is_noticed(seed):
    atoms = np.random.default_rng(seed).normal(size=(50, 8))
    atoms *= np.geomspace(1e-3, 1e3, 50)[:, None]
    for atom in range(50):
        gram = atoms @ atoms.T
        gram[atom, atom] *= 1.001
        with pytest.raises(ValueError, match="do not give this gram"):
            sparse_encode(atoms, atoms, gram=gram, algorithm="ormp")
