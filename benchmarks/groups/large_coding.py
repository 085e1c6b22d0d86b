"""Coding from one row to thousands of atoms."""

import tracemalloc
from functools import partial

import numpy as np
from activations import activations
from contenders import encode, fit, share_left, spams_omp, standard
from harness import Report, Row, Run, duration
from machine import N_THREADS
from sklearn import config_context
from workload import N_NONZERO_COEFS, N_SAMPLES, Array, patches

from dictsel import SparseCoder
from dictsel.candidates import exemplars

NO_MEMORY = 1e-6  # A ``working_memory`` without room for one Gram row.
CALLS = 20  # Short calls are timed in runs of this many.


def large_coding(run: Run) -> Report:
    """Time coding among thousands of atoms, under a sign rule, and on a few rows."""
    yield (
        "Activations have d = 768 and are float32, and their atoms are other activations. "
        "Patches are float64, on selected atoms. Codes are sparse, and times include all "
        "set-up, but for the prepared coder's. A product is one ``X @ A.T`` into a ready array."
    )
    k = run.size(4096, 256)
    train, X = activations(run.size(32_000, 1000), run.size(8000, 100))
    atoms = exemplars(train, k, random_state=0).astype(np.float32)
    learnt_on, candidates, _ = standard(run.size(N_SAMPLES, 1500))
    small = fit(learnt_on, candidates=candidates)()
    rows = patches(run.size(50_000, 2000), seed=1)

    yield from _in_products(run, X, atoms)
    yield from _signs(run, "patches", rows, small, N_NONZERO_COEFS)
    yield from _signs(run, "activations", X, atoms[: k // 4], 8)
    yield from _signs(run, "activations", X[: len(X) // 4], atoms, 32)
    yield from _prepared(run, rows, small)
    yield from _growth(run)


def _in_products(run: Run, X: Array, atoms: Array) -> Report:
    k, few = len(atoms), X[: len(X) // 4]
    out = np.empty((len(X), k), X.dtype)

    def within(n_mebibytes: float, rows: Array, s: int) -> object:
        with config_context(working_memory=n_mebibytes):
            return encode(rows, atoms, s)()

    coder = SparseCoder(
        atoms, transform_n_nonzero_coefs=32, sparse_output=True, n_jobs=N_THREADS
    ).prepare()
    product, omp, ready, short, *bare = run.race(
        partial(np.matmul, X, atoms.T, out=out),
        encode(X, atoms, 32),
        partial(coder.encode, X),
        partial(within, (k - 1) * k * X.itemsize / 2**20, X, 32),
        *(partial(within, NO_MEMORY, few, s) for s in (8, 32)),
        turns=3,
        budget=4,
    )
    detail = f"{len(X):,} rows in {duration(omp.seconds)}, error "
    detail += f"{share_left(X, omp.result @ atoms):.4f}; a product {duration(product.seconds)}"
    name, products = f"OMP at k = {k:,}, s = 32", omp.seconds / product.seconds
    yield Row(name, products, " products", ("<=", 3.5), detail)
    yield Row(f"{name}, goal", products, " products", ("<=", 2))
    yield Row(
        f"{name}, by a prepared coder", ready.seconds / product.seconds, " products"
    )
    yield Row(
        f"{name}, all Gram rows but one over all",
        short.seconds / omp.seconds,
        "x",
    )
    for s, timed in zip((8, 32), bare, strict=True):
        yield Row(
            f"OMP without a Gram matrix, s = {s}, for each atom of a code",
            timed.seconds / len(few) / (product.seconds / len(X)) / s,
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


def _prepared(run: Run, rows: Array, dictionary: Array) -> Report:
    yield (
        "A prepared coder runs ORMP on patches, as ``spams.omp`` does. SPAMS gets the faster "
        "of one thread and two, and arrays already in its order. "
        "A figure is its time over ours."
    )
    for k, s, n_rows in (
        (256, 8, 1),
        (256, 8, 64),
        (16, 4, 1),
        (16, 4, 64),
        (16, 4, len(rows)),
    ):
        X, atoms, n_calls = rows[:n_rows], dictionary[:k], CALLS if n_rows < 1000 else 1
        coder = SparseCoder(
            atoms,
            transform_algorithm="ormp",
            transform_n_nonzero_coefs=s,
            sparse_output=True,
            n_jobs=N_THREADS,
        ).prepare()
        calls = (
            partial(coder.encode, X),
            *(spams_omp(X, atoms, s, n) for n in (1, N_THREADS)),
        )
        ours, *theirs = run.race(
            *(
                lambda call=call, n=n_calls: [call() for _ in range(n)][-1]
                for call in calls
            ),
            turns=3,
        )
        spams = min(theirs, key=lambda timed: timed.seconds)
        yield Row(
            f"A prepared coder against SPAMS: T = {n_rows:,}, k = {k}, s = {s}",
            spams.seconds / ours.seconds,
            "x",
            (">=", 2),
            f"{duration(ours.seconds / n_calls)}, "
            f"error {share_left(X, ours.result @ atoms):.4f}; "
            f"SPAMS {duration(spams.seconds / n_calls)}, "
            f"error {share_left(X, spams.result.T @ atoms):.4f}",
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
