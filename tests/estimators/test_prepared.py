"""Models in service: prepared coders, and models without their training state."""

import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import FAMILIES, Case
from scipy import sparse
from sklearn import clone, config_context
from sklearn.exceptions import NotFittedError

from dictsel import (
    DictionaryLearning,
    MiniBatchDictionaryLearning,
    PreparedCoder,
    ReplacementOMPDictionary,
    SparseCoder,
)
from dictsel._coding import direct, engine
from dictsel._coding.algorithms import ALGORITHMS
from dictsel._utils import atoms as atom_tools
from dictsel.losses import SquaredError
from dictsel.metrics import explained_variance, score_path

ROUNDING = {np.float64: 1e-12, np.float32: 1e-4}
ANY_ROWS = np.random.default_rng(0).standard_normal((70, 12))


@pytest.fixture
def X(seed):
    return np.random.default_rng(seed).standard_normal((70, 12))


@pytest.fixture
def atoms(seed):
    return np.random.default_rng([seed, 1]).standard_normal((30, 12))


@pytest.fixture
def coder_of(atoms):
    return partial(SparseCoder, atoms, transform_n_nonzero_coefs=3)


def assert_serves_as(model, rows, **metadata):
    coder = model.prepare()
    for each in (coder, pickle.loads(pickle.dumps(coder))):
        for dtype, part in (
            (np.float64, slice(None)),
            (np.float32, slice(0, 9, 2)),
            (np.float64, slice(1)),
        ):
            given = {
                name: value[part]
                for name, value in metadata.items()
                if value is not None
            }
            batch = rows.astype(dtype)[part]
            codes, expected = (
                each.encode(batch, **given),
                model.transform(batch, **given),
            )
            assert type(codes) is type(expected) and codes.dtype == dtype
            assert_array_equal(each.decode(codes), model.inverse_transform(codes))
            if sparse.issparse(codes):
                codes.check_format(full_check=True)
                codes, expected = codes.toarray(), expected.toarray()
            # On a few rows `transform` makes no tables, and so rounds differently.
            assert_array_equal(codes != 0, expected != 0)
            assert_allclose(
                codes, expected, atol=0 if len(batch) > 9 else ROUNDING[dtype]
            )
    assert abs(coder.encode(rows, **metadata)).sum() > 0


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"positive_code": True},
        {"sparse_output": True},
        {"split_sign": True},
        {"split_sign": True, "sparse_output": True},
        {"transform_n_nonzero_coefs": None, "transform_max_error": 2.0},
    ],
    ids=str,
)
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_algorithm_gives_what_transform_does(algorithm, options, X, coder_of):
    model = coder_of(transform_algorithm=algorithm, transform_alpha=0.7, **options)
    if algorithm == "lars" and model.positive_code:
        with pytest.raises(ValueError, match="non-negative"):
            model.prepare()
    else:
        assert_serves_as(model, X[:20])


@pytest.mark.parametrize(
    "options",
    [{"family": family} for family in FAMILIES]
    + [{"loss": loss} for loss in ("huber", "logistic", "custom")]
    + [{"missing": True}],
    ids=str,
)
def test_every_problem_gives_what_transform_does(options, seed):
    case = Case(T=30, n=12, k=5, seed=seed, **options)
    assert_serves_as(case.fit(), case.X, blocks=case.blocks)


def test_fractions_masked_lassos_and_little_memory(X, coder_of, seed):
    holed = np.where(X > 1.5, np.nan, X)
    assert_serves_as(coder_of(sum_to_one=True), X)
    assert_serves_as(
        coder_of(transform_algorithm="lasso_cd", allow_missing=True), holed
    )
    assert_serves_as(coder_of(allow_missing=True), np.vstack([X[:1], holed]))
    assert_serves_as(DictionaryLearning(5, max_iter=2, random_state=seed).fit(X), X)
    with config_context(working_memory=1e-3):
        assert_serves_as(coder_of(), X)


@pytest.mark.parametrize("algorithm", ["omp", "ormp_swap", "lasso_lars"])
def test_the_set_up_is_paid_once(algorithm, monkeypatch, X, coder_of):
    coder = coder_of(transform_algorithm=algorithm).prepare()
    # No atom can be scaled or tabulated any more.
    monkeypatch.setattr(atom_tools, "np", None)
    for module in direct, engine:
        monkeypatch.setattr(module, "working_bytes", lambda: atom_tools.np.array)
    assert coder.encode(X).any() and coder.encode(sparse.csr_matrix(X)).any()
    with pytest.raises(AttributeError):
        coder_of(transform_algorithm=algorithm).transform(X)


@pytest.mark.parametrize("algorithm", ["omp", "ormp_swap", "lasso_lars"])
def test_threads_share_one_coder(algorithm, X, coder_of):
    model = coder_of(transform_algorithm=algorithm, positive_code=True)
    coder, batches = model.prepare(), [X[i % 70 :] for i in range(140)]
    expected = model.transform(X)
    with ThreadPoolExecutor(4) as pool:
        for codes in pool.map(coder.encode, batches):
            assert_array_equal(codes, expected[-len(codes) :])


def test_it_is_frozen_and_keeps_no_rows(X, atoms):
    given, rows = atoms.copy(), X.copy()
    model = SparseCoder(given, transform_n_nonzero_coefs=3, sparse_output=True)
    coder, expected = model.prepare(), model.transform(X).toarray()
    given[:] = 1
    model.set_params(transform_n_nonzero_coefs=1)
    first, held = coder.encode(rows), weakref.ref(rows)
    del rows
    assert held() is None and coder.encode(X[::-1]).nnz == first.nnz
    assert_array_equal(first.toarray(), expected)
    assert_array_equal(coder.components_, atoms)
    assert not coder.components_.flags.writeable
    with pytest.raises(AttributeError, match="frozen"):
        coder.split_sign = True


@pytest.mark.parametrize(
    "rows, message",
    [
        (ANY_ROWS[:, :11], "11 features"),
        (np.ones((1, 13), np.float32), "13 features"),
        (sparse.csr_matrix(ANY_ROWS[:, :5]), "5 features"),
        (ANY_ROWS[0], "2-D"),
        (ANY_ROWS[:0], "at least one row"),
        (ANY_ROWS[None], "reshape"),
        (np.where(ANY_ROWS > 2, np.nan, ANY_ROWS), "allow_missing"),
        (np.where(ANY_ROWS > 2, np.inf, ANY_ROWS), "infinity"),
    ],
    ids=range(8),
)
@pytest.mark.parametrize("algorithm", ["omp", "lasso_lars"])
def test_bad_rows_are_refused_and_leave_no_trace(algorithm, rows, message, X, coder_of):
    model = coder_of(transform_algorithm=algorithm)
    coder = model.prepare()
    with pytest.raises(ValueError, match=message):
        coder.encode(rows)
    assert_array_equal(coder.encode(X), model.transform(X))


def test_other_mistakes_are_named(X, atoms, coder_of):
    frame = pd.DataFrame(X).add_prefix("x")
    coder = coder_of().fit(frame).prepare()
    assert_array_equal(coder.encode(frame), coder.encode(X))
    with pytest.raises(ValueError, match="same order"):
        coder.encode(frame.iloc[:, ::-1])
    with pytest.raises(ValueError, match="different places"):
        SparseCoder(frame[:5]).prepare().encode(frame.iloc[:, ::-1])
    with pytest.raises(ValueError, match="Expected 30, got 12"):
        coder.decode(X)
    with pytest.raises(ValueError, match="blocks"):
        coder.encode(X, blocks=np.arange(70))
    with pytest.raises(NotFittedError):
        ReplacementOMPDictionary().prepare()
    with pytest.raises(TypeError, match="prepare"):
        PreparedCoder(atoms)


def test_its_pickle_is_plain_and_versioned(atoms, coder_of):
    coder = coder_of().prepare()
    stored = pickle.dumps(coder)
    assert b"dictsel._" not in stored and len(stored) < atoms.nbytes + 1000
    with pytest.raises(ValueError, match="Upgrade"):
        coder.__setstate__(coder.__getstate__() | {"_format_version": 10**6})


def test_the_first_stored_format_still_loads():
    state = {
        "_format_version": 2,
        "atoms": 2 * np.eye(3),
        "algorithm": "omp",
        "n_nonzero": 1,
        "loss": SquaredError(),
        "price": 0.0,
        "options": {"alpha": None, "max_iter": 1000, "n_nonzero_coefs": 1},
    }
    state |= dict.fromkeys(
        [
            "constraint",
            "max_error",
            "atom_ids",
            "n_jobs",
            "feature_names",
            "atom_columns",
        ]
    )
    state |= dict.fromkeys(
        ["allow_missing", "positive_code", "sum_to_one", "split_sign", "sparse_output"],
        False,
    )
    coder = object.__new__(PreparedCoder)
    coder.__setstate__(state)
    assert_array_equal(coder.encode([[1.0, -4.0, 2.0]]), [[0, -2, 0]])


@pytest.mark.parametrize(
    "model",
    [
        ReplacementOMPDictionary(40),
        ReplacementOMPDictionary(40, candidates="data"),
        MiniBatchDictionaryLearning(40),
    ],
    ids=["learnt", "exemplars", "lasso"],
)
def test_without_its_training_state_a_model_is_small_and_serves(model, seed):
    model, rows = clone(model), np.random.default_rng(seed).standard_normal((400, 100))
    with pytest.raises(NotFittedError):
        model.drop_training_state()
    model.set_params(random_state=seed).partial_fit(rows).partial_fit(rows)
    codes, score = model.transform(rows), model.score(rows)
    assert len(pickle.dumps(model)) > 3 * model.components_.nbytes
    stored = pickle.dumps(model.drop_training_state().drop_training_state())
    assert len(stored) < 1.25 * model.components_.nbytes
    model = pickle.loads(stored)
    assert_array_equal(model.transform(rows), codes)
    assert model.score(rows) == score and explained_variance(model, rows) > 0
    for call in (model.partial_fit, lambda rows: score_path(model, rows)):
        with pytest.raises(ValueError, match="drop_training_state"):
            call(rows)
    assert model.set_params(max_iter=1).fit(rows).partial_fit(rows).candidates_.any()


@pytest.mark.parametrize("max_candidates", [None, 20])
def test_exemplars_can_still_be_traced_to_their_rows(max_candidates, X, seed):
    model = ReplacementOMPDictionary(
        5, candidates="data", max_candidates=max_candidates, random_state=seed
    )
    model.fit(X).drop_training_state()
    rows = X[model.candidate_rows_[model.selected_indices_]]
    np.testing.assert_allclose(model.components_, atom_tools.unit_rows(rows)[0])


@pytest.mark.parametrize("family", FAMILIES)
def test_constraints_outlast_the_training_state(family, seed):
    case = Case(T=30, n=12, k=5, family=family, seed=seed)
    model = case.fit()
    codes = model.transform(case.X, blocks=case.blocks)
    assert_array_equal(
        model.drop_training_state().transform(case.X, blocks=case.blocks), codes
    )
    assert_array_equal(model.prepare().encode(case.X, blocks=case.blocks), codes)
