"""A Dask fit makes the exchanges that a local one makes."""

import dask.array as da
import numpy as np
import pytest
from distributed import Client
from numpy.testing import assert_allclose, assert_array_equal
from problems import blends
from sklearn import clone

import dictsel.dask
from dictsel import ReplacementOMPDictionary


@pytest.fixture(scope="module")
def client():
    with Client(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        memory_limit=0,
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_dashboard_address=None,
        set_as_default=False,
    ) as client:
        yield client


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"allow_missing": True},
        {"n_components": 9, "sum_to_one": True, "min_gain": 1e-7},
    ],
    ids=["signed", "holes", "fractions"],
)
def test_planted_materials_are_found(options, client, seed):
    library = 20 + np.random.default_rng(seed).standard_normal((120, 60)).cumsum(axis=1)
    X, weights = blends(library[:5], 300, 3, 0.01, seed), np.arange(300) % 3
    if "allow_missing" in options:
        X[::50, 7] = np.nan
    local = ReplacementOMPDictionary(5, n_nonzero_coefs=3, candidates=library)
    local.set_params(**options).fit(X, sample_weight=weights)
    rows = da.from_array(X, chunks=(70, -1))
    remote = dictsel.dask.fit(clone(local), rows, client, sample_weight=weights)
    assert_array_equal(remote.selected_indices_, local.selected_indices_)
    assert_allclose(remote.error_, local.error_, rtol=1e-6)
    assert_array_equal(remote.atom_usage_, local.atom_usage_)
    assert sorted(remote.selected_indices_) == list(range(5))
