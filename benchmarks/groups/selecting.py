"""Selection among named candidates: its methods, variants and quality."""

import runpy
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from contenders import fit, model, outcome, product, share_left, standard
from harness import Report, Row, Run, Timed, duration
from workload import N_NONZERO_COEFS, N_SAMPLES, Array, bases, patches

from dictsel.candidates import dct, wavelet
from dictsel.constraints import AverageSparsity, BlockSparsity, MatroidSparsity

REFERENCE = Path(__file__).parents[2] / "tests" / "reference.py"


def selection(run: Run) -> Report:
    """Time Replacement OMP in products."""
    yield from _in_products(run, "Replacement OMP", "replacement_omp", 12, goal=6)


def methods(run: Run) -> Report:
    """Time the three other methods."""
    yield from _in_products(
        run, "Replacement Greedy", "replacement_greedy", 120, goal=40
    )
    yield from _in_products(run, "SDS_MA", "sds_ma", 12)

    sds_omp = runpy.run_path(str(REFERENCE))["sds_omp"]
    X, held_out, k, s = patches(100), patches(1000, seed=1), run.size(20, 6), 5
    names = ("haar", "db4", "coif1")
    atoms = np.vstack([dct((8, 8)), *(wavelet((8, 8), name) for name in names)])
    subset = X[: run.size(5, 1)]
    ours, textbook = run.race(
        fit(X, k, s, candidates=atoms, method="sds_omp"),
        partial(sds_omp, subset, atoms, k, s),
    )
    seconds = textbook.seconds * len(X) / len(subset)
    yield Row(
        "SDS_OMP against NumPy (T = 100, n = 256, k = 20, s = 5)",
        seconds / ours.seconds,
        "x",
        (">=", 100),
        f"{outcome('dictsel', ours, held_out, s)[1]}; the tests' loop over rows "
        f"{duration(seconds)}, scaled from {len(subset)} rows",
    )


def _in_products(
    run: Run, name: str, method: str, limit: float, goal: float | None = None
) -> Report:
    X, atoms, held_out = standard(run.size(N_SAMPLES, 1500))
    ours, unit = run.race(fit(X, candidates=atoms, method=method), product(X, atoms))
    figure = ours.seconds / unit.seconds
    detail = f"{outcome('fit', ours, held_out)[1]}; a product {duration(unit.seconds)}"
    yield Row(f"{name} fit", figure, " products", ("<=", limit), detail)
    if goal is not None:
        yield Row(f"{name} fit, goal", figure, " products", ("<=", goal))


def variants(run: Run) -> Report:
    """Time constraints, masks, signs and losses against the plain problem."""
    yield (
        "Each figure is a time over that of the plain problem. Missing entries are 30% "
        "of all, the logistic loss fits the signs of the pixels, and group caps allow "
        "2 atoms from each eighth of the candidates. The error is that of the variant's "
        "own codes on its training rows (for missing entries, on the complete rows)."
    )
    X, atoms, _ = standard(run.size(N_SAMPLES, 1000))
    groups = np.arange(len(atoms)) * 8 // len(atoms)
    caps = MatroidSparsity(groups=groups, caps=N_NONZERO_COEFS // 4)
    for name, constraint, blocks, limit in (
        ("Blocks of 4", BlockSparsity(), np.arange(len(X)) // 4, 3),
        ("Group caps", caps, None, 3),
        ("Average sparsity", AverageSparsity(), None, 10),
    ):
        plain, variant = (
            model(candidates=atoms, constraint=c) for c in (None, constraint)
        )
        base, timed = run.race(
            partial(plain.fit, X), partial(variant.fit, X, blocks=blocks), turns=3
        )
        rebuilt = variant.inverse_transform(variant.transform(X, blocks=blocks))
        yield _over_plain(f"{name}: fit", timed, base, limit, share_left(X, rebuilt))

    for name, rows, truth, options in _problems(X):
        plain = model(candidates=atoms, sparse_output=True)
        variant = model(candidates=atoms, sparse_output=True, **options)
        fits = run.race(partial(variant.fit, rows), partial(plain.fit, X), turns=3)
        codes = run.race(partial(variant.transform, rows), partial(plain.transform, X))
        left = share_left(truth, variant.inverse_transform(codes[0].result))
        yield _over_plain(f"{name}: fit", *fits, 15, left)
        yield _over_plain(f"{name}: coding", *codes, 15, left)

    for name, rows, truth, options in _problems(X):
        # With another loss, each gain takes a refit of its own.
        tiny = "loss" in options
        T, k, s = (run.size(50, 10), 16, 4) if tiny else (run.size(1000, 100), 64, 8)
        greedy = partial(model, k, s, candidates=bases(), method="replacement_greedy")
        variant = greedy(**options)
        fits = run.race(
            partial(variant.fit, rows[:T]), partial(greedy().fit, X[:T]), budget=1
        )
        rebuilt = variant.inverse_transform(variant.transform(rows[:T]))
        label = f"{name}: Replacement Greedy (T = {T:,}, k = {k}, s = {s})"
        yield _over_plain(label, *fits, None, share_left(truth[:T], rebuilt))
    yield (
        "The rows for Replacement Greedy have no target. They select among the "
        f"{len(bases())} atoms of four bases; the other rows are Replacement OMP."
    )


def _problems(X: Array) -> Iterator[tuple[str, Array, Array, dict[str, Any]]]:
    """Yield a name, the rows to fit, the rows to rebuild, and the parameters."""
    hidden = np.random.default_rng(0).random(X.shape) < 0.3
    signs = (X > 0).astype(np.float64)
    yield "Missing entries", np.where(hidden, np.nan, X), X, {"allow_missing": True}
    yield "Non-negative codes", X, X, {"positive_code": True}
    yield "Huber", X, X, {"loss": "huber"}
    yield "Logistic", signs, signs, {"loss": "logistic"}


def _over_plain(
    name: str, timed: Timed, plain: Timed, limit: float | None, left: float
) -> Row:
    return Row(
        name,
        timed.seconds / plain.seconds,
        "x",
        None if limit is None else ("<=", limit),
        f"{duration(timed.seconds)}, error {left:.4f}; plain {duration(plain.seconds)}",
    )
