"""The coder that swaps, and fractions, against enumeration and optimality conditions."""

from itertools import product

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from problems import Case, blends, spectra
from sklearn import config_context
from sklearn.model_selection import GridSearchCV

from dictsel import ReplacementOMPDictionary, SparseCoder, sparse_encode
from dictsel.constraints import AverageSparsity, BlockSparsity, MatroidSparsity

RULES = {"signed": {}, "positive": {"positive": True}, "fractions": {"fractions": True}}


def encode(X, atoms, s, rule="signed", algorithm="ormp_swap", **options):
    options |= {"positive": rule == "positive", "sum_to_one": rule == "fractions"}
    return sparse_encode(
        X, atoms, algorithm=algorithm, n_nonzero_coefs=s, allow_missing=True, **options
    )


def errors(X, atoms, codes):
    return np.nansum((X - codes.astype(float) @ atoms) ** 2, axis=1)


@pytest.mark.parametrize("caps", [False, True])
@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize("rule", RULES)
def test_no_single_swap_gains_and_ormp_is_never_better(
    rule, missing, caps, instruction_set, seed
):
    case = Case(
        missing=missing, family="groups" if caps else "plain", T=8, n=14, seed=seed
    )
    X, atoms = case.X, case.atoms * np.linspace(0.5, 4, case.n)[:, None]
    codes = encode(X, atoms, 3, rule, constraint=case.constraint)
    left = errors(X, atoms, codes)
    ormp = encode(X, atoms, 3, rule, "ormp", constraint=case.constraint)
    assert (left <= errors(X, atoms, ormp) * (1 + 1e-9)).all()
    assert case.is_feasible([code.nonzero()[0] for code in codes])
    assert rule == "signed" or codes.min() >= 0
    if rule == "fractions":
        assert_allclose(codes.sum(axis=1), 1)
    for y, code, error in zip(X, codes, left, strict=True):
        support = code.nonzero()[0].tolist()
        assert error == pytest.approx(
            reference.least_error(y, atoms[support], **RULES[rule])
        )
        for drop, atom in product(range(3), set(range(case.n)) - set(support)):
            other = support[:drop] + support[drop + 1 :] + [atom]
            if case.is_feasible([other] * case.T):
                assert reference.least_error(y, atoms[other], **RULES[rule]) > error * (
                    1 - 1e-8
                )


@pytest.mark.parametrize("rule", RULES)
def test_among_similar_atoms_it_comes_near_the_best_support(rule, seed):
    atoms = spectra(9, seed)
    X = blends(atoms, 30, 3, 1e-3, seed)
    best = reference.best_errors(X, atoms, 3, **RULES[rule]).sum()
    assert errors(X, atoms, encode(X, atoms, 3, rule)).sum() < 1.05 * best
    assert errors(X, atoms, encode(X, atoms, 3, rule, "ormp")).sum() > 1.5 * best


@pytest.mark.parametrize("algorithm", ["omp", "ormp", "ormp_swap"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("k, d", [(7, 90), (70, 90), (3, 2), (12, 3), (1, 5)])
def test_fractions_on_all_atoms_are_optimal(
    k, d, dtype, algorithm, instruction_set, seed
):
    atoms = spectra(k, seed)[:, :: 90 // d]
    atoms[-1] *= k == 1  # Shade, which is an atom like any other.
    X = (blends(atoms, 40, min(k, 3), 0.02, seed) * 1.1).astype(dtype)
    codes = encode(X, atoms, k, "fractions", algorithm)
    assert codes.dtype == dtype and codes.min() >= 0
    tolerance = 1e-4 if dtype == np.float32 else 1e-8
    assert_allclose(codes.sum(axis=1), 1, atol=tolerance)
    # The gradient is least, and equal, at the atoms in use.
    gradients = (codes.astype(float) @ atoms - X) @ atoms.T
    gaps = gradients - gradients.min(axis=1, keepdims=True)
    assert gaps[codes > 0].max() < tolerance * d


@pytest.mark.parametrize("rule", RULES)
def test_threads_memory_scale_and_output_change_nothing(rule, eager_threads, seed):
    atoms = spectra(20, seed)
    X = blends(atoms, 150, 3, 1e-2, seed)
    codes = encode(X, atoms, 3, rule)
    assert_array_equal(
        encode(X, atoms, 3, rule, n_jobs=3, sparse_output=True).toarray(), codes
    )
    with config_context(working_memory=1e-6):
        assert_allclose(encode(X, atoms, 3, rule), codes, atol=1e-7)
    for scale in (2.0**-100, 2.0**100):
        assert_allclose(encode(X * scale, atoms * scale, 3, rule), codes, atol=1e-7)


@pytest.mark.parametrize("rule", RULES)
def test_a_row_stops_at_the_error_bound(rule, seed):
    atoms = spectra(12, seed)
    X = blends(atoms, 50, 3, 1e-3, seed)
    codes = encode(X, atoms, None, rule, max_error=0.01)
    assert errors(X, atoms, codes).max() <= 0.01
    counts = np.count_nonzero(codes, axis=1)
    assert counts.min() < 3
    for count in set(counts) - {1}:
        rows = X[counts == count]
        assert (
            errors(rows, atoms, encode(rows, atoms, count - 1, rule, "ormp")).min()
            > 0.01
        )


def test_empty_and_zero_rows():
    X = np.array([[np.nan] * 3, [0, 0, 0]])
    assert not encode(X, np.eye(3), 2).any()
    assert_allclose(encode(X, np.eye(3), 3, "fractions").sum(axis=1), [0, 1])
    assert_allclose(encode(X, np.eye(3), 3, "fractions")[1], 1 / 3)


def test_a_grid_finds_how_many_spectra_are_mixed(seed):
    atoms = spectra(5, seed)
    model = ReplacementOMPDictionary(
        5, candidates=atoms, transform_algorithm="ormp_swap"
    )
    search = GridSearchCV(model, {"n_nonzero_coefs": [1, 2, 3, 4, 5]}, cv=2)
    assert (
        search.fit(blends(atoms, 400, 2, 1e-3, seed)).best_params_["n_nonzero_coefs"]
        == 2
    )


@pytest.mark.parametrize(
    "options, message",
    [
        (
            {"algorithm": "ormp_swap", "constraint": BlockSparsity()},
            "ormp_swap.*BlockSp",
        ),
        (
            {"sum_to_one": True, "constraint": AverageSparsity()},
            "sum_to_one.*AverageSp",
        ),
        ({"sum_to_one": True, "constraint": MatroidSparsity(oracle=max)}, "an oracle"),
        ({"sum_to_one": True}, "'lasso_lars' does not go with sum_to_one"),
        ({"sum_to_one": True, "algorithm": "threshold"}, "does not go with sum_to_one"),
    ],
)
def test_what_it_lacks_is_refused_by_name(options, message):
    with pytest.raises(ValueError, match=message):
        sparse_encode(np.eye(3), np.eye(3), **options)


@pytest.mark.parametrize(
    "value, message", [(np.nan, "allow_missing"), (np.inf, "infinity")]
)
def test_bad_values_are_refused(value, message):
    with pytest.raises(ValueError, match=message):
        SparseCoder(np.eye(2), sum_to_one=True).transform([[1, value]])
