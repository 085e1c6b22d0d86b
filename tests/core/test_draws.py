"""The kernels that draw rows equal plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dictsel._core.draws import deal, known_norms


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_norms_pass_over_nan_and_outreach_float32(dtype, instruction_set, seed):
    X = (1e30 * np.random.default_rng(seed).normal(size=(5, 37))).astype(dtype)
    X[1, ::3] = X[2] = np.nan
    expected = np.sqrt(np.nansum(np.square(X, dtype=float), axis=1))
    assert_allclose(known_norms(X), expected, rtol=1e-14)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_norms_have_their_types_precision_at_any_scale(dtype, instruction_set, seed):
    rows = np.random.default_rng(seed).normal(size=(61, 37))
    X = (np.logspace(-30, 30, 61)[:, None] * rows).astype(dtype)
    expected = np.linalg.norm(X.astype(float), axis=1)
    assert_allclose(known_norms(X), expected, rtol=8 * np.finfo(dtype).eps)


def reference_odds(chances, n_draws):
    """Find by bisection the odds in proportion to the chances, up to one, with that sum."""
    low, high = 0.0, 1 / chances[chances > 0].min()
    for _ in range(200):
        middle = (low + high) / 2
        if np.minimum(middle * chances, 1).sum() < n_draws:
            low = middle
        else:
            high = middle
    return np.minimum(high * chances, 1)


@pytest.mark.parametrize("n_offsets", [1, 50])
@pytest.mark.parametrize(
    "n, n_draws", [(1, 5), (7, 1), (40, 300), (60, 40), (5000, 30)]
)
def test_draws_follow_the_odds_and_skip_zeros(n, n_draws, n_offsets, seed):
    rng, n_batches = np.random.default_rng(seed), 9
    chances = np.pad(rng.lognormal(0, 2, n), 2)
    chances[3::3] = 0
    weights, odds = rng.random(n + 4), reference_odds(chances, n_draws)
    drawn, shares, bounds = deal(
        chances, weights, n_draws, n_batches, rng.random(n_offsets)
    )
    assert_allclose(shares, weights[drawn] / odds[drawn])
    assert abs(np.bincount(drawn, minlength=n + 4) - n_batches * odds).max() < 1 + 1e-6
    assert abs(np.diff(bounds) - odds.sum()).max() < 1 + 1e-6
    for batch in np.split(drawn, bounds[1:-1]):
        assert_array_equal(np.bincount(batch, minlength=n + 4)[odds == 1], 1)


def test_as_many_draws_as_equal_things_take_each_once():
    drawn, shares, _ = deal(np.full(49, 1 / 49), np.ones(49), 49, 2, np.array([0.5]))
    assert_array_equal(drawn, np.tile(np.arange(49), 2))
    assert_array_equal(shares, 1)
