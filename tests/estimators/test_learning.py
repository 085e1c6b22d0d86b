"""scikit-learn's names for dictionary learning behave as they do there."""

import inspect
import pickle

import numpy as np
import pytest
import skimage.data
from measures import on_most_of
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import decomposition
from sklearn.datasets import load_digits
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.utils import estimator_checks

import dictsel
from dictsel import DictionaryLearning, MiniBatchDictionaryLearning, sparse_encode

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

CLASSES = ["DictionaryLearning", "MiniBatchDictionaryLearning"]


@pytest.fixture
def X(seed):
    return np.random.default_rng(seed).standard_normal((30, 8))


def both(name):
    return getattr(dictsel, name), getattr(decomposition, name)


def objective(X, model):
    atoms, alpha = model.components_, model.alpha
    codes = sparse_encode(X, atoms, alpha=alpha, positive=model.positive_code)
    return np.sum((X - codes @ atoms) ** 2) / 2 + alpha * abs(codes).sum()


@pytest.mark.parametrize("name", [*CLASSES, "dict_learning", "dict_learning_online"])
def test_signatures_are_the_same(name):
    ours, theirs = (
        [(p.name, p.kind, p.default) for p in inspect.signature(f).parameters.values()]
        for f in both(name)
    )
    keyword = inspect.Parameter.KEYWORD_ONLY
    own = [("forgetting", keyword, 1), ("pickle_rows", keyword, False)]
    assert ours == theirs + own * name.startswith("Mini") + [("ridge", keyword, 0)]


@pytest.mark.parametrize(
    "estimator",
    [
        # Its fit_transform is the lasso's, so scikit-learn's own passes only like this too.
        DictionaryLearning(max_iter=20, transform_algorithm="lasso_lars"),
        MiniBatchDictionaryLearning(batch_size=10, max_iter=5),
    ],
    ids=CLASSES,
)
def test_estimator_checks(estimator):
    results = estimator_checks.check_estimator(estimator, on_skip=None)
    unpassed = {r["check_name"] for r in results if r["status"] != "passed"}
    assert len(results) > 40
    assert unpassed <= {"check_array_api_input"}
    estimator_checks.check_set_output_transform_pandas("learner", estimator)


@pytest.mark.parametrize("name", CLASSES)
@pytest.mark.parametrize("max_iter", [0, 3])
def test_attributes_are_the_same(name, max_iter, X):
    ours, theirs = (cls(5, max_iter=max_iter, tol=0).fit(X) for cls in both(name))
    public = [n for n in dir(theirs) if n[0] != "_" and hasattr(theirs, n)]
    assert [n for n in public if not hasattr(ours, n)] == []
    assert hasattr(ours, "partial_fit") == hasattr(theirs, "partial_fit")
    assert ours.n_iter_ == theirs.n_iter_ == max_iter
    assert ours.get_params().items() >= theirs.get_params().items()
    assert list(ours.get_feature_names_out()) == list(theirs.get_feature_names_out())
    loaded = pickle.loads(pickle.dumps(ours))
    assert_array_equal(loaded.transform(X), ours.transform(X))


@pytest.mark.parametrize("return_n_iter", [False, True])
def test_dict_learning_gives_codes_atoms_and_objectives(return_n_iter, X):
    ours, theirs = (
        f(X, 5, alpha=0.4, max_iter=4, tol=0, return_n_iter=return_n_iter)
        for f in both("dict_learning")
    )
    assert list(map(np.shape, ours)) == list(map(np.shape, theirs))
    codes, atoms, errors = ours[:3]
    assert_allclose(codes, decomposition.sparse_encode(X, atoms, alpha=0.4), atol=1e-9)
    left = np.sum((X - codes @ atoms) ** 2) / 2
    assert_allclose(errors[-1], left + 0.4 * abs(codes).sum())


def test_dict_learning_online_gives_codes_and_atoms(X, seed):
    options = {
        "alpha": 0.4,
        "random_state": seed,
        "positive_code": True,
        "method": "cd",
    }
    codes, atoms = dictsel.dict_learning_online(X, 5, **options)
    assert_array_equal(codes, sparse_encode(X, atoms, alpha=0.4, positive=True))
    alone = dictsel.dict_learning_online(X, 5, return_code=False, **options)
    assert_array_equal(alone, atoms)


def test_the_names_are_the_l1_fit(X, seed):
    ours = MiniBatchDictionaryLearning(5, alpha=0.5, random_state=seed).fit(X)
    same = dictsel.ReplacementOMPDictionary(5, alpha=0.5, random_state=seed).fit(X)
    assert_array_equal(ours.components_, same.components_)


def test_a_longer_dict_init_is_cut(X):
    model = MiniBatchDictionaryLearning(3, dict_init=np.eye(8), max_iter=0).fit(X)
    assert_array_equal(model.components_, np.eye(8)[:3])


def test_stain_vectors_are_scikit_learns(seed):
    pixels = skimage.data.immunohistochemistry()[::24, ::24].reshape(-1, 3)
    densities = -np.log(np.maximum(pixels, 1) / 255)
    options = {"alpha": 0.1, "positive_code": True, "positive_dict": True}
    ours, theirs = (
        cls(2, fit_algorithm="cd", random_state=seed, **options)
        .fit(densities)
        .components_
        for cls in both("DictionaryLearning")
    )
    assert_allclose(*(a[np.argsort(a[:, 0])] for a in (ours, theirs)), atol=0.01)


@pytest.mark.parametrize("positive_dict", [False, True])
@pytest.mark.parametrize("positive_code", [False, True])
@on_most_of(3)
def test_faces_with_sign_rules(positive_dict, positive_code, seed):
    faces = skimage.data.lfw_subset()[:100].reshape(100, -1)
    faces = faces - faces.mean(axis=0)
    options = {"alpha": 0.1, "max_iter": 50, "batch_size": 20, "fit_algorithm": "cd"}
    options |= {"positive_dict": positive_dict, "positive_code": positive_code}
    ours, theirs = (
        cls(6, random_state=seed, **options).fit(faces) for cls in both(CLASSES[1])
    )
    assert (ours.components_.min() >= 0) == positive_dict
    assert objective(faces, ours) < 1.01 * objective(faces, theirs)


def test_one_pass_in_tiny_batches_is_as_good_as_scikit_learns(seed):
    ratios = []
    for trial in range(5 * seed, 5 * seed + 5):
        digits = np.random.default_rng(trial).permutation(load_digits().data / 16)[:300]
        options = {"batch_size": 4, "max_iter": 1, "random_state": trial}
        ours, theirs = (
            cls(16, dict_init=digits[:16], **options).fit(digits)
            for cls in both(CLASSES[1])
        )
        ratios.append(objective(digits, ours) / objective(digits, theirs))
    assert np.mean(ratios) < 1.01


def test_the_objective_falls_to_its_last_value(X, seed):
    errors = DictionaryLearning(5, alpha=0.2, random_state=seed).fit(X).error_
    assert errors[0] > 1.05 * errors[-1]
    assert errors.min() > 0.995 * errors[-1]
    assert_allclose(errors[-2], errors[-1], rtol=0.005)


def test_denoising(seed):
    image = skimage.data.camera()[100:228:2, 180:308:2] / 255
    clean = extract_patches_2d(image, (7, 7)).reshape(-1, 49)
    clean -= clean.mean(axis=1, keepdims=True)
    noisy = clean[1::4] + 0.075 * np.random.default_rng(seed).normal(
        size=clean[1::4].shape
    )
    options = {
        "alpha": 0.2,
        "max_iter": 10,
        "fit_algorithm": "cd",
        "random_state": seed,
    }
    ours, theirs = (
        np.linalg.norm(model.transform(noisy) @ model.components_ - clean[1::4])
        for model in (
            cls(50, transform_n_nonzero_coefs=2, **options).fit(clean[::4])
            for cls in both(CLASSES[1])
        )
    )
    assert ours < 1.02 * theirs


def test_a_stream_of_patches(seed):
    image = skimage.data.camera() / 255
    patches = extract_patches_2d(image, (6, 6), max_patches=5000, random_state=seed)
    patches = patches.reshape(-1, 36) - patches.mean(axis=(1, 2))[:, None]
    ours, theirs = (
        cls(20, alpha=0.2, fit_algorithm="cd", random_state=seed)
        for cls in both(CLASSES[1])
    )
    for batch in np.split(patches[:3000], 15):
        ours.partial_fit(batch), theirs.partial_fit(batch)
    assert ours.n_steps_ == theirs.n_steps_
    assert objective(patches[3000:], ours) < 1.01 * objective(patches[3000:], theirs)


def test_a_fit_on_dask_is_the_local_one(seed):
    distributed = pytest.importorskip("distributed")
    import dask.array as da

    rows = np.random.default_rng(seed).standard_normal((1500, 8))
    options = {"alpha": 0.5, "transform_algorithm": "lasso_cd", "random_state": seed}
    array, local = da.from_array(rows, chunks=(400, 8)), {"host": "127.0.0.1"}
    with distributed.Client(
        n_workers=2, processes=False, protocol="tcp://", dashboard_address=None, **local
    ):
        for cls in (DictionaryLearning, dictsel.ReplacementOMPDictionary):
            model, expected = (
                dictsel.dask.fit(cls(6, **options), array),
                cls(6, **options),
            )
            assert_allclose(
                model.components_, expected.fit(rows).components_, atol=1e-6
            )
            assert_allclose(model.error_, expected.error_)
            codes = dictsel.dask.transform(model, array).compute()
            assert_array_equal(codes, model.transform(rows))
