"""Batches stand for all rows, wherever those are."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from dictsel._coding.encoder import Coding
from dictsel._coding.pursuit import OMP
from dictsel._couplings.rows import Free
from dictsel._learning import batches
from dictsel._learning.objective import Objective
from dictsel._learning.settings import SETTINGS
from dictsel._problem import Problem
from dictsel._samples import Samples


def source(X, seed, blocks=None, weights=None):
    samples = Samples(X, blocks, weights=weights)
    objective = Objective(Coding(Problem(1, Free()), OMP), False, 0, SETTINGS)
    return batches.Source(
        samples, samples.norms(), objective, np.random.default_rng(seed)
    )


def moments(drawing, n_batches, shuffle=True):
    found = []
    for part in drawing.fetched(drawing.draw(100, n_batches, shuffle)):
        terms = part.weights[:, None] * part.rows[part.indices] ** 2
        found += list(np.add.reduceat(terms, part.bounds[:-1]))
    return np.array(found)


@pytest.mark.parametrize("in_blocks", [False, True])
@pytest.mark.parametrize("shuffle", [False, True])
def test_batches_estimate_the_second_moments(shuffle, in_blocks, seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(900, 3)) * rng.lognormal(size=(900, 1)) * [1, 5, 25]
    drawing = source(rows, seed, rng.integers(300, size=900) if in_blocks else None)
    assert_allclose(
        moments(drawing, 450, shuffle).mean(0), np.mean(rows**2, 0), rtol=0.02
    )


def test_giants_are_in_every_batch_at_their_true_weight(seed):
    rng = np.random.default_rng(seed)
    rows, weights = rng.normal(size=(3000, 3)), rng.uniform(1, 3, 3000)
    rows[:, 0], rows[:2] = 0, [[1e5, 0, 0], [-1e3, 0, 0]]
    found = moments(source(rows, seed, weights=weights), 300)
    expected = np.average(rows**2, axis=0, weights=weights)
    assert_allclose(found[:, 0], expected[0])
    assert_allclose(found.mean(axis=0), expected, rtol=0.05)


def test_blocks_are_drawn_whole(seed):
    blocks = np.random.default_rng(seed).integers(200, size=900)
    drawn = source(np.ones((900, 2)), seed, blocks).draw(100, 3)
    assert drawn.heads[drawn.bounds[:-1]].all()
    for rows in np.split(drawn.indices, np.flatnonzero(drawn.heads)[1:]):
        assert_array_equal(rows, np.flatnonzero(blocks == blocks[rows[0]]))


def test_fetched_rows_are_those_that_are_read_in_place(seed, monkeypatch):
    monkeypatch.setattr(batches, "SLAB_ENTRIES", 500)
    rows = np.random.default_rng(seed).normal(size=(900, 3))
    in_place, fetched = (
        moments(source(X, seed), 7) for X in (rows, sparse.csr_matrix(rows))
    )
    assert_array_equal(in_place, fetched)
