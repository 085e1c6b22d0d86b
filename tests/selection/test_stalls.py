"""The default rule goes on where its estimate of the gains sees nothing."""

import numpy as np
import pytest
from problems import Case, mixtures, random_atoms

from dictsel import ReplacementGreedyDictionary, ReplacementOMPDictionary
from dictsel._selection.methods.default import DefaultRule
from dictsel._selection.shards.replacement import Shard
from dictsel.constraints import AverageSparsity


@pytest.mark.parametrize(
    "options",
    [{}, {"sum_to_one": True}, {"loss": "huber"}, {"constraint": AverageSparsity()}],
    ids=str,
)
def test_one_atom_a_row_finds_every_class(options, seed):
    rng = np.random.default_rng(seed)
    X = random_atoms(4, 16, seed).repeat(100, axis=0)
    X += 0.005 * rng.standard_normal(X.shape)
    model = ReplacementOMPDictionary(
        4, n_nonzero_coefs=1, candidates="data", max_candidates=40, random_state=seed
    )
    model.set_params(**options).fit(X)
    classes = model.candidate_rows_[model.selected_indices_] // 100
    assert sorted(classes) == [0, 1, 2, 3]
    assert model.error_[-1] < 0.01 * model.error_[0]


def test_loud_classes_are_not_left_to_their_principal_axes(seed):
    atoms = random_atoms(9, 24, seed)
    quiet = mixtures(atoms[:6], 3000, 1, seed=seed)
    X = np.vstack([quiet, 30 * mixtures(atoms[6:], 60, 1, seed=seed)])
    default, greedy = (
        kind(24, n_nonzero_coefs=2, refine=False, random_state=seed).fit(X).error_
        for kind in (ReplacementOMPDictionary, ReplacementGreedyDictionary)
    )
    assert default[-1] < 1.25 * greedy[-1]
    assert (np.diff(default) <= 0).all()


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_atoms_that_fit_only_noise_cost_one_check(dtype, monkeypatch, seed):
    calls, change = [], Shard.use_exact_gains
    monkeypatch.setattr(
        Shard,
        "use_exact_gains",
        lambda shard, exact: calls.append(exact) or change(shard, exact),
    )
    pool = np.linalg.qr(random_atoms(40, 40, seed))[0]
    X = mixtures(pool[:5], 1000, 2, seed=seed).astype(dtype)
    model = ReplacementOMPDictionary(30, n_nonzero_coefs=2, candidates=pool).fit(X)
    assert sorted(model.selected_indices_[:5]) == list(range(5))
    assert calls == [True, False]


@pytest.mark.parametrize("loss", ["huber", "logistic"])
@pytest.mark.parametrize("family", ["plain", "groups", "blocks", "average"])
def test_bolder_steps_do_no_harm(family, loss, monkeypatch, seed):
    cases = [
        Case(T=7, n=11, k=6, s=2, family=family, loss=loss, seed=5 * seed + draw)
        for draw in range(5)
    ]
    checked = np.array([case.fit().error_ for case in cases])
    monkeypatch.setattr(DefaultRule, "checks_stalls", False)
    unchecked = np.array([case.fit().error_ for case in cases])
    assert (np.diff(checked) <= 1e-12).all()
    assert checked[:, -1].sum() < 1.02 * unchecked[:, -1].sum()
