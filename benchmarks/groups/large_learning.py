"""Learning thousands of atoms, and how its cost grows."""

import numpy as np
import workload
from activations import activations
from contenders import fit, spams_fit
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
from panel import Dataset
from workload import Array

SPAMS_BATCH = 512
SIZES = {"T": 20_000, "d": 64, "k": 100, "s": 4}


def thousand(run: Run) -> Report:
    """Learn 1,024 atoms for activations, against two passes of SPAMS."""
    yield from _activations(run, run.size(1024, 32), 8, n_passes=2, speed=10)


def thousands(run: Run) -> Report:
    """Learn 4,096 atoms for activations, against one pass of SPAMS."""
    yield from _activations(run, run.size(4096, 64), 32, n_passes=1, speed=20)


def _activations(run: Run, k: int, s: int, n_passes: int, speed: float) -> Report:
    yield (
        "32,000 activations in float32. The peer is ``spams.trainDL(mode=3)``. Our time "
        "is that of a fit with the least ``max_iter`` that leaves no more held-out error, "
        "by ORMP. The default fit goes on to less."
    )
    n_rows, name = run.size(32_000, 600), f"k = {k:,}, s = {s}"
    X, held_out = activations(n_rows, 1000)
    data = Dataset(X, held_out, X, k, s)
    options = {"batchsize": SPAMS_BATCH, "iter": -(-n_passes * n_rows // SPAMS_BATCH)}
    peer = once(spams_fit(X, k, mode=3, lambda1=s, **options))
    goal = data.error(peer.result)
    whole, megabytes = in_fresh_process(_whole_fit, n_rows, k, s)
    short = (once(fit(X, k, s, max_iter=n)) for n in (1, 2, 3, 4, 6))
    reached = next((at for at, atoms in short if data.error(atoms) <= goal), np.inf)
    detail = (
        f"dictsel {duration(reached)}; SPAMS {duration(peer.seconds)}, error {goal:.4f}"
    )
    yield Row(
        f"{name}: speed to its error",
        peer.seconds / reached,
        "x",
        (">=", speed),
        detail,
    )
    left = data.error(whole.result)
    detail = f"{duration(whole.seconds)}, error {left:.4f}"
    yield Row(f"{name}: error of the whole fit", left / goal, "x", ("<=", 1), detail)
    yield Row(f"{name}: peak memory", megabytes, " MB", ("<=", 3000))


def _whole_fit(n_rows: int, k: int, s: int) -> tuple[Timed, float]:
    """Give a default fit, and the process's peak memory."""
    X = activations(n_rows, 1000)[0]
    reset_peak_memory()
    return once(fit(X, k, s)), peak_memory()


def growth(run: Run) -> Report:
    """Show how the default fit's time and memory grow with each size."""
    yield (
        "Mean-free patches, from T = 20,000, d = 64, k = 100 and s = 4. Ten times d is a "
        "patch of 25 x 25. Memory is the peak beyond the data, in a fresh process."
    )
    sizes = SIZES | {"T": run.size(SIZES["T"], 100), "k": run.size(SIZES["k"], 5)}
    base = in_fresh_process(_cost, sizes)
    for name, size in sizes.items():
        seconds, megabytes = in_fresh_process(_cost, sizes | {name: 10 * size})
        detail = (
            f"{duration(seconds)} and {megabytes:.0f} MB, "
            f"from {duration(base[0])} and {base[1]:.0f} MB"
        )
        yield Row(f"Ten times {name}: time", seconds / base[0], "x", detail=detail)


def _cost(sizes: dict[str, int]) -> tuple[float, float]:
    X: Array = workload.patches(sizes["T"], size=round(sizes["d"] ** 0.5))
    fit(X[:50], 4, 2)()
    before = reset_peak_memory()
    return once(fit(X, sizes["k"], sizes["s"])).seconds, peak_memory() - before
