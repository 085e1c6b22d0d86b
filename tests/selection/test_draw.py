"""The sample of a stream's rows: what it holds, and that it stands for all rows."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

from dictsel._couplings import coupling_of
from dictsel._problem import Problem
from dictsel._samples import Held, Samples
from dictsel._selection.draw import Draw
from dictsel.losses import SquaredError

PROBLEM = Problem(1, coupling_of(None), SquaredError())


def drawn(X, seed, n_rows, size, weights=None, blocks=None, draw=None, first=0):
    draw = draw or Draw.none(Held.none(X.shape[1], X.dtype))
    for at in np.split(np.arange(len(X)), range(size, len(X), size)):
        labels, counts = (None if v is None else v[at] for v in (blocks, weights))
        batch = Samples(X[at], labels, weights=counts)
        draw = draw.joined_by(batch, first + at, PROBLEM, seed, n_rows)
    return draw


def uneven(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((300, 3)) * rng.uniform(0.3, 3, (300, 1))
    return X, rng.integers(4, size=300).astype(float)


@pytest.mark.parametrize("size", [3, 70])
def test_the_cut_into_batches_changes_nothing(size, seed):
    X, weights = uneven(seed)
    weights[::3] += 1
    whole, cut = (drawn(X, seed, 40, each, weights) for each in (300, size))
    assert_equal(cut.held, whole.held)
    assert_array_equal(cut.held.rows, X[cut.numbers])
    assert cut.held.n_rows == 40 and weights[cut.numbers].all()


@pytest.mark.parametrize("thinned", [False, True])
def test_its_sums_are_unbiased(thinned, seed):
    X, weights = uneven(seed)
    sums = []
    for trial in range(200 * seed, 200 * seed + 200):
        draw = drawn(X[:200], trial, 40, 100, weights[:200])
        if thinned:
            draw = draw.within(draw.numbers[np.argsort(-draw.priorities)[:20]])
            assert draw.held.n_rows == 20
        draw = drawn(X[200:], trial, 40, 100, weights[200:], draw=draw, first=200)
        sums.append(draw.held.weights @ draw.held.rows**2)
    error = np.std(sums, axis=0) / np.sqrt(len(sums))
    assert (abs(np.mean(sums, axis=0) - weights @ X**2) < 5 * error).all()
    assert (error < 0.03 * weights @ X**2).all()


@pytest.mark.parametrize("n_rows, expected", [(3, 5), (42, 40)])
def test_blocks_stay_whole(n_rows, expected, seed):
    draw = drawn(uneven(seed)[0], seed, n_rows, 50, blocks=np.arange(300) % 10)
    assert draw.held.n_rows == expected
    assert_array_equal(draw.held.blocks, np.unique(draw.held.blocks).repeat(5))
    assert_array_equal(draw.held.blocks % 50, draw.numbers % 10)
