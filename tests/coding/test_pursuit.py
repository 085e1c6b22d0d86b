"""OMP and ORMP, under every constraint, loss, mask and sign rule."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import reference
from problems import COHERENT, Case, blends
from scipy import sparse
from sklearn import config_context
from sklearn.linear_model import orthogonal_mp

from dictsel import SparseCoder, sparse_encode
from dictsel._samples import Samples
from dictsel.constraints import AverageSparsity

ALGORITHMS = ["omp", "ormp"]
FLOATS = [np.float64, np.float32]
ROUNDING = {np.float64: 1e-12, np.float32: 2e-5}  # Of weights near 1.
SHAPES = [
    Case(T=13, d=13, n=37, s=3),
    Case(T=3, d=35, n=67, s=11),
    Case(T=53, d=7, n=5, s=5),
    Case(T=4, d=5, n=131, s=1),
]


def encode(case, algorithm, X=None, **options):
    options = {
        "n_nonzero_coefs": case.s,
        "constraint": case.constraint,
        "blocks": case.blocks,
        "allow_missing": case.missing,
        "positive": case.positive,
    } | options
    X = case.X if X is None else X
    return sparse_encode(X, case.atoms, algorithm=algorithm, **options)


def assert_same_codes(codes, expected, atol=None):
    np.testing.assert_array_equal(codes != 0, expected != 0)
    atol = atol or (1e-3 if codes.dtype == np.float32 else 1e-10)
    np.testing.assert_allclose(codes, expected, atol=atol)


@cache
def plain_codes(case, algorithm):
    return getattr(reference, algorithm)(case.X, case.atoms, case.s)


@cache
def general_codes(case, algorithm):
    ormp = algorithm == "ormp"
    return reference.pursuit(case.X, case.atoms, case.s, ormp=ormp, **case.problem)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("case", SHAPES, ids=str)
def test_omp_equals_scikit_learn(case, dtype, instruction_set, seed):
    case = replace(case, seed=seed)
    expected = orthogonal_mp(case.atoms.T, case.X.T, n_nonzero_coefs=case.s).T
    codes = encode(case, "omp", case.X.astype(dtype))
    assert codes.dtype == dtype
    assert_same_codes(codes, expected)
    assert_same_codes(plain_codes(case, "omp"), expected)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("case", SHAPES, ids=str)
def test_ormp_equals_brute_force(case, dtype, instruction_set, seed):
    case = replace(case, seed=seed)
    codes = encode(case, "ormp", case.X.astype(dtype))
    assert_same_codes(codes, plain_codes(case, "ormp"))


@pytest.mark.parametrize("limit", [None, 3])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_coding_stops_at_the_error_or_the_count(
    algorithm, limit, instruction_set, seed
):
    case = Case(T=20, n=15, s=limit or 13, seed=seed)
    # The first row is within the bound as it is.
    X = np.vstack([case.atoms[0], case.X])
    codes = encode(case, algorithm, X, n_nonzero_coefs=limit, max_error=4.0)
    expected = getattr(reference, algorithm)(X, case.atoms, case.s, 4.0)
    counts = np.count_nonzero(codes, axis=1)
    np.testing.assert_array_equal(counts, np.count_nonzero(expected, axis=1))
    np.testing.assert_allclose(codes @ case.atoms, expected @ case.atoms, atol=1e-10)
    # Any atom completes a basis, so the last of d is a tie.
    assert_same_codes(codes[counts < case.d], expected[counts < case.d])
    assert counts.min() == 0 and (counts.max() == 3 if limit else counts.max() > 3)


@pytest.mark.parametrize(
    "case",
    [
        Case(missing=True),
        Case(positive=True),
        Case(family="blocks"),
        Case(family="groups"),
    ],
    ids=str,
)
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_error_bound_holds_under_other_rules(algorithm, case, seed):
    case = replace(case, T=15, n=19, seed=seed)
    expected = reference.pursuit(
        case.X,
        case.atoms,
        case.d,
        ormp=algorithm == "ormp",
        max_error=5,
        **case.problem,
    )
    codes = encode(case, algorithm, n_nonzero_coefs=None, max_error=5.0)
    assert_same_codes(codes, expected)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_atom_norms_only_scale_the_codes(algorithm, seed):
    case, norms = replace(SHAPES[0], seed=seed), np.logspace(-5, 5, SHAPES[0].n)
    coder = SparseCoder(
        case.atoms * norms[:, None],
        transform_algorithm=algorithm,
        transform_n_nonzero_coefs=case.s,
    )
    assert_same_codes(coder.transform(case.X) * norms, plain_codes(case, algorithm))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_an_exact_fit_takes_no_more_atoms(
    algorithm, positive, dtype, instruction_set, seed
):
    case = Case(d=40, n=50, s=9, positive=positive, seed=seed)
    planted = 2 * np.eye(case.n) + np.roll(np.eye(case.n), 1, axis=1)
    codes = encode(case, algorithm, (planted @ case.atoms).astype(dtype))
    assert_same_codes(codes, planted)


RULES = [
    Case(T=9, n=19, s=4, family=family, missing=missing, positive=positive)
    for family in ("plain", "groups", "oracle", "blocks")
    for missing in (False, True)
    for positive in (False, True)
] + [Case(T=3, n=70, d=19, s=10, missing=True, positive=True)]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("case", RULES, ids=str)
def test_constraints_masks_and_signs_equal_the_reference(
    case, algorithm, instruction_set, seed
):
    case = replace(case, seed=seed)
    for dtype in FLOATS:
        codes = encode(case, algorithm, case.X.astype(dtype))
        assert_same_codes(codes, general_codes(case, algorithm))
    assert case.is_feasible([np.flatnonzero(code) for code in codes])


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(
    "rules",
    [
        {},
        {"missing": True, "positive": True},
        {"family": "blocks", "missing": True},
        {"family": "groups", "positive": True},
    ],
    ids=lambda rules: "-".join(rules),
)
@pytest.mark.parametrize("loss", ["huber", "logistic", "custom"])
def test_losses_equal_the_reference(loss, rules, algorithm, seed):
    case = Case(T=9, n=11, k=11, loss=loss, seed=seed, **rules)
    model = case.fit(transform_algorithm=algorithm)
    codes = np.zeros((case.T, case.n))
    codes[:, model.selected_indices_] = model.transform(case.X, blocks=case.blocks)
    assert_same_codes(codes, general_codes(case, algorithm), atol=1e-4)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("family", ["plain", "blocks", "average", "custom"])
def test_csr_holds_the_dense_codes(family, algorithm, seed):
    case = Case(T=101, family=family, seed=seed)
    X = case.X
    X[::7] = 0
    codes = encode(case, algorithm, X, sparse_output=True)
    assert sparse.issparse(codes) and codes.format == "csr"
    codes.check_format(full_check=True)
    assert codes.has_canonical_format and codes.data.all()
    np.testing.assert_array_equal(codes.toarray(), encode(case, algorithm, X))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(
    "case",
    [Case(), Case(positive=True), Case(missing=True), Case(family="groups")],
    ids=str,
)
def test_a_code_does_not_depend_on_its_batch(
    case, algorithm, dtype, instruction_set, seed
):
    case = replace(case, T=61, seed=seed)
    X = case.X.astype(dtype)
    together = encode(case, algorithm, X)
    np.testing.assert_array_equal(encode(case, algorithm, X[::-1])[::-1], together)
    # The batch's size may pick another kernel, which rounds differently.
    parts = [encode(case, algorithm, rows) for rows in np.split(X, [1, 2, 3, 4, 5, 18])]
    assert_same_codes(np.vstack(parts), together, ROUNDING[dtype])
    with config_context(working_memory=1e-6):
        assert_same_codes(encode(case, algorithm, X), together, ROUNDING[dtype])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_complete_rows_are_coded_alike_beside_incomplete_ones(algorithm, dtype, seed):
    case = Case(missing=True, T=100, seed=seed)
    X, complete = case.X.astype(dtype), ~np.isnan(case.X).any(axis=1)
    alone = encode(case, algorithm, X[complete])
    assert_same_codes(encode(case, algorithm, X)[complete], alone)


BUDGETS = [
    Case(family=family, T=300, k=12, **rules)
    for family in ("average", "capped")
    for rules in ({}, {"missing": True}, {"positive": True})
]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("case", BUDGETS, ids=str)
def test_sparse_encode_spends_a_joint_budget_exactly(case, algorithm, seed):
    case = replace(case, seed=seed)
    codes = encode(case, algorithm)
    counts = np.count_nonzero(codes, axis=1)
    assert counts.sum() == case.s * case.T and counts.min() < case.s < counts.max()
    assert case.is_feasible([np.flatnonzero(code) for code in codes])
    for count in np.unique(counts[counts > 0]):
        rows = case.X[counts == count]
        alone = encode(case, algorithm, rows, constraint=None, n_nonzero_coefs=count)
        assert_same_codes(codes[counts == count], alone)
    plain = encode(case, algorithm, constraint=None)
    errors = [np.nansum((case.X - c @ case.atoms) ** 2) for c in (codes, plain)]
    assert errors[0] < errors[1]


def test_equal_rows_cannot_overspend(seed):
    case = Case(family="average", seed=seed)
    X = np.vstack([np.tile(5 * case.X[0], (7, 1)), np.zeros((3, case.d))])
    assert np.count_nonzero(encode(case, "omp", X)) == case.s * len(X)
    coder = SparseCoder(
        case.atoms, transform_n_nonzero_coefs=case.s, constraint=AverageSparsity()
    )
    assert 0 < np.count_nonzero(coder.fit_transform(X)) <= case.s * len(X)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(
    "case", [*BUDGETS, Case(family="average", T=300, k=12, loss="huber")], ids=str
)
def test_transform_spends_the_budget_at_a_price(case, algorithm, seed):
    case = replace(case, seed=seed)
    model = case.fit(transform_algorithm=algorithm)
    codes = model.transform(case.X)
    # An atom that gains more than the one before it is bought with that one, or not.
    assert 0 <= case.s * case.T - np.count_nonzero(codes) < case.k
    assert case.is_feasible([np.flatnonzero(code) for code in codes])
    for rows in (slice(0, 1), slice(5, 60), slice(None, None, -3)):
        assert_same_codes(model.transform(case.X[rows]), codes[rows], 1e-12)

    fresh = replace(case, T=8, seed=seed + 1).X
    expected = reference.pursuit(
        fresh,
        model.components_,
        case.constraint.max_nonzero or case.k,
        ormp=algorithm == "ormp",
        loss=model.loss_,
        positive=case.positive,
        price=model._prices[case.s - 1],
    )
    assert_same_codes(model.transform(fresh), expected, atol=1e-4)


@pytest.mark.parametrize(
    "case", [Case(), Case(missing=True), Case(positive=True)], ids=str
)
def test_a_custom_constraint_gives_feasible_best_weights(case, seed):
    case = replace(case, family="custom", s=2, seed=seed)
    codes = encode(case, "omp")
    assert case.is_feasible([np.flatnonzero(code) for code in codes])
    for y, code in zip(case.X, codes, strict=True):
        best = reference.best_weights(y, case.atoms[code != 0], positive=case.positive)
        np.testing.assert_allclose(code[code != 0], best, atol=1e-10)
    plain = encode(case, "omp", constraint=None)
    errors = [np.nansum((case.X - c @ case.atoms) ** 2) for c in (codes, plain)]
    assert errors[0] < errors[1]


def alike(n_atoms, n_features, n_rows, seed):
    """Give atoms around a few centres, among which weights often turn negative, and rows."""
    rng = np.random.default_rng(seed)
    centres = rng.standard_normal((3, n_features))
    atoms = rng.random((n_atoms, 3)) @ centres + 0.4 * rng.standard_normal(
        (n_atoms, n_features)
    )
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    X = rng.random((n_rows, n_atoms)) ** 12 @ atoms
    return atoms, X + 0.02 * rng.standard_normal(X.shape)


@cache
def codes_among_alike(algorithm, price, rows, seed):
    atoms, X = alike(40, 14, 300, seed)
    ormp = algorithm == "ormp"
    return reference.pursuit(X[rows,], atoms, 9, ormp=ormp, positive=True, price=price)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("price", [0.0, 2e-3])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_atoms_leave_a_non_negative_code_as_in_the_reference(
    algorithm, price, dtype, instruction_set, seed
):
    atoms, X = alike(40, 14, 300, seed=seed)
    coder = SparseCoder(
        atoms,
        transform_algorithm=algorithm,
        transform_n_nonzero_coefs=9,
        positive_code=True,
    )
    coding = replace(coder._coding(atoms.shape), price=price)
    codes, losses = coding.encode(atoms, Samples(X.astype(dtype)), False)
    np.testing.assert_allclose(
        2 * losses, np.sum((X - codes @ atoms) ** 2, axis=1), atol=1e-4
    )
    shorter = coder.set_params(transform_n_nonzero_coefs=3).transform(X)
    (leaving,) = ((shorter > 0) & (codes == 0)).any(axis=1).nonzero()
    assert len(leaving) > 3
    rows = (*range(20), *leaving[-10:])
    assert_same_codes(codes[rows,], codes_among_alike(algorithm, price, rows, seed))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_long_codes_are_the_same_with_all_some_or_no_gram_rows(
    algorithm, positive, dtype, instruction_set, seed
):
    atoms, X = alike(1030, 70, 53, seed=seed)
    X[5], X[7] = 0, atoms[3]
    options = {"algorithm": algorithm, "n_nonzero_coefs": 32, "positive": positive}
    codes = sparse_encode(X.astype(dtype), atoms, **options)
    for n_mebibytes in (1e-6, 2):
        with config_context(working_memory=n_mebibytes):
            np.testing.assert_array_equal(
                sparse_encode(X.astype(dtype), atoms, **options), codes
            )
    assert np.count_nonzero(codes, axis=1)[[0, 5, 7]].tolist() == [32, 0, 1]
    for y, code in zip(X[:4], codes, strict=False):
        best = reference.best_weights(y, atoms[code != 0], positive=positive)
        np.testing.assert_allclose(
            code[code != 0], best, atol=2e-3 if dtype is np.float32 else 1e-9
        )


@pytest.mark.parametrize("n_rows", [6, 7, 8, 11, 53])
def test_omp_on_atoms_too_many_for_the_cache(n_rows, instruction_set, seed):
    rng = np.random.default_rng(seed)
    atoms, X = rng.standard_normal((700, 400)), rng.standard_normal((n_rows, 400))
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    codes = sparse_encode(X, atoms, algorithm="omp", n_nonzero_coefs=6)
    assert_same_codes(codes, orthogonal_mp(atoms.T, X.T, n_nonzero_coefs=6).T)
    last = sparse_encode(X[-1:], atoms, algorithm="omp", n_nonzero_coefs=6)
    assert_same_codes(last, codes[-1:], 1e-12)


@pytest.mark.parametrize("dtype", FLOATS)
def test_swaps_are_never_worse_than_non_negative_ormp(dtype, seed):
    atoms = COHERENT["peaks"]
    X = (4 * blends(atoms, 300, 4, 0.01, seed=seed)).astype(dtype)
    options = {"n_nonzero_coefs": 6, "positive": True}
    ormp, swapped = (
        np.sum(
            (X - sparse_encode(X, atoms, algorithm=name, **options) @ atoms) ** 2,
            axis=1,
        )
        for name in ("ormp", "ormp_swap")
    )
    assert (swapped <= ormp * (1 + 1e-6)).all() and swapped.sum() < ormp.sum()


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("family", ["peaks", "decays"])
def test_non_negative_float32_codes_lose_nothing_among_similar_atoms(
    family, algorithm, seed
):
    atoms = COHERENT[family]
    X = (4 * blends(atoms, 200, 4, 0.0025, seed=seed)).astype(np.float32)
    X[::5] = atoms[np.arange(40) % len(atoms)]  # These need no float64.
    model = SparseCoder(
        atoms,
        transform_algorithm=algorithm,
        transform_n_nonzero_coefs=8,
        positive_code=True,
    )
    single, double = model.transform(X), model.transform(X.astype(float))
    assert np.sum((X - single @ atoms) ** 2) < 1.02 * np.sum((X - double @ atoms) ** 2)
    coder = model.set_params(sparse_output=True).prepare()
    for part in (slice(None), slice(3, 9), slice(5, 6)):
        np.testing.assert_array_equal(coder.encode(X[part]).toarray(), single[part])
    options = {"n_nonzero_coefs": 3, "positive": True, "constraint": AverageSparsity()}
    assert (
        np.count_nonzero(sparse_encode(X, atoms, algorithm=algorithm, **options)) <= 600
    )
