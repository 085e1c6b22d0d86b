"""Weights, ``keep``, ``min_gain``, units, fractions and labels, in fits and in streams."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from measures import recovered
from numpy.testing import assert_allclose, assert_array_equal
from problems import Case, blends, mixtures, random_atoms, spectra

from dictsel import ReplacementOMPDictionary, SparseCoder
from dictsel._selection.review import LEAST_ROWS

CASES = [
    Case(),
    Case(smoothness="coherence"),
    Case("replacement_greedy"),
    Case("sds_ma"),
    Case("sds_omp", n=12),
    Case(family="groups"),
    Case(family="oracle"),
    Case(missing=True),
    Case(positive=True),
    Case(loss="huber"),
    Case(loss="logistic"),
    Case(T=200, d=5, k=5),
]


def assert_same(first, second):
    assert_array_equal(first.selected_indices_, second.selected_indices_)
    assert_allclose(first.error_, second.error_, rtol=1e-7)
    assert_array_equal(first.atom_usage_, second.atom_usage_)


def stream(model, X, weights=None, size=100):
    for start in range(0, len(X), size):
        part = None if weights is None else weights[start : start + size]
        model = pickle.loads(pickle.dumps(model))
        model.partial_fit(X[start : start + size], sample_weight=part)
    return model


@pytest.mark.parametrize("case", CASES, ids=str)
def test_whole_weights_equal_repeated_rows(case, instruction_set, seed):
    case = replace(case, seed=seed)
    weights = np.arange(case.T) % 4
    X = case.X.repeat(weights, axis=0)
    weighted = case.estimator().fit(case.X, sample_weight=weights)
    assert_same(weighted, case.estimator().fit(X))
    assert weighted.score(case.X, sample_weight=weights) == pytest.approx(
        weighted.score(X)
    )
    codes = case.estimator().fit_transform(case.X, sample_weight=weights)
    assert_array_equal(codes, weighted.transform(case.X))


@pytest.mark.parametrize(
    "options", [{}, {"forgetting": 0.999}, {"loss": "huber"}], ids=str
)
def test_whole_weights_equal_repeated_rows_in_a_stream(options, seed):
    case = Case(T=3000, k=5, seed=seed)
    weighted, repeated = case.estimator(**options), case.estimator(**options)
    for X in np.split(case.X, 50):
        weights = np.arange(len(X)) % 4
        weighted.partial_fit(X, sample_weight=weights)
        repeated.partial_fit(X.repeat(weights, axis=0))
        # Beyond that, the copies are reviewed on a sample.
        if repeated.n_samples_seen_ <= LEAST_ROWS:
            assert_same(weighted, repeated)
    assert weighted.score(case.X) == pytest.approx(repeated.score(case.X), rel=0.05)


def test_a_weighted_block_equals_repeated_blocks(seed):
    case = Case(family="blocks", seed=seed)
    X, blocks, weights = case.X, case.blocks, 1 + case.blocks % 2
    twice = weights == 2
    more = np.vstack([X, X[twice]]), np.append(blocks, blocks[twice] + 100)
    weighted = case.estimator().fit(X, sample_weight=weights, blocks=blocks)
    assert_same(weighted, case.estimator().fit(more[0], blocks=more[1]))
    score = weighted.score(X, sample_weight=weights, blocks=blocks)
    assert score == pytest.approx(weighted.score(more[0], blocks=more[1]))


@pytest.mark.parametrize("method", ["replacement_omp", "sds_ma"])
def test_weighted_rows_share_a_budget_as_repeated_ones_do(method, seed):
    case = Case(method, family="average", T=300, seed=seed)
    weights = 5 * (case.X.std(axis=1) > 1.3) + np.arange(300) % 2
    weighted = case.estimator().fit(case.X, sample_weight=weights)
    repeated = case.estimator().fit(case.X.repeat(weights, axis=0))
    # Copies can split a place, which may tip a near-tie once the budget is spent.
    alike = np.logical_and.accumulate(
        weighted.selected_indices_ == repeated.selected_indices_
    )
    assert alike[: case.s].all()
    assert_allclose(weighted.error_[alike], repeated.error_[alike], rtol=0.005)
    same = case.estimator(keep=repeated.selected_indices_).fit(
        case.X, sample_weight=weights
    )
    assert_allclose(same.error_, repeated.error_, rtol=0.01)
    assert weighted.atom_usage_.sum() <= case.s * weights.sum()
    sizes = np.count_nonzero(weighted.transform(case.X), axis=1)
    # The price refuses all copies of a row at once, and a row may buy several atoms at once.
    coder = SparseCoder(
        weighted.components_,
        transform_algorithm=weighted.transform_algorithm_,
        transform_n_nonzero_coefs=case.s,
        constraint=case.constraint,
    )
    expected = np.count_nonzero(coder.fit_transform(case.X.repeat(weights, axis=0)))
    assert expected <= case.s * weights.sum() and sizes @ weights == expected


def test_a_heavy_row_wins_and_a_weightless_one_is_no_candidate():
    X = np.array([[2.0, 0], [0, 1]])
    model = ReplacementOMPDictionary(1, candidates=np.eye(2))
    assert model.fit(X, sample_weight=[1, 100]).selected_indices_ == [1]
    X = np.array([[1.0, 0.1], [1, 0], [1, -0.1]])
    model.set_params(candidates="data")
    assert model.fit(X).selected_indices_ == [1]
    assert model.fit(X, sample_weight=[1, 0, 1]).selected_indices_ != [1]


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("light", [0, 1e-4])
def test_refinement_follows_the_weights(light, streamed, seed):
    wanted, others = random_atoms(6, 24, seed), random_atoms(6, 24, seed + 1)
    X = np.vstack(
        [mixtures(wanted, 3000, 2, seed=seed), 3 * mixtures(others, 3000, 2, seed=seed)]
    )
    order = np.random.default_rng(seed).permutation(6000)
    X, weights = X[order], np.where(order < 3000, 2.0, light)
    model = ReplacementOMPDictionary(6, n_nonzero_coefs=2, random_state=seed)
    model = (
        stream(model, X, weights, 500)
        if streamed
        else model.fit(X, sample_weight=weights)
    )
    assert recovered(model, wanted) == 1
    rows = slice(-500, None) if streamed else slice(None)
    errors = np.sum((X - model.inverse_transform(model.transform(X))) ** 2, axis=1)
    assert model.error_[-1] == pytest.approx(weights[rows] @ errors[rows] / 2)


@pytest.mark.parametrize(
    "case, weights, message",
    [
        (Case(T=3), [1, 2], "each of the 3 rows"),
        (Case(T=3), [1, -1, 1], "Negative"),
        (Case(T=3), [0, 0, 0], "not all be zero"),
        (Case(T=3), [1, np.nan, 1], "finite"),
        (Case(T=3, family="blocks"), [1, 2, 3], "throughout a block"),
        (Case(T=3, family="custom"), [1, 2, 3], "does not go with a custom constraint"),
    ],
)
def test_bad_weights_are_refused(case, weights, message):
    with pytest.raises(ValueError, match=message):
        case.estimator().fit(case.X, sample_weight=weights, blocks=case.blocks)


@pytest.mark.parametrize("policy", ["fit", "leader", "hedge"])
@pytest.mark.parametrize("case", CASES[:4], ids=str)
def test_kept_candidates_come_first(case, policy, seed):
    case = replace(case, seed=seed)
    pool = np.vstack(
        [case.atoms, -2 * case.atoms[5]]
    )  # The last repeats an earlier one.
    model = case.estimator(candidates=pool, keep=[30, 37], random_state=seed)
    if policy == "fit":
        model.fit(case.X)
    else:
        model = stream(model.set_params(online_policy=policy), case.X, size=10)
    chosen = model.selected_indices_.tolist()
    assert chosen[:2] == [30, 37] and 5 not in chosen and len(set(chosen)) == case.k
    assert model.atom_usage_[2:].any()


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("named", [False, True])
def test_kept_atoms_do_not_move_and_the_others_do(named, streamed, seed):
    atoms, known = random_atoms(6, 24, seed), random_atoms(3, 24, seed + 1)
    X = mixtures(atoms, 4000, 2, seed=seed)
    model = ReplacementOMPDictionary(
        8, n_nonzero_coefs=2, keep=[2, 0], random_state=seed
    )
    if named:
        model.set_params(candidates=np.vstack([known, X[:30]]), refine=True)
    else:
        model.set_params(dict_init=known)
    model = stream(model, X, size=500) if streamed else model.fit(X)
    assert_allclose(model.components_[:2], known[[2, 0]], atol=1e-15)
    assert recovered(model, atoms) == 1


def test_labels_name_the_candidates():
    case = Case()
    frame = pd.DataFrame(case.atoms, index=[f"atom {i}" for i in range(case.n)])
    mask = np.arange(case.n) == 20
    for keep in ("atom 20", ["atom 20"], [20], mask):
        model = case.fit(candidates=frame, keep=keep)
        assert model.selected_labels_.tolist() == [
            f"atom {i}" for i in model.selected_indices_
        ]
        assert model.selected_labels_[0] == "atom 20"
    rows = pd.DataFrame(case.X, index=np.arange(case.T) + 1000)
    model = case.estimator(candidates="data", keep=[1003]).partial_fit(rows)
    model = pickle.loads(pickle.dumps(model)).partial_fit(
        rows.iloc[:20].reset_index(drop=True)
    )
    assert model.selected_indices_[0] == 3
    assert_array_equal(model.selected_labels_, model.selected_indices_ + 1000)
    assert not hasattr(case.fit(), "selected_labels_")


@pytest.mark.parametrize(
    "options, message",
    [
        ({"keep": [99]}, "not among the 37"),
        ({"keep": [-1]}, "neither an index"),
        ({"keep": ["quartz"]}, "neither an index"),
        ({"keep": [1, 1]}, "each once"),
        ({"keep": range(10)}, "at most n_components=9"),
        ({"keep": [0], "candidates": "auto"}, "rows of dict_init"),
        (
            {"keep": [0], "candidates": pd.DataFrame(Case().atoms)[::-1]},
            "could mean any",
        ),
        (
            {"sum_to_one": True, "refine": True},
            "sum_to_one=True does not go with refine",
        ),
        (
            {"sum_to_one": True, "loss": "huber"},
            "sum_to_one=True does not go with the Huber",
        ),
        ({"sum_to_one": True, "method": "sds_ma"}, "does not go with sum_to_one"),
        ({"min_gain": 1}, "min_gain must be"),
    ],
)
def test_bad_controls_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        Case().fit(**options)


@pytest.mark.parametrize("options", [{"exchange": True}, {"min_gain": 0.1}], ids=str)
def test_a_stream_refuses_what_needs_all_rows(options):
    with pytest.raises(
        ValueError, match=f"{[*options][0]}=.* does not go with partial_fit"
    ):
        Case().estimator(**options).partial_fit(Case().X)


@pytest.mark.parametrize(
    "options",
    [{}, {"method": "replacement_greedy"}, {"loss": "huber"}, {"refine": True}],
    ids=str,
)
def test_min_gain_stops_at_the_planted_atoms(options, seed):
    pool = random_atoms(60, 32, seed)
    X = mixtures(pool[:5], 400, 2, seed=seed)
    model = (
        Case(k=20, s=2)
        .estimator(candidates=pool, min_gain=1e-3, random_state=seed, **options)
        .fit(X)
    )
    assert sorted(model.selected_indices_) == list(range(5))
    assert model.n_components_ == 5 == len(model.get_feature_names_out())
    if "refine" not in options:
        assert_same(model, Case(k=5, s=2).estimator(candidates=pool, **options).fit(X))


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("refine", [False, True])
def test_atoms_may_keep_their_units(refine, streamed, seed):
    case, norms = Case(T=900, seed=seed), np.logspace(-2, 2, 37)

    def fitted(normalize):
        options = {"refine": refine, "random_state": 0, "normalize_atoms": normalize}
        model = case.estimator(
            candidates=case.atoms * norms[:, None], max_iter=3, **options
        )
        return stream(model, case.X, size=300) if streamed else model.fit(case.X)

    own, unit = fitted(False), fitted(True)
    sizes = norms[own.selected_indices_]
    assert_array_equal(own.candidates_, case.atoms * norms[:, None])
    assert_allclose(own.components_ / sizes[:, None], unit.components_, atol=1e-5)
    assert_allclose(own.transform(case.X) * sizes, unit.transform(case.X), atol=1e-3)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("method", ["replacement_omp", "replacement_greedy"])
def test_selection_under_fractions_tells_brightness_apart(method, streamed, seed):
    pure = spectra(3, seed)
    pool = np.vstack([2 * pure, 0.3 * pure, pure])
    X = np.vstack([pure.repeat(50, axis=0), blends(pure, 50, 2, 0, seed)])
    X = np.random.default_rng(seed).permutation(X) + 1e-3 * np.sin(np.arange(90))
    model = Case(method, k=5, s=3, seed=seed).estimator(
        candidates=pool, sum_to_one=True
    )
    model = stream(model, X) if streamed else model.fit(X)
    # A brighter and a darker copy together are as good as the spectrum itself.
    chosen = set(model.selected_indices_)
    assert all(6 + i in chosen or {i, 3 + i} <= chosen for i in range(3))
    assert_array_equal(model.components_, pool[model.selected_indices_])
    codes = model.set_params(transform_algorithm="ormp_swap").transform(X)
    assert codes.min() >= 0
    assert_allclose(codes.sum(axis=1), 1)
    options = {"transform_algorithm": "ormp_swap", "transform_n_nonzero_coefs": 3}
    coder = SparseCoder(model.components_, sum_to_one=True, **options)
    assert_array_equal(coder.transform(X), codes)
    assert np.isfinite(model.score(X))
