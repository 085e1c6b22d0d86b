"""The coders inside the learner's loop equal the public ones, as the atoms come and go."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import mixtures, random_atoms

from dictsel._coding.encoder import Coding
from dictsel._coding.lasso import LASSO_LARS
from dictsel._coding.pursuit import OMP
from dictsel._core.learner import Learner
from dictsel._core.team import Team
from dictsel._couplings import coupling_of
from dictsel._learning.batches import Batches
from dictsel._learning.objective import LassoObjective, Objective
from dictsel._learning.settings import SETTINGS
from dictsel._learning.step import Step
from dictsel._problem import Problem
from dictsel._samples import Samples
from dictsel.constraints import AverageSparsity, BlockSparsity, MatroidSparsity
from dictsel.losses import Huber

K, D, S, SPARES = 62, 9, 3, 7  # The spares begin another panel of the packed atoms.
CASES = {
    "lasso": {"alpha": 0.1},
    "elastic net": {"alpha": 0.01, "ridge": 2.0},
    "positive lasso": {"alpha": 0.1, "positive": True},
    "masked lasso": {"alpha": 0.1, "missing": True},
    "masked": {"missing": True},
    "huber": {"loss": Huber(0.1)},
    "caps": {"constraint": MatroidSparsity(np.arange(K) % 3, [1, 1, 1])},
    "oracle": {
        "constraint": MatroidSparsity(oracle=lambda x, atoms: len(atoms) < 3 + x[0])
    },
    "positive blocks": {"constraint": BlockSparsity(), "positive": True},
    "budget": {"constraint": AverageSparsity()},
    "capped budget": {"constraint": AverageSparsity(4), "missing": True},
}


def objective_of(alpha=None, constraint=None, **options):
    problem = Problem(S, coupling_of(constraint), **options)
    if alpha is None:
        return Objective(Coding(problem, OMP), False, 0, SETTINGS)
    coding = Coding(problem, LASSO_LARS, options={"alpha": alpha})
    return LassoObjective(coding, False, 0, SETTINGS)


def learner(objective, atoms, dtype):
    team, n_spares = Team(), SPARES * objective.problem.coupling.anonymous
    return Learner(
        (atoms,) * 3,
        np.zeros((3, K)),
        dtype,
        team,
        objective.coder((K + n_spares, D), dtype, 1.0, team),
        unit=1.0,
        n_spares=n_spares,
        n_kept=0,
        positive_code=objective.problem.positive,
        positive_dict=False,
        gram_bytes=1e9,
        least_news=0.0,
        firm_weight=2.0,
        past_share=0.5,
        turn=0,
        shared_capacity=objective.shared_capacity((K, D)),
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", CASES)
def test_each_step_leaves_the_losses_of_the_public_coder(name, dtype, seed):
    objective, rng = objective_of(**CASES[name]), np.random.default_rng(seed)
    core = learner(objective, random_atoms(K, D, seed), dtype)
    step = Step(S, OMP.method(objective.problem, K), stretch=1, portion=1)
    renewal = [step._replace(grows=True), step, step._replace(prunes=True)]
    for n_rows in 30, 200, 50:
        X = mixtures(random_atoms(K, D, seed + 1), n_rows, S, 0.1, seed + n_rows)
        if objective.problem.missing:
            X[rng.random(X.shape) < 0.1] = np.nan
        X, heads, blocks = X.astype(dtype), None, None
        places, bounds = (np.arange(n, dtype=np.intp) for n in (n_rows, 4))
        if "blocks" in name:
            blocks = places // (n_rows // 5)
            heads = np.tile(places % (n_rows // 5) == 0, 3)
        indices, weights = np.tile(places, 3), np.full(3 * n_rows, 1 / n_rows)
        batches = Batches(X, indices, weights, n_rows * bounds, heads, indices)
        core.run(batches, renewal)
        atoms, samples = core.atoms.copy(), Samples.on(Team(), X)
        if blocks is not None:
            samples = samples.with_rows(X, blocks)
        core.run(batches, [step])
        expected = objective.coding.encode(atoms, samples).losses
        # In float32, rounding may decide a near tie.
        close = np.isclose(core.losses[:n_rows], expected, rtol=1e-3, atol=1e-5)
        assert close.mean() >= (1 if dtype == np.float64 else 0.95)


def test_a_hot_lasso_reports_the_loss_of_its_codes_under_alpha(seed):
    atoms, objective = random_atoms(K, D, seed), objective_of(alpha=0.01)
    X = mixtures(atoms, 40, S, 0.1, seed)
    coder = objective.coder((K, D), X.dtype, 1.0, Team())
    codes, penalties = coder.ask(atoms, X, S, 1.0)
    assert_allclose(penalties, SETTINGS.first_penalty * np.linalg.norm(X, axis=1))
    weights = codes.weights
    left = X - np.einsum("ts,tsd->td", weights, atoms[np.asarray(codes.indices)])
    assert_allclose(abs(left @ atoms.T).max(axis=1), penalties, rtol=1e-5)
    losses = np.sum(left**2, axis=1) / 2 + 0.01 * abs(weights).sum(axis=1)
    assert_allclose(codes.losses, losses)
