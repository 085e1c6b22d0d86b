"""Rows that mix a few atoms of a known dictionary, and measures of a fit to them."""

import numpy as np

from dictsel import sparse_encode


def random_atoms(n_atoms, n_features, seed=0):
    atoms = np.random.default_rng([seed, 1]).standard_normal((n_atoms, n_features))
    return atoms / np.linalg.norm(atoms, axis=1, keepdims=True)


def mixtures(atoms, n_rows, n_nonzero, noise=0.01, seed=0, positive=False):
    rng = np.random.default_rng([seed, 2])
    supports = rng.random((n_rows, len(atoms))).argsort(axis=1)[:, :n_nonzero]
    weights = rng.uniform(0.5, 1.5, supports.shape)
    if not positive:
        weights *= rng.choice([-1, 1], supports.shape)
    X = np.einsum("ts,tsd->td", weights, atoms[supports])
    return X + noise * rng.standard_normal(X.shape)


def recovered(model, atoms, cosine=0.98):
    """Give the share of the atoms that the model holds."""
    return np.mean(np.abs(atoms @ model.components_.T).max(axis=1) > cosine)


def energy_left(model, X, n_nonzero):
    atoms = model.components_
    codes = sparse_encode(X, atoms, algorithm="omp", n_nonzero_coefs=n_nonzero)
    return np.sum((X - codes @ atoms) ** 2) / np.sum(X**2)


def feed(model, X, size, blocks=None):
    for start in range(0, X.shape[0], size):
        batch = slice(start, start + size)
        model.partial_fit(X[batch], blocks=None if blocks is None else blocks[batch])
    return model


def leaves(state):
    """Give all values in nested dicts, tuples and lists."""
    if isinstance(state, dict):
        state = list(state.values())
    if isinstance(state, tuple | list):
        return [leaf for item in state for leaf in leaves(item)]
    return [state]
