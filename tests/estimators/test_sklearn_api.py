"""The estimators keep scikit-learn's conventions, and work inside its tools."""

import inspect
import pickle
import re
from functools import partial

import joblib
import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from packaging.version import Version
from sklearn.base import clone
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_checks

from dictsel import (
    ReplacementGreedyDictionary,
    ReplacementOMPDictionary,
    SparseCoder,
    SparseDictionarySelection,
    sparse_encode,
)
from dictsel._utils import threads as _threads
from dictsel.constraints import AverageSparsity, BlockSparsity, MatroidSparsity
from dictsel.losses import Huber

CLASSES = [
    ReplacementOMPDictionary,
    ReplacementGreedyDictionary,
    SparseDictionarySelection,
]
ESTIMATORS = [
    *(cls(max_iter=2) for cls in CLASSES),
    SparseDictionarySelection(3, method="sds_omp", refine=False),
    SparseDictionarySelection(2, method="sds_ma", candidates="data", split_sign=True),
    ReplacementOMPDictionary(3, max_iter=2, loss="huber", allow_missing=True),
    ReplacementOMPDictionary(3, max_iter=2, constraint=AverageSparsity()),
]
FRAME_CHECKS = [
    estimator_checks.check_dataframe_column_names_consistency,
    estimator_checks.check_transformer_get_feature_names_out,
    estimator_checks.check_transformer_get_feature_names_out_pandas,
    estimator_checks.check_set_output_transform,
    estimator_checks.check_set_output_transform_pandas,
    estimator_checks.check_global_output_transform_pandas,
    estimator_checks.check_set_output_transform_polars,
    estimator_checks.check_global_set_output_transform_polars,
]


@pytest.fixture
def X(seed):
    return np.random.default_rng(seed).standard_normal((60, 8))


@pytest.fixture
def atoms(seed):
    return np.random.default_rng([seed, 1]).standard_normal((12, 8))


@pytest.fixture
def blocks(seed):
    return np.random.default_rng([seed, 2]).integers(10, size=60)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=str)
def test_estimator_checks(estimator):
    # As for KMeans, weighted and repeated rows lead to different random draws.
    drawn = getattr(estimator, "candidates", None) == "auto"
    kinds = ("dense", "sparse") if drawn else ()
    expected = {f"check_sample_weight_equivalence_on_{k}_data": "draws" for k in kinds}
    results = estimator_checks.check_estimator(
        estimator, on_skip=None, expected_failed_checks=expected
    )
    unpassed = {r["check_name"] for r in results if r["status"] != "passed"}
    assert len(results) > 40
    # The array API's check runs only under SCIPY_ARRAY_API.
    assert unpassed <= {"check_array_api_input", *expected}


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("estimator", ESTIMATORS[:5], ids=str)
def test_feature_name_and_output_checks(estimator):
    for check in [*FRAME_CHECKS, estimator_checks.check_get_feature_names_out_error]:
        check(type(estimator).__name__, clone(estimator))


def coder_checks():
    pairs = estimator_checks.estimator_checks_generator(SparseCoder(np.eye(3)))
    # That check expects a refusal, but the coder takes complex data.
    checks = [each for _, each in pairs if each.func.__name__ != "check_complex_data"]
    return checks + [partial(c, "SparseCoder") for c in FRAME_CHECKS]


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("check", coder_checks(), ids=lambda check: check.func.__name__)
def test_coder_checks(check):
    """Each check makes its own X, so the atoms have to be cut to its width."""
    atoms = np.random.default_rng(0).standard_normal((5, 30))
    try:
        check(SparseCoder(atoms[:, :3]))
    except (ValueError, AssertionError) as error:
        width = re.search(r"X has shape \(\d+, (\d+)\)", f"{error} {error.__context__}")
        if width is None:
            raise
        check(SparseCoder(atoms[:, : int(width[1])]))


@pytest.mark.parametrize("public", [*CLASSES, SparseCoder, sparse_encode])
def test_every_parameter_is_documented_in_order(public):
    section = re.split(r"\n\s*-{4,}\n", inspect.getdoc(public))[1]
    documented = re.findall(r"^(\w+) : ", section, re.MULTILINE)
    assert documented == list(inspect.signature(public).parameters)


def test_the_three_estimators_share_their_defaults():
    general = SparseDictionarySelection().get_params()
    assert general.pop("method") == "replacement_omp"
    assert general == ReplacementOMPDictionary().get_params()
    assert general == ReplacementGreedyDictionary().get_params()


@pytest.mark.parametrize("cls", CLASSES)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"loss": Huber(0.5), "max_iter": 1},
        {"constraint": MatroidSparsity(np.arange(12) % 2, 1)},
    ],
)
def test_clones_refit_alike_and_pickles_carry_on_alike(cls, options, X, atoms, seed):
    if "constraint" in options:
        options = options | {"candidates": atoms}
    model = cls(5, n_nonzero_coefs=2, random_state=seed, **options).fit(X)
    twin = clone(model)
    assert not hasattr(twin, "components_")
    assert_array_equal(twin.fit(X).components_, model.components_)

    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(loaded.transform(X), model.transform(X))
    assert_array_equal(
        loaded.partial_fit(X).components_, model.partial_fit(X).components_
    )


def test_a_model_loaded_as_read_only_maps_still_works(tmp_path, X, seed):
    model = ReplacementOMPDictionary(5, constraint=AverageSparsity(), random_state=seed)
    joblib.dump(model.fit(X), tmp_path / "model")
    loaded = joblib.load(tmp_path / "model", mmap_mode="r")
    assert_array_equal(loaded.transform(X), model.transform(X))
    batch = np.tile(X, (5, 1))
    assert_array_equal(
        loaded.partial_fit(batch).components_, model.partial_fit(batch).components_
    )


@pytest.mark.parametrize(
    "step",
    [cls(8, n_nonzero_coefs=2) for cls in CLASSES]
    + [SparseCoder(np.eye(8), transform_n_nonzero_coefs=2)],
    ids=lambda step: type(step).__name__,
)
def test_codes_feed_a_classifier(step, X, seed):
    y = np.arange(60) % 2
    samples = X / 10 + 3 * np.eye(8)[y]
    step = clone(step).set_params(split_sign=True)
    if "random_state" in step.get_params():
        step.set_params(random_state=seed)
    pipeline = make_pipeline(step, LogisticRegression())
    assert pipeline.fit(samples[:40], y[:40]).score(samples[40:], y[40:]) == 1
    assert len(pipeline[:-1].get_feature_names_out()) == 16


def test_a_subclass_written_for_scikit_learn_needs_no_blocks(X):
    class Doubling(ReplacementOMPDictionary):
        def fit(self, X, y=None):
            return super().fit(2 * X, y)

    assert Doubling(3).fit_transform(X).shape == (60, 3)


def by_block(cls, atoms):
    if cls is SparseCoder:
        return cls(atoms, transform_n_nonzero_coefs=2, constraint=BlockSparsity())
    return cls(6, n_nonzero_coefs=2, candidates=atoms, constraint=BlockSparsity())


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


@pytest.mark.parametrize("cls", [*CLASSES, SparseCoder])
def test_a_pipeline_routes_blocks(cls, routing, X, atoms, blocks):
    expected = by_block(cls, atoms).fit_transform(X, blocks=blocks)
    assert not np.allclose(expected, by_block(cls, atoms).fit_transform(X))
    with pytest.raises(UnsetMetadataPassedError, match="blocks"):
        make_pipeline(by_block(cls, atoms)).fit(X, blocks=blocks)

    step = (
        by_block(cls, atoms)
        .set_fit_request(blocks=True)
        .set_transform_request(blocks=True)
    )
    step = pickle.loads(pickle.dumps(step))
    for steps in ([FunctionTransformer(), step], [step, FunctionTransformer()]):
        pipeline = make_pipeline(*steps)
        assert_array_equal(clone(pipeline).fit_transform(X, blocks=blocks), expected)
        pipeline = clone(pipeline).fit(X, blocks=blocks)
        assert_array_equal(pipeline.transform(X, blocks=blocks), expected)


def test_a_coder_leaves_routed_weights_to_the_steps_that_ask_for_them(
    routing, X, atoms, seed
):
    y, weights = np.random.default_rng([seed, 3]).random((2, len(X)))
    coder, ridge = SparseCoder(atoms), Ridge().set_fit_request(sample_weight=True)
    expected = clone(ridge).fit(coder.transform(X), y, sample_weight=weights)
    pipeline = clone(make_pipeline(coder, ridge)).fit(X, y, sample_weight=weights)
    assert_array_equal(pipeline[-1].coef_, expected.coef_)


def test_a_coder_can_ask_for_routed_weights(routing, X, atoms):
    weights = np.linalg.norm(X, axis=1) > np.median(np.linalg.norm(X, axis=1))
    coder = SparseCoder(
        atoms, transform_n_nonzero_coefs=2, constraint=AverageSparsity()
    )
    expected = clone(coder).fit_transform(X, sample_weight=weights)
    assert not np.allclose(expected, clone(coder).fit_transform(X))
    pipeline = make_pipeline(coder.set_fit_request(sample_weight=True))
    assert_array_equal(pipeline.fit_transform(X, sample_weight=weights), expected)


@pytest.mark.parametrize("cls", CLASSES)
@pytest.mark.parametrize("in_pipeline", [False, True])
def test_a_grid_search_routes_blocks_to_fit_and_score(
    cls, in_pipeline, routing, X, atoms, blocks
):
    if in_pipeline and Version(sklearn.__version__) < Version("1.8"):
        pytest.skip("GridSearchCV routes nothing to a Pipeline's score before 1.8")
    step = (
        by_block(cls, atoms)
        .set_fit_request(blocks="site")
        .set_score_request(blocks="site")
    )
    grid = {"n_components": [6]}
    if in_pipeline:
        step = make_pipeline(FunctionTransformer(), step)
        grid = {f"{cls.__name__.lower()}__n_components": [6]}
    search = GridSearchCV(step, grid, cv=2, error_score="raise").fit(X, site=blocks)
    scores = [
        by_block(cls, atoms).fit(X[a], blocks=blocks[a]).score(X[b], blocks=blocks[b])
        for a, b in KFold(2).split(X)
    ]
    assert_allclose(search.best_score_, np.mean(scores))


@pytest.mark.parametrize("cls", CLASSES)
def test_partial_fit_can_request_blocks(cls, routing, X, atoms, blocks):
    model = by_block(cls, atoms).set_partial_fit_request(blocks=True)
    assert model.get_metadata_routing().consumes("partial_fit", ["blocks", "z"]) == {
        "blocks"
    }
    alone = by_block(cls, atoms).partial_fit(X)
    assert model.partial_fit(X, blocks=blocks).error_[-1] > alone.error_[-1]


def test_blocks_pass_through_a_pipeline_without_routing(X, atoms, blocks):
    pipeline = make_pipeline(by_block(ReplacementOMPDictionary, atoms))
    assert_array_equal(
        pipeline.fit_transform(X, replacementompdictionary__blocks=blocks),
        by_block(ReplacementOMPDictionary, atoms).fit_transform(X, blocks=blocks),
    )


def test_sds_omp_has_no_partial_fit():
    assert not hasattr(SparseDictionarySelection(method="sds_omp"), "partial_fit")


@pytest.fixture
def large(seed):
    """Enough rows that a fit shares its work among threads."""
    samples = np.random.default_rng(seed).standard_normal((9000, 16))
    assert len(samples) / 2 * 32 * 216 > _threads.LEAST_SHARED_WORK
    return samples


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_all_cores_inside_a_parallel_grid_search(backend, large, seed):
    def scores(inner, outer):
        model = ReplacementOMPDictionary(
            32, max_iter=1, n_jobs=inner, random_state=seed
        )
        search = GridSearchCV(
            model, {"n_nonzero_coefs": [1, 3]}, cv=2, n_jobs=outer, error_score="raise"
        )
        return search.fit(large).cv_results_["mean_test_score"]

    expected = scores(None, None)
    with joblib.parallel_config(backend=backend):
        assert_allclose(scores(-1, 2), expected, rtol=1e-12)


@pytest.mark.parametrize(
    "backend", ["loky", "threading", "multiprocessing", "sequential"]
)
@pytest.mark.parametrize("n_jobs", [None, -1])
def test_a_users_backend_changes_nothing(backend, n_jobs, large, seed):
    model = ReplacementOMPDictionary(
        32, n_nonzero_coefs=2, max_iter=1, random_state=seed
    )
    expected = model.fit_transform(large)
    with joblib.parallel_config(backend=backend, n_jobs=2):
        assert_array_equal(
            model.set_params(n_jobs=n_jobs).fit_transform(large), expected
        )
