"""``partial_fit``: what it learns, what it keeps, and what it refuses."""

import copy
import pickle

import numpy as np
import pytest
from measures import energy_left, feed, leaves, recovered
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from problems import VARIANTS, mixtures, random_atoms, variant
from scipy import sparse
from sklearn.datasets import load_digits

from dictsel import SparseDictionarySelection
from dictsel._refinement.steps import Refiner
from dictsel._selection.greedy import Rounds

POOL = random_atoms(48, 24)
ATOMS = POOL[:12]
X = mixtures(ATOMS, 6000, 2)
KINDS = {
    "automatic": {},
    "unrefined": {"refine": False},
    "leader": {"candidates": POOL},
    "hedge": {"candidates": POOL, "online_policy": "hedge"},
    "refined": {"candidates": POOL, "refine": True},
    "forgetful": {"forgetting": 0.999},
    "exemplars": {"candidates": "data"},
}


def model(kind="automatic", **options):
    options = {"n_components": 12, "random_state": 0, **KINDS[kind], **options}
    return SparseDictionarySelection(n_nonzero_coefs=2, **options)


@pytest.mark.parametrize("refine", [False, True])
@pytest.mark.parametrize("name", VARIANTS)
def test_a_stream_obeys_each_rule_and_is_about_as_good_as_a_fit(name, refine):
    case = variant(name, 3000 if refine else 1000)
    options = {"candidates": case.pool(0.3 * refine), "refine": refine}
    online = feed(case.estimator(**options), case.X, 200, case.blocks)
    offline = case.estimator(candidates=options["candidates"]).fit(
        case.X, blocks=case.blocks
    )
    assert case.measure(online) < (0.9 if refine else 1.05) * case.measure(offline)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "exemplars"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_one_row_is_enough_to_transform(kind, dtype):
    rows = X.astype(dtype)
    fitted = model(kind).partial_fit(rows[:1])
    for _ in range(2):
        assert fitted.components_.dtype == fitted.transform(rows[:5]).dtype == dtype
        assert_allclose(np.linalg.norm(fitted.components_, axis=1), 1, rtol=1e-5)
        fitted.partial_fit(rows[:800])
    assert (fitted.n_steps_, fitted.n_samples_seen_) == (3, 1601)


def test_cuts_between_batches_do_not_change_refined_atoms():
    whole = model().partial_fit(X[:1100])
    for size in (3, 500):
        assert_array_equal(feed(model(), X[:1100], size).components_, whole.components_)


@pytest.mark.parametrize("kind", ["automatic", "leader", "hedge"])
def test_sparse_rows_scale_and_threads_change_nothing(kind, eager_threads):
    rows = X[:1200]
    expected = feed(model(kind), rows, 100).components_
    assert_array_equal(feed(model(kind, n_jobs=2), rows, 100).components_, expected)
    for other in (sparse.csr_matrix(rows), rows * 1e-9, rows * 1e9):
        assert_allclose(feed(model(kind), other, 100).components_, expected, atol=1e-5)


@pytest.mark.parametrize("size", [0, 1e-6, 1])
@pytest.mark.parametrize("kind", ["automatic", "leader", "hedge", "refined"])
def test_a_poor_opening_is_outgrown(kind, size):
    fitted = model(kind).partial_fit(size * random_atoms(3, 24, seed=9))
    assert recovered(feed(fitted, X, 250), ATOMS) == 1


def test_huge_first_rows_do_not_keep_atoms_for_themselves():
    fitted = model().partial_fit(1e6 * random_atoms(3, 24, seed=9))
    assert recovered(feed(fitted, X, 250), ATOMS) == 1


@pytest.mark.parametrize("kind", ["automatic", "leader"])
def test_a_poor_opening_does_not_set_the_scale_of_the_loss(kind):
    clean = feed(model(kind, loss="huber"), X[:1200], 200)
    poor = feed(model(kind, loss="huber").partial_fit(1e-6 * X[:3]), X[:1200], 200)
    assert poor.loss_.threshold == pytest.approx(clean.loss_.threshold, rel=0.25)


@pytest.mark.parametrize("kind", ["automatic", "leader"])
def test_a_stream_carries_on_from_a_fit(kind):
    other = mixtures(POOL[12:24], 16000, 2)
    fitted = model(kind).fit(X[:2000])
    assert recovered(feed(fitted, other[:260], 130), ATOMS, 0.95) == 1
    assert fitted.n_samples_seen_ == 2260
    assert recovered(feed(fitted, other, 1000), POOL[12:24], 0.9) > 0.7


def test_a_short_stream_does_not_spoil_a_fit():
    digits = np.random.default_rng(0).permutation(load_digits().data)
    fitted = model(n_components=64).fit(digits[:1300])
    before = energy_left(fitted, digits[1300:], 2)
    assert energy_left(feed(fitted, digits[:600], 50), digits[1300:], 2) < 1.01 * before


def test_forgetting_finds_new_atoms():
    rows = np.vstack([X, X, mixtures(POOL[12:24], 6000, 2)])
    assert recovered(feed(model(forgetting=0.998), rows, 500), POOL[12:24]) == 1
    assert recovered(feed(model(), rows, 500), POOL[12:24]) < 0.7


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
    original = feed(model(kind), X[:cut], 100)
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
            function(*args)
            calls.append(1)
            if len(calls) == 3:
                raise KeyboardInterrupt

        return wrapper

    monkeypatch.setattr(Refiner, "step", interrupting(Refiner.step))
    monkeypatch.setattr(Rounds, "commit", interrupting(Rounds.commit))
    with pytest.raises(KeyboardInterrupt):
        fitted.partial_fit(X[1000:2000])
    assert_equal(fitted.__getstate__(), before)


@pytest.mark.parametrize("kind", ["automatic", "forgetful", "leader", "hedge"])
def test_the_state_stays_bounded(kind):
    fitted, sizes = model(kind), []
    for _ in range(8):
        sizes.append(len(pickle.dumps(feed(fitted, X, 750))))
    assert max(sizes[2:]) < sizes[1] + X[:1024].nbytes


def test_a_first_batch_must_yield_enough_exemplars():
    fitted = model("exemplars")
    with pytest.raises(ValueError, match="n_components=12 is more than the 5"):
        fitted.partial_fit(X[:5])
    assert not hasattr(fitted, "n_features_in_")
    assert len(feed(fitted, X[:300], 100).candidates_) == 100
