"""The kernels that move atoms equal plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import random_atoms

from dictsel._core.learning import blend, move_atoms, residuals, scale_rows

pytestmark = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def random_codes(rng, dtype):
    """Give the kernels' codes on 7 atoms, of which the last is unused, and shrunken ones."""
    indices = rng.random((30, 6)).argsort(axis=1)[:, :3].astype(np.intc)
    weights, counts = rng.normal(size=(30, 3)), rng.integers(0, 4, 30).astype(np.intc)
    cuts, W = rng.uniform(0, 0.3, 30), np.zeros((30, 7))
    shrunk = weights - weights.clip(-cuts[:, None], cuts[:, None])
    np.put_along_axis(W, indices, shrunk * (np.arange(3) < counts[:, None]), axis=1)
    return (indices, weights.astype(dtype), counts, cuts), W


def test_residuals_are_padded_and_of_shrunken_codes(dtype, instruction_set):
    rng = np.random.default_rng(0)
    codes, W = random_codes(rng, dtype)
    padding = (0, 0), (0, 11)
    X, atoms = rng.normal(size=(30, 37)), np.pad(random_atoms(7, 37), padding)
    found = residuals(X.astype(dtype), atoms.astype(dtype), *codes)
    assert_allclose(
        found, np.pad(X, padding) - W @ atoms, atol=50 * np.finfo(dtype).eps
    )


@pytest.mark.parametrize("positive", [False, True])
def test_moving_atoms_is_a_block_coordinate_pass(dtype, positive, instruction_set):
    rng = np.random.default_rng(0)
    codes, W = random_codes(rng, dtype)
    X, D = rng.normal(size=(30, 32)), random_atoms(7, 32)
    masses, anchors = rng.uniform(1, 5, 7), random_atoms(7, 32, seed=1)
    state = D, masses[:, None] * (anchors - D), X - W @ D
    atoms, slopes, R = (array.astype(dtype) for array in state)

    A = 0.3 * np.diag(masses) + 2 * W.T @ W
    B = 0.3 * masses[:, None] * anchors + 2 * W.T @ X
    expected = np.zeros_like(D)
    for j in range(1, 6):
        moved = D[j] + 1.5 * (B[j] - A[j] @ D) / A[j, j]
        moved = np.maximum(moved, 0) if positive else moved
        D[j] = moved / np.linalg.norm(moved)
        expected[j] = B[j] - A[j] @ D
    move_atoms(atoms, slopes, masses, R, *codes, 2, 0.3, 1.5, positive, 1)
    eps = np.finfo(dtype).eps
    assert_allclose(atoms, D, atol=100 * eps)
    assert_allclose(R, X - W @ D, atol=100 * eps)
    assert_allclose(slopes[1:6], expected[1:6], atol=1000 * eps)
    assert_allclose(masses, np.diag(A), rtol=10 * eps)


def test_older_atoms_move_their_average_less(dtype):
    old, new = np.random.default_rng(0).normal(size=(2, 3, 5))
    average = old.astype(dtype)
    blend(average, new.astype(dtype), np.array([0.0, 4, 12]), 4)
    assert_allclose(average, old + [[1], [0.5], [0.25]] * (new - old), atol=1e-6)


@pytest.mark.parametrize("source", [np.float32, np.float64])
def test_rows_are_scaled_before_they_are_rounded(dtype, source):
    rng = np.random.default_rng(0)
    size = float(np.finfo(source).max) ** 0.9
    X, factors = (size * rng.random((4, 7))).astype(source), rng.random(4) / size
    scale_rows(X, factors, out := np.empty((4, 7), dtype))
    assert_array_equal(out, (X * factors[:, None]).astype(dtype))
