"""The kernels that move atoms equal plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import random_atoms

from dictsel._core.learning import accumulate, update_atoms


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_accumulate_adds_the_products_of_the_codes(dtype, instruction_set):
    rng = np.random.default_rng(0)
    rows, weights = rng.normal(size=(30, 48)), rng.normal(size=(30, 3))
    indices = rng.random((30, 7)).argsort(axis=1)[:, :3].astype(np.intc)
    counts = rng.integers(0, 4, 30).astype(np.intc)
    W = np.zeros((30, 7))
    np.put_along_axis(W, indices, weights * (np.arange(3) < counts[:, None]), axis=1)
    A, B = np.ones((7, 7), dtype), np.ones((7, 48), dtype)
    accumulate(A, B, rows.astype(dtype), indices, weights.astype(dtype), counts)
    assert_allclose(A, 1 + W.T @ W, atol=100 * np.finfo(dtype).eps)
    assert_allclose(B, 1 + W.T @ rows, atol=100 * np.finfo(dtype).eps)


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_update_atoms_is_a_block_coordinate_pass(dtype, positive, instruction_set):
    rng = np.random.default_rng(0)
    W = rng.normal(size=(30, 7)) * (np.arange(7) != 3)
    A, B, expected = W.T @ W, W.T @ rng.normal(size=(30, 32)), random_atoms(7, 32)
    atoms = expected.astype(dtype)
    for j in (1, 2, 4, 5):
        moved = expected[j] + 1.5 * (B[j] - A[j] @ expected) / A[j, j]
        moved = np.maximum(moved, 0) if positive else moved
        expected[j] = moved / np.linalg.norm(moved)
    update_atoms(A.astype(dtype), B.astype(dtype), atoms, 1.5, positive, 1, 6)
    assert_allclose(atoms, expected, atol=100 * np.finfo(dtype).eps)
