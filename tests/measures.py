"""Feeds models, and measures what they have learnt."""

import functools
import tracemalloc

import numpy as np

from dictsel import sparse_encode


def recovered(model, atoms, cosine=0.98):
    """Give the share of the atoms that the model holds."""
    return np.mean(np.abs(atoms @ model.components_.T).max(axis=1) > cosine)


def energy_left(model, X, n_nonzero):
    atoms = model.components_
    codes = sparse_encode(X, atoms, algorithm="omp", n_nonzero_coefs=n_nonzero)
    return np.sum((X - codes @ atoms) ** 2) / np.sum(X**2)


def most_of(n_draws, succeeds, seed):
    """Say if a method succeeds on most of so many draws, which no other seed shares."""
    lead = 0
    for n_left in reversed(range(n_draws)):
        lead += 1 if succeeds(n_draws * (seed + 1) - 1 - n_left) else -1
        if abs(lead) > n_left:
            break
    return lead > 0


def on_most_of(n_draws):
    """Make a seeded test of a method that may be unlucky assert that most draws pass it."""

    def decorate(test):
        @functools.wraps(test)
        def repeated(*, seed, **arguments):
            failures = []

            def passes(draw):
                try:
                    test(seed=draw, **arguments)
                except AssertionError as failure:
                    failures.append(failure)
                    return False
                return True

            if not most_of(n_draws, passes, seed):
                raise failures[0]

        return repeated

    return decorate


def feed(model, X, size, blocks=None):
    for start in range(0, X.shape[0], size):
        batch = slice(start, start + size)
        labels = {} if blocks is None else {"blocks": blocks[batch]}
        model.partial_fit(X[batch], **labels)
    return model


def leaves(state):
    """Give all values in nested dicts, tuples and lists."""
    if isinstance(state, dict):
        state = list(state.values())
    if isinstance(state, tuple | list):
        return [leaf for item in state for leaf in leaves(item)]
    return [state]


def peak_memory(job):
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
