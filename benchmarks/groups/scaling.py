"""More threads, shorter floats, more rows, more candidates and more processes."""

import numpy as np
import sklearn
from cluster import measure
from contenders import encode, error, fit, outcome, share_left, standard
from harness import (
    Report,
    Row,
    Run,
    Timed,
    duration,
    in_fresh_process,
    once,
    peak_memory,
    reset_peak_memory,
)
from workload import N_SAMPLES, Array, patches


def scaling(run: Run) -> Report:
    """Measure speed-ups, and the time and memory of large fits."""
    yield (
        "Coding is OMP on 100,000 patches. Extra memory is the peak resident size of a "
        "fresh process above its size before the fit, and its limit is twice X plus "
        "scikit-learn's ``working_memory``."
    )
    X, candidates, held_out = standard(run.size(N_SAMPLES, 1500))
    base, alone, short = run.race(
        fit(X, candidates=candidates),
        fit(X, candidates=candidates, n_jobs=1),
        fit(X.astype(np.float32), candidates=candidates.astype(np.float32)),
    )
    details = [outcome("", timed, held_out)[1] for timed in (base, alone, short)]
    yield from _speedups("Fit", [base, alone, short], details)

    rows, atoms = patches(run.size(100_000, 4000), seed=1), base.result
    coded = run.race(
        encode(rows, atoms),
        encode(rows, atoms, n_jobs=1),
        encode(rows.astype(np.float32), atoms.astype(np.float32)),
    )
    details = [
        f" {duration(seconds)}, error {share_left(rows, codes @ atoms):.4f}"
        for seconds, codes in coded
    ]
    yield from _speedups("Coding", coded, details)

    T = run.size(1_000_000, 5000)
    large, extra, allowed = in_fresh_process(_large_fit, T, candidates)
    yield Row(
        "T = 1,000,000: time a row over that at 20,000",
        (large.seconds / T) / (base.seconds / len(X)),
        "x",
        ("<=", 2.5),
        outcome("fit", large, held_out)[1],
    )
    yield Row("T = 1,000,000: extra memory", extra, " MB", ("<=", allowed))

    large, extra, allowed = in_fresh_process(_large_fit, len(X), "data")
    detail = f"fit {duration(large.seconds)}, error {error(held_out, large.result):.4f}"
    yield Row("T = n = 20,000: extra memory", extra, " MB", ("<=", allowed), detail)


def _speedups(name: str, times: list[Timed], details: list[str]) -> Report:
    base, alone, short = (timed.seconds for timed in times)
    detail = f"two{details[0]}; one{details[1]}"
    yield Row(
        f"{name}: two threads against one", alone / base, "x", (">=", 1.6), detail
    )
    detail = f"float32{details[2]}"
    yield Row(
        f"{name}: float32 against float64", base / short, "x", (">=", 1.3), detail
    )


def _large_fit(n_samples: int, candidates: Array | str) -> tuple[Timed, float, int]:
    """Give a timed fit, the megabytes that it took, and those that it may take."""
    X = patches(n_samples)
    allowed = 2 * X.nbytes + sklearn.get_config()["working_memory"] * 2**20
    baseline = reset_peak_memory()
    timed = once(fit(X, candidates=candidates))
    return timed, peak_memory() - baseline, int(allowed / 1e6)


def cluster(run: Run) -> Report:
    """Compare two Dask workers with two local threads."""
    yield (
        "Two single-threaded workers on this machine fit 1,000,000 rows that they "
        "already hold. Each fit runs once. The bytes are all that Dask's connections "
        "carry, heartbeats included."
    )
    found = measure(run.size(1_000_000, 4000))
    remote, local = found["dask_seconds"], found["local_seconds"]
    yield Row(
        "Dask fit over the local fit: time",
        remote / local,
        "x",
        ("<=", 1.5),
        f"Dask {duration(remote)}; local {duration(local)}; "
        f"{'the same' if found['atoms_agree'] else 'DIFFERENT'} atoms",
    )
    yield Row("Moved in a round", found["bytes_per_round"] / 1e6, " MB", ("<", 1))
