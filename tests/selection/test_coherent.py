"""Among nearly dependent atoms, results are checked against the true residual."""

import numpy as np
import pytest
from problems import COHERENT, blends, mixtures, random_atoms, spectra
from sklearn.datasets import load_digits

from dictsel import SparseDictionarySelection, sparse_encode
from dictsel._fit.config import Config
from dictsel._samples import Samples
from dictsel._selection.greedy import select
from dictsel.constraints import AverageSparsity, BlockSparsity, MatroidSparsity

FLOATS = [np.float64, np.float32]


def rows(family, noise, dtype, seed, n_rows=120):
    return (4 * blends(COHERENT[family], n_rows, 4, noise / 4, seed)).astype(dtype)


def left(X, atoms, **options):
    codes = sparse_encode(X, atoms, **options)
    return np.nansum((X - codes.astype(float) @ atoms) ** 2, axis=1)


def least_squares(X, atoms, supports):
    parts = [atoms[support[support >= 0]].T for support in supports]
    fits = (
        A @ np.linalg.lstsq(A, y, rcond=None)[0] for A, y in zip(parts, X, strict=True)
    )
    return sum(np.sum((y - fit) ** 2) for y, fit in zip(X, fits, strict=True)) / 2


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("rule", ["plain", "positive", "allow_missing"])
@pytest.mark.parametrize("algorithm", ["omp", "ormp", "ormp_swap"])
@pytest.mark.parametrize("family", COHERENT)
def test_no_code_is_worse_than_one_with_fewer_atoms(
    family, algorithm, rule, dtype, seed
):
    X, atoms = rows(family, 0.05, dtype, seed, 60), COHERENT[family]
    options = {"algorithm": algorithm} | ({} if rule == "plain" else {rule: True})
    if rule == "allow_missing":
        X[:, ::7] = np.nan
    energies = np.nansum(X.astype(float) ** 2, axis=1)
    slack = (1e-6 if dtype == np.float32 else 1e-11) * energies
    # A search may end in another local optimum, but is never behind ORMP with fewer atoms.
    fewer, best = options | {"algorithm": algorithm.removesuffix("_swap")}, energies
    for s in (2, 4, 8, 12, 20):
        assert (left(X, atoms, n_nonzero_coefs=s, **options) <= best + slack).all()
        best = left(X, atoms, n_nonzero_coefs=s, **fewer)
    assert (left(X, atoms, max_error=1e-3, **options) <= best + slack).all()


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("family", ["peaks", "decays"])
def test_ormp_fits_down_to_the_noise(family, dtype, seed):
    X = rows(family, 0.05, dtype, seed, 500)
    error = left(X, COHERENT[family], algorithm="ormp", n_nonzero_coefs=12).mean()
    assert error < 64 * 0.05**2


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("s, noise", [(8, 0.01), (12, 1), (5, 0)])
@pytest.mark.parametrize("method", ["replacement_omp", "replacement_greedy", "sds_ma"])
@pytest.mark.parametrize("family", COHERENT)
def test_the_error_is_the_true_loss_and_never_rises(
    family, method, s, noise, dtype, seed
):
    X, atoms = rows(family, noise, dtype, seed), COHERENT[family]
    if (
        method == "sds_ma"
    ):  # It takes neighbours, which beyond these no solver tells apart.
        atoms, s = atoms[::3], 4
    model = SparseDictionarySelection(
        min(20, len(atoms)), n_nonzero_coefs=s, method=method, exchange=False
    )
    config = Config.of(model.set_params(candidates=atoms), X.shape)
    plan = config.plan(config.in_units(atoms), dtype)
    shard = plan.shard(Samples(X))
    errors = select(shard, plan)[0].errors
    np.testing.assert_array_equal(errors, model.fit(X).error_)
    zero = np.sum(X.astype(float) ** 2) / 2
    true = least_squares(X.astype(float), atoms, shard.supports())
    assert errors[-1] == pytest.approx(true, rel=1e-4, abs=1e-13 * zero)
    if method != "sds_ma":
        assert np.diff(errors, prepend=zero).max() <= 1e-13 * zero


@pytest.mark.parametrize(
    "options",
    [
        {"positive_code": True},
        {"allow_missing": True},
        {"allow_missing": True, "method": "replacement_greedy"},
        {"sum_to_one": True},
        {"loss": "huber"},
        {"constraint": BlockSparsity()},
        {"constraint": AverageSparsity(12)},
        {"constraint": "groups"},
    ],
    ids=str,
)
@pytest.mark.parametrize("family", COHERENT)
def test_the_error_never_rises_under_other_rules(family, options, seed):
    X, atoms = rows(family, 0.05, float, seed, 60), COHERENT[family]
    X /= 4 if "sum_to_one" in options else 1
    if options.get("allow_missing"):
        X[np.random.default_rng(seed).random(X.shape) < 0.2] = np.nan
    if options.get("constraint") == "groups":
        options = {"constraint": MatroidSparsity(np.arange(len(atoms)) % 3, 3)}
    blocks = (
        np.arange(60) // 2 if type(options.get("constraint")) is BlockSparsity else None
    )
    model = SparseDictionarySelection(
        20, n_nonzero_coefs=8, candidates=atoms, **options
    )
    errors = model.fit(X, blocks=blocks).error_
    assert np.diff(errors).max() <= 1e-11 * errors[0]
    assert errors[-1] < 0.9 * errors[0]


@pytest.mark.parametrize(
    "how", ["fit", "stream", "positive", "mask", "groups", "blocks"]
)
def test_the_default_rule_is_level_with_greedy_on_spectra(how, seed):
    library = spectra(1500, seed)
    X, held_out, pool = library[:700].copy(), library[700:], library[:200]
    options, blocks = {"positive_code": how == "positive"}, None
    if how == "mask":
        X[np.random.default_rng(seed).random(X.shape) < 0.2] = np.nan
        options["allow_missing"] = True
    elif how == "groups":
        options["constraint"] = MatroidSparsity(np.arange(200) % 4, 2)
    elif how == "blocks":
        options["constraint"], blocks = BlockSparsity(), np.arange(700) // 2

    def error(atoms):
        coder = {
            "algorithm": "ormp",
            "n_nonzero_coefs": 4,
            "positive": how == "positive",
        }
        return left(held_out, atoms, **coder).sum()

    def chosen(method):
        model = SparseDictionarySelection(
            30, n_nonzero_coefs=4, candidates=pool, method=method, **options
        )
        if how != "stream":
            return model.fit(X, blocks=blocks).components_
        return model.partial_fit(X[:350]).partial_fit(X[350:]).components_

    default = error(chosen("replacement_omp"))
    assert default < 1.08 * error(chosen("replacement_greedy"))
    # Any 30 are like the rows, and one such set may be as good as Greedy's.
    assert default < np.mean([error(atoms) for atoms in np.split(pool[:180], 6)])


def test_the_attributes_describe_what_transform_gives_in_many_dimensions(seed):
    pool = random_atoms(256, 256, seed)
    X = mixtures(pool[:64], 1500, 8, noise=0.2, seed=seed)
    model = SparseDictionarySelection(64, n_nonzero_coefs=8, candidates=pool).fit(X)
    codes = model.transform(X)
    loss = np.sum((X - model.inverse_transform(codes)) ** 2) / 2
    assert model.error_[-1] == pytest.approx(loss, rel=0.02)
    np.testing.assert_allclose(
        model.atom_usage_, np.count_nonzero(codes, axis=0), rtol=0.3
    )


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_the_last_error_is_no_worse_than_what_transform_gives(method):
    X = load_digits().data
    model = SparseDictionarySelection(
        60, n_nonzero_coefs=5, candidates=X[:400] - X.mean(0)
    )
    codes = getattr(model, method)(X := X - X.mean(axis=0)).transform(X)
    assert model.error_[-1] == pytest.approx(
        np.sum((X - codes @ model.components_) ** 2) / 2
    )
    np.testing.assert_array_equal(model.atom_usage_, np.count_nonzero(codes, axis=0))
