"""The methods choose the textbook's atoms, however the work is laid out."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import reference
from problems import FAMILIES, Case, assert_textbook, textbook
from sklearn import config_context

from dictsel import (
    ReplacementGreedyDictionary,
    ReplacementOMPDictionary,
)
from dictsel._selection import greedy as selection
from dictsel._selection.methods.default import DefaultRule
from dictsel._selection.shards.replacement import Shard
from dictsel._utils import threads as _threads

REPLACEMENT = [
    *(Case(smoothness=M) for M in ("auto", "coherence", "decay", 0.5)),
    Case("replacement_greedy"),
]
STORING = [*REPLACEMENT, Case("sds_ma")]
METHODS = [*STORING, Case("sds_omp", T=27, n=8, k=5)]
FLOATS = [np.float64, np.float32]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("case", METHODS, ids=str)
def test_methods_equal_the_textbook(case, dtype, instruction_set, seed):
    assert_textbook(replace(case, seed=seed), dtype)


@pytest.mark.parametrize(
    "shape",
    [
        {"T": 20, "d": 17, "n": 131, "k": 7, "s": 2},
        {"T": 4, "d": 33, "n": 65, "k": 14, "s": 11},
        {"T": 10, "d": 3, "n": 7, "k": 7, "s": 1},
        {"T": 1, "d": 9, "n": 20, "k": 5, "s": 4},
    ],
    ids=["three-vectors", "large-supports", "every-candidate", "one-row"],
)
@pytest.mark.parametrize("case", STORING, ids=str)
def test_shapes_that_do_not_fill_the_vectors(
    case, shape, instruction_set, monkeypatch, seed
):
    # The default rule's own kernel, also where it would hand over to Greedy's.
    monkeypatch.setattr(DefaultRule, "checks_stalls", False)
    monkeypatch.setattr(DefaultRule, "with_exact_gains", lambda self, problem: self)
    case = replace(case, seed=seed)
    for dtype in FLOATS:
        assert_textbook(replace(case, **shape), dtype)


def test_sds_omp_with_large_supports(instruction_set, seed):
    assert_textbook(Case("sds_omp", T=2, d=17, n=13, k=11, s=9, seed=seed))


def test_sds_omp_with_more_atoms_than_one_vector_holds(instruction_set, seed):
    case = Case("sds_omp", T=50, d=19, n=80, k=70, s=2, seed=seed)
    model = case.fit()
    for j in (63, 64, 65, 70):
        atoms = model.components_[:j]
        residuals = case.X - reference.omp(case.X, atoms, case.s) @ atoms
        assert model.error_[j - 1] == pytest.approx((residuals**2).sum() / 2)


@pytest.mark.parametrize("share", ["all", "part", "none"])
@pytest.mark.parametrize(
    "case",
    [
        *STORING,
        *(replace(case, d=21, T=23) for case in REPLACEMENT),
        Case(family="groups"),
        Case(family="blocks"),
        Case(family="average"),
        Case("replacement_greedy", family="blocks"),
        Case(missing=True),
        Case(positive=True),
    ],
    ids=str,
)
def test_memory_modes_and_openings(case, share, instruction_set, monkeypatch, seed):
    case = replace(case, seed=seed)
    stored, openings = [], []
    recount, opening = Shard.recount, selection.Opening

    def spy(shard, smoothness):
        stored.append(shard.n_stored)
        return recount(shard, smoothness)

    monkeypatch.setattr(Shard, "recount", spy)
    monkeypatch.setattr(
        selection, "Opening", lambda *args: openings.append(1) or opening(*args)
    )
    with config_context(working_memory={"all": 64, "part": 0.025, "none": 1e-6}[share]):
        for dtype in FLOATS:
            assert_textbook(case, dtype)
    assert {0: "none", case.T: "all"}.get(stored[0], "part") == share
    if case.family == "plain" and not (case.missing or case.positive):
        shared = case.method != "sds_ma" and case.smoothness != "decay"
        assert bool(openings) == (shared and case.d**2 <= 16 * case.T)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    "case",
    [
        *METHODS,
        *(Case(family=family) for family in FAMILIES[1:]),
        Case("replacement_greedy", family="blocks"),
        Case("sds_ma", family="average"),
        Case(loss="huber"),
        Case(loss="logistic"),
        Case(missing=True, positive=True),
        Case("replacement_greedy", missing=True, positive=True),
    ],
    ids=str,
)
def test_threads_change_no_bit(case, dtype, eager_threads, monkeypatch, seed):
    case = replace(case, seed=seed)
    sizes, team = [], _threads.Team
    monkeypatch.setattr(_threads, "Team", lambda n: sizes.append(n) or team(n))
    case = replace(case, T=70 if case.family == "oracle" else 330, n=11, k=5, s=2)
    X, results = case.X.astype(dtype), []
    for n_jobs in (1, 2, 5):
        model = case.fit(dtype, n_jobs=n_jobs)
        codes = model.transform(X, blocks=case.blocks)
        results.append(
            (model.selected_indices_, model.error_, model.atom_usage_, codes)
        )
    assert set(sizes) == {1, 2, 5}
    np.testing.assert_equal(results[1:], [results[0]] * 2)


@pytest.mark.parametrize(
    "case", [*METHODS, Case(family="blocks"), Case(family="groups")], ids=str
)
def test_the_first_atoms_are_the_smaller_fit(case, seed):
    case = replace(case, seed=seed)
    whole = case.fit()
    for k in range(case.s, case.k):
        part = case.fit(n_components=k)
        np.testing.assert_array_equal(part.components_, whole.components_[:k])
        # The default rule's last entry may be that of fresh codes.
        same = k - (case.method == "replacement_omp" and case.smoothness == "auto")
        np.testing.assert_allclose(part.error_[:same], whole.error_[:same], rtol=1e-12)
        assert part.error_[-1] <= whole.error_[k - 1] * (1 + 1e-12)


@cache
def with_loud_rows(case, loudness, explained):
    """Make three rows loud, along an atom or partly outside the span of all atoms."""
    X, atoms = case.X, case.atoms
    atoms[:, 1] = 0
    atoms[4] = np.eye(case.d)[0]
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    X[::7] = loudness * atoms[4]
    X[::7, 1] = 0 if explained else loudness
    options = (
        {"smoothness": case.smoothness} if case.method == "replacement_omp" else {}
    )
    return (
        X,
        atoms,
        getattr(reference, case.method)(X, atoms, case.k, case.s, **options),
    )


@pytest.mark.parametrize(("loudness", "explained"), [(1e3, 1), (1e7, 1), (3e4, 0)])
@pytest.mark.parametrize("case", STORING, ids=str)
def test_quiet_rows_are_heard_after_loud_ones(
    case, loudness, explained, instruction_set, seed
):
    """The loud rows soon have nothing to gain, but leave their rounding in the totals."""
    case = replace(case, seed=seed, T=16, d=17, n=20, k=7)
    X, atoms, expected = with_loud_rows(case, loudness, explained)
    model = case.estimator(candidates=atoms).fit(X.astype(np.float32))
    assert model.selected_indices_.tolist() == expected.indices
    # SDS_MA keeps no residuals: its error is the energy less the part explained.
    atol = np.finfo(np.float32).eps * (X**2).sum() * (case.method == "sds_ma")
    # The default rule may end on fresh codes, which rounding in the loudest rows can spoil.
    default = case.method == "replacement_omp" and case.smoothness == "auto"
    same = case.k - (default and loudness > 1e6)
    np.testing.assert_allclose(
        model.error_[:same], expected.errors[:same], rtol=1e-4, atol=atol
    )
    if same < case.k:
        assert expected.errors[-1] * (1 - 1e-4) <= model.error_[-1] <= model.error_[-2]


@pytest.mark.parametrize("case", STORING, ids=str)
def test_energies_far_apart_in_float32(case, instruction_set, seed):
    case = replace(case, seed=seed, T=400, n=90, k=30)
    X = case.X * np.logspace(-4, 4, case.T)[:, None]
    single = case.estimator().fit(X.astype(np.float32))
    double = case.estimator().fit(X.astype(np.float32).astype(np.float64))
    np.testing.assert_array_equal(single.selected_indices_, double.selected_indices_)
    np.testing.assert_allclose(single.error_, double.error_, rtol=1e-4)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    "case", [Case(smoothness="coherence"), Case("replacement_greedy")], ids=str
)
def test_atoms_that_gain_nothing_come_in_their_order(
    case, dtype, instruction_set, seed
):
    case = replace(case, seed=seed, T=2, k=25)
    model = case.fit(dtype)
    last_gain = np.flatnonzero(np.diff(textbook(case).errors))[-1] + 1
    idle = model.selected_indices_[last_gain + 1 :].tolist()
    useful = model.selected_indices_[: last_gain + 1]
    assert idle and idle == np.setdiff1d(range(case.n), useful)[: len(idle)].tolist()


@pytest.mark.parametrize(
    ("kind", "method"),
    [
        (ReplacementOMPDictionary, "replacement_omp"),
        (ReplacementGreedyDictionary, "replacement_greedy"),
    ],
)
def test_the_named_estimators_fix_the_method(kind, method, seed):
    case = Case(method, seed=seed)
    norms = np.logspace(-3, 3, case.n)[:, None]
    model = kind(case.k, n_nonzero_coefs=case.s, candidates=norms * case.atoms)
    assert model.fit(case.X).selected_indices_.tolist() == textbook(case).indices


@pytest.mark.parametrize("family", ["plain", "blocks", "groups"])
def test_the_two_references_for_exact_gains_agree(family, seed):
    case = Case(family=family, T=9, n=12, seed=seed)
    state = reference.Supports(case.X, case.atoms, case.s, **case.problem)
    state.fits = [state.fit(u, [1, 5, 7]) for u in range(len(state.fits))]
    new = np.setdiff1d(range(case.n), [1, 5, 7])
    pairs = zip(state.table(state.projected), state.table(state.exact), strict=True)
    for projected, refitted in pairs:
        np.testing.assert_allclose(projected[new], refitted[new], atol=1e-10)
