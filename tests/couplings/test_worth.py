"""Each feature beats the plain fit where it should, at the same number of atoms."""

import numpy as np
import pytest
from problems import unit_atoms
from scipy.special import xlogy
from sklearn.datasets import load_digits, load_sample_image
from sklearn.feature_extraction.image import extract_patches_2d

from dictsel import SparseDictionarySelection
from dictsel.candidates import overcomplete_dct
from dictsel.constraints import AverageSparsity, BlockSparsity, MatroidSparsity


@pytest.fixture
def atoms(seed):
    return unit_atoms(np.random.default_rng(seed), 120, 48)


def planted(rng, n_samples, block_size=1):
    """Mix 3 of the first 20 atoms, the same ones throughout each block."""
    used = rng.random((n_samples // block_size, 20)).argsort(axis=1) < 3
    weights = rng.uniform(1, 2, (n_samples, 20)) * rng.choice([-1, 1], (n_samples, 20))
    return used.repeat(block_size, axis=0) * weights


def model(candidates, **options):
    options = {"n_components": 20, "n_nonzero_coefs": 3} | options
    return SparseDictionarySelection(candidates=candidates, **options)


def rebuild(model, X, **labels):
    """Fit to the first half of the rows, and reconstruct the second."""
    train, test = np.split(X, 2)
    return model.inverse_transform(model.fit(train, **labels).transform(test, **labels))


def error(rebuilt, truth):
    truth = np.split(truth, 2)[1]
    return ((rebuilt - truth) ** 2).sum() / (truth**2).sum()


@pytest.mark.parametrize("method", ["replacement_omp", "sds_ma"])
@pytest.mark.parametrize("photograph", ["china.jpg", "flower.jpg"])
def test_average_sparsity_on_photographs(photograph, method, seed):
    image = load_sample_image(photograph).mean(axis=2)
    X = extract_patches_2d(image, (8, 8), max_patches=1500, random_state=seed).reshape(
        -1, 64
    )
    X -= X.mean(axis=1, keepdims=True)
    errors = []
    for constraint in (None, AverageSparsity(8), AverageSparsity()):
        fitted = model(
            n_components=64,
            n_nonzero_coefs=4,
            candidates=overcomplete_dct((8, 8)),
            method=method,
            constraint=constraint,
        )
        codes = fitted.fit_transform(X)
        assert np.count_nonzero(codes) <= 4 * len(X)
        errors.append(((fitted.inverse_transform(codes) - X) ** 2).sum())
    assert errors[2] < errors[1] < 0.8 * errors[0]


def test_huber_with_outliers(atoms, seed):
    rng = np.random.default_rng([seed, 1])
    clean = planted(rng, 400) @ atoms[:20]
    X = clean + (rng.random(clean.shape) < 0.05) * rng.normal(0, 5, clean.shape)
    robust, plain = (
        rebuild(model(atoms, loss=loss), X) for loss in ("huber", "squared_error")
    )
    assert error(robust, clean) < 0.2 * error(plain, clean)


def test_logistic_on_binary_data():
    X = 1.0 * (load_digits().data[:600] > 7)
    options = {"n_components": 32, "n_nonzero_coefs": 6}
    options["candidates"] = 2 * X[:300] - 1
    logistic = rebuild(model(loss="logistic", **options), X)
    linear = (rebuild(model(**options), 2 * X - 1) + 1) / 2

    def cross_entropy(p):
        return -(xlogy(X[300:], p) + xlogy(1 - X[300:], 1 - p)).mean()

    best_clipped = min(
        cross_entropy(linear.clip(c, 1 - c)) for c in (1e-3, 0.01, 0.05, 0.1)
    )
    assert cross_entropy(logistic) < best_clipped
    assert error(logistic, X) < error(linear.clip(0, 1), X)


@pytest.mark.parametrize("method", ["replacement_omp", "replacement_greedy"])
def test_masked_entries_are_recovered(method, atoms, seed):
    rng = np.random.default_rng([seed, 2])
    clean = planted(rng, 400) @ atoms[:20]
    hidden = rng.random(clean.shape) < 0.3
    masked = model(atoms, method=method, allow_missing=True)
    rebuilt = rebuild(masked, np.where(hidden, np.nan, clean))
    filled = rebuild(model(atoms, method=method), np.where(hidden, 0, clean))
    assert sorted(masked.selected_indices_) == list(range(20))
    errors = [error(Y * hidden[200:], clean * hidden) for Y in (rebuilt, filled)]
    assert errors[0] < 0.05 and errors[0] < 0.2 * errors[1]


def test_blocks_pool_the_evidence_of_noisy_rows(atoms, seed):
    rng = np.random.default_rng([seed, 3])
    clean = planted(rng, 480, block_size=6) @ atoms[:20]
    X = clean + rng.normal(0, 0.6, clean.shape)
    pooled = rebuild(
        model(atoms, constraint=BlockSparsity()), X, blocks=np.arange(240) // 6
    )
    assert error(pooled, clean) < 0.6 * error(rebuild(model(atoms), X), clean)


def test_sign_rules_and_group_caps_keep_noise_out(atoms, seed):
    rng = np.random.default_rng([seed, 4])
    groups = np.arange(120) % 3
    codes = np.zeros((600, 18))
    for group in range(3):
        codes[np.arange(600), 3 * rng.integers(6, size=600) + group] = 1.5
    clean = codes @ atoms[:18]
    X = clean + rng.normal(0, 0.6, clean.shape)
    plain = error(rebuild(model(atoms), X), clean)
    assert error(rebuild(model(atoms, positive_code=True), X), clean) < plain
    assert (
        error(rebuild(model(atoms, constraint=MatroidSparsity(groups, 1)), X), clean)
        < plain
    )
