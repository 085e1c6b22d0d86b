"""Awkward input gives the right result, and bad input a clear error that loses nothing."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import unit_atoms
from scipy import fft, sparse
from sklearn.model_selection import GridSearchCV

from dictsel import (
    ReplacementGreedyDictionary,
    ReplacementOMPDictionary,
    SparseCoder,
    SparseDictionarySelection,
    sparse_encode,
)
from dictsel.constraints import AverageSparsity, BlockSparsity, MatroidSparsity

pytestmark = pytest.mark.filterwarnings("error")


def draw(seed):
    """Give rows and unit atoms, which cannot be written to."""
    rng = np.random.default_rng(seed)
    X, atoms = rng.standard_normal((40, 8)), unit_atoms(rng, 20, 8)
    X.flags.writeable = atoms.flags.writeable = False
    return X, atoms


# For refusals, in which the values do not matter.
ROWS, ATOMS = draw(0)
DCT = fft.dct(np.eye(32), norm="ortho", axis=0)
pursuits = pytest.mark.parametrize("algorithm", ["omp", "ormp"])


@pytest.fixture
def X(seed):
    return draw(seed)[0]


@pytest.fixture
def atoms(seed):
    return draw(seed)[1]


@pytest.fixture(params=["auto", "named"])
def candidates(request, atoms):
    return atoms if request.param == "named" else "auto"


@pytest.fixture(params=["replacement_omp", "replacement_greedy", "sds_ma", "sds_omp"])
def make(request, seed):
    """Give a function that makes a small estimator, of each class and method in turn."""
    cls, method = {
        "replacement_omp": (ReplacementOMPDictionary, {}),
        "replacement_greedy": (ReplacementGreedyDictionary, {}),
    }.get(request.param, (SparseDictionarySelection, {"method": request.param}))
    defaults = {"n_nonzero_coefs": 3, "max_iter": 5, "random_state": seed, **method}
    return lambda k=6, **options: cls(k, **{**defaults, **options})


def with_duplicate_entries(array):
    """Give a CSR matrix that stores each entry as two halves."""
    m = sparse.csr_matrix(array / 2)
    return sparse.csr_matrix(
        (m.data.repeat(2), m.indices.repeat(2), 2 * m.indptr), m.shape
    )


def arrow(array):
    names = [f"band {i}" for i in range(array.shape[1])]
    return pytest.importorskip("pyarrow").table(list(array.T), names)


FORMS = {
    "list": np.ndarray.tolist,
    **{
        name: lambda a, name=name: a.astype(name)
        for name in ["uint8", "int64", "float16", "longdouble", "object", ">f8"]
    },
    "pandas": pd.DataFrame,
    "nullable": lambda a: pd.DataFrame(a).convert_dtypes(),
    # polars has no wheel for free-threaded Python.
    "polars": lambda a: pytest.importorskip("polars").DataFrame(a, orient="row"),
    "arrow": arrow,
    "fortran": np.asfortranarray,
    "strided": lambda a: np.repeat(a, 2, axis=1)[:, ::2],
    "read-only": lambda a: np.broadcast_to(a, a.shape),
    "csr": sparse.csr_matrix,
    "csc": sparse.csc_array,
    "coo uint8": lambda a: sparse.coo_array(a.astype(np.uint8)),
    "lil": sparse.lil_matrix,
    "duplicates": with_duplicate_entries,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_any_form_is_as_the_clean_array(make, form, seed):
    rng = np.random.default_rng(seed)
    clean, atoms = np.split(rng.integers(-60, 256, (60, 8)).clip(0).astype(float), [40])
    given = form(clean.copy())
    for pool, same in [("auto", "auto"), ("data", "data"), (form(atoms), atoms)]:
        model, expected = make(candidates=pool), make(candidates=same)
        codes = model.fit_transform(given)
        assert codes.dtype == np.float64
        assert_array_equal(codes, expected.fit_transform(clean))
        assert_array_equal(model.components_, expected.components_)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("algorithm", ["omp", "threshold"])
def test_coders_take_any_form(form, algorithm, X):
    clean, atoms = np.split(np.round(50 * abs(X)), [25])
    expected = sparse_encode(clean, atoms, algorithm=algorithm)
    coder = SparseCoder(form(atoms), transform_algorithm=algorithm)
    assert_allclose(coder.fit_transform(form(clean)), expected)
    assert_allclose(
        sparse_encode(form(clean), form(atoms), algorithm=algorithm), expected
    )
    assert_allclose(coder.inverse_transform(expected), expected @ atoms)
    assert coder.n_components_ == len(coder.get_feature_names_out()) == 15


SINGLE_FRAMES = {
    **{name: FORMS[name] for name in ("pandas", "polars", "arrow")},
    "nullable": lambda a: pd.DataFrame(a).astype("Float32"),
    "partly nullable": lambda a: pd.DataFrame(a).astype({0: "Float32"}),
    "pandas on arrow": lambda a: arrow(a).to_pandas(types_mapper=pd.ArrowDtype),
}


@pytest.mark.parametrize("form", SINGLE_FRAMES.values(), ids=SINGLE_FRAMES)
def test_frames_of_float32_are_as_float32_arrays(form, X, atoms):
    samples, given = X.astype("f4"), atoms.astype("f4")
    samples[::3, 0] = np.nan
    model = ReplacementOMPDictionary(6, candidates=form(given), allow_missing=True)
    codes = model.fit_transform(form(samples))
    rebuilt = model.inverse_transform(form(codes))
    assert codes.dtype == model.components_.dtype == rebuilt.dtype == np.float32
    assert_array_equal(codes, model.set_params(candidates=given).fit_transform(samples))


def test_one_wider_column_makes_a_frame_float64(X, atoms):
    frame = pd.DataFrame(X).astype("Float32").astype({0: "Float64"})
    assert sparse_encode(frame, atoms).dtype == np.float64


@pytest.mark.parametrize("pool", ["auto", "data", "named"])
def test_inputs_and_parameters_are_never_written_to(pool, X, atoms, seed):
    samples, given, blocks = X.copy(), 3 * atoms, np.arange(40)[::-1] % 7
    samples[::3, 2] = np.nan
    model = ReplacementOMPDictionary(
        6,
        candidates=given if pool == "named" else pool,
        dict_init=given if pool == "auto" else None,
        refine=True,
        random_state=seed,
        allow_missing=True,
        constraint=BlockSparsity(),
    )
    before = pickle.dumps((samples, blocks, model.get_params()))
    model.fit(samples, blocks=blocks).partial_fit(samples, blocks=blocks)
    model.score(samples, blocks=blocks)
    assert pickle.dumps((samples, blocks, model.get_params())) == before
    for result in (model.components_, model.candidates_):
        assert not np.shares_memory(result, given)
        assert not np.shares_memory(result, samples)


@pytest.mark.parametrize("options", [{"split_sign": True}, {"n_jobs": 2}])
def test_float32_stays_float32(make, candidates, options, X):
    samples = X.astype(np.float32)
    for name in ("fit", "partial_fit"):
        model = make(candidates=candidates, **options)
        if hasattr(model, name):
            codes = getattr(model, name)(samples).transform(samples)
            results = (codes, model.components_, model.inverse_transform(codes))
            assert [result.dtype for result in results] == [np.float32] * 3
            assert model.transform(X).dtype == np.float64


def test_numpy_scalars_serve_as_parameters(X, seed):
    options = {"n_nonzero_coefs": 3, "max_iter": 100, "batch_size": 3, "n_jobs": 2}
    options |= {"max_no_improvement": 2, "random_state": seed % 128}
    small = {name: np.int8(value) for name, value in options.items()}
    assert_array_equal(
        ReplacementOMPDictionary(np.uint8(70), **small).fit_transform(X),
        ReplacementOMPDictionary(70, **options).fit_transform(X),
    )


@pursuits
@pytest.mark.parametrize(
    ("dtype", "factor"), [("f8", 1e-9), ("f8", 1e9), ("f4", 1e-4), ("f4", 1e4)]
)
def test_scale_changes_no_atom(make, algorithm, candidates, dtype, factor, X):
    base, scaled = (
        make(candidates=candidates, transform_algorithm=algorithm) for _ in "ab"
    )
    codes = base.fit_transform(X.astype(dtype))
    scaled_codes = scaled.fit_transform((factor * X).astype(dtype))
    assert_array_equal(scaled.selected_indices_, base.selected_indices_)
    assert_allclose(scaled.components_, base.components_, atol=1e-4)
    assert_allclose(scaled_codes / factor, codes, atol=1e-3)


def test_the_norms_of_candidates_change_nothing(make, X, atoms):
    scaled = make(candidates=atoms * np.geomspace(0.01, 100, 20)[:, None]).fit(X)
    base = make(candidates=atoms).fit(X)
    assert_array_equal(scaled.selected_indices_, base.selected_indices_)
    assert_allclose(scaled.transform(X), base.transform(X))


@pursuits
def test_the_norms_of_a_coders_atoms_change_no_reconstruction(algorithm, X, atoms):
    def rebuilt(given):
        coder = SparseCoder(
            given, transform_algorithm=algorithm, transform_n_nonzero_coefs=3
        )
        return coder.inverse_transform(coder.transform(X))

    assert_allclose(
        rebuilt(atoms * np.geomspace(0.01, 100, 20)[:, None]), rebuilt(atoms)
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_zero_and_repeated_candidates(make, dtype, X, atoms):
    few = atoms[:5]
    pool = np.vstack([0 * few[:2], few, -3 * few, few + 1e-9 * atoms[5:10]])
    model = make(7, candidates=pool).fit(X.astype(dtype))
    assert sorted(model.selected_indices_[:5]) == [2, 3, 4, 5, 6]
    assert model.selected_indices_[5:].min() >= 7
    assert not model.candidates_[:2].any()
    chosen = pool[model.selected_indices_]
    assert_allclose(
        model.components_, chosen / np.linalg.norm(chosen, axis=1)[:, None], atol=1e-6
    )
    assert np.abs(model.transform(X.astype(dtype))).max() < 100


@pursuits
@pytest.mark.parametrize("gap", [1e-3, 1e-5, 1e-7])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nearly_equal_candidates_cause_no_singular_solve(
    make, algorithm, gap, dtype, X, atoms
):
    pool = np.vstack([atoms[:3], atoms[:3] + gap * atoms[3:6]])
    model = make(candidates=pool, n_nonzero_coefs=6, transform_algorithm=algorithm)
    errors = X - model.inverse_transform(model.fit_transform(X.astype(dtype)))
    outside = X - X @ np.linalg.pinv(atoms[:3]) @ atoms[:3]
    assert np.sum(errors**2) < 1.01 * np.sum(outside**2)


@pursuits
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_easy_rows_take_fewer_atoms(make, algorithm, dtype):
    samples = np.array(
        [0 * DCT[0], np.full(32, 5), 2 * DCT[3], DCT[3] - 3 * DCT[7]], dtype
    )
    model = make(candidates=DCT, transform_algorithm=algorithm)
    codes = model.fit_transform(samples)
    assert_array_equal(np.count_nonzero(codes, axis=1), [0, 1, 1, 2])
    assert_allclose(model.inverse_transform(codes), samples, atol=1e-5)


@pytest.mark.parametrize("value", [0.0, 7.0])
def test_constant_data(make, value):
    model, samples = make(), np.full((10, 8), value)
    codes = model.fit_transform(samples)
    assert_allclose(np.linalg.norm(model.components_, axis=1), 1)
    assert_allclose(model.inverse_transform(codes), samples, atol=1e-5)
    assert_array_equal(np.count_nonzero(codes, axis=1), value != 0)


@pytest.mark.parametrize(
    ("k", "n_rows", "d"), [(6, 1, 8), (6, 40, 1), (1, 1, 1), (12, 10, 8)]
)
def test_tiny_shapes(make, k, n_rows, d, X):
    model, samples = make(k), X[:n_rows, :d]
    rebuilt = model.inverse_transform(model.fit_transform(samples))
    assert model.components_.shape == (k, d)
    assert_allclose(np.linalg.norm(model.components_, axis=1), 1)
    share = 0.2 if min(n_rows, d) > 1 else 1e-10
    assert np.sum((samples - rebuilt) ** 2) < share * np.sum(samples**2)


def test_a_grid_clips_the_sparsity(make, X):
    grid = {"n_components": [2, 8], "n_nonzero_coefs": [1, 4]}
    search = GridSearchCV(make(), grid, cv=2, error_score="raise").fit(X)
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    assert_array_equal(
        make(2, n_nonzero_coefs=4).fit_transform(X),
        make(2, n_nonzero_coefs=2).fit_transform(X),
    )


@pytest.mark.parametrize(
    ("in_fit", "in_transform", "expected"),
    [(3, None, 3), (None, 3, 3), (3, 2, 2), (None, None, 1)],
)
def test_the_sparsity_levels_fall_back_on_each_other(
    make, in_fit, in_transform, expected, X
):
    model = make(n_nonzero_coefs=in_fit, transform_n_nonzero_coefs=in_transform)
    codes = model.fit_transform(X)
    assert np.count_nonzero(codes, axis=1).max() == expected
    assert_array_equal(codes, model.transform(X))
    alone = make(n_nonzero_coefs=in_fit or expected).fit(X)
    assert_array_equal(model.components_, alone.components_)


@pursuits
@pytest.mark.parametrize(("bound", "expected"), [(0.25, [[3, 0]]), (0.1, [[3, 0.4]])])
def test_the_error_bound_is_on_the_squared_norm(algorithm, bound, expected):
    x, atoms = [[3, 0.4]], np.eye(2)
    options = {"transform_algorithm": algorithm, "transform_max_error": bound}
    assert_allclose(
        sparse_encode(x, atoms, algorithm=algorithm, max_error=bound), expected
    )
    assert_allclose(SparseCoder(atoms, **options).transform(x), expected)
    model = ReplacementOMPDictionary(candidates=atoms, n_nonzero_coefs=1, **options)
    assert_allclose(model.fit_transform(x), expected)
    assert_allclose(
        model.set_params(transform_n_nonzero_coefs=1).transform(x), [[3, 0]]
    )


def mixtures(rng, n_atoms, n_rows):
    """Give rows of two positive weights."""
    weights = np.zeros((n_rows, n_atoms))
    weights[:, :2] = rng.uniform(1, 2, (n_rows, 2))
    return rng.permuted(weights, axis=1)


@pytest.mark.parametrize("cls", [ReplacementOMPDictionary, ReplacementGreedyDictionary])
def test_positive_codes_recover_a_mixture(cls, seed):
    rng = np.random.default_rng(seed)
    atoms = np.kron(np.eye(8), np.ones(4)) + 0.05 * rng.random((8, 32))
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    weights = mixtures(rng, 8, 100)
    samples = weights @ atoms
    model = cls(
        8, n_nonzero_coefs=2, candidates=np.vstack([atoms, -atoms]), positive_code=True
    )
    assert_allclose(
        model.fit_transform(samples), weights[:, model.selected_indices_], atol=1e-9
    )
    coder = SparseCoder(atoms, transform_n_nonzero_coefs=2, positive_code=True)
    assert_allclose(coder.transform(samples), weights, atol=1e-9)
    assert not coder.transform(-samples).any()

    model = cls(8, n_nonzero_coefs=2, positive_code=True, random_state=seed)
    codes = model.fit_transform(samples)
    assert codes.min() == 0
    assert np.count_nonzero(codes, axis=1).max() == 2
    assert np.sum((samples - codes @ model.components_) ** 2) < 0.01 * np.sum(
        samples**2
    )


@pursuits
@pytest.mark.parametrize(
    "cls", [ReplacementOMPDictionary, ReplacementGreedyDictionary, SparseCoder]
)
def test_missing_values_are_recovered(cls, algorithm, seed):
    rng = np.random.default_rng(seed)
    whole = mixtures(rng, 8, 60) @ DCT[::4]
    samples = np.where(rng.random(whole.shape) < 0.3, np.nan, whole)
    samples[0] = np.nan
    model = cls(DCT) if cls is SparseCoder else cls(8, candidates=DCT)
    model.set_params(
        allow_missing=True, transform_n_nonzero_coefs=2, transform_algorithm=algorithm
    )
    codes = model.fit_transform(samples)
    assert not codes[0].any()
    assert_allclose(model.inverse_transform(codes)[1:], whole[1:], atol=1e-8)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_split_signs_have_named_columns(make, library, X, atoms):
    pytest.importorskip(library)
    for model in (make(split_sign=True), SparseCoder(atoms[:6], split_sign=True)):
        frame = model.set_output(transform=library).fit_transform(pd.DataFrame(X))
        prefix = type(model).__name__.lower()
        assert list(frame.columns) == [f"{prefix}{i}" for i in range(12)]
        rebuilt = model.inverse_transform(frame)
        model.set_params(split_sign=False)
        assert_allclose(rebuilt, model.inverse_transform(model.transform(X)))


def test_sparse_codes_equal_dense_ones(X, atoms):
    coder = SparseCoder(atoms, transform_n_nonzero_coefs=3, split_sign=True)
    expected = coder.transform(X)
    codes = coder.set_params(sparse_output=True).transform(X)
    assert (codes.format, codes.nnz) == ("csr", 3 * 40)
    assert_array_equal(codes.toarray(), expected)
    assert_allclose(coder.inverse_transform(codes), coder.inverse_transform(expected))


def holding(value, array=ROWS):
    array = array.copy()
    array[-1, -1] = value
    return array


def with_stray_index(cls):
    matrix = cls(ROWS)
    matrix.indices[-1] = 10**9
    return matrix


BAD_SAMPLES = {
    "nan": (holding(np.nan), "X contains NaN.*allow_missing"),
    "sparse nan": (sparse.csr_matrix(holding(np.nan)), "X contains NaN.*allow_missing"),
    "infinity": (holding(np.inf), "X contains infinity"),
    "-infinity": (holding(-np.inf).astype(np.float32), "X contains infinity"),
    "complex": (ROWS + 1j, "X must.*Complex"),
    "strings": (ROWS.astype(str), "X must.*strings"),
    "a word": (holding("a", ROWS.astype(object)), "X must.*string"),
    "times": (ROWS.astype("m8[s]"), "X must hold real numbers"),
    "ragged": ([[1, 2], [3]], "X must be a 2-D array"),
    "no rows": (ROWS[:0], "X must.*0 sample"),
    "1-D": (ROWS[0], "(?s)X must.*Reshape"),
    "patches": (ROWS.reshape(40, 2, 4), r"X.reshape\(len\(X\), -1\)"),
    "broken csr": (with_stray_index(sparse.csr_matrix), "X must.*ind"),
    "broken csc": (with_stray_index(sparse.csc_matrix), "X must.*ind"),
}
BAD_ATOMS = [
    (holding(np.nan, ATOMS), "{} must.*NaN"),
    (ATOMS * np.inf, "{} must.*infinity"),
    (ATOMS[:0], "{} must.*0 sample"),
    (ATOMS.reshape(20, 2, 4), "{} must.*reshape"),
    (with_stray_index(sparse.csr_matrix), "{} must.*ind"),
    (ATOMS[:, :7], r"{} has shape \(20, 7\) and X has shape \(40, 8\)[^.]*\.$"),
    (ATOMS.T, r"\(8, 20\).*\(40, 8\).*Pass {}\.T"),
]
BAD_OPTIONS = [
    ({"n_components": 0}, "n_components must be an integer of at least 1"),
    ({"n_components": 2.0}, "n_components must be an integer"),
    ({"n_nonzero_coefs": 0}, "n_nonzero_coefs must be an integer of at least 1"),
    ({"transform_n_nonzero_coefs": -1}, "transform_n_nonzero_coefs must.*at least 1"),
    ({"n_jobs": 0}, "n_jobs must.*non-zero integer"),
    ({"method": "ksvd"}, "method must.*'replacement_omp'.*'sds_omp'"),
    ({"candidates": "dct"}, "candidates must.*'auto', 'data'"),
    ({"loss": "l1"}, "loss must.*'huber'"),
    ({"smoothness": 0}, "smoothness must.*'coherence'.*positive number"),
    ({"transform_algorithm": "mp"}, "transform_algorithm must.*'ormp'"),
    ({"online_policy": "best"}, "online_policy must.*'hedge'"),
    ({"constraint": BlockSparsity}, "constraint must.*an instance"),
    ({"random_state": "a"}, "random_state must.*RandomState"),
    ({"transform_max_iter": None}, "transform_max_iter must be an integer"),
    ({"transform_max_error": np.nan}, "transform_max_error must"),
    ({"forgetting": 0}, r"forgetting must.*\(0, 1\]"),
    ({"candidates": np.vstack([ATOMS[:5], 0 * ATOMS])}, "n_components=6.* 5 non-zero"),
    ({"candidates": ATOMS, "dict_init": ATOMS}, "dict_init.*named candidates"),
    ({"candidates": ATOMS, "positive_dict": True}, "positive_dict.*negative"),
    ({"loss": "logistic"}, r"\[0, 1\]"),
    ({"method": "sds_ma", "loss": "huber"}, "(?i)sds_ma.*huber.*replacement_omp"),
    (
        {"method": "replacement_greedy", "constraint": AverageSparsity()},
        "replacement_greedy.*AverageSparsity.*replacement_omp",
    ),
    (
        {"transform_algorithm": "lars", "positive_code": True},
        "'lars'.*non-negative.*'omp'",
    ),
    (
        {"transform_algorithm": "threshold", "allow_missing": True},
        "allow_missing.*'omp'",
    ),
    ({"candidates": ATOMS + 1j}, "candidates must.*Complex"),
    ({"dict_init": ATOMS + 1j}, "dict_init must.*Complex"),
    *(({"candidates": a}, text.format("candidates")) for a, text in BAD_ATOMS),
    *(({"dict_init": a}, text.format("dict_init")) for a, text in BAD_ATOMS),
]


def assert_refused(method, *args, match, **kwargs):
    """Check the error, and that the estimator holds the very same objects as before."""
    before = dict(vars(method.__self__))
    with pytest.raises((ValueError, TypeError), match=match):
        method(*args, **kwargs)
    after = vars(method.__self__)
    assert after.keys() == before.keys()
    assert all(after[name] is value for name, value in before.items())


@pytest.mark.parametrize(("samples", "message"), BAD_SAMPLES.values(), ids=BAD_SAMPLES)
def test_bad_samples_are_refused(samples, message):
    fresh, coder = ReplacementOMPDictionary(6), SparseCoder(ATOMS)
    fitted = ReplacementGreedyDictionary(6, candidates=ATOMS).fit(ROWS)
    for method in (
        *(fresh.fit, fresh.fit_transform, fresh.partial_fit),
        *(fitted.fit, fitted.partial_fit, fitted.transform, fitted.score),
    ):
        assert_refused(method, samples, match=message)
    if samples is BAD_SAMPLES["complex"][0]:  # The coders take them.
        return
    for method in coder.fit, coder.transform:
        assert_refused(method, samples, match=message)
    for options in ({"algorithm": "omp"}, {"algorithm": "omp", "positive": True}, {}):
        with pytest.raises((ValueError, TypeError), match=message):
            sparse_encode(samples, ATOMS, **options)


@pytest.mark.parametrize(
    ("options", "message"), BAD_OPTIONS, ids=[m for _, m in BAD_OPTIONS]
)
def test_bad_parameters_are_refused(options, message):
    model = SparseDictionarySelection(6).set_params(**options)
    assert_refused(model.fit, ROWS, match=message)
    assert_refused(model.partial_fit, ROWS, match=message)
    frame = pd.DataFrame(ROWS[:, :3], columns=list("abc"))
    model = SparseDictionarySelection(6, refine=False).fit(frame).set_params(**options)
    assert_refused(model.fit_transform, ROWS, match=message)


@pytest.mark.parametrize(("atoms", "message"), BAD_ATOMS)
def test_a_bad_dictionary_is_refused(atoms, message):
    message = message.format("dictionary")
    assert_refused(SparseCoder(atoms).fit, ROWS, match=message)
    assert_refused(SparseCoder(atoms).transform, ROWS, match=message)
    with pytest.raises(ValueError, match=message):
        sparse_encode(ROWS, atoms)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"algorithm": "mp"}, "algorithm must.*'ormp'"),
        ({"n_nonzero_coefs": 0}, "n_nonzero_coefs must.*at least 1"),
        ({"n_jobs": 0}, "n_jobs must"),
        ({"max_error": -1}, "max_error must"),
        ({"gram": np.eye(3)}, r"gram must.*\(20, 20\), got \(3, 3\)"),
        ({"cov": ROWS @ ATOMS.T}, r"cov must.*\(20, 40\), got \(40, 20\)"),
        ({"algorithm": "lasso_cd", "init": ROWS}, r"init must.*\(40, 20\)"),
        ({"constraint": BlockSparsity()}, "'lasso_lars'.*BlockSparsity.*'omp'"),
    ],
)
def test_sparse_encode_refuses_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        sparse_encode(ROWS, ATOMS, **options)


@pytest.mark.parametrize("algorithm", [None, "lasso_cd", "threshold"])
def test_sparse_encode_warns_of_a_count_that_it_ignores(algorithm):
    options = {"algorithm": algorithm} if algorithm else {}
    name = algorithm or "lasso_lars"
    with pytest.warns(UserWarning, match=f"no effect: algorithm='{name}'") as caught:
        codes = sparse_encode(ROWS, ATOMS, n_nonzero_coefs=1, **options)
    assert [warning.filename for warning in caught] == [__file__]
    # Any other warning is an error here.
    assert_array_equal(codes, sparse_encode(ROWS, ATOMS, **options))
    coder = SparseCoder(ATOMS, transform_algorithm=name, transform_n_nonzero_coefs=1)
    assert_array_equal(codes, coder.transform(ROWS))


@pytest.mark.parametrize("algorithm", ["omp", "ormp", "ormp_swap", "lars"])
def test_a_count_that_is_used_draws_no_warning(algorithm):
    codes = sparse_encode(ROWS, ATOMS, algorithm=algorithm, n_nonzero_coefs=1)
    assert (np.count_nonzero(codes, axis=1) == 1).all()


@pytest.mark.parametrize(
    ("constraint", "blocks", "message"),
    [
        (None, np.zeros(40), "blocks.*BlockSparsity"),
        (BlockSparsity(), np.zeros(39), r"blocks.*40 rows.*\(39,\)"),
        (BlockSparsity(), [None, "a"] * 20, "blocks must hold labels of one kind"),
        (BlockSparsity(), [np.nan, 1] * 20, "blocks contains NaN"),
    ],
)
def test_bad_blocks_are_refused(constraint, blocks, message):
    model = ReplacementOMPDictionary(6, candidates=ATOMS, constraint=constraint).fit(
        ROWS
    )
    for method in (model.fit, model.partial_fit, model.transform, model.score):
        assert_refused(method, ROWS, blocks=blocks, match=message)


@pytest.mark.parametrize("factor", [1e-80, 1e80])
def test_fit_refuses_extreme_scales(factor):
    assert_refused(ReplacementOMPDictionary().fit, factor * ROWS, match="Rescale X")


def test_a_fitted_model_refuses_what_does_not_match_it():
    model = ReplacementOMPDictionary(6, candidates=ATOMS).fit(ROWS)
    assert_refused(model.transform, ROWS[:, :7], match="7 features.*8 features")
    assert_refused(model.inverse_transform, ROWS, match="Expected 6, got 8")
    model.set_params(constraint=MatroidSparsity([0, 1], 1))
    assert_refused(model.transform, ROWS, match="groups has 2.* 20 candidates")
    model.set_params(constraint=AverageSparsity())
    assert_refused(model.transform, ROWS, match="price.*Call fit")
