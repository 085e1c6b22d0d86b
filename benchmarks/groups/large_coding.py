"""Coding among thousands of atoms, and what its options cost."""

import tracemalloc
from functools import partial

import numpy as np
from activations import activations
from contenders import (
    BLAS,
    SAME_ERROR,
    THREADS,
    beside_error,
    encode,
    for_threads,
    product,
    selected_atoms,
    share_left,
)
from harness import Report, Row, Run, duration, with_goal
from jobs import NO_MEMORY
from sklearn import config_context
from workload import N_NONZERO_COEFS, N_SAMPLES, Array, patches

from dictsel import SparseCoder
from dictsel.candidates import exemplars

ACTIVATIONS = (
    "Activations have d = 768 and are float32, and their atoms are other activations. "
    "Codes are sparse. A product is one ``X @ A.T`` into a ready array."
)


def large_coding(run: Run) -> Report:
    """Time exact and screened coding of activations, in products."""
    yield f"{ACTIVATIONS} Times include all set-up, but for a prepared coder's."
    X, atoms = _activations(run)
    for n_threads in THREADS:
        with BLAS.limit(limits=n_threads):
            rows = _in_products(run, X, atoms, 32, n_threads)
        yield from for_threads(n_threads, *rows)


def coding_costs(run: Run) -> Report:
    """Time coding without a Gram matrix, under a sign rule, and as each size grows."""
    yield f"{ACTIVATIONS} Patches are float64, on selected atoms. Times include set-up."
    X, atoms = _activations(run)
    small = selected_atoms(run.size(N_SAMPLES, 1500))
    rows = patches(run.size(50_000, 2000), seed=1)

    yield from _short_of_memory(run, X, atoms)
    yield from _signs(run, "patches", rows, small, N_NONZERO_COEFS)
    yield from _signs(run, "activations", X, atoms[: len(atoms) // 4], 8)
    yield from _signs(run, "activations", X[: len(X) // 4], atoms, 32)
    yield from _growth(run)


def _activations(run: Run) -> tuple[Array, Array]:
    train, X = activations(run.size(32_000, 1000), run.size(8000, 100))
    return X, exemplars(train, run.size(4096, 256), random_state=0).astype(np.float32)


def _in_products(run: Run, X: Array, atoms: Array, s: int, n_threads: int) -> list[Row]:
    rows, errors = [], []
    for label, algorithm, target, goal in (
        ("OMP", "omp", 3.5, 2.5),
        ("Screened ORMP", "ormp_screened", 2, 1.3),
    ):
        coder = SparseCoder(
            atoms,
            transform_algorithm=algorithm,
            transform_n_nonzero_coefs=s,
            sparse_output=True,
            n_jobs=n_threads,
        ).prepare()
        unit, whole, ready = run.race(
            product(X, atoms),
            encode(X, atoms, s, algorithm=algorithm, n_jobs=n_threads),
            partial(coder.encode, X),
            turns=3,
            budget=2,
        )
        left, left_ready = (share_left(X, t.result @ atoms) for t in (whole, ready))
        errors.append(left)
        name = f"{label} at k = {len(atoms):,}, s = {s}"
        detail = beside_error(f"{len(X):,} rows in", whole.seconds, left)
        detail += f"; a product {duration(unit.seconds)}"
        figure = whole.seconds / unit.seconds
        rows += with_goal(Row(name, figure, " products", ("<=", target), detail), goal)
        detail = beside_error("In", ready.seconds, left_ready)
        figure = ready.seconds / unit.seconds
        rows.append(Row(f"{name}, prepared", figure, " products", None, detail))
    name = "Screened ORMP: error over OMP's"
    return [*rows, Row(name, errors[1] / errors[0], "x", ("<=", SAME_ERROR))]


def _short_of_memory(run: Run, X: Array, atoms: Array) -> Report:
    k, few = len(atoms), X[: len(X) // 4]

    def within(n_mebibytes: float, rows: Array, s: int) -> object:
        with config_context(working_memory=n_mebibytes):
            return encode(rows, atoms, s)()

    unit, omp, short, *bare = run.race(
        product(X, atoms),
        encode(X, atoms, 32),
        partial(within, (k - 1) * k * X.itemsize / 2**20, X, 32),
        *(partial(within, NO_MEMORY, few, s) for s in (8, 32)),
        turns=3,
        budget=4,
    )
    name = f"OMP at k = {k:,}, s = 32, all Gram rows but one over all"
    yield Row(name, short.seconds / omp.seconds, "x")
    for s, timed in zip((8, 32), bare, strict=True):
        yield Row(
            f"OMP without a Gram matrix, s = {s}, for each atom of a code",
            timed.seconds / len(few) / (unit.seconds / len(X)) / s,
            " products",
            ("<=", 1.3),
            f"{len(few):,} rows in {duration(timed.seconds)}",
        )


def _signs(run: Run, name: str, X: Array, atoms: Array, s: int) -> Report:
    for algorithm in "omp", "ormp":
        signed, positive = run.race(
            *(
                encode(X, atoms, s, algorithm=algorithm, positive=p)
                for p in (False, True)
            ),
            turns=3,
            budget=1,
        )
        yield Row(
            f"Non-negative over signed {algorithm.upper()}: {name}, "
            f"k = {len(atoms):,}, s = {s}",
            positive.seconds / signed.seconds,
            "x",
            ("<=", 2.5),
            " against ".join(
                f"{duration(timed.seconds)}, error {share_left(X, timed.result @ atoms):.4f}"
                for timed in (positive, signed)
            ),
        )


def _growth(run: Run) -> Report:
    base = {"T": run.size(10_000, 200), "d": 128, "k": run.size(512, 128), "s": 8}
    yield (
        f"OMP on Gaussian float32 rows and atoms grows from {_sizes(base)}. Memory is the "
        "peak of the call's own arrays, with its codes."
    )
    first = _cost(run, **base)
    for letter, size in base.items():
        seconds, n_bytes = _cost(run, **base | {letter: 10 * size})
        detail = f"{duration(first[0])} to {duration(seconds)}"
        yield Row(f"Ten times {letter}: time", seconds / first[0], "x", detail=detail)
        detail = f"{first[1] / 1e6:.1f} MB to {n_bytes / 1e6:.1f} MB"
        yield Row(f"Ten times {letter}: memory", n_bytes / first[1], "x", detail=detail)


def _sizes(sizes: dict[str, int]) -> str:
    return ", ".join(f"{letter} = {size:,}" for letter, size in sizes.items())


def _cost(run: Run, T: int, d: int, k: int, s: int) -> tuple[float, int]:
    rng = np.random.default_rng(0)
    call = encode(*(rng.standard_normal((n, d), np.float32) for n in (T, k)), s)
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return run.race(call, turns=2, budget=1)[0].seconds, peak
