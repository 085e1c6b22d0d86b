"""Large batches of patches among a few atoms or a few hundred."""

from functools import partial

import jobs
import numpy as np
from contenders import (
    BLAS,
    SAME_ERROR,
    THREADS,
    beside_error,
    blas_choices,
    encode,
    for_threads,
    selected_atoms,
    share_left,
    spams_omp,
    spams_somp,
)
from harness import Report, Row, Run, duration, fastest, with_goal
from release import in_release
from workload import N_NONZERO_COEFS, N_SAMPLES, Array, patches

from dictsel.constraints import BlockSparsity

N_ROWS = 100_000  # Enough that starting the threads does not count.
N_BLOCKS = 1000

# For each (k, s): the target and the goal against release 0.2, and those against SPAMS.
SPEEDS = {
    (256, 8): (1.4, 2, (">=", 3), 10),
    (64, 4): (2.5, 4, (">", 1), None),
    (16, 2): (2.5, 4, (">", 1), None),
}


def batches(run: Run) -> Report:
    """Time ORMP against release 0.2 and SPAMS, and dense codes against sparse ones."""
    yield (
        f"{N_ROWS:,} float32 patches are coded by ORMP into sparse matrices, on the first k "
        "selected atoms. A speed is the other's time over ours. SPAMS gets the faster number "
        "of BLAS threads. The extra time of dense codes is given in fills: the time in which "
        "NumPy allocates and fills an array of their size."
    )
    atoms = selected_atoms(run.size(N_SAMPLES, 1500))
    X = patches(run.size(N_ROWS, 2000), seed=1)
    for n_threads in THREADS:
        with BLAS.limit(limits=n_threads):
            for k, s in SPEEDS:
                typed = X.astype(np.float32), atoms[:k].astype(np.float32)
                yield from for_threads(n_threads, *_speeds(run, *typed, s, n_threads))
            for dtype in np.float32, np.float64:
                row = _dense(run, X.astype(dtype), atoms.astype(dtype), n_threads)
                yield from for_threads(n_threads, row)


def blocks(run: Run) -> Report:
    """Time simultaneous coding against ``spams.somp``."""
    yield (
        f"{N_BLOCKS:,} blocks of float32 patches are coded into sparse matrices. "
        "``spams.somp`` adds the atom that lowers a block's error most, so ours is ORMP "
        "under ``BlockSparsity``. SPAMS gets the faster number of BLAS threads. A speed is "
        "its time over ours."
    )
    atoms = selected_atoms(run.size(N_SAMPLES, 1500)).astype(np.float32)
    for n_threads in THREADS:
        with BLAS.limit(limits=n_threads):
            for size in 3, 8:
                X = patches(size * run.size(N_BLOCKS, 20), seed=1).astype(np.float32)
                yield from for_threads(
                    n_threads, *_blocks(run, X, atoms, size, n_threads)
                )


def _speeds(run: Run, X: Array, atoms: Array, s: int, n_threads: int) -> Report:
    job = partial(jobs.coding, X, atoms, s, n_jobs=n_threads)
    choices = blas_choices(spams_omp(X, atoms, s, n_threads))[:n_threads]
    with in_release(job) as released:
        ours, old, *theirs = run.race(job(), released, *choices, turns=4, budget=0.8)
    spams = fastest(*theirs)
    errors = [
        share_left(X, c @ atoms) for c in (ours.result, old.result, spams.result.T)
    ]
    of_ours, of_old, of_spams = (
        beside_error(name, timed.seconds / len(X), left, " a row")
        for name, timed, left in zip(
            ("dictsel", "release 0.2", "SPAMS"), (ours, old, spams), errors, strict=True
        )
    )
    name = f"ORMP at k = {len(atoms)}, s = {s}"
    target, goal, spams_limit, spams_goal = SPEEDS[len(atoms), s]
    speed, detail = old.seconds / ours.seconds, f"{of_ours}; {of_old}"
    row = Row(f"{name}, against release 0.2", speed, "x", (">=", target), detail)
    yield from with_goal(row, goal)
    speed = spams.seconds / ours.seconds
    row = Row(f"{name}, against SPAMS", speed, "x", spams_limit, of_spams)
    yield from [row] if spams_goal is None else with_goal(row, spams_goal)
    ratio = errors[0] / min(errors[1:])
    yield Row(f"{name}: error over the others' least", ratio, "x", ("<=", SAME_ERROR))


def _dense(run: Run, X: Array, atoms: Array, n_threads: int) -> Row:
    call = encode(X, atoms, algorithm="ormp", n_jobs=n_threads)
    dense, sparse, fill = run.race(
        partial(call, sparse_output=False),
        call,
        partial(np.full, (len(X), len(atoms)), 1, X.dtype),
        turns=4,
    )
    detail = "; ".join(
        beside_error(name, timed.seconds, share_left(X, timed.result @ atoms))
        for name, timed in (("dense", dense), ("sparse", sparse))
    )
    return Row(
        f"Dense codes' extra time, k = {len(atoms)}, {X.dtype}",
        (dense.seconds - sparse.seconds) / fill.seconds,
        " fills",
        ("<=", 1.2),
        f"{detail}; a fill {duration(fill.seconds)}",
    )


def _blocks(run: Run, X: Array, atoms: Array, size: int, n_threads: int) -> Report:
    options = {"constraint": BlockSparsity(), "blocks": np.arange(len(X)) // size}
    ours, *theirs = run.race(
        encode(X, atoms, algorithm="ormp", n_jobs=n_threads, **options),
        *blas_choices(spams_somp(X, atoms, size, N_NONZERO_COEFS, n_threads))[
            :n_threads
        ],
    )
    spams = fastest(*theirs)
    left, least = (share_left(X, c @ atoms) for c in (ours.result, spams.result.T))
    name, speed = f"Blocks of {size}", spams.seconds / ours.seconds
    detail = f"{beside_error('dictsel', ours.seconds, left)}; "
    detail += beside_error("SPAMS", spams.seconds, least)
    yield from with_goal(
        Row(f"{name} against SPAMS", speed, "x", (">=", 1.5), detail), 4
    )
    yield Row(f"{name}: error over SPAMS's", left / least, "x", ("<=", SAME_ERROR))
