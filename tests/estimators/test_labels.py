"""A Series is matched by label to the data frame that it goes with."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dictsel import ReplacementOMPDictionary, SparseCoder, sparse_encode
from dictsel.constraints import BlockSparsity, MatroidSparsity

ATOMS = pd.DataFrame(np.eye(3), index=list("abc"))
X = pd.DataFrame(np.diag([3.0, 2, 1]), index=[7, 5, 6])


def model(k=1, **options):
    return ReplacementOMPDictionary(
        k, n_nonzero_coefs=1, **{"candidates": ATOMS} | options
    )


def test_a_mask_follows_its_labels_and_must_fit():
    mask = pd.Series([True, False, False], index=list("cab"))
    assert list(model(keep=mask).fit(X).selected_labels_) == ["c"]
    assert list(model(keep=mask.reset_index(drop=True)).fit(X).selected_labels_) == [
        "a"
    ]
    with pytest.raises(ValueError, match="mask of 2 entries.*3 candidates"):
        model(keep=[False, True]).fit(X)
    with pytest.raises(ValueError, match="keep is a Series"):
        model(keep=mask.set_axis(list("xab"))).fit(X)


def test_a_time_stamp_is_found():
    times = pd.date_range("2020-01-01", periods=3).as_unit("ns")
    fitted = model(candidates=ATOMS.set_axis(times), keep=[times[2]]).fit(X)
    assert list(fitted.selected_indices_) == [2]


def test_penalties_follow_their_labels():
    alpha, row = pd.Series([0.3, 0.1, 0.2], index=list("cab")), np.ones((1, 3))
    options = {"transform_algorithm": "lasso_lars", "transform_alpha": alpha}
    expected = sparse_encode(row, ATOMS, alpha=[0.1, 0.2, 0.3])
    assert_array_equal(sparse_encode(row, ATOMS, alpha=alpha), expected)
    assert_array_equal(SparseCoder(ATOMS, **options).transform(row), expected)
    assert_allclose(model(2, **options).fit(X).transform(row), expected[:, :2])


def test_weights_and_blocks_follow_the_rows_labels():
    weights = pd.Series([100, 1, 1], index=[6, 7, 5])
    assert list(model().fit(X, sample_weight=weights).selected_labels_) == ["c"]
    fitted = model(3, constraint=BlockSparsity()).fit(X)
    expected = fitted.transform(X, blocks=[1, 1, 100])
    assert_array_equal(fitted.transform(X, blocks=weights), expected)
    assert_array_equal(fitted.prepare().encode(X, blocks=weights), expected)


def test_groups_follow_their_labels():
    groups = pd.Series(["y", "x", "x"], index=list("cab"))
    row, expected = np.array([[3.0, 2, 1]]), [[3, 0, 1]]
    options = {"constraint": MatroidSparsity(groups, 1), "n_nonzero_coefs": 2}
    assert_allclose(sparse_encode(row, ATOMS, algorithm="omp", **options), expected)
    coder = SparseCoder(
        ATOMS, transform_n_nonzero_coefs=2, constraint=options["constraint"]
    )
    assert_allclose(coder.transform(row), expected)
    for method in "fit", "partial_fit":
        fitted = getattr(model(2).set_params(**options), method)(row)
        assert list(fitted.selected_labels_) == ["a", "c"]
        stored = pickle.loads(pickle.dumps(fitted))
        for codes in stored.transform(row), fitted.prepare().encode(row):
            assert_allclose(codes, [[3, 1]])
    fitted.set_params(constraint=MatroidSparsity(groups.set_axis(list("xab")), 1))
    with pytest.raises(ValueError, match="groups is a Series"):
        fitted.fit(row)
