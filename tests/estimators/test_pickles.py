"""Estimators that were stored in each format still load, transform and carry on."""

import copy
import pickle
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from measures import feed, leaves, recovered
from numpy.testing import assert_allclose
from problems import mixtures

from dictsel import ReplacementOMPDictionary, SparseCoder
from dictsel._estimators import formats
from dictsel._samples import Held

FOLDER = Path(__file__).parents[1] / "pickles"
FORMATS = range(1, formats.FORMAT_VERSION + 1)


class PlainUnpickler(pickle.Unpickler):
    """Finds only the classes of dictsel, and what arrays are made from."""

    def find_class(self, module, name):
        plain = (module, name) in {("numpy", "ndarray"), ("builtins", "bytearray")}
        assert plain or (module.startswith("dictsel") and not name.startswith("_"))
        return super().find_class(module, name)


def load(version):
    with (FOLDER / f"format_{version}.pickle").open("rb") as file:
        return PlainUnpickler(file).load()


CASES = [(version, name) for version in FORMATS for name in load(version)]


@pytest.mark.parametrize("version, name", CASES)
def test_a_stored_estimator_transforms_and_carries_on(version, name, seed):
    case = load(version)[name]
    estimator = case["estimator"]
    code = estimator.encode if name == "prepared" else estimator.transform
    assert_allclose(code(case["X"]), case["codes"], atol=1e-4)
    if name in ("dropped", "exchanged"):
        with pytest.raises(ValueError, match="partial_fit"):
            estimator.partial_fit(case["X"])
    elif hasattr(estimator, "partial_fit"):
        n_seen = estimator.n_samples_seen_
        feed(estimator, mixtures(case["atoms"], 1200, 1, seed=seed), 50)
        assert estimator.n_samples_seen_ == n_seen + 1200
        assert recovered(estimator, case["atoms"]) == 1


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", ["warming", "refining"])
def test_the_rows_that_were_waiting_are_learnt_from(version, name):
    case = load(version)[name]
    estimator = pickle.loads(pickle.dumps(case["estimator"]))
    n_waiting = estimator._stream.waiting.n_rows
    stream = estimator.partial_fit(case["X"][:1])._stream
    assert n_waiting > 0 and stream.waiting.n_rows == 0
    assert stream.replay.held.n_rows == n_waiting + 1


@pytest.mark.parametrize("name", ["refining", "leader"])
def test_the_state_has_not_changed_without_a_new_format(name):
    def layout(state):
        return (
            {k: layout(v) for k, v in state.items()}
            if isinstance(state, dict)
            else None
        )

    case = load(formats.FORMAT_VERSION)[name]
    stored = case["estimator"]
    fresh = type(stored)(**stored.get_params())
    fresh.partial_fit(mixtures(case["atoms"], 600, 1))
    assert layout(fresh.__getstate__()) == layout(stored.__getstate__())


@pytest.mark.parametrize(
    "estimator", [ReplacementOMPDictionary(), SparseCoder(np.eye(2))]
)
def test_a_newer_format_is_refused_by_name(estimator, monkeypatch):
    newer = formats.FORMAT_VERSION + 1
    with monkeypatch.context() as patch:
        patch.setattr(formats, "FORMAT_VERSION", newer)
        stored = pickle.dumps(estimator)
    message = (
        f"{type(estimator).__name__} was pickled in format version {newer}.*Upgrade"
    )
    with pytest.raises(ValueError, match=message):
        pickle.loads(stored)


@pytest.mark.parametrize("name", load(1))
def test_a_migrated_estimator_is_stored_under_public_names_and_stays_whole(name):
    estimator = load(1)[name]["estimator"]
    stored = pickle.dumps(estimator, protocol=0)
    modules = set(re.findall(rb"dictsel[\w.]*", stored))
    assert modules <= {b"dictsel", b"dictsel.constraints", b"dictsel.losses"}
    again = pickle.loads(stored).__getstate__()
    assert list(again) == list(estimator.__getstate__())
    for before, after in zip(
        leaves(estimator.__getstate__()), leaves(again), strict=True
    ):
        np.testing.assert_equal(
            getattr(before, "__dict__", before), getattr(after, "__dict__", after)
        )


@pytest.mark.parametrize(
    "version, name", [(1, "leader"), (2, "leader"), (2, "blocks"), (2, "pooled")]
)
def test_an_older_selection_learns_from_the_rows_that_it_held(version, name):
    case = load(version)[name]
    estimator = pickle.loads(pickle.dumps(case["estimator"]))
    rows = np.vstack([estimator._stream.waiting.rows, case["X"][:1]])
    assert len(rows) == estimator.n_samples_seen_ + 1
    estimator.partial_fit(rows[-1:])
    assert estimator._stream.waiting.n_rows == 0
    gain = np.sum((rows @ estimator.components_[0]) ** 2)
    assert estimator._experts.scores[0].max() == pytest.approx(gain, rel=0.01)


def test_rows_that_waited_for_older_experts_are_credited_to_them():
    case = load(2)["greedy"]
    estimator, rows = case["estimator"], case["X"]
    twin = copy.deepcopy(estimator)
    waiting = Held(rows, 600 + np.arange(len(rows)), np.ones(len(rows)))
    estimator._stream = replace(estimator._stream, waiting=waiting)
    assert_allclose(
        estimator.partial_fit(rows[:1])._experts.scores,
        twin.partial_fit(rows).partial_fit(rows[:1])._experts.scores,
    )
