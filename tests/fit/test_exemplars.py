"""Exemplars from a drawn pool, in a fit and in a stream."""

import pickle

import numpy as np
import pandas as pd
import pytest
from measures import energy_left, feed, on_most_of
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from problems import mixtures, random_atoms
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits

from dictsel import ReplacementOMPDictionary
from dictsel.constraints import AverageSparsity, BlockSparsity, MatroidSparsity
from dictsel.losses import Huber

DIGITS, CLASSES = load_digits(return_X_y=True)


def model(k=20, seed=0, **options):
    defaults = {"candidates": "data", "max_candidates": 200, "random_state": seed}
    return ReplacementOMPDictionary(k, n_nonzero_coefs=3, **defaults | options)


def test_a_fit_selects_on_all_rows_from_the_pool_that_it_names(seed):
    weights = np.arange(len(DIGITS)) % 3
    frame = pd.DataFrame(DIGITS, index=[f"row {i}" for i in range(len(DIGITS))])
    fitted = model(seed=seed, keep=["row 7"]).fit(frame, sample_weight=weights)
    rows = fitted.candidate_rows_
    assert len(set(rows)) == 200 and weights[rows].all() and rows.max() > 1700
    assert fitted.selected_labels_[0] == "row 7"
    named = model(candidates=DIGITS[rows], max_candidates=None, keep=rows == 7)
    named.fit(DIGITS, sample_weight=weights)
    assert_array_equal(fitted.components_, named.components_)
    assert_array_equal(fitted.error_, named.error_)
    assert not hasattr(named, "candidate_rows_")
    assert_array_equal(
        model(max_candidates=None).fit(DIGITS[:50]).candidate_rows_, range(50)
    )


@pytest.mark.parametrize("size, whole", [(None, False), (200, False), (200, True)])
@pytest.mark.parametrize("n_fitted", [0, 400])
@on_most_of(3)
def test_a_stream_sorted_by_class_ends_near_the_fit(n_fitted, size, whole, seed):
    X = DIGITS[np.argsort(CLASSES, kind="stable")]
    streamed = model(seed=seed, keep=[3], max_candidates=size, pickle_rows=whole)
    offline = clone(streamed).fit(X)
    if n_fitted:
        streamed.fit(X[:n_fitted])
    feed(streamed, X[n_fitted:1000], 100)
    streamed = feed(pickle.loads(pickle.dumps(streamed)), X[1000:], 100)
    rows = streamed.candidate_rows_
    assert_allclose(
        streamed.candidates_, X[rows] / np.linalg.norm(X[rows], axis=1)[:, None]
    )
    chosen = rows[streamed.selected_indices_]
    assert chosen[0] == 3 and rows.max() > 1600
    # Where its candidates must stand for the earlier rows, a pickle favours them.
    assert np.sum(chosen > 1000) >= (5 if whole else 2)
    assert energy_left(streamed, X, 3) < 1.1 * energy_left(offline, X, 3)


def test_a_stream_holds_a_bounded_draw_and_can_forget(seed):
    old, new = (
        mixtures(atoms, 10_000, 1, seed=seed)
        for atoms in np.split(random_atoms(12, 16, seed), 2)
    )
    streamed = model(6, seed, max_candidates=60, forgetting=0.999)
    feed(streamed, np.vstack([old, new]), 2000)
    assert streamed._stream.review.draw.held.n_rows == 4096
    assert streamed.candidate_rows_[streamed.selected_indices_].min() >= 10_000
    whole = model(6, seed, max_candidates=60).partial_fit(sparse.csr_matrix(old))
    cut = feed(model(6, seed, max_candidates=60), old, 2500)
    assert_equal(*(each._stream.review.draw.held for each in (whole, cut)))


def test_late_rows_keep_their_labels(seed):
    X = DIGITS[np.argsort(CLASSES, kind="stable")]
    frame = pd.DataFrame(X, index=[f"row {i}" for i in range(len(X))])
    streamed = feed(model(seed=seed, keep=["row 7"]), frame, 300)
    rows = streamed.candidate_rows_[streamed.selected_indices_]
    assert rows[0] == 7 and rows.max() > 300
    assert_array_equal(streamed.selected_labels_, frame.index[rows])


@pytest.mark.parametrize(
    "options",
    [
        {"constraint": BlockSparsity()},
        {"constraint": AverageSparsity()},
        {"online_policy": "hedge"},
        {"allow_missing": True},
        {"loss": Huber(0.5)},
        {"positive_code": True},
        {"sum_to_one": True, "n_nonzero_coefs": 2},
    ],
    ids=str,
)
def test_a_pool_is_renewed_under_each_rule(options, seed):
    rng, atoms = np.random.default_rng(seed), np.eye(4, 16)
    X = atoms.repeat(100, axis=0) + 0.005 * rng.standard_normal((400, 16))
    if "allow_missing" in options:
        X[::3, 0] = np.nan
    tied = isinstance(options.get("constraint"), BlockSparsity)
    streamed = model(4, seed, max_candidates=40)
    streamed.set_params(**{"n_nonzero_coefs": 1} | options)
    feed(streamed, X, 50, np.arange(400) % 10 if tied else None)
    rows = streamed.candidate_rows_[streamed.selected_indices_]
    assert sorted(rows // 100) == [0, 1, 2, 3]


def test_a_signed_row_does_not_join_a_positive_pool():
    streamed = model(positive_dict=True).partial_fit(DIGITS[:50])
    streamed.partial_fit(np.vstack([DIGITS[50:100] - 1, DIGITS[100:150]]))
    assert_array_equal(streamed.candidate_rows_, np.r_[:50, 100:150])


def test_a_constraint_that_names_candidates_fixes_the_pool():
    groups = MatroidSparsity(np.arange(50) % 5, 1)
    streamed = feed(model(max_candidates=None, constraint=groups), DIGITS[:300], 50)
    assert_array_equal(streamed.candidate_rows_, range(50))


@pytest.mark.parametrize(
    "options, message",
    [
        ({"max_candidates": 5}, "max_candidates must be an integer of at least 20"),
        ({"candidates": "auto"}, 'needs candidates="data"'),
        (
            {"constraint": MatroidSparsity(oracle=max)},
            "does not go with MatroidSparsity",
        ),
        ({"refine": True}, "does not go with refinement"),
        ({"n_components": 60}, "more than the 50 non-zero rows"),
        ({"keep": [50]}, "not among the 50"),
    ],
)
def test_what_a_pool_lacks_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        model().set_params(**options).partial_fit(DIGITS[:50])
