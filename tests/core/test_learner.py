"""The learner's loop equals plain NumPy, and its prices equal brute force."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import COHERENT, codes_of, mixtures, random_atoms

from dictsel import sparse_encode
from dictsel._core.coding.tables import method_of
from dictsel._core.learner import Learner
from dictsel._core.team import Team
from dictsel._learning.batches import Batches
from dictsel._learning.step import Step
from dictsel._utils.atoms import unit_rows

OMP = method_of(False, False, 1)
RATES = {"least_news": 0.0, "firm_weight": 2.0, "past_share": 0.5}


def learner(atoms, statistics=None, dtype=np.float64, coder=None, **options):
    places = atoms, atoms, options.pop("anchors", atoms)
    defaults = {"unit": 1.0, "n_spares": 0, "n_kept": 0, "gram_bytes": 1e9, "turn": 0}
    signs = {"positive_code": False, "positive_dict": False}
    statistics = np.zeros((3, len(atoms))) if statistics is None else statistics
    options = defaults | signs | RATES | options
    return Learner(places, statistics, dtype, Team(), coder, **options)


def repeated(X, weights, n_batches=1):
    indices = np.tile(np.arange(len(X), dtype=np.intp), n_batches)
    bounds = len(X) * np.arange(n_batches + 1, dtype=np.intp)
    return Batches(X, indices, np.tile(weights, n_batches), bounds, None, indices)


def reference_step(atoms, anchors, X, weights, statistics, step, n_kept, positive):
    ages, masses, priors = statistics
    W = sparse_encode(X, atoms, algorithm="omp", n_nonzero_coefs=step.level)
    used, left = W != 0, np.linalg.norm(X - W @ atoms, axis=1, keepdims=True)
    leverages = np.minimum(step.row_share * W**2 / masses, 1).sum(axis=1)
    held_out = (left[:, 0] * (1 + leverages)) ** 2
    loss = weights @ left[:, 0] ** 2 / 2
    excess = step.caution * held_out / (weights @ held_out)
    weights = weights * np.sqrt((1 + step.caution) / (1 + excess))
    cuts = step.shrinkage * left * (abs(W) < RATES["firm_weight"] * left)
    W = np.sign(W) * np.maximum(abs(W) - cuts, 0)
    shares = step.portion * np.clip(step.settling / ages, step.pace, 1)
    masses = masses + shares * (weights @ W**2 - masses)
    radial, moved = weights @ (abs(W) * cuts), atoms.copy()
    for j in np.flatnonzero(W.any(axis=0)):
        if j >= n_kept:
            slope = (weights * W[:, j]) @ (X - W @ moved) - radial[j] * moved[j]
            span = atoms[used[used[:, j]][used[:, j].sum() // 2]]
            way, prior = anchors[j] - atoms[j], RATES["past_share"] * priors[j]
            slope += prior * (way - way @ np.linalg.pinv(span) @ span)
            mass = masses[j] + shares[j] * (radial[j] + prior)
            moved[j] += step.stretch * shares[j] * slope / mass
            moved[j] = np.maximum(moved[j], 0) if positive else moved[j]
    moved /= np.linalg.norm(moved, axis=1, keepdims=True)
    span = step.averaged * step.portion
    mean = atoms + (span / (ages + span))[:, None] * (moved - atoms)
    mean /= np.linalg.norm(mean, axis=1, keepdims=True)
    return moved, mean, masses, loss


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("k", "d", "s"), [(3, 4, 1), (9, 37, 3), (70, 80, 2)])
@pytest.mark.parametrize("caution", [0, 0.8])
def test_a_step_is_the_reference(
    caution, k, d, s, dtype, positive, instruction_set, seed
):
    rng = np.random.default_rng(seed)
    atoms = random_atoms(k, d, seed)
    if positive:
        atoms = abs(atoms)
    X, weights = mixtures(atoms, 40, s, 0.1, seed), rng.random(40) / 20
    statistics = rng.random((3, k)) * [[9], [1], [1]]
    step = Step(s, OMP, shrinkage=0.3, stretch=1.5, portion=0.7, settling=3, pace=0.5)
    step = step._replace(caution=caution, row_share=0.2, averaged=4)
    anchors = unit_rows(atoms + 0.3 * random_atoms(k, d, seed + 1))[0]
    options = {"n_kept": 1, "positive_dict": positive, "unit": 7.0}
    core = learner(atoms, statistics, dtype, anchors=anchors, **options)
    loss, _ = core.measure(repeated(7 * X, weights), step)
    core.run(repeated(7 * X, weights), [step])
    expected = reference_step(atoms, anchors, X, weights, statistics, step, 1, positive)
    for found, wanted in zip(
        (core.atoms, core.average, core.masses, loss), expected, strict=True
    ):
        assert_allclose(found, wanted, atol=1e-4 if dtype == np.float32 else 1e-11)
    assert weights @ core.losses == pytest.approx(loss)
    assert_allclose(core.ages[1:], statistics[0, 1:] + 0.7)


def test_past_rows_hold_an_atom_where_the_two_parabolas_balance():
    core = learner(np.array([[1.0, 0]]), np.array([[0.0], [0], [6]]))
    X = np.array([[1.0, 1]])
    core.run(
        repeated(X, np.ones(1), 60),
        [Step(1, OMP, stretch=1, portion=1, settling=3)] * 60,
    )
    angles = np.linspace(0, 1, 10_001)
    losses = 2 * np.sin(np.pi / 4 - angles) ** 2 + 3 * (2 - 2 * np.cos(angles))
    assert np.arcsin(core.atoms[0, 1]) == pytest.approx(
        angles[losses.argmin()], abs=2e-3
    )


def test_past_rows_restore_the_span_of_a_code_but_not_the_places_within_it(seed):
    anchors = np.eye(3)[:2]
    atoms = unit_rows(np.array([[1, 0.4, 0.1], [-0.2, 1, -0.1]]))[0]
    X = np.random.default_rng(seed).uniform(1, 2, (8, 2)) @ atoms
    core = learner(atoms, np.outer([0, 0, 1e6], [1, 1]), anchors=anchors)
    core.run(repeated(X, np.ones(8), 20), [Step(2, OMP, stretch=1, portion=1)] * 20)
    assert_allclose(core.atoms, unit_rows(atoms * [1, 1, 0])[0], atol=0.02)
    assert abs(core.atoms[:, 2]).max() < 1e-3


@pytest.mark.parametrize("positive", [False, True])
def test_atoms_too_alike_for_float32_leave_what_the_coder_does(positive, seed):
    atoms = unit_rows(COHERENT["peaks"])[0].astype(np.float32)
    X = mixtures(atoms, 300, 4, 1e-3, seed, positive=True).astype(np.float32)
    options = {"algorithm": "ormp", "n_nonzero_coefs": 12, "positive": positive}
    left = X - sparse_encode(X, atoms, **options).astype(float) @ atoms
    core = learner(atoms, dtype=np.float32, positive_code=positive)
    loss, _ = core.measure(
        repeated(X, np.ones(300)), Step(12, method_of(True, False, 1))
    )
    assert loss == pytest.approx(np.sum(left**2) / 2, rel=0.1)


def test_the_atom_whose_rows_lose_least_by_a_swap_gives_way(instruction_set, seed):
    atoms, rng = random_atoms(6, 9, seed), np.random.default_rng(seed)
    X = np.vstack(
        [mixtures(atoms, 60, 3, 0.05, seed), 9 * random_atoms(1, 9, seed + 1)]
    )
    weights = rng.random(61)
    steps = [Step(3, OMP, grows=True), Step(3, OMP, prunes=True)]

    def left(x, support):
        return np.sum(
            (x - np.linalg.lstsq(grown[support].T, x)[0] @ grown[support]) ** 2
        )

    codes = sparse_encode(X, atoms, algorithm="omp", n_nonzero_coefs=3)
    worst = X[np.argmax(weights * np.sum((X - codes @ atoms) ** 2, axis=1))]
    grown, prices = np.vstack([atoms, worst / np.linalg.norm(worst)]), np.zeros(7)
    nearest = np.argsort(np.eye(7) - abs(grown @ grown.T))[:, :2]
    codes = sparse_encode(X, grown, algorithm="omp", n_nonzero_coefs=3)
    for x, weight, code in zip(X, weights, codes, strict=True):
        for j in (support := np.flatnonzero(code)):
            swaps = (np.union1d(support[support != j], other) for other in nearest[j])
            prices[j] += weight * max(
                min(left(x, each) for each in swaps) - left(x, support), 0
            )
    # After a trial of one step, the appraisal counts as much as the guess from the cosine.
    apart = 1 - np.sum(grown * grown[nearest[:, 0]], axis=1) ** 2
    masses = weights @ codes**2
    rates = (prices / np.maximum(masses, 1e-300) + apart) / 2
    # Rows that are gone pay those rates. Their use beyond the others' falls on two neighbours.
    lost = [left(atom, pair) for atom, pair in zip(grown, nearest, strict=True)]
    for pasts in [np.zeros(6), *(masses[:6] * rng.uniform(0, 30, (20, 6)))]:
        core = learner(atoms, np.outer([0, 0, 1], pasts), n_spares=1)
        core.run(repeated(X, weights, 2), steps)
        pasts = np.append(pasts, 0)
        alike = np.minimum(pasts, masses * pasts.sum() / masses.sum())
        kept = grown.copy()
        kept[np.argmin((masses + alike) * rates + (pasts - alike) * lost)] = grown[6]
        assert_allclose(abs(np.sum(core.atoms * kept[:6], axis=1)), 1)


@pytest.mark.parametrize(
    ("third", "level", "positive", "n_leaving"),
    [
        ([1, 1], 2, False, 1),
        ([1, 1], 2, True, 1),
        ([1, 1], 1, False, 0),
        ([-1, -1], 2, True, 0),
    ],
    ids=["blend", "positive blend", "one atom a code", "out of reach"],
)
def test_gone_rows_keep_a_plane_but_no_atom_that_two_others_make(
    third, level, positive, n_leaving
):
    X, atoms = np.eye(5)[2:], np.eye(5)[[0, 1, 0]]
    atoms[2, :2] = np.array(third) / 2**0.5
    statistics = np.outer([0, 0, 1], [100.0] * 3)
    core = learner(atoms, statistics, n_spares=3, positive_code=positive)
    steps = [Step(level, OMP, grows=True), Step(level, OMP, prunes=True)]
    core.run(repeated(X, np.ones(3), 2), steps)
    assert core.atoms[:, 2:].any(axis=1).sum() == n_leaving


def test_an_objective_may_code_for_itself_and_its_error_gets_through():
    atoms, X = np.eye(2), np.array([[2.0, 1]])

    def coder(atoms, origins, level, method, heat):
        assert_array_equal(origins, [0])
        return codes_of(np.array([[2.0, 0]]), 1, np.float64, losses=5), None, 1.0

    core, step = learner(atoms, coder=coder), Step(1, OMP, stretch=1, portion=1)
    assert core.measure(repeated(X, np.ones(1)), step)[0] == 5
    core.run(repeated(X, np.ones(1)), [step])
    assert_allclose(core.atoms, [X[0] / 5**0.5, [0, 1]])
    with pytest.raises(ZeroDivisionError):
        learner(atoms, coder=lambda *_: 1 / 0).run(repeated(X, np.ones(1)), [step])
