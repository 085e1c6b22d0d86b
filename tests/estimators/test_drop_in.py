"""Scripts written for scikit-learn's dictionary learning run, and give its results."""

import inspect

import numpy as np
import pytest
import skimage.data
from numpy.testing import assert_allclose, assert_array_equal
from problems import random_atoms
from sklearn import decomposition
from sklearn.feature_extraction.image import (
    extract_patches_2d,
    reconstruct_from_patches_2d,
)
from sklearn.linear_model import Lasso

import dictsel
from dictsel import (
    ReplacementGreedyDictionary,
    ReplacementOMPDictionary,
    SparseCoder,
    SparseDictionarySelection,
    sparse_encode,
)

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning",
    "ignore:n_nonzero_coefs=. has no effect",
)

CLASSES = [
    ReplacementOMPDictionary,
    ReplacementGreedyDictionary,
    SparseDictionarySelection,
]
LEARNERS = [decomposition.DictionaryLearning, decomposition.MiniBatchDictionaryLearning]
ALGORITHMS = ["omp", "threshold", "lars", "lasso_lars", "lasso_cd"]


@pytest.fixture
def X(seed):
    return np.random.default_rng(seed).standard_normal((12, 20))


@pytest.fixture
def atoms(seed):
    return random_atoms(25, 20, seed)


def converged(algorithm, options):
    """Give the name and options with which scikit-learn's lasso reaches its optimum."""
    if not algorithm.startswith("lasso"):
        return algorithm, options
    return "lasso_lars", {k: v for k, v in options.items() if "max_iter" not in k}


def parameters(function):
    return {
        p.name: (p.kind, p.default)
        for p in inspect.signature(function).parameters.values()
    }


@pytest.mark.parametrize("name", ["SparseCoder", "sparse_encode"])
def test_coders_have_every_keyword_and_default(name):
    theirs, ours = (parameters(getattr(m, name)) for m in (decomposition, dictsel))
    assert list(theirs.items()) == list(ours.items())[: len(theirs)]


@pytest.mark.parametrize("cls", CLASSES)
@pytest.mark.parametrize("learner", LEARNERS)
def test_estimators_have_every_keyword_and_default(cls, learner):
    theirs, ours = parameters(learner), parameters(cls)
    if learner is decomposition.DictionaryLearning:
        del theirs["tol"]  # The two learners differ in it.
    theirs["alpha"] = (theirs["alpha"][0], None)  # So that a given one can be told.
    theirs["transform_algorithm"] = (theirs["transform_algorithm"][0], "auto")
    assert theirs.items() <= ours.items()


@pytest.mark.parametrize("cls", CLASSES)
@pytest.mark.parametrize("learner", LEARNERS)
def test_estimators_have_every_attribute_and_method(cls, learner, X, atoms, seed):
    options = {
        "alpha": 0.5,
        "max_iter": 2,
        "tol": 0.0,
        "fit_algorithm": "cd",
        "transform_algorithm": "lasso_cd",
        "transform_n_nonzero_coefs": 2,
        "transform_alpha": 0.1,
        "transform_max_iter": 50,
        "n_jobs": 1,
        "code_init": np.zeros((12, 4)),
        "dict_init": atoms[:4],
        "callback": len,
        "verbose": 0,
        "split_sign": True,
        "random_state": np.random.RandomState(seed),
        "positive_code": True,
        "positive_dict": True,
        "batch_size": 3,
        "shuffle": False,
        "max_no_improvement": None,
    }
    options = {name: options[name] for name in list(parameters(learner))[1:]}
    ours = cls(4, **options).fit(X)
    theirs = learner(4, **{**options, "dict_init": atoms[:4].copy()}).fit(X)
    assert [n for n in dir(theirs) if n[0] != "_" and n not in dir(ours)] == []
    assert ours.components_.shape == theirs.components_.shape
    assert ours.transform(X).shape == theirs.transform(X).shape


@pytest.mark.parametrize("cls", CLASSES)
@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"alpha": 0.3},
        {"transform_alpha": 0.2, "transform_n_nonzero_coefs": 4, "split_sign": True},
        {"transform_alpha": 0.0, "transform_max_iter": 2},
    ],
)
def test_transform_reads_its_parameters_as_scikit_learn_does(
    cls, algorithm, options, X, atoms
):
    ours = cls(15, candidates=atoms).fit(X)
    ours.set_params(transform_algorithm=algorithm, **options)
    algorithm, options = converged(algorithm, options)
    theirs = decomposition.DictionaryLearning(transform_algorithm=algorithm, **options)
    theirs.components_ = ours.components_
    codes = ours.transform(X)
    assert_allclose(codes, theirs.transform(X), atol=1e-10)
    rebuilt = codes[:, :15] - codes[:, 15:] if ours.split_sign else codes
    assert_allclose(ours.inverse_transform(codes), rebuilt @ ours.components_)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_nonzero_coefs": 5, "alpha": 0.2},
        {"copy_cov": False},
        {"init": np.ones((12, 25)), "max_iter": 2, "check_input": False},
    ],
)
def test_sparse_encode_gives_scikit_learns_codes(algorithm, options, X, atoms):
    if "copy_cov" in options:
        options = options | {"gram": atoms @ atoms.T, "cov": atoms @ X.T}
    copies = {k: np.copy(v) if np.ndim(v) else v for k, v in options.items()}
    codes = sparse_encode(X, atoms, algorithm=algorithm, **copies)
    for name, value in options.items():
        assert_array_equal(copies[name], value)
    algorithm, copies = converged(algorithm, copies)
    expected = decomposition.sparse_encode(X, atoms, algorithm=algorithm, **copies)
    assert_allclose(codes, expected, atol=1e-10)


@pytest.mark.parametrize("algorithm", ["threshold", "lasso_lars", "lasso_cd"])
def test_positive_codes_are_scikit_learns(algorithm, X, atoms):
    options = {"transform_algorithm": algorithm, "positive_code": True}
    codes = SparseCoder(atoms, **options).fit_transform(X)
    options["transform_algorithm"] = converged(algorithm, {})[0]
    assert_allclose(codes, decomposition.SparseCoder(atoms, **options).fit_transform(X))


def test_lars_may_take_more_steps_than_there_are_features(X, atoms):
    options = {"transform_algorithm": "lars", "transform_n_nonzero_coefs": 9}
    assert_allclose(
        SparseCoder(atoms[:, :5], **options).transform(X[:, :5]),
        decomposition.SparseCoder(atoms[:, :5], **options).transform(X[:, :5]),
    )


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_codes_do_not_depend_on_the_slabs(algorithm, monkeypatch, X, atoms):
    options = {"algorithm": algorithm, "cov": atoms @ X.T, "init": X @ atoms.T}
    expected = sparse_encode(X, atoms, **options)
    monkeypatch.setattr("dictsel._utils.rows.SLAB_ENTRIES", 125)
    assert_allclose(sparse_encode(X, atoms, **options), expected, atol=1e-10)
    codes = sparse_encode(X, atoms, sparse_output=True, **options)
    assert codes.format == "csr"
    assert_allclose(codes.toarray(), expected, atol=1e-10)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("atom_type", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("sample_type", [np.float32, np.float64, np.int64])
def test_codes_have_the_float_type_of_the_samples(
    algorithm, atom_type, sample_type, X, atoms
):
    signs = np.where(atoms > 0, 1, -1)
    samples = (3 * X).astype(sample_type)
    samples[:, 0] += 1  # Integers would otherwise tie.
    options = {"algorithm": algorithm, "n_nonzero_coefs": 1, "alpha": 5.0}
    codes = sparse_encode(samples, signs.astype(atom_type), **options)
    assert codes.dtype == (np.float32 if sample_type is np.float32 else np.float64)
    expected = decomposition.sparse_encode(
        samples.astype(codes.dtype), signs.astype(codes.dtype), **options
    )
    assert expected.dtype == codes.dtype
    if algorithm.startswith("lasso"):
        # LARS misses the optimum after a tie, and coordinate descent stops short of it.
        exact = Lasso(
            5.0 / signs.shape[1], fit_intercept=False, tol=1e-12, max_iter=10**5
        )
        expected = exact.fit(signs.T.astype(float), samples.T.astype(float)).coef_
    assert_allclose(
        np.linalg.norm(samples - codes @ signs, axis=1),
        np.linalg.norm(samples - expected @ signs, axis=1),
        rtol=1e-4,
    )


@pytest.mark.parametrize("algorithm", ["omp", "threshold"])
def test_a_row_of_tiny_values_can_be_coded_alone(algorithm, X, atoms):
    coder = SparseCoder(atoms, transform_algorithm=algorithm, transform_alpha=0.0)
    assert_allclose(
        coder.fit_transform(1e-100 * X[:1]), 1e-100 * coder.transform(X[:1])
    )


def test_denoising_with_the_algorithm_changed_after_fitting(seed):
    image = skimage.data.camera()[100:228:2, 180:308:2] / 255
    noisy = image + 0.075 * np.random.default_rng(seed).standard_normal(image.shape)
    patches = extract_patches_2d(image, (7, 7)).reshape(-1, 49)
    patches = (patches - patches.mean(axis=0)) / patches.std(axis=0)
    options = {
        "batch_size": 200,
        "max_iter": 1,
        "fit_algorithm": "cd",
        "random_state": seed,
    }
    theirs = decomposition.MiniBatchDictionaryLearning(50, **options).fit(patches[::2])
    ours = ReplacementOMPDictionary(50, **{**options, "max_iter": 10}).fit(patches)

    clean, noisy = image[20:44, 20:44], noisy[20:44, 20:44]
    patches = extract_patches_2d(noisy, (7, 7)).reshape(-1, 49)
    intercept = patches.mean(axis=0)

    def error(model, **options):
        codes = model.set_params(**options).transform(patches - intercept)
        rebuilt = (codes @ model.components_ + intercept).reshape(-1, 7, 7)
        return np.linalg.norm(reconstruct_from_patches_2d(rebuilt, (24, 24)) - clean)

    for options in [
        {"transform_algorithm": "omp", "transform_n_nonzero_coefs": 2},
        {"transform_algorithm": "omp", "transform_n_nonzero_coefs": 4},
        {"transform_algorithm": "lars", "transform_n_nonzero_coefs": 8},
        {"transform_algorithm": "threshold", "transform_alpha": 0.1},
    ]:
        assert error(ours, **options) < 1.05 * error(theirs, **options)


@pytest.mark.parametrize("positive_dict", [False, True])
@pytest.mark.parametrize("positive_code", [False, True])
def test_face_atoms(positive_dict, positive_code, seed):
    faces = skimage.data.lfw_subset()[:100].reshape(100, -1)
    faces = faces - faces.mean(axis=0)
    faces -= faces.mean(axis=1, keepdims=True)
    model = ReplacementOMPDictionary(
        n_components=6,
        alpha=0.1,
        max_iter=50,
        batch_size=3,
        fit_algorithm="cd",
        random_state=np.random.RandomState(seed),
        positive_dict=positive_dict,
        positive_code=positive_code,
    )
    codes = model.fit_transform(faces)
    assert model.components_.shape == (6, 625)
    assert (model.components_.min() >= 0) == positive_dict
    assert (codes.min() >= 0) == positive_code

    # The six principal axes are the best that any six atoms can do.
    best = np.sum(np.linalg.svd(faces, compute_uv=False)[:6] ** 2)
    explained = np.sum(faces**2) - np.sum((faces - codes @ model.components_) ** 2)
    assert explained > best * (0.98 if not (positive_code or positive_dict) else 0.35)


@pytest.mark.parametrize(
    "options",
    [
        {"transform_algorithm": "omp", "transform_n_nonzero_coefs": 15},
        {"transform_algorithm": "lasso_lars", "transform_alpha": 2.0},
    ],
)
def test_a_step_coded_on_fixed_wavelets(options):
    times = np.arange(256.0)
    offsets = np.vstack([(times - times[::4, None]) / width for width in (4, 20, 100)])
    atoms = (1 - offsets**2) * np.exp(-(offsets**2) / 2)
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    step = np.where(times < 70, 3.0, -1.0)[None]
    assert_allclose(
        SparseCoder(dictionary=atoms, **options).transform(step),
        decomposition.SparseCoder(dictionary=atoms, **options).transform(step),
        atol=1e-7,
    )
