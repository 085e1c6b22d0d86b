"""The default rule, against methods that share none of its constants."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from problems import Case, assert_textbook, mixtures, random_atoms
from sklearn import config_context
from sklearn.datasets import load_digits

from dictsel import SparseDictionarySelection
from dictsel._selection.shards import replacement


def fit(X, pool, k, s, **options):
    model = SparseDictionarySelection(k, n_nonzero_coefs=s, candidates=pool, **options)
    return model.fit(X)


@pytest.fixture
def totals(monkeypatch):
    """List the type of the totals at each count of them."""
    types, count = [], replacement.Shard._count

    def spy(shard, afresh):
        types.append(shard.ranked.dtype)
        return count(shard, afresh)

    monkeypatch.setattr(replacement.Shard, "_count", spy)
    return types


def test_tiny_problems_end_near_the_best_of_all_dictionaries(seed):
    shares, greedy = [], []
    for draw in range(10):
        case = Case(T=12, d=8, n=9, k=4, s=2, seed=10 * seed + draw)
        X, pool = case.X, case.atoms
        errors = {
            pair: np.sum(reference.fit(X, pool, pair).residuals ** 2, axis=1)
            for pair in combinations(range(case.n), case.s)
        }
        explained = {
            atoms: np.sum(X**2)
            - np.min([errors[p] for p in combinations(atoms, 2)], 0).sum()
            for atoms in combinations(range(case.n), case.k)
        }
        model = case.fit()
        ours = explained[tuple(sorted(model.selected_indices_))]
        assert np.sum(X**2) - 2 * model.error_[-1] <= ours * (1 + 1e-9)
        shares.append(ours / max(explained.values()))
        theirs = replace(case, method="replacement_greedy").fit().selected_indices_
        greedy.append(explained[tuple(sorted(theirs))] / max(explained.values()))
    # Greedy itself falls to 0.82 on one such problem in a hundred.
    assert np.mean(shares) > max(0.94, 0.96 * np.mean(greedy)) and min(shares) > 0.75


@pytest.mark.parametrize("n_rows", [200, 1000])
def test_held_out_digits_are_coded_about_as_well_as_after_greedy(n_rows, seed):
    digits, errors = load_digits().data, np.zeros(2)
    for draw in range(6):
        rows = np.random.default_rng([seed, draw]).permutation(digits)
        X, held_out = rows[:n_rows], rows[1000:]
        for at, method in enumerate(["replacement_omp", "replacement_greedy"]):
            model = fit(X, X[:200], 24, 4, method=method, transform_algorithm="ormp")
            rebuilt = model.inverse_transform(model.transform(held_out))
            errors[at] += np.sum((held_out - rebuilt) ** 2)
    assert errors[0] < 1.04 * errors[1]


@pytest.mark.parametrize("working_memory", [64, 0.025, 1e-6])
@pytest.mark.parametrize(
    "case",
    [
        Case(),
        Case(positive=True),
        *(Case(family=f) for f in ("groups", "blocks", "oracle")),
    ],
    ids=str,
)
def test_totals_in_float32_change_no_result(
    case, working_memory, instruction_set, totals, seed
):
    with config_context(working_memory=working_memory):
        assert_textbook(replace(case, T=55, n=25, k=7, seed=seed))
    assert set(totals) == {np.dtype(np.float32)}


def test_faint_differences_are_ranked_in_float64(totals, seed):
    """Each of many classes has an offset that dwarfs what tells its candidates apart."""
    offsets, details, others = np.split(random_atoms(48, 40, seed), 3)
    pool = np.vstack([offsets, offsets + 1e-3 * details, others])
    X = np.vstack([mixtures(pool[[a, a + 16]], 20, 2, 1e-7, seed) for a in range(16)])
    model = fit(X, pool, 32, 2)
    assert (totals[0], totals[-1]) == (np.float32, np.float64)
    assert sorted(model.selected_indices_) == list(range(32))


@pytest.mark.parametrize("scale", [1e-40, 1e40])
def test_rows_beyond_float32_choose_the_same_atoms(scale, seed):
    case = Case(T=80, seed=seed)
    usual, scaled = case.fit(), case.estimator().fit(scale * case.X)
    assert_array_equal(scaled.selected_indices_, usual.selected_indices_)
    assert_allclose(scaled.error_, scale**2 * usual.error_)
