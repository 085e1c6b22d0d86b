"""``partial_fit``: what it learns, what it keeps, and what it refuses."""

import copy
import pickle
from functools import cache

import numpy as np
import pytest
from measures import energy_left, feed, leaves, on_most_of, recovered
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from problems import (
    VARIANTS,
    SharedBudget,
    mixtures,
    photograph_patches,
    random_atoms,
    variant,
)
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits

from dictsel import MiniBatchDictionaryLearning, SparseDictionarySelection
from dictsel._learning.step import Trainer
from dictsel._selection import review
from dictsel._selection.greedy import Rounds
from dictsel.constraints import AverageSparsity


@cache
def planted(seed):
    """Give a pool, its first 12 atoms, and mixtures of those."""
    pool = random_atoms(48, 24, seed)
    return pool, pool[:12], mixtures(pool[:12], 6000, 2, seed=seed)


POOL, _, X = planted(0)
KINDS = {
    "automatic": {},
    "unrefined": {"refine": False},
    "leader": {"candidates": POOL},
    "hedge": {"candidates": POOL, "online_policy": "hedge"},
    "refined": {"candidates": POOL, "refine": True},
    "forgetful": {"forgetting": 0.999},
    "exemplars": {"candidates": "data"},
    "few exemplars": {"candidates": "data", "max_candidates": 200},
}


# For rows of one atom, with room beside the principal axes that automatic candidates bring.
ROOMY = {"n_components": 24, "n_nonzero_coefs": 1, "method": "replacement_greedy"}
SELECTING = ["unrefined", "leader", "hedge", "exemplars", "few exemplars"]


def model(kind="automatic", seed=0, **options):
    options = {"n_components": 12, "random_state": seed, **KINDS[kind], **options}
    if options.get("candidates") is POOL:
        options["candidates"] = planted(seed)[0]
    return SparseDictionarySelection(**{"n_nonzero_coefs": 2} | options)


@pytest.mark.parametrize("refine", [False, True])
@pytest.mark.parametrize("name", VARIANTS)
@on_most_of(3)
def test_a_stream_obeys_each_rule_and_is_about_as_good_as_a_fit(name, refine, seed):
    case = variant(name, 3000 if refine else 1000, seed)
    options = {"candidates": case.pool(0.3 * refine), "refine": refine}
    online = feed(case.estimator(**options), case.X, 200, case.blocks)
    offline = case.estimator(candidates=options["candidates"]).fit(
        case.X, blocks=case.blocks
    )
    assert case.measure(online) < (0.9 if refine else 1.05) * case.measure(offline)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if "exemplars" not in kind])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_one_row_is_enough_to_transform(kind, dtype):
    rows = X.astype(dtype)
    fitted = model(kind).partial_fit(rows[:1])
    for _ in range(2):
        assert fitted.components_.dtype == fitted.transform(rows[:5]).dtype == dtype
        assert_allclose(np.linalg.norm(fitted.components_, axis=1), 1, rtol=1e-5)
        fitted.partial_fit(rows[:800])
    assert (fitted.n_steps_, fitted.n_samples_seen_) == (3, 1601)


@pytest.mark.parametrize("size", [1, 3, 500])
def test_each_call_learns_whatever_its_size(size, seed):
    X = planted(seed)[2]
    fitted = feed(model(seed=seed), X[:1000], size)
    before = fitted.components_
    assert (fitted.partial_fit(X[1000 : 1000 + size]).components_ != before).any()
    assert energy_left(fitted, X, 2) < 0.5 * energy_left(model(max_iter=0).fit(X), X, 2)


def test_an_atom_keeps_its_column_and_sign_until_it_is_replaced(seed):
    X = planted(seed)[2]
    fitted, cosines = model(seed=seed).partial_fit(X[:50]), []
    for start in range(50, 600, 50):
        before = fitted.components_
        overlaps = fitted.partial_fit(X[start : start + 50]).components_ @ before.T
        cosines += [overlaps.diagonal()[abs(overlaps).max(axis=0) > 0.99]]
    assert np.mean(np.concatenate(cosines) > 0.99) > 0.9


def test_a_large_young_stream_has_learnt(seed):
    digits = np.random.default_rng(seed).permutation(load_digits().data)[:1000]
    fitted = feed(MiniBatchDictionaryLearning(256, random_state=seed), digits, 100)
    cosines = abs(fitted.components_ @ digits.T) / np.linalg.norm(digits, axis=1)
    assert np.mean(cosines.max(axis=1) > 0.9999) < 0.05


def holds_a_row(estimator, rows):
    unit = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    for leaf in leaves(estimator.__getstate__()):
        if np.ndim(leaf) == 2 and leaf.shape[1] == rows.shape[1]:
            if (abs(leaf @ unit.T).T > 0.99999 * np.linalg.norm(leaf, axis=1)).any():
                return True
    return False


@pytest.mark.parametrize(
    "options",
    [{}, {"constraint": AverageSparsity()}, {"min_gain": 1e-9}, {"pickle_rows": True}],
    ids=str,
)
def test_a_pickle_holds_no_row_unless_asked(options, seed):
    digits, asked = load_digits().data, "pickle_rows" in options
    fitted = model(n_components=36, random_state=seed, **options)
    assert not holds_a_row(fitted.fit(digits), digits)
    if "min_gain" not in options:
        assert holds_a_row(feed(fitted, digits, 200), digits) == asked
        assert holds_a_row(feed(clone(fitted), digits, 200), digits) == asked


@pytest.mark.parametrize("start", ["partial_fit", "fit"])
@pytest.mark.parametrize("kind", SELECTING)
def test_the_pickle_of_a_selection_holds_no_rows_but_candidates(kind, start, seed):
    rows = np.random.default_rng(seed).standard_normal((1500, 24))
    fitted = getattr(model(kind, seed), start)(rows[:30])
    unit = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    for stop in 30, 100, 1500:
        feed(fitted, rows[fitted.n_samples_seen_ : stop], 70)
        others = rows[abs(unit @ fitted.candidates_.T).max(axis=1) < 0.99999]
        assert not holds_a_row(fitted, others)
    draws = "exemplars" in kind or (kind != "hedge" and start != "fit")
    assert holds_a_row(fitted.set_params(pickle_rows=True), others) == draws


@pytest.mark.parametrize("pickled", [False, True])
@pytest.mark.parametrize("kind", ["leader", "unrefined", "exemplars", "few exemplars"])
def test_a_selection_reflects_a_few_loud_rows_at_once(kind, pickled, seed):
    pool = planted(seed)[0]
    old = mixtures(pool[:6], 9000, 1, seed=seed)
    new = 30 * mixtures(pool[6:9], 60, 1, seed=seed)
    fitted = feed(model(kind, seed, **ROOMY), old, 1000)
    if pickled:
        fitted = pickle.loads(pickle.dumps(fitted))
    fitted.partial_fit(new)
    assert energy_left(fitted, old, 1) < 0.01 and energy_left(fitted, new, 1) < 0.01


def test_under_hedge_the_attributes_describe_the_components(seed):
    rows = planted(seed)[2][:60]
    fitted = feed(model("hedge", seed), rows, 20)
    codes = fitted.set_params(transform_algorithm="omp").transform(rows[40:])
    left = rows[40:] - codes @ fitted.components_
    assert fitted.atom_usage_.tolist() == (codes != 0).sum(axis=0).tolist()
    assert fitted.error_[-1] == pytest.approx((left**2).sum() / 2)


@pytest.mark.parametrize("kind", SELECTING)
def test_a_selection_counts_each_row_at_once(kind):
    fitted = feed(model(kind), X[:5000], 1000)
    before = fitted._experts.scores[0].max()
    assert fitted.partial_fit(X[5000:5001])._experts.scores[0].max() > before
    assert fitted.atom_usage_.sum() <= 2


@pytest.mark.parametrize("kind", ["leader", "unrefined", "exemplars"])
def test_a_review_does_not_forget_the_rows_that_a_pickle_left_out(kind, seed):
    pool = planted(seed)[0]
    old, new = (mixtures(pool[i : i + 4], 2000, 1, seed=seed) for i in (0, 4))
    fitted = pickle.loads(
        pickle.dumps(feed(model(kind, seed, **ROOMY), old[:500], 100))
    )
    assert energy_left(feed(fitted, new, 100), old, 1) < 0.01


@pytest.mark.parametrize("kind", ["leader", "exemplars"])
def test_named_candidates_need_no_seed(kind):
    first, second = (feed(model(kind, random_state=i), X, 3000) for i in range(2))
    assert_equal(first._experts, second._experts)


def test_automatic_candidates_outgrow_a_pickle_of_the_first_rows(seed):
    pool = planted(seed)[0]
    rows = mixtures(pool[:8], 1000, 1, seed=seed)
    fitted = pickle.loads(
        pickle.dumps(model("unrefined", seed, **ROOMY).partial_fit(rows[:2]))
    )
    assert energy_left(feed(fitted, rows, 100), rows, 1) < 0.01


@pytest.mark.parametrize("kind", ["unrefined", "few exemplars"])
def test_a_custom_constraint_gets_no_weights_from_a_draw(kind, seed, monkeypatch):
    monkeypatch.setattr(review, "LEAST_ROWS", 100)
    monkeypatch.setattr(review, "ROWS_A_CANDIDATE", 0)
    pool = planted(seed)[0]
    rows = mixtures(pool[:3], 700, 1, seed=seed)
    fitted = feed(
        model(kind, seed, n_components=4, constraint=SharedBudget()), rows, 50
    )
    assert energy_left(fitted, rows, 3) < 0.01
    energy = np.sum((rows @ fitted.components_[0]) ** 2)
    scores = fitted._experts.scores
    assert 0.5 < scores[0, fitted.selected_indices_[0]] / energy < 2


@on_most_of(3)
def test_a_stream_resumes_well_without_its_rows(seed):
    rows = mixtures(random_atoms(40, 24, seed), 12_000, 3, 0.1, seed)
    original = feed(model(n_components=40, random_state=seed), rows[:3000], 250)
    resumed = pickle.loads(pickle.dumps(original))
    whole, parted = (feed(each, rows[3000:], 250) for each in (original, resumed))
    assert energy_left(parted, rows, 2) < 1.01 * energy_left(whole, rows, 2)


@pytest.mark.parametrize("cut", [1000, 3000])
def test_a_young_stream_resumes_well_too(cut, seed):
    X, held_out = (photograph_patches(n, seed + n) for n in (6000, 10_000))
    errors = []
    for trial in range(3 * seed, 3 * seed + 3):
        young = model(n_components=80, n_nonzero_coefs=5, random_state=trial)
        resumed = pickle.loads(pickle.dumps(feed(young, X[:cut], 250)))
        errors += [
            energy_left(feed(each, X[cut:], 250), held_out, 5)
            for each in (young, resumed)
        ]
    assert sum(errors[1::2]) < 1.02 * sum(errors[::2])


@pytest.mark.parametrize("name", VARIANTS)
@on_most_of(3)
def test_a_stream_of_any_kind_resumes_without_its_rows(name, seed):
    case = variant(name, 2000, seed)
    blocks = [None] * 2 if case.blocks is None else np.split(case.blocks, 2)
    first, second = np.split(case.X, 2)
    young = case.estimator(candidates=case.pool(0.3), refine=True)
    resumed = pickle.loads(pickle.dumps(feed(young, first, 200, blocks[0])))
    whole, parted = (feed(each, second, 200, blocks[1]) for each in (young, resumed))
    assert case.measure(parted) < 1.1 * case.measure(whole)


def test_a_stream_reloaded_after_each_batch_does_not_stall(seed):
    rows = mixtures(random_atoms(64, 32, seed), 20_000, 4, 0.03, seed)
    fitted, errors = model(seed=seed, n_components=64, n_nonzero_coefs=4), []
    for n_batches, batch in enumerate(np.split(rows, 400), 1):
        fitted = pickle.loads(pickle.dumps(fitted.partial_fit(batch)))
        if n_batches in (20, 400):
            errors.append(energy_left(fitted, rows, 4))
    assert errors[1] < 0.4 * errors[0]


def test_the_pickle_of_a_forgetful_stream_does_not_fit_its_last_rows(seed):
    fitted = feed(model(seed=seed, forgetting=0.99), planted(seed)[2], 500)
    assert_array_equal(
        pickle.loads(pickle.dumps(fitted))._learnt.atoms, fitted._learnt.atoms
    )


def test_a_fit_goes_on_alike_from_its_pickle(seed):
    X = planted(seed)[2]
    fitted = model(seed=seed).fit(X[:600])
    both = pickle.loads(pickle.dumps(fitted)), fitted
    assert_array_equal(*(each.partial_fit(X[600:700]).components_ for each in both))


def test_a_first_pickle_anchors_the_atoms_at_their_average(seed):
    original = feed(model(seed=seed), planted(seed)[2], 500)
    learnt = pickle.loads(pickle.dumps(original))._learnt
    assert abs(learnt.atoms - learnt.average).max() > 1e-5
    assert_allclose(learnt.anchors, learnt.average, atol=1e-6)


def test_pickling_changes_neither_the_stream_nor_the_atoms(seed):
    X = planted(seed)[2]
    original, alone = (feed(model(seed=seed), X[:600], 100) for _ in range(2))
    stored = pickle.dumps(original)
    assert stored == pickle.dumps(original)
    assert pickle.loads(stored)._learnt.n_steps > original._learnt.n_steps
    assert_array_equal(pickle.loads(stored).components_, alone.components_)
    ends = (feed(each, X[600:900], 100).components_ for each in (original, alone))
    assert_array_equal(*ends)


@pytest.mark.parametrize("n_rows", [60, 100])
def test_a_pickle_makes_no_atom_a_copy_of_a_row(n_rows, seed):
    rows = np.random.default_rng(seed).standard_normal((n_rows, 24))
    assert not holds_a_row(model(seed=seed).partial_fit(rows), rows)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_copies_of_a_stream_go_their_own_ways(duplicate):
    original, alone = (feed(model(), X[:600], 100) for _ in range(2))
    twin = duplicate(original).partial_fit(X[600:700])
    original.partial_fit(-X[2000:2100])
    feed(twin, X[700:1500], 100), feed(alone, X[600:1500], 100)
    assert_array_equal(twin.components_, alone.components_)


@pytest.mark.parametrize("kind", ["automatic", "leader", "hedge"])
def test_sparse_rows_scale_and_threads_change_nothing(kind, eager_threads, seed):
    rows = planted(seed)[2][:1200]
    expected = feed(model(kind, seed), rows, 100).components_
    threaded = feed(model(kind, seed, n_jobs=2), rows, 100)
    assert_array_equal(threaded.components_, expected)
    for other in (sparse.csr_matrix(rows), rows * 1e-9, rows * 1e9):
        atoms = feed(model(kind, seed), other, 100).components_
        assert_allclose(atoms, expected, atol=1e-5)


@pytest.mark.parametrize("size", [0, 1e-6, 1])
@pytest.mark.parametrize("kind", ["automatic", "leader", "refined"])
def test_a_poor_opening_is_outgrown(kind, size, seed):
    _, atoms, X = planted(seed)
    fitted = model(kind, seed).partial_fit(size * random_atoms(3, 24, seed + 100))
    assert recovered(feed(fitted, X, 250), atoms) == 1


@pytest.mark.parametrize("size", [0, 1e-6, 1])
def test_hedge_mostly_outgrows_a_poor_opening(size, seed):
    """A slot that draws two tied atoms by turns hides both from the later slots."""
    shares = []
    for trial in range(4 * seed, 4 * seed + 4):
        _, atoms, X = planted(trial)
        opening = size * random_atoms(3, 24, trial + 100)
        fitted = model("hedge", trial).partial_fit(opening)
        shares.append(recovered(feed(fitted, X, 250), atoms))
    assert np.mean(shares) > 0.95


@pytest.mark.parametrize(
    "options", [{"n_components": 15}, {"forgetting": 0.99}], ids=str
)
def test_huge_first_rows_keep_only_their_own_atoms_until_they_are_forgotten(
    options, seed
):
    _, atoms, X = planted(seed)
    huge = 1e6 * random_atoms(3, 24, seed + 100)
    fitted = model(seed=seed, **options).partial_fit(huge)
    assert recovered(feed(fitted, X, 250), atoms) == 1


@pytest.mark.parametrize("kind", ["automatic", "leader"])
def test_a_poor_opening_does_not_set_the_scale_of_the_loss(kind, seed):
    X = planted(seed)[2][:1200]
    clean = feed(model(kind, seed, loss="huber"), X, 200)
    poor = feed(model(kind, seed, loss="huber").partial_fit(1e-6 * X[:3]), X, 200)
    assert poor.loss_.threshold == pytest.approx(clean.loss_.threshold, rel=0.25)


@pytest.mark.parametrize("kind", ["automatic", "leader"])
def test_a_stream_carries_on_from_a_fit(kind, seed):
    pool, atoms, X = planted(seed)
    other = mixtures(pool[12:24], 16000, 2, seed=seed)
    fitted = model(kind, seed).fit(X[:2000])
    assert recovered(feed(fitted, other[:260], 130), atoms, 0.95) == 1
    assert fitted.n_samples_seen_ == 2260
    assert recovered(feed(fitted, other, 1000), pool[12:24], 0.9) > 0.7


def test_a_short_stream_does_not_spoil_a_fit(seed):
    digits = np.random.default_rng(seed).permutation(load_digits().data)
    fitted = model(seed=seed, n_components=64).fit(digits[:1300])
    before = energy_left(fitted, digits[1300:], 2)
    assert energy_left(feed(fitted, digits[:600], 50), digits[1300:], 2) < 1.01 * before


def test_forgetting_finds_new_atoms(seed):
    pool, _, X = planted(seed)
    rows, new = (
        np.vstack([X, X, mixtures(pool[12:24], 6000, 2, seed=seed)]),
        pool[12:24],
    )
    assert recovered(feed(model(seed=seed, forgetting=0.998), rows, 500), new) == 1
    assert recovered(feed(model(seed=seed), rows, 500), new) < 0.7


def test_a_refined_stream_reports_on_its_last_batch():
    fitted, batch = feed(model(), X[:1000], 100), X[900:1000]
    codes = fitted.transform(batch)
    error = np.sum((batch - fitted.inverse_transform(codes)) ** 2) / 2
    assert fitted.error_[-1] == pytest.approx(error)
    assert len(fitted.error_) == 1
    assert_array_equal(fitted.atom_usage_, np.count_nonzero(codes, axis=0))


@pytest.mark.parametrize("cut", [100, 1300, 4700])
@pytest.mark.parametrize("kind", KINDS)
def test_a_stream_pickled_midway_ends_the_same(kind, cut):
    original = feed(model(kind, pickle_rows=True), X[:cut], 100)
    resumed = pickle.loads(pickle.dumps(original))
    for leaf in leaves(resumed.__getstate__()):
        assert type(leaf) in (np.ndarray, bool, int, float, str, type(None))
        if isinstance(leaf, np.ndarray):
            leaf.flags.writeable = False  # Nothing may write into an old state.
    for fitted in (original, resumed):
        feed(fitted, X[cut : cut + 1000], 100)
    assert_equal(resumed.__getstate__(), original.__getstate__())


@pytest.mark.parametrize("kind", ["automatic", "leader"])
@pytest.mark.parametrize(
    "batch, changes, message",
    [
        (X[:9, :20], {}, "20 features"),
        (np.vstack([X[:9], np.full(24, np.nan)]), {}, "allow_missing"),
        (np.vstack([X[:9], np.full(24, np.inf)]), {}, "infinity"),
        (X[:9], {"n_components": 11}, "n_components changed"),
        (X[:9], {"candidates": POOL[::-1]}, "candidates changed"),
        (X[:9], {"candidates": POOL[:30]}, "candidates changed"),
        (X[:9], {"method": "sds_ma"}, "method changed"),
    ],
)
def test_a_refused_batch_changes_nothing(kind, batch, changes, message):
    fitted = feed(model(kind), X[:700], 350).set_params(**changes)
    before = copy.deepcopy(fitted.__getstate__())
    with pytest.raises(ValueError, match=message):
        fitted.partial_fit(batch)
    assert_equal(fitted.__getstate__(), before)


@pytest.mark.parametrize("n_seen", [0, 900])
@pytest.mark.parametrize("kind", KINDS)
def test_an_interrupted_batch_changes_nothing(kind, n_seen, monkeypatch):
    fitted = feed(model(kind), X[:n_seen], 300)
    before, calls = copy.deepcopy(fitted.__getstate__()), []

    def interrupting(function):
        def wrapper(*args):
            result = function(*args)
            calls.append(1)
            if len(calls) == (2 if function.__name__ in ("take", "measure") else 3):
                raise KeyboardInterrupt
            return result

        return wrapper

    for name in "take", "measure":
        monkeypatch.setattr(Trainer, name, interrupting(getattr(Trainer, name)))
    monkeypatch.setattr(Rounds, "commit", interrupting(Rounds.commit))
    with pytest.raises(KeyboardInterrupt):
        fitted.partial_fit(X[1000:2000])
    assert_equal(fitted.__getstate__(), before)


@pytest.mark.parametrize("kind", ["automatic", "forgetful", *SELECTING])
def test_the_state_stays_bounded(kind):
    fitted, sizes = model(kind, pickle_rows=kind in SELECTING), []
    for _ in range(8):
        sizes.append(len(pickle.dumps(feed(fitted, X, 750))))
    assert max(sizes[2:]) < sizes[1] + X[:1024].nbytes


def test_a_first_batch_must_yield_enough_exemplars():
    fitted = model("exemplars")
    with pytest.raises(ValueError, match="n_components=12 is more than the 5"):
        fitted.partial_fit(X[:5])
    assert not hasattr(fitted, "n_features_in_")
    assert len(feed(fitted, X[:300], 100).candidates_) == 300
