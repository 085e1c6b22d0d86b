"""Exemplars from a drawn pool, in a fit and in a stream."""

import pickle

import numpy as np
import pandas as pd
import pytest
from measures import energy_left, feed
from numpy.testing import assert_allclose, assert_array_equal
from problems import mixtures, random_atoms
from scipy import sparse
from sklearn.datasets import load_digits

from dictsel import ReplacementOMPDictionary
from dictsel.constraints import BlockSparsity, MatroidSparsity

DIGITS, CLASSES = load_digits(return_X_y=True)


def model(k=20, **options):
    defaults = {"candidates": "data", "max_candidates": 200, "random_state": 0}
    return ReplacementOMPDictionary(k, n_nonzero_coefs=3, **defaults | options)


def test_a_fit_selects_on_all_rows_from_the_pool_that_it_names():
    weights = np.arange(len(DIGITS)) % 3
    frame = pd.DataFrame(DIGITS, index=[f"row {i}" for i in range(len(DIGITS))])
    fitted = model(keep=["row 7"]).fit(frame, sample_weight=weights)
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


@pytest.mark.parametrize("n_fitted", [0, 400])
def test_a_stream_sorted_by_class_ends_near_the_fit(n_fitted):
    X = DIGITS[np.argsort(CLASSES, kind="stable")]
    streamed = model(keep=[3])
    if n_fitted:
        streamed.fit(X[:n_fitted])
    feed(streamed, X[n_fitted:1000], 100)
    streamed = feed(pickle.loads(pickle.dumps(streamed)), X[1000:], 100)
    rows = streamed.candidate_rows_
    assert_allclose(
        streamed.candidates_, X[rows] / np.linalg.norm(X[rows], axis=1)[:, None]
    )
    chosen = rows[streamed.selected_indices_]
    assert chosen[0] == 3 and rows.max() > 1600 and np.sum(chosen > 1000) >= 5
    assert energy_left(streamed, X, 3) < 1.1 * energy_left(model(keep=[3]).fit(X), X, 3)


def test_a_stream_holds_a_bounded_draw_and_can_forget():
    old, new = (mixtures(random_atoms(6, 16, seed), 10_000, 1) for seed in (0, 1))
    streamed = feed(
        model(6, max_candidates=60, forgetting=0.999), np.vstack([old, new]), 2000
    )
    assert streamed._stream.waiting.n_rows == 4096
    assert streamed.candidate_rows_[streamed.selected_indices_].min() >= 10_000
    whole = model(6, max_candidates=60).partial_fit(sparse.csr_matrix(old))
    cut = feed(model(6, max_candidates=60), old, 2500)
    assert_array_equal(whole._stream.waiting.rows, cut._stream.waiting.rows)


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
        ({"constraint": BlockSparsity()}, "BlockSparsity"),
        ({"n_components": 60}, "more than the 50 non-zero rows"),
        ({"keep": [50]}, "not among the 50"),
    ],
)
def test_what_a_pool_lacks_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        model().set_params(**options).partial_fit(DIGITS[:50])
