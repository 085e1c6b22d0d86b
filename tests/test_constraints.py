"""Each family's best replacement, and selection under it."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from measures import most_of
from problems import (
    FAMILIES,
    Case,
    SharedBudget,
    assert_textbook,
    one_atom_of_each_kind,
)

from dictsel import sparse_encode
from dictsel._fit.config import Config
from dictsel._samples import Samples
from dictsel._selection.greedy import select
from dictsel.constraints import (
    AverageSparsity,
    BlockSparsity,
    MatroidSparsity,
    Offer,
    Replacement,
)

SERVED = [
    *(
        Case(smoothness=M, family=family, T=14, n=17, s=2 if family == "custom" else 3)
        for family in FAMILIES[1:]
        for M in ("auto", "coherence", "decay")
    ),
    *(
        Case("replacement_greedy", family=family, T=12, n=15)
        for family in ("groups", "oracle", "blocks")
    ),
    *(Case("sds_ma", family=family) for family in ("blocks", "average", "capped")),
]


def random_offer(rng, constraint, s, n_samples, tied):
    """Offer atom 6 to random feasible supports of the atoms 0 to 5."""
    width, X = constraint.max_support(s) or 4, rng.standard_normal((n_samples, 2))
    supports = None
    while supports is None or not constraint.is_feasible(supports, s, X):
        sizes = rng.integers(width + 1, size=n_samples)
        supports = [rng.permutation(6)[:size] for size in sizes]
    held = np.full((n_samples, width), -1)
    for row, support in zip(held, supports, strict=True):
        row[: len(support)] = support
    values = rng.exponential(size=(n_samples, width + 1))
    values = values.round() if tied else values
    return Offer(6, values[:, 0], np.where(held < 0, np.inf, values[:, 1:]), held, X, s)


def worth(offer, constraint, add, drop):
    """Give a replacement's gains less costs, or minus infinity if it is infeasible."""
    supports = [
        [a for j, a in enumerate(held) if a >= 0 and j != drop[t]] + [6] * int(add[t])
        for t, held in enumerate(offer.supports)
    ]
    if max(map(len, supports)) > offer.supports.shape[1] or not constraint.is_feasible(
        supports, offer.n_nonzero_coefs, offer.X
    ):
        return -np.inf
    paid = sum(offer.costs[t, j] for t, j in enumerate(drop) if j >= 0)
    return offer.gains @ add - paid


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize(
    ("constraint", "s", "n_samples"),
    [
        (MatroidSparsity(np.arange(7) % 3, [1, 2, 1]), 3, 2),
        (MatroidSparsity(oracle=one_atom_of_each_kind), 3, 2),
        (BlockSparsity(), 2, 2),
        (AverageSparsity(), 1, 4),
        (AverageSparsity(), 2, 3),
        (AverageSparsity(2), 1, 4),
        (AverageSparsity(3), 2, 3),
        (AverageSparsity(1), 2, 3),
    ],
    ids=lambda value: getattr(value, "_family", None),
)
def test_best_replacement_equals_brute_force(constraint, s, n_samples, tied, seed):
    rng = np.random.default_rng(seed)
    for _ in range(15):
        offer = random_offer(rng, constraint, s, n_samples, tied)
        drops = [range(-1, (held >= 0).sum()) for held in offer.supports]
        best = max(
            worth(offer, constraint, add, drop)
            for add in product([False, True], repeat=n_samples)
            for drop in product(*drops)
        )
        found = worth(offer, constraint, *constraint.best_replacement(offer))
        assert found == pytest.approx(best)


@pytest.mark.parametrize("case", SERVED, ids=str)
def test_constrained_selection_equals_the_textbook(case, instruction_set, seed):
    case = replace(case, seed=seed)
    assert_textbook(case)
    assert_textbook(case, np.float32)


@pytest.mark.parametrize(
    "case",
    [
        Case(family="average", T=15, n=150, k=12),
        Case(family="capped", smoothness="decay", T=15, n=150, k=12),
        Case("sds_ma", family="average", T=30, n=90, k=12),
        Case("sds_ma", family="capped", T=30, n=90, k=12, s=1),
        Case(family="blocks", T=12, d=21, n=67, k=14, s=10),
        Case("replacement_greedy", family="blocks", T=12, d=21, n=67, k=14, s=10),
    ],
    ids=str,
)
def test_many_candidates_and_large_supports(case, seed):
    """With many candidates, bounds on the gains rule most of them out unseen."""
    case = replace(case, seed=seed)
    assert_textbook(case)


@pytest.mark.parametrize(
    "case",
    [
        *SERVED,
        *(Case(family=family, missing=True, positive=True) for family in FAMILIES),
        *(Case(family=family, loss="huber") for family in FAMILIES),
    ],
    ids=str,
)
def test_supports_are_feasible_after_every_round(case, seed):
    case = replace(case, T=20, n=20, k=10, s=2, seed=seed)
    plan = Config.of(case.estimator(), case.X.shape).plan(case.atoms, np.float64)
    shard = plan.shard(Samples(case.X, case.blocks))
    chosen = set()

    def check(atom, loss):
        chosen.add(atom)
        supports = [row[row >= 0].tolist() for row in shard.supports()]
        assert case.is_feasible(supports)
        assert all(len(chosen.intersection(z)) == len(z) for z in supports)

    select(shard, plan, check)
    assert len(chosen) == case.k


@pytest.mark.parametrize(
    "rules",
    [
        {},
        {"missing": True},
        {"positive": True},
        {"loss": "huber"},
        {"loss": "logistic"},
    ],
    ids=lambda rules: "-".join(map(str, rules.items())),
)
@pytest.mark.parametrize("family", FAMILIES)
def test_auto_never_raises_the_error(family, rules, seed):
    case = Case(family=family, T=20, d=6, n=40, k=30, s=2, seed=seed, **rules)
    errors = case.fit(candidates=case.atoms + 0.6).error_
    assert np.diff(errors).max() <= 1e-12 * errors[0]
    assert errors[-1] < errors[0]


def test_a_bold_smoothness_without_the_veto_does_raise_it(seed):
    def rises(draw):
        case = Case(smoothness=0.7, T=20, d=6, n=40, k=30, s=2, seed=draw)
        return np.diff(case.fit(candidates=case.atoms + 0.6).error_).max() > 0

    assert most_of(9, rises, seed)


@pytest.mark.parametrize(
    ("constraint", "blocks"),
    [
        (BlockSparsity(), None),
        (BlockSparsity(), np.arange(Case.T)[::-1]),
        (MatroidSparsity(np.zeros(Case.n, int), Case.s), None),
        (MatroidSparsity(np.arange(Case.n), 1), None),
        (MatroidSparsity(oracle=lambda x, atoms: True), None),
    ],
    ids=["no-labels", "blocks-of-one", "one-group", "groups-of-one", "oracle"],
)
@pytest.mark.parametrize(
    "case",
    [
        Case(),
        Case(smoothness="coherence"),
        Case("replacement_greedy"),
        Case(loss="huber"),
    ],
    ids=str,
)
def test_special_cases_give_the_plain_result(case, constraint, blocks, seed):
    case = replace(case, seed=seed)
    plain = case.fit()
    model = case.estimator(constraint=constraint).fit(case.X, blocks=blocks)
    np.testing.assert_array_equal(model.selected_indices_, plain.selected_indices_)
    np.testing.assert_allclose(model.error_, plain.error_, rtol=1e-12)
    codes = model.transform(case.X, blocks=blocks)
    np.testing.assert_allclose(codes, plain.transform(case.X), atol=1e-12)


@pytest.mark.parametrize("case", [Case(smoothness="decay"), Case("sds_ma")], ids=str)
def test_average_sparsity_capped_at_s_is_the_plain_constraint(case, seed):
    case = replace(case, seed=seed)
    model, plain = case.fit(constraint=AverageSparsity(case.s)), case.fit()
    np.testing.assert_array_equal(model.selected_indices_, plain.selected_indices_)
    np.testing.assert_allclose(model.error_, plain.error_, rtol=1e-12)


@pytest.mark.parametrize("scale", [1, 1e-30, 1e30])
def test_an_oracle_sees_the_rows_and_the_candidates_indices(scale, seed):
    case, seen = Case(T=9, seed=seed), set()
    X = (case.X * scale).astype(np.float32)

    def even_atoms_only(x, atoms):
        seen.add(tuple(x.tolist()))
        assert not x.flags.writeable
        return not (atoms % 2).any()

    model = case.estimator(constraint=MatroidSparsity(oracle=even_atoms_only)).fit(X)
    used = model.selected_indices_[model.transform(X).any(axis=0)]
    assert len(used) > case.s and not (used % 2).any()
    assert seen == set(map(tuple, X.tolist()))


@pytest.mark.parametrize("kind", [AverageSparsity, BlockSparsity])
def test_a_subclass_of_a_built_in_family_has_its_own_rule_applied(kind, seed):
    class FirstRowOnly(kind):
        def best_replacement(self, offer):
            add, drop = super().best_replacement(offer)
            first = np.arange(len(add)) == 0
            return Replacement(add & first, np.where(first, drop, -1))

    model = Case(seed=seed).fit(constraint=FirstRowOnly())
    assert model.atom_usage_.max() == 1
    assert not model.transform(Case(seed=seed).X)[1:].any()


class Answering(SharedBudget):
    def __init__(self, answer):
        self.answer = answer

    def best_replacement(self, offer):
        return self.answer(
            offer, np.ones(len(offer.X), bool), np.full(len(offer.X), -1)
        )


@pytest.mark.parametrize(
    "answer",
    [
        lambda offer, add, drop: None,
        lambda offer, add, drop: add,
        lambda offer, add, drop: (add[1:], drop[1:]),
        lambda offer, add, drop: (1.0 * add, drop),
        lambda offer, add, drop: (add, 1.0 * drop),
        lambda offer, add, drop: (add, drop + 1),
        lambda offer, add, drop: (add, drop - 1),
        lambda offer, add, drop: (add, drop),
    ],
    ids="none half short floats float-drops absent negative overfull".split(),
)
def test_a_senseless_replacement_is_refused(answer):
    with pytest.raises(ValueError, match="Answering.best_replacement must return"):
        Case().fit(constraint=Answering(answer))


def test_an_offer_is_read_only():
    def inspect(offer, add, drop):
        arrays = offer.gains, offer.costs, offer.supports, offer.X
        assert not any(array.flags.writeable for array in arrays)
        return ~add, drop

    assert not Case().fit(constraint=Answering(inspect)).atom_usage_.any()


@pytest.mark.parametrize("limit", [0, 2.5, "3"])
def test_a_senseless_max_support_is_refused(limit):
    constraint = SharedBudget()
    constraint.max_support = lambda s: limit
    with pytest.raises((TypeError, ValueError), match="max_support"):
        Case().fit(constraint=constraint)


@pytest.mark.parametrize("n_jobs", [1, 3])
@pytest.mark.parametrize("make", [Answering, lambda f: MatroidSparsity(oracle=f)])
def test_what_a_constraint_raises_reaches_the_caller(make, n_jobs, eager_threads):
    def fail(*arguments):
        raise ZeroDivisionError("from the constraint")

    case = Case(T=300)
    with pytest.raises(ZeroDivisionError, match="from the constraint"):
        case.fit(constraint=make(fail), n_jobs=n_jobs)
    with pytest.raises(ZeroDivisionError, match="from the constraint"):
        sparse_encode(
            case.X, case.atoms, algorithm="omp", constraint=make(fail), n_jobs=n_jobs
        )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (MatroidSparsity, "either groups and caps"),
        (lambda: MatroidSparsity([0, 1]), "either groups and caps"),
        (lambda: MatroidSparsity([0, 1], 1, oracle=max), "either groups and caps"),
        (lambda: MatroidSparsity([0, -1], 1), "groups must"),
        (lambda: MatroidSparsity([0.5, 1], 1), "groups must"),
        (lambda: MatroidSparsity([0, 2], [1, 1]), "each of the 3 groups"),
        (lambda: MatroidSparsity([0, 1], 0), "at least 1"),
        (lambda: MatroidSparsity([0, 1], 1), "2 entries, but there are 37"),
        (lambda: AverageSparsity(0), "max_nonzero"),
    ],
)
def test_bad_arguments_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        Case().fit(constraint=make())
