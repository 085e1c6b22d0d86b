"""Exchange, against enumeration and planted atoms."""

from itertools import combinations, product

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from problems import Case, blends, random_atoms, spectra

from dictsel import SparseDictionarySelection
from dictsel._exchange.search import Exchange
from dictsel._exchange.spans import best_span
from dictsel._fit.config import Config
from dictsel._samples import Samples
from dictsel.constraints import BlockSparsity, MatroidSparsity

METHODS = ["replacement_omp", "replacement_greedy"]
RULES = {"signed": {}, "positive": {"positive": True}, "fractions": {"fractions": True}}


def model(k, s, pool, rule="signed", **options):
    defaults = {
        "exchange": True,
        "transform_algorithm": "ormp_swap",
        "allow_missing": True,
    }
    signs = {"positive_code": rule == "positive", "sum_to_one": rule == "fractions"}
    return SparseDictionarySelection(
        k, n_nonzero_coefs=s, candidates=pool, **defaults | signs | options
    )


@pytest.mark.parametrize("missing", [False, True])
def test_the_pair_table_equals_refitting(missing, instruction_set, seed):
    case = Case(T=7, n=9, missing=missing, seed=seed)
    X, pool, chosen = case.X, case.atoms, np.array([4, 0, 7, 2])
    weights = np.arange(1.0, 8)
    plan = Config.of(model(4, 2, pool), X.shape).plan(pool, float)
    search = Exchange(Samples(X, weights=weights), pool, plan, 0)
    fit = search._recode(chosen, np.full((7, 2), -1, np.intc), afresh=True)
    gains = search._table(fit)
    for slot, atom in product(range(4), set(range(9)) - set(chosen)):
        total = 0
        for y, weight, support in zip(X, weights, chosen[fit.supports], strict=True):
            rest = [a for a in support if a != chosen[slot]]
            if len(rest) == 2:
                options = [rest, [rest[0], atom], [rest[1], atom]]
            else:
                options = [rest + [a] for a in {*chosen, atom} - set(support)]
            after = min(reference.least_error(y, pool[option]) for option in options)
            total += weight * (reference.least_error(y, pool[support]) - after)
        assert gains[slot, atom] == pytest.approx(total, abs=1e-9)


def test_no_swap_improves_the_best_span(seed):
    pool, X = (
        random_atoms(15, 8, seed),
        np.random.default_rng(seed).standard_normal((20, 8)),
    )

    def outside(chosen):
        return np.sum((X - X @ np.linalg.pinv(pool[chosen]) @ pool[chosen]) ** 2)

    start = np.arange(4)
    chosen = best_span(X.T @ X, pool, start, np.ones(15, bool), 1)
    assert chosen[0] == 0 and outside(chosen) < outside(start)
    for slot, atom in product(range(1, 4), range(15)):
        other = np.where(np.arange(4) == slot, atom, chosen)
        assert outside(other) >= outside(chosen) * (1 - 1e-6)


@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize("rule", RULES)
def test_tiny_problems_end_at_or_near_the_optimum(rule, missing, seed):
    ratios = []
    for draw in range(6):
        case = Case(T=8, d=6, n=7, missing=missing, seed=6 * seed + draw)
        X, pool, weights = case.X, case.atoms, 1.0 + np.arange(8) % 3
        pairs = list(combinations(range(7), 2))
        errors = {
            p: reference.best_errors(X, pool[list(p)], 2, **RULES[rule]) for p in pairs
        }
        losses = {
            D: weights @ np.min([errors[p] for p in combinations(D, 2)], axis=0) / 2
            for D in combinations(range(7), 3)
        }
        fitted = model(3, 2, pool, rule, method=METHODS[draw % 2]).fit(
            X, sample_weight=weights
        )
        assert fitted.error_[-1] == pytest.approx(
            losses[tuple(sorted(fitted.selected_indices_))]
        )
        ratios.append(fitted.error_[-1] / min(losses.values()))
        found = set(fitted.selected_indices_)
        nearby = [loss for D, loss in losses.items() if len(found - set(D)) == 1]
        assert fitted.error_[-1] < 1.1 * min(nearby)
    # The optimum is now and then several swaps away.
    assert np.median(ratios) == pytest.approx(1) and sorted(ratios)[-2] < 1.1


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("method", METHODS)
def test_planted_materials_are_found_and_the_loss_never_rises(
    method, rule, missing, dtype, seed
):
    pool = spectra(200, seed)
    X = blends(pool[:6], 200, 3, 3e-4, seed).astype(dtype)
    X[(np.random.default_rng(seed).random(X.shape) < 0.1) & missing] = np.nan
    fitted = model(6, 3, pool, rule, method=method).fit(X)
    assert sorted(fitted.selected_indices_) == list(range(6))
    # Selection's loss under fractions is a shade too low.
    errors = fitted.error_[5:]
    assert (
        np.diff(errors) <= (3e-4 if rule == "fractions" else 1e-9) * errors[1:]
    ).all()
    codes = fitted.transform(X)
    loss = np.nansum((X - fitted.inverse_transform(codes)) ** 2) / 2
    assert fitted.error_[-1] == pytest.approx(loss, rel=0.01)
    assert_allclose(fitted.atom_usage_, np.count_nonzero(codes, axis=0), atol=3)
    assert fitted.n_iter_ == len(fitted.error_) > 6


def test_the_default_rule_starts_exchange_from_greedy_selection(seed):
    pool, X = (
        random_atoms(80, 30, seed),
        np.random.default_rng(seed).standard_normal((200, 30)),
    )
    greedy = model(20, 3, pool, exchange=False, method="replacement_greedy").fit(X)
    assert_allclose(model(20, 3, pool).fit(X).error_[:20], greedy.error_)
    assert model(20, 3, pool, exchange=False).fit(X).error_[-2] > greedy.error_[-2]


def test_near_copies_take_exchange_past_its_pair_table(monkeypatch, seed):
    times, centres = np.linspace(0, 1, 64), np.linspace(0, 1, 100)[:, None]
    peaks = np.exp(-((times - centres) ** 2) / 0.02)
    X = blends(peaks, 300, 4, 0.0025, seed)
    fitted = model(12, 6, peaks, keep=[50]).fit(X)
    assert fitted.selected_indices_[0] == 50 and (np.diff(fitted.error_) <= 0).all()
    monkeypatch.setattr("dictsel._exchange.search.N_NEIGHBOURS", 0)
    assert fitted.error_[-1] < model(12, 6, peaks, keep=[50]).fit(X).error_[-1]


def test_noiseless_mixtures_of_three(seed):
    pool = spectra(300, seed)
    X = blends(pool[:3], 200, 3, 0, seed)
    assert sorted(model(3, 3, pool, "positive").fit(X).selected_indices_) == [0, 1, 2]
    default, greedy = (
        model(20, 3, pool, "positive", exchange=False, method=m).fit(X) for m in METHODS
    )
    assert default.error_[-1] <= 1.04 * greedy.error_[-1] + 1e-12 * np.sum(X**2)


def test_pure_rows_are_told_from_mixtures_with_the_same_span(seed):
    pure = spectra(4, seed)
    X = np.vstack([blends(pure, 150, 4, 0, seed), pure])
    fitted = model(4, 4, "data", "positive").fit(X)
    assert sorted(fitted.selected_indices_) == [150, 151, 152, 153]


def test_kept_atoms_stay_and_spare_ones_go(seed):
    pool = spectra(200, seed)
    X = blends(pool[:5], 300, 3, 3e-4, seed)
    fitted = model(20, 3, pool, "positive", keep=[77], min_gain=1e-7).fit(X)
    assert fitted.selected_indices_[0] == 77
    assert sorted(fitted.selected_indices_[1:]) == list(range(5))
    assert (np.diff(fitted.error_) <= 0).all()


@pytest.mark.parametrize("caps", [False, True])
def test_threads_and_repeated_rows_change_nothing(caps, eager_threads, seed):
    case = Case(seed=seed, T=300, n=60, k=12, family="groups" if caps else "plain")
    X, weights = case.X, np.arange(300) % 3
    fits = [
        case.estimator(exchange=True, n_jobs=n_jobs).fit(X, sample_weight=weights)
        for n_jobs in (1, 3)
    ]
    assert_array_equal(fits[0].error_, fits[1].error_)
    assert fits[0].error_[-1] < 0.99 * fits[0].error_[11]
    repeated = case.estimator(exchange=True).fit(X.repeat(weights, axis=0))
    assert_array_equal(repeated.selected_indices_, fits[0].selected_indices_)
    assert_allclose(repeated.error_, fits[0].error_)


def test_the_callback_sees_each_pass_and_refinement_follows(seed):
    case, seen = Case(T=200, seed=seed), []
    fitted = case.fit(exchange=True, refine=True, max_iter=3, callback=seen.append)
    stages = [info["stage"] for info in seen]
    assert list(dict.fromkeys(stages)) == ["selection", "exchange", "refinement"]
    assert len(stages) == len(fitted.error_)
    assert stages.count("refinement") == fitted.n_iter_


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"method": "sds_ma"}, "sds_ma"),
        ({"loss": "huber"}, "Huber"),
        ({"constraint": BlockSparsity()}, "BlockSparsity"),
        ({"constraint": MatroidSparsity(oracle=max)}, "oracle"),
    ],
)
def test_what_it_lacks_is_refused_by_name(options, cause):
    with pytest.raises(ValueError, match=f"exchange=True does not go with .*{cause}"):
        Case().fit(exchange=True, **options)
