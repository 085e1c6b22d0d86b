"""What users hand over is checked before a kernel sees it, and nothing is held in silence."""

import pickle

import numpy as np
import pytest
from measures import leaves
from numpy.testing import assert_allclose, assert_array_equal
from problems import Case

from dictsel import ReplacementOMPDictionary, SparseCoder, image, metrics, sparse_encode

CASE = Case(d=16)
NAMES = [f"band {i}" for i in range(16)]
USES = {
    "fit": lambda X, A: ReplacementOMPDictionary(3, candidates=A).fit_transform(X),
    "stream": lambda X, A: (
        ReplacementOMPDictionary(3, candidates=A).partial_fit(X).error_
    ),
    "dict_init": lambda X, A: ReplacementOMPDictionary(
        3, dict_init=A, max_iter=1, random_state=0
    ).fit_transform(X),
    "coder": lambda X, A: SparseCoder(A).transform(X),
    "prepared": lambda X, A: pickle.loads(
        pickle.dumps(SparseCoder(A).prepare())
    ).encode(X),
    "function": sparse_encode,
    "metric": lambda X, A: metrics.explained_energy(SparseCoder(A), X),
}


@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_frames_whose_columns_are_in_different_orders_are_refused(use, library, seed):
    case = Case(d=16, seed=seed)
    library = pytest.importorskip(library)  # polars has no free-threaded wheel.
    frame = library.table if library.__name__ == "pyarrow" else library.DataFrame
    X, atoms = (dict(zip(NAMES, rows.T, strict=True)) for rows in (case.X, case.atoms))
    order = [NAMES[2], NAMES[1], NAMES[0], *NAMES[3:]]
    X, atoms, swapped = map(frame, (X, atoms, {name: atoms[name] for name in order}))
    assert_allclose(use(X, atoms), use(case.X, case.atoms), atol=1e-6)
    with pytest.raises(ValueError, match=r"\['band 2', 'band 0'\] in different places"):
        use(X, swapped)


def test_a_model_knows_the_names_of_an_arrow_table():
    X = pytest.importorskip("pyarrow").table(list(CASE.X.T), NAMES)
    model = ReplacementOMPDictionary(3, candidates=CASE.atoms).fit(X)
    assert list(model.feature_names_in_) == NAMES
    for code in (model.transform, model.prepare().encode):
        assert code(X).any()
        with pytest.raises(ValueError, match="same order"):
            code(X.select(NAMES[::-1]))


@pytest.mark.parametrize("shape", [(9, 4), (9, 400), (16,), (0, 16)])
@pytest.mark.parametrize("refine", [False, True])
def test_components_of_another_shape_are_refused_everywhere(refine, shape):
    model = CASE.fit(refine=refine, max_iter=1)
    model.components_ = np.ones(shape)
    for call in (
        model.transform,
        model.score,
        model.partial_fit,
        lambda X: metrics.explained_energy(model, X),
        lambda X: metrics.neg_hidden_error(model, X),
        lambda X: image.denoise(model, X, 4),
        lambda X: image.inpaint(model, X, X > 1, 4),
    ):
        with pytest.raises(ValueError, match="components_|features"):
            call(CASE.X)


def test_more_components_work_unless_groups_would_not_know_them(seed):
    case = Case(d=16, seed=seed)
    model = case.fit()
    model.components_ = case.atoms
    expected = sparse_encode(case.X, case.atoms, algorithm="omp", n_nonzero_coefs=3)
    assert_array_equal(model.transform(case.X), expected)
    grouped = Case(d=16, family="groups").fit()
    grouped.components_ = case.atoms
    with pytest.raises(ValueError, match="selected_indices_"):
        grouped.transform(case.X)


def test_a_stream_refuses_candidates_that_were_set_to_another_width():
    model = CASE.fit(candidates="data")
    model.candidates_ = np.ones((CASE.T, 300))
    with pytest.raises(ValueError, match="candidates have 300 features"):
        model.partial_fit(CASE.X)


def test_a_custom_constraint_says_that_it_rules_out_refinement(recwarn):
    case = Case(family="custom")
    case.fit(candidates="auto", refine=False)
    assert not recwarn
    with pytest.warns(UserWarning, match="rules out refinement"):
        case.fit(candidates="auto")


def test_a_fit_under_a_budget_holds_no_rows_and_its_price_outlasts_a_small_batch(seed):
    case = Case(family="average", T=500, seed=seed)
    model = pickle.loads(pickle.dumps(case.fit()))
    arrays = [
        leaf for leaf in leaves(model.__getstate__()) if isinstance(leaf, np.ndarray)
    ]
    assert max(map(len, arrays)) == case.n
    model.partial_fit(case.X[:1] / 10)
    sizes = np.count_nonzero(model.transform(case.X), axis=1)
    assert sizes.mean() == pytest.approx(case.s, abs=0.1)
