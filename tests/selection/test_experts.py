"""The experts of online selection, against textbook versions."""

from itertools import permutations
from types import SimpleNamespace

import numpy as np
import pytest
from measures import energy_left, feed, recovered
from numpy.testing import assert_allclose, assert_array_equal
from problems import mixtures, random_atoms
from sklearn.datasets import load_digits

from dictsel import SparseDictionarySelection
from dictsel._selection.experts import _leaders, _trade_places, draw

METHODS = ("replacement_omp", "replacement_greedy", "sds_ma")
POOL = random_atoms(10, 6)
K, S, M = 4, 2, 1.25


def model(k=K, s=S, **options):
    options = {"candidates": POOL, "random_state": 0, **options}
    return SparseDictionarySelection(k, n_nonzero_coefs=s, **options)


def explained(y, support):
    """Give twice f(Z), the weights and the residual."""
    weights = np.linalg.lstsq(POOL[support].T, y, rcond=None)[0]
    residual = y - weights @ POOL[support]
    return y @ y - residual @ residual, weights, residual


def best_replacement(method, y, support, atom):
    """Give an atom's gain for one row, and the support that it leads to."""
    if atom in support:
        return 0.0, support
    room = len(support) < S
    options = [[*support, atom]] if room else [[support[1 - j], atom] for j in range(S)]
    value, weights, residual = explained(y, support)
    if method == "replacement_omp":
        gains = (POOL[atom] @ residual) ** 2 / M - (
            np.zeros(1) if room else M * weights**2
        )
    elif method == "replacement_greedy":
        gains = [explained(y, option)[0] - value for option in options]
    else:
        squares = (POOL @ y) ** 2
        gains = [squares[option].sum() - squares[support].sum() for option in options]
    best = int(np.argmax(gains))
    return (gains[best], options[best]) if gains[best] > 0 else (0.0, support)


def textbook_hedge(method, X, rate, seed):
    """Give the experts' scores and gaps, and the gains that each expected to get."""
    scores, gaps, expected = np.zeros((K, len(POOL))), np.zeros(K), np.zeros(K)
    for t, y in enumerate(X):
        support = []
        for i, u in enumerate(np.random.default_rng([seed, t]).random(K)):
            eta = rate or (np.log(len(POOL)) / gaps[i] if gaps[i] else np.inf)
            behind = scores[i] - scores[i].max()
            p = 1.0 * (behind == 0) if eta == np.inf else np.exp(eta * behind)
            p /= p.sum()
            moves = [best_replacement(method, y, support, a) for a in range(len(POOL))]
            gains = np.array([gain for gain, _ in moves])
            support = moves[np.searchsorted(np.cumsum(p), u, side="right")][1]
            mixed = gains[p > 0].max()
            if eta < np.inf:
                mixed = np.log(p @ np.exp(eta * gains)) / eta
            gaps[i] += mixed - p @ gains
            expected[i] += p @ gains
            scores[i] += gains
    return scores, gaps, expected


def hedged(method, X, rate):
    options = {"online_policy": "hedge", "online_rate": rate or "auto", "smoothness": M}
    return feed(model(method=method, **options), X, 1)


@pytest.mark.parametrize("rate", [None, 0.8])
@pytest.mark.parametrize("method", METHODS)
def test_one_row_hedge_equals_the_textbook(method, rate, seed):
    X = mixtures(POOL[:4], 25, 2, 0.2, seed)
    fitted = hedged(method, X, rate)
    scores, gaps, _ = textbook_hedge(method, X, rate, fitted._stream.seed)
    assert_allclose(fitted._experts.scores, scores, atol=1e-9)
    assert_allclose(fitted._experts.gaps, gaps, atol=1e-9)
    leaders = []
    for row in scores:
        leaders.append(next(a for a in np.argsort(-row) if a not in leaders))
    orders = np.array(list(permutations(fitted.selected_indices_)))
    total = scores[range(K), orders].sum(axis=1).max()
    assert len(set(orders[0])) == K and total > scores[range(K), leaders].sum() - 1e-9


def test_a_near_tie_does_not_shut_out_the_atom_that_a_slot_has_played():
    scores = np.array([[9.0, 10, 1], [0, 10, 1]])
    plan = SimpleNamespace(distinct=np.ones(3, bool), kept=())
    assert _leaders(scores, plan) == [1, 0]


@pytest.mark.parametrize("method", METHODS)
def test_regret_is_within_the_bound_at_the_textbook_rate(method, seed):
    T = 200
    X = mixtures(POOL[:1], T, 1, 0.1, seed)
    X[T // 5 :] = mixtures(POOL[5:6], T - T // 5, 1, 0.1, seed)
    X /= np.linalg.norm(X, axis=1, keepdims=True)  # So that gains lie in [0, 1].
    rate, bound = np.sqrt(2 * np.log(len(POOL)) / T), np.sqrt(2 * T * np.log(len(POOL)))
    fitted = hedged(method, X, rate)
    scores, _, expected = textbook_hedge(method, X, rate, fitted._stream.seed)
    assert_allclose(fitted._experts.scores, scores, atol=1e-8)
    assert (scores.max(axis=1) - expected).max() <= bound
    assert scores[0].max() - scores[0].mean() > bound  # Playing at random would not do.


def test_draws_follow_the_weights():
    weights = np.tile([0, 0.25, 0, 0.75, 0], (400, 1))
    counts = np.bincount(draw(weights, np.arange(400) / 400), minlength=5)
    assert_array_equal(counts, [0, 100, 0, 300, 0])


def test_an_ousted_atom_inherits_no_more_than_it_had_earned():
    scores, holders = np.array([[5.0, 9, 1], [0, 7, 2], [0, 3, 4]]), [0, 1, 2]
    _trade_places(scores, holders, 0, 1, np.tile([1.0, 0, 0, 0], (3, 1)))
    assert holders == [1, 0, 2]
    assert_array_equal(scores, [[5, 9, 1], [5, 0, 2], [3, 0, 4]])


def test_an_ousted_atom_keeps_what_no_other_could_earn():
    scores = np.array([[5.0, 9, 1], [0, 1, 2], [0, 1, 4]])
    _trade_places(scores, [0, 2, 1], 0, 1, np.eye(3, 4))
    assert_array_equal(scores[:, 0], 5)


@pytest.mark.parametrize("method", ["replacement_omp", "sds_ma"])
def test_a_first_batch_gives_the_offline_fit(method, seed):
    X = mixtures(POOL, 200, 3, 0.1, seed)
    online, offline = model(method=method).partial_fit(X), model(method=method).fit(X)
    assert_array_equal(online.selected_indices_, offline.selected_indices_)
    assert_allclose(online.error_, offline.error_)
    assert_array_equal(online.atom_usage_, offline.atom_usage_)


@pytest.mark.parametrize("policy", ["leader", "hedge"])
@pytest.mark.parametrize("size", [1, 7, 64])
def test_every_row_weighs_alike(size, policy, seed):
    X = mixtures(POOL, 192, 3, 0.1, seed)
    fitted = feed(model(1, 1, method="sds_ma", online_policy=policy), X, size)
    totals = np.sum((X @ POOL.T) ** 2, axis=0)
    assert_allclose(fitted._experts.scores[0], totals)
    assert fitted.selected_indices_[0] == totals.argmax()


@pytest.mark.parametrize("method", METHODS)
def test_one_pass_comes_close_to_the_offline_fit(method, seed):
    rng = np.random.default_rng(seed)
    digits = load_digits().data
    X = digits[rng.integers(1200, size=6000)] + rng.normal(size=(6000, 64))
    options = {"candidates": digits[:200] - 0.8 * digits.mean(axis=0), "method": method}
    options["random_state"] = seed
    online, offline = (
        feed(model(40, 4, **options), X, 200),
        model(40, 4, **options).fit(X),
    )
    held_out = digits[1200:]
    assert energy_left(online, held_out, 4) < 1.03 * energy_left(offline, held_out, 4)


@pytest.mark.parametrize("policy", ["leader", "hedge"])
@pytest.mark.parametrize("method", METHODS)
def test_forgetting_follows_a_change(method, policy, seed):
    """Hedge learns once a batch, so its memory must span several."""
    pool = random_atoms(60, 48, seed)
    old, new = pool[:8], pool[8:16]
    X = np.vstack(
        [mixtures(old, 8000, 2, seed=seed), mixtures(new, 4000, 2, seed=seed)]
    )
    options = {"candidates": pool, "method": method, "online_policy": policy}
    options["random_state"] = seed
    assert (
        recovered(feed(model(8, forgetting=0.998, **options), X, 100), pool[8:16]) == 1
    )
    assert recovered(feed(model(8, **options), X, 100), pool[8:16]) <= 0.5


def test_sds_omp_has_no_online_form():
    assert not hasattr(model(method="sds_omp"), "partial_fit")
