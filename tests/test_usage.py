"""Explained variance, and what codes say of each atom."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.metrics import r2_score

from dictsel import SparseCoder
from dictsel.metrics import (
    atom_frequencies,
    explained_energy,
    explained_variance,
    strongest_rows,
    unused_atoms,
)


@pytest.fixture
def atoms(seed):
    return np.random.default_rng(seed).standard_normal((12, 8))


@pytest.fixture
def X(seed):
    return np.random.default_rng([seed, 1]).standard_normal((90, 8))


@pytest.fixture
def codes(seed):
    """Small integers, so that many tie. Atoms 1 and 4 are unused, and 3 is rare."""
    rng = np.random.default_rng(seed)
    used = rng.random((300, 7)) < [0.5, 0, 1, 0.01, 0, 0.2, 0.9]
    codes = rng.integers(-9, 10, (300, 7)) * used
    codes[rng.integers(300), 3] = 1
    return codes


def twice_stored(codes):
    """Store every entry, zeros too, as two that add up to it."""
    n, k = codes.shape
    data = np.hstack([codes + 1.0, -np.ones((n, k))]).ravel()
    columns, ends = np.tile(np.arange(k), 2 * n), 2 * k * np.arange(n + 1)
    return sparse.csr_matrix((data, columns, ends))


FORMS = [
    np.asarray,
    np.float32,
    pd.DataFrame,
    sparse.csr_array,
    sparse.csc_matrix,
    twice_stored,
]


@pytest.mark.parametrize("form", FORMS)
def test_frequencies_and_unused_atoms(form, codes):
    assert_array_equal(atom_frequencies(form(codes)), (codes != 0).mean(axis=0))
    assert_array_equal(unused_atoms(form(codes)), [1, 4])
    assert_array_equal(unused_atoms(form(0 * codes)), range(7))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("n_rows", [1, 8, 400])
@pytest.mark.parametrize(
    ("by", "strength"),
    [("magnitude", np.abs), ("positive", np.positive), ("negative", np.negative)],
)
def test_strongest_rows_equal_a_sort_of_each_column(form, n_rows, by, strength, codes):
    rows, weights = strongest_rows(form(codes), n_rows, by=by)
    for atom, column in enumerate(strength(codes).T):
        best = [t for t in np.argsort(-column, kind="stable") if column[t] > 0][:n_rows]
        n_spare = n_rows - len(best)
        assert_array_equal(rows[atom], best + [-1] * n_spare)
        assert_array_equal(weights[atom], [*codes[best, atom]] + [0] * n_spare)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: atom_frequencies([1, 2]), "codes must be a 2-D"),
        (lambda: unused_atoms([[np.nan]]), "codes must be.*finite"),
        (lambda: strongest_rows(np.eye(3), 0), "n_rows"),
        (lambda: strongest_rows(np.eye(3), by="size"), "by must be"),
    ],
)
def test_bad_arguments(call, words):
    with pytest.raises(ValueError, match=words):
        call()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("offset", [0, 1e8])
def test_explained_variance_is_about_the_mean(form, offset, monkeypatch, X, atoms):
    monkeypatch.setattr("dictsel.metrics.SLAB_ENTRIES", 100)
    coder = SparseCoder(np.vstack([np.ones(8), atoms]), transform_n_nonzero_coefs=3)
    rows = X + offset + np.linspace(0, 3, 90)[:, None]
    rebuilt = coder.inverse_transform(coder.transform(rows))
    expected = r2_score(rows, rebuilt, multioutput="variance_weighted")
    assert explained_variance(coder, form(rows)) == pytest.approx(expected, abs=1e-6)
    assert 0.5 < expected < explained_energy(coder, rows) - 0.05


def test_explained_variance_leaves_missing_entries_out(monkeypatch, X, atoms):
    monkeypatch.setattr("dictsel.metrics.SLAB_ENTRIES", 100)
    coder = SparseCoder(atoms, transform_n_nonzero_coefs=2, allow_missing=True)
    rows = np.where(X > 1, np.nan, X + 2)
    rows[:40, 0] = np.nan
    error = np.nansum((rows - coder.inverse_transform(coder.transform(rows))) ** 2)
    expected = 1 - error / np.nansum((rows - np.nanmean(rows, axis=0)) ** 2)
    assert explained_variance(coder, rows) == pytest.approx(expected)


def test_rows_without_variance():
    coder = SparseCoder(np.eye(2), transform_n_nonzero_coefs=1)
    assert explained_variance(coder, [[0.1, 0]] * 7) == 1
    assert explained_variance(coder, [[0.1, 0.3]] * 7) == 0
