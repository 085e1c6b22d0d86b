"""What noise does to the course of a fit."""

import numpy as np
import pytest
from problems import mixtures, random_atoms

from dictsel import ReplacementOMPDictionary
from dictsel._learning.settings import SETTINGS
from dictsel._learning.step import Trainer


@pytest.fixture
def last_step(monkeypatch, seed):
    taken, run = [], Trainer.run

    def noting(self, batches, steps, stops=()):
        taken.extend(steps)
        return run(self, batches, steps, stops)

    def fit(X, **options):
        model = ReplacementOMPDictionary(40, n_nonzero_coefs=2, random_state=seed)
        return model.set_params(**options).fit(X).n_steps_, taken[-1]

    monkeypatch.setattr(Trainer, "run", noting)
    return fit


def test_a_fit_to_noisy_rows_is_longer_more_cautious_and_averages_more(last_step, seed):
    X = mixtures(random_atoms(40, 128, seed), 2000, 2, 0.01, seed)
    noisy = X + np.random.default_rng(seed).standard_normal(X.shape)
    (n_few, bold), (n_many, wary) = last_step(X), last_step(noisy)
    assert n_few < SETTINGS.most_steps < n_many
    assert wary.caution > 2 * bold.caution
    assert 1 <= wary.averaged < bold.averaged / 2
    # A fit that is cut short is still descending, so a longer average would lag behind.
    assert last_step(noisy, max_iter=2)[1].averaged == SETTINGS.averaged
