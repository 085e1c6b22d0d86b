"""One small learning problem for each constraint, loss, mask and sign rule."""

from typing import NamedTuple

import numpy as np
from planted import mixtures, random_atoms

from dictsel import SparseDictionarySelection
from dictsel.constraints import AverageSparsity, BlockSparsity, MatroidSparsity

NAMES = (
    "plain",
    "blocks",
    "groups",
    "average",
    "missing",
    "positive_code",
    "positive_both",
    "huber",
    "logistic",
)
K, D, S = 12, 24, 2
GROUPS = np.arange(4 * K) % 3


class Variant(NamedTuple):
    name: str
    atoms: np.ndarray
    X: np.ndarray
    blocks: np.ndarray | None
    options: dict

    def model(self, **options):
        options = {"random_state": 0, **self.options, **options}
        return SparseDictionarySelection(K, n_nonzero_coefs=S, **options)

    def pool(self, noise):
        """Give the atoms with some noise, among three times as many others."""
        pool = random_atoms(4 * K, D, seed=5)
        pool[:K] = self.atoms + noise * pool[:K]
        return np.abs(pool) if self.name == "positive_both" else pool

    def loss(self, model):
        """Check that the model obeys the rules, and measure how well it rebuilds X."""
        codes = model.transform(self.X, blocks=self.blocks)
        used = codes != 0
        if self.name == "blocks":
            used = used.reshape(-1, 2, K).any(axis=1)
        if self.name == "average":
            assert used.sum(axis=1).mean() <= 1.1 * S
        else:
            assert used.sum(axis=1).max() <= S
        if self.name == "groups":
            groups = GROUPS[model.selected_indices_]
            assert (used @ (groups[:, None] == np.arange(3)).astype(int)).max() == 1
        if "positive" in self.name:
            assert codes.min() >= 0
        if self.name == "positive_both":
            assert model.components_.min() >= 0
        np.testing.assert_allclose(np.linalg.norm(model.components_, axis=1), 1)
        return np.nanmean(np.abs(self.X - model.inverse_transform(codes)))


def variant(name, n_rows):
    rng = np.random.default_rng(0)
    atoms, blocks = random_atoms(K, D), None
    if name == "positive_both":
        atoms = np.maximum(atoms - 0.1, 0)
        atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    X = mixtures(atoms, n_rows, S, positive="positive" in name)
    if name == "blocks":
        X[1::2] = -0.7 * X[::2]
        blocks = np.arange(n_rows) // 2
    elif name == "missing":
        X[rng.random(X.shape) < 0.2] = np.nan
    elif name == "huber":
        X[rng.random(X.shape) < 0.01] += 1
    elif name == "logistic":
        X = 1 / (1 + np.exp(-6 * X))
    options = {
        "blocks": {"constraint": BlockSparsity()},
        "groups": {"constraint": MatroidSparsity(GROUPS, 1)},
        "average": {"constraint": AverageSparsity()},
        "missing": {"allow_missing": True},
        "positive_code": {"positive_code": True},
        "positive_both": {"positive_code": True, "positive_dict": True},
        "huber": {"loss": "huber"},
        "logistic": {"loss": "logistic"},
    }
    return Variant(name, atoms, X, blocks, options.get(name, {}))
