"""Each hot kernel beside the machine's limits in arithmetic and in memory traffic."""

import time
from functools import partial

import numpy as np
from contenders import encode, fit, model, standard
from harness import Report, Row, Run, duration
from workload import N_COMPONENTS, N_NONZERO_COEFS, N_SAMPLES, Array, patches

from dictsel._fit.config import Config
from dictsel._samples import Samples
from dictsel._selection.greedy import select


def limits(run: Run) -> Report:
    """Give the share of each kernel's time that the tighter limit accounts for."""
    yield (
        "The limits are the rates of a large BLAS matrix product and of a BLAS inner "
        "product of vectors that exceed the caches. A kernel's floor is the time that its "
        "multiply-adds, or its bytes to and from main memory, would take at those rates. "
        "The figure is the higher floor over the measured time. The product with the atoms "
        "is timed as coding at s = 1, the steps as the rest of coding at s = 8, and the "
        "rounds from the first s atoms to the last."
    )
    side = run.size(2048, 256)
    square, long = np.ones((side, side)), np.ones((2, 8 * side * side))
    product, inner = run.race(partial(np.dot, square, square), partial(np.dot, *long))
    rate, bandwidth = side**3 / product.seconds, long.nbytes / inner.seconds
    yield Row("Arithmetic limit", rate / 1e9, " G multiply-adds/s")
    yield Row("Memory limit", bandwidth / 1e9, " GB/s")

    def row(name: str, seconds: float, n_operations: float, n_bytes: float) -> Row:
        floors = n_operations / rate, n_bytes / bandwidth
        detail = f"{duration(seconds)}; arithmetic floor {duration(floors[0])}, "
        detail += f"memory floor {duration(floors[1])}"
        return Row(name, 100 * max(floors) / seconds, "%", detail=detail)

    X, candidates, _ = standard(run.size(N_SAMPLES, 1000))
    (n, d), k, s = candidates.shape, N_COMPONENTS, N_NONZERO_COEFS
    atoms, rows = fit(X, candidates=candidates)(), patches(5 * len(X), seed=2)
    first, omp, ormp = run.race(
        encode(rows, atoms, 1, algorithm="omp"),
        *(encode(rows, atoms, s, algorithm=name) for name in ("omp", "ormp")),
    )
    yield row("Coding: the product", first.seconds, len(rows) * k * d, rows.nbytes)
    for name, timed, n_updates in (("OMP", omp, 2), ("ORMP", ormp, 4)):
        # Step j combines j earlier rows, and then updates and scores each atom.
        n_operations = len(rows) * k * sum(j + n_updates for j in range(s - 1))
        seconds = timed.seconds - first.seconds
        yield row(f"Coding: {name}'s steps", seconds, n_operations, len(rows) * 12 * s)

    # For each candidate and changed support: multiply-adds, and stored floats moved.
    for name, method, n_operations, n_moved in (
        ("Replacement OMP", "replacement_omp", (s + 1) * (s + 4) // 2 + 6, 2),
        ("Replacement Greedy", "replacement_greedy", s * s + 6 * s + 1, 4),
        ("SDS_MA", "sds_ma", 2, 1),
    ):
        n_changes = _changes(X, candidates, method)
        seconds = min(_rounds(X, candidates, method) for _ in range(run.size(3, 1)))
        # A round also reads a cache line of each row's correlations.
        n_bytes = 8 * n_changes * n * n_moved + 64 * (k - s) * len(X)
        label = f"{name}: the rounds ({n_changes / len(X):.1f} changes a row)"
        yield row(label, seconds, n_changes * n * n_operations, n_bytes)


def _rounds(X: Array, candidates: Array, method: str) -> float:
    """Time the rounds after the first s."""
    times: list[float] = []
    model(
        candidates=candidates,
        method=method,
        callback=lambda _: times.append(time.perf_counter()),
    ).fit(X)
    return times[-1] - times[N_NONZERO_COEFS - 1]


def _changes(X: Array, candidates: Array, method: str) -> int:
    """Count the changes to supports in those rounds, which no public call reports."""
    settings = Config.of(model(candidates=candidates, method=method), X.shape)
    plan = settings.plan(candidates, X.dtype)
    shard = plan.shard(Samples(X))
    counts, before = [], shard.supports()

    def count(atom: int, loss: float) -> None:
        now = shard.supports()
        counts.append(np.count_nonzero((now != before).any(axis=1)))
        before[:] = now

    select(shard, plan, count)
    return int(sum(counts[N_NONZERO_COEFS:]))
