"""Small problems, stated once for both the estimators and `reference`."""

from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from unittest.mock import patch

import numpy as np
import pytest
import reference
from scipy.special import expit
from sklearn.feature_extraction.image import extract_patches_2d

from dictsel import SparseDictionarySelection
from dictsel._core.coding.codes import Codes
from dictsel._selection.methods.default import DefaultRule
from dictsel.constraints import (
    AverageSparsity,
    BlockSparsity,
    Constraint,
    MatroidSparsity,
)
from dictsel.losses import Huber, Logistic, Loss, SquaredError


class PseudoHuber(Loss):
    def evaluate(self, y, z):
        root = np.hypot(1, z - y)
        return root - 1, (z - y) / root, root**-3


class SharedBudget(Constraint):
    """Average sparsity with at most 3 atoms a sample, by the public protocol alone."""

    def best_replacement(self, offer):
        return AverageSparsity(3).best_replacement(offer)

    def is_feasible(self, supports, n_nonzero_coefs, X=None):
        return AverageSparsity(3).is_feasible(supports, n_nonzero_coefs)

    def replacement_sparsity(self, n_components):
        return 3 * n_components - 1

    def max_support(self, n_nonzero_coefs):
        return 3


def one_atom_of_each_kind(x, atoms):
    """A partition matroid whose parts depend on the sample."""
    n_kinds = 3 if np.nansum(x[:2]) > 0.5 else 4
    return len({atom % n_kinds for atom in atoms}) == len(atoms)


LOSSES = {
    "squared": SquaredError(),
    "huber": Huber(0.8, ridge=1e-2),
    "logistic": Logistic(ridge=2e-2),
    "custom": PseudoHuber(),
}
FAMILIES = ["plain", "groups", "oracle", "blocks", "average", "capped", "custom"]


def unit_atoms(rng, n_atoms, n_features):
    atoms = rng.standard_normal((n_atoms, n_features))
    return atoms / np.linalg.norm(atoms, axis=1, keepdims=True)


def random_atoms(n_atoms, n_features, seed=0):
    return unit_atoms(np.random.default_rng([seed, 1]), n_atoms, n_features)


def photograph_patches(n_rows, seed=0):
    camera = pytest.importorskip("skimage.data").camera
    patches = extract_patches_2d(
        camera() / 255, (8, 8), max_patches=n_rows, random_state=seed
    )
    return patches.reshape(-1, 64) - patches.mean(axis=(1, 2))[:, None]


def codes_of(W, capacity, dtype, losses=0):
    """Put dense weights into the kernels' form."""
    codes = Codes(len(W), capacity, dtype, np.ones(W.shape[1]))
    for row, weights in enumerate(W):
        used = np.flatnonzero(weights)
        codes.counts[row] = len(used)
        np.asarray(codes.indices)[row, : len(used)] = used
        codes.weights[row, : len(used)] = weights[used]
    np.asarray(codes.losses)[:] = losses
    return codes


def mixtures(atoms, n_rows, n_nonzero, noise=0.01, seed=0, positive=False):
    rng = np.random.default_rng([seed, 2])
    supports = rng.random((n_rows, len(atoms))).argsort(axis=1)[:, :n_nonzero]
    weights = rng.uniform(0.5, 1.5, supports.shape)
    if not positive:
        weights *= rng.choice([-1, 1], supports.shape)
    X = np.einsum("ts,tsd->td", weights, atoms[supports])
    return X + noise * rng.standard_normal(X.shape)


@dataclass(frozen=True)
class Case:
    """T samples of d features, and n candidates of which k are chosen and s used."""

    method: str = "replacement_omp"
    smoothness: str | float = "auto"
    family: str = "plain"
    loss: str = "squared"
    missing: bool = False
    positive: bool = False
    T: int = 41
    d: int = 13
    n: int = 37
    k: int = 9
    s: int = 3
    seed: int = 0

    def __str__(self):
        changed = {k: v for k, v in asdict(self).items() if v != getattr(type(self), k)}
        names = (v if isinstance(v, str) else f"{k}={v}" for k, v in changed.items())
        return "-".join(names) or "default"

    @property
    def atoms(self):
        return unit_atoms(np.random.default_rng([self.seed, 0]), self.n, self.d)

    @property
    def X(self):
        """Samples of unequal energy, whose values float32 holds exactly."""
        rng = np.random.default_rng([self.seed, 1])
        X = rng.standard_normal((self.T, self.d)) * rng.uniform(0.5, 2, (self.T, 1))
        if self.loss == "logistic":
            X = expit(2 * X)
        if self.missing:
            X[rng.random(X.shape) < 0.15] = np.nan
        return X.astype(np.float32).astype(np.float64)

    @cached_property
    def blocks(self):
        """Labels of scattered blocks of unequal size, if the family has blocks."""
        rng = np.random.default_rng([self.seed, 2])
        return (
            rng.integers(self.T // 3, size=self.T) if self.family == "blocks" else None
        )

    @cached_property
    def constraint(self):
        return {
            "plain": None,
            "groups": MatroidSparsity(np.arange(self.n) % 3, [1, 2, 1]),
            "oracle": MatroidSparsity(oracle=one_atom_of_each_kind),
            "blocks": BlockSparsity(),
            "average": AverageSparsity(),
            "capped": AverageSparsity(self.s + 1),
            "custom": SharedBudget(),
        }[self.family]

    @property
    def problem(self):
        """The keywords of the functions in `reference`."""
        return {
            "constraint": self.constraint,
            "blocks": self.blocks,
            "loss": LOSSES[self.loss],
            "positive": self.positive,
        }

    def estimator(self, **changes):
        return SparseDictionarySelection(
            self.k,
            n_nonzero_coefs=self.s,
            candidates=self.atoms,
            method=self.method,
            smoothness=self.smoothness,
            constraint=self.constraint,
            loss=LOSSES[self.loss],
            allow_missing=self.missing,
            positive_code=self.positive,
        ).set_params(**changes)

    def fit(self, dtype=np.float64, **changes):
        return self.estimator(**changes).fit(self.X.astype(dtype), blocks=self.blocks)

    def is_feasible(self, supports):
        if self.family == "plain":
            return max(map(len, supports)) <= self.s
        blocks = {} if self.blocks is None else {"blocks": self.blocks}
        return self.constraint.is_feasible(supports, self.s, self.X, **blocks)


@dataclass(frozen=True)
class Planted(Case):
    """Rows that each mix s of k known atoms, for a learner to find."""

    positive_dict: bool = False
    d: int = 24
    n: int = 48
    k: int = 12
    s: int = 2

    @property
    def atoms(self):
        atoms = random_atoms(self.k, self.d, self.seed)
        if self.positive_dict:
            atoms = np.maximum(atoms - 0.1, 0)
            atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
        return atoms

    @cached_property
    def X(self):
        rng = np.random.default_rng(self.seed)
        X = mixtures(self.atoms, self.T, self.s, seed=self.seed, positive=self.positive)
        if self.family == "blocks":
            X[1::2] = -0.7 * X[::2]
        if self.missing:
            X[rng.random(X.shape) < 0.2] = np.nan
        if self.loss == "huber":
            X[rng.random(X.shape) < 0.01] += 1
        return expit(6 * X) if self.loss == "logistic" else X

    @property
    def blocks(self):
        return np.arange(self.T) // 2 if self.family == "blocks" else None

    @property
    def constraint(self):
        groups = MatroidSparsity(np.arange(self.n) % 3, 1)
        return groups if self.family == "groups" else super().constraint

    def estimator(self, **changes):
        """Give a learner, with automatic candidates and the loss's own defaults."""
        loss = "squared_error" if self.loss == "squared" else self.loss
        options = {
            "candidates": "auto",
            "positive_dict": self.positive_dict,
            "loss": loss,
        }
        return super().estimator(**options | {"random_state": self.seed} | changes)

    def pool(self, noise):
        """Give the atoms with some noise, among others."""
        pool = random_atoms(self.n, self.d, self.seed + 5)
        pool[: self.k] = self.atoms + noise * pool[: self.k]
        return np.abs(pool) if self.positive_dict else pool

    def measure(self, model):
        """Check that the model obeys the rules, and measure how well it rebuilds X."""
        codes = model.transform(self.X, blocks=self.blocks)
        used = codes != 0
        if self.family == "blocks":
            used = used.reshape(-1, 2, self.k).any(axis=1)
        if self.family == "average":
            assert used.sum(axis=1).mean() <= 1.1 * self.s
        else:
            assert used.sum(axis=1).max() <= self.s
        if self.family == "groups":
            groups = self.constraint.groups[model.selected_indices_]
            assert (used @ (groups[:, None] == np.arange(3)).astype(int)).max() == 1
        if self.positive:
            assert codes.min() >= 0
        if self.positive_dict:
            assert model.components_.min() >= 0
        np.testing.assert_allclose(np.linalg.norm(model.components_, axis=1), 1)
        return np.nanmean(np.abs(self.X - model.inverse_transform(codes)))


# One learning problem for each constraint, loss, mask and sign rule.
VARIANTS = {
    "plain": Planted(),
    "blocks": Planted(family="blocks"),
    "groups": Planted(family="groups"),
    "average": Planted(family="average"),
    "missing": Planted(missing=True),
    "positive_code": Planted(positive=True),
    "positive_both": Planted(positive=True, positive_dict=True),
    "huber": Planted(loss="huber"),
    "logistic": Planted(loss="logistic"),
}


def variant(name, n_rows, seed=0):
    return replace(VARIANTS[name], T=n_rows, seed=seed)


@cache
def textbook(case):
    """Give the selection that the textbook form of the case's method makes."""
    arguments = case.X, case.atoms, case.k, case.s
    if case.method == "sds_omp":
        return reference.sds_omp(*arguments)
    if case.method == "sds_ma":
        return reference.sds_ma(
            *arguments,
            blocks=case.blocks,
            average=isinstance(case.constraint, AverageSparsity),
            max_nonzero=getattr(case.constraint, "max_nonzero", None),
        )
    if case.method == "replacement_greedy":
        return reference.replacement_greedy(*arguments, **case.problem)
    return reference.replacement_omp(*arguments, case.smoothness, **case.problem)


def assert_textbook(case, dtype=np.float64):
    """Fit, and compare the atoms, the errors and the atoms' use with the textbook's."""
    # The reference has the rounds alone. test_stalls.py has what follows a stall.
    with patch.object(DefaultRule, "checks_stalls", False):
        model, expected = case.fit(dtype), textbook(case)
    assert model.selected_indices_.tolist() == expected.indices
    iterated = case.loss != "squared"
    rtol = 1e-4 if dtype == np.float32 else 1e-6 if iterated else 1e-10
    np.testing.assert_allclose(model.error_, expected.errors, rtol=rtol)
    if case.family != "blocks" or not case.positive:
        used = np.concatenate(expected.supports)
        assert model.atom_usage_.tolist() == [sum(used == a) for a in expected.indices]


_T = np.linspace(0, 1, 64)
# Families of atoms that nearly depend on one another.
COHERENT = {
    "peaks": np.exp(-((_T - np.linspace(0, 1, 100)[:, None]) ** 2) / 0.02),
    "decays": np.exp(-_T / np.geomspace(0.01, 1, 100)[:, None]),
    "powers": _T ** np.arange(40)[:, None],
    "offsets": 100 + np.random.default_rng(0).standard_normal((100, 64)),
}


def spectra(n_spectra, seed=0):
    """Make smooth positive curves, about as alike as measured reflectances."""
    rng = np.random.default_rng([seed, 3])
    bands = np.linspace(0, 1, 90)
    centres, widths = (
        rng.random((n_spectra, 6, 1)),
        rng.uniform(0.03, 0.3, (n_spectra, 6, 1)),
    )
    dips = rng.uniform(0, 0.15, centres.shape) * np.exp(
        -(((bands - centres) / widths) ** 2)
    )
    return rng.uniform(0.3, 0.9, (n_spectra, 1)) * (1 + 0.5 * bands - dips.sum(axis=1))


def blends(atoms, n_rows, n_nonzero, noise, seed=0):
    """Mix atoms in fractions that add up to one."""
    rng = np.random.default_rng([seed, 4])
    supports = rng.random((n_rows, len(atoms))).argsort(axis=1)[:, :n_nonzero]
    X = np.einsum(
        "ts,tsd->td", rng.dirichlet(np.ones(n_nonzero), n_rows), atoms[supports]
    )
    return X + noise * rng.standard_normal(X.shape)
