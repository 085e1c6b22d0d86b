"""Coding many rows at once, among a few atoms or a few thousand."""

from functools import partial
from itertools import product
from typing import Any

import jobs
import numpy as np
import spams
import workload
from contenders import (
    SAME_ERROR,
    Call,
    blas_choices,
    by_row,
    compare,
    encode,
    fit,
    lasso_encode,
    left_by,
    objective,
    selected_atoms,
    spams_omp,
    spams_somp,
    standard,
)
from harness import RELEASE, Job, Report, Row, Run, Target, duration
from machine import N_THREADS
from panel import materials
from release import in_release
from scipy.optimize import nnls
from sklearn import decomposition
from workload import N_NONZERO_COEFS, N_SAMPLES, Array

from dictsel.constraints import BlockSparsity

N_ROWS = 100_000  # Enough that starting the threads does not count.
N_SLOW_ROWS = 1000  # Those that scikit-learn codes, on which all are then judged.
N_BLOCKS = 1000
SKLEARN = "scikit-learn"
PER_ROW = {"count": lambda codes: by_row(codes).shape[0], "turns": 3, "budget": 0.8}

# For each (k, s): the target and the goal against release 0.2, and those against SPAMS.
SPEEDS = {
    (256, 8): ((1.4, 2), (3, 10)),
    (64, 4): ((2.5, 4), (1,)),
    (16, 2): ((2.5, 4), (1,)),
}


def patches(run: Run) -> Report:
    """Time the pursuits on patches."""
    yield (
        f"A time is that of one row, in a call on {N_ROWS:,} patches or {N_BLOCKS:,} blocks. "
        "The atoms are the first k that were selected, and codes are sparse. The extra time of "
        "dense codes is in fills: the time in which NumPy allocates and fills such an array."
    )
    wide = workload.patches(run.size(N_ROWS, 200), seed=1)
    selected = selected_atoms(run.size(N_SAMPLES, 1500))
    X, atoms = wide.astype(np.float32), selected.astype(np.float32)
    yield _omp(run, X, atoms, "Code a patch by OMP")
    yield _omp(run, wide, selected)
    for (k, s), (release, peer) in SPEEDS.items():
        targets = [Target("speed", RELEASE, *release), Target("speed", "SPAMS", *peer)]
        yield _ormp(run, X, atoms[:k], s, targets, "Code a patch by ORMP" * (k == 256))
    yield _ormp(run, wide, selected, N_NONZERO_COEFS, [Target("speed", "SPAMS", 3)])
    for size in 3, 8:
        yield _blocks(run, X[: size * run.size(N_BLOCKS, 20)], atoms, size)
    yield _dense(run, X, atoms)
    yield _dense(run, wide, selected)


def _sklearn(
    X: Array, atoms: Array, algorithms: list[str], **options: Any
) -> list[Call]:
    """Give scikit-learn's ways to code the first rows. Its processes are started here."""
    call = partial(decomposition.sparse_encode, **options)
    call(X[:4], atoms, algorithm=algorithms[0], n_jobs=N_THREADS)
    return [
        partial(call, X[:N_SLOW_ROWS].astype(t), atoms.astype(t), algorithm=a, n_jobs=n)
        for t, a, n in product({X.dtype.name, "float64"}, algorithms, (1, N_THREADS))
    ]


def _omp(run: Run, X: Array, atoms: Array, headline: str = "") -> Job:
    peer = _sklearn(X, atoms, ["omp"], n_nonzero_coefs=N_NONZERO_COEFS)
    judge = partial(left_by, X[:N_SLOW_ROWS], atoms)
    sides = compare(run, {"dictsel": encode(X, atoms), SKLEARN: peer}, judge, **PER_ROW)
    targets = Target("speed", SKLEARN, 100), Target("error", SKLEARN, SAME_ERROR)
    return Job("coding", f"OMP, {X.dtype}", sides, targets, headline=headline)


def _ormp(
    run: Run, X: Array, atoms: Array, s: int, targets: list[Target], headline: str = ""
) -> Job:
    job = partial(jobs.coding, X, atoms, s)
    with in_release(job) as old:
        calls = {
            "dictsel": job(),
            "SPAMS": blas_choices(spams_omp(X, atoms, s)),
            RELEASE: old,
        }
        sides = compare(
            run, calls, partial(left_by, X, atoms), **PER_ROW | {"turns": 4}
        )
    targets = [*targets, Target("error", "SPAMS", SAME_ERROR)]
    name = f"ORMP, k = {len(atoms)}, s = {s}, {X.dtype}"
    return Job("coding", name, sides, targets, headline=headline)


def _blocks(run: Run, X: Array, atoms: Array, size: int) -> Job:
    options = {"constraint": BlockSparsity(), "blocks": np.arange(len(X)) // size}
    calls = {
        "dictsel": encode(X, atoms, algorithm="ormp", **options),
        "SPAMS": blas_choices(spams_somp(X, atoms, size, N_NONZERO_COEFS)),
    }
    sides = compare(run, calls, partial(left_by, X, atoms), **PER_ROW)
    targets = Target("speed", "SPAMS", 1.5, 4), Target("error", "SPAMS", SAME_ERROR)
    return Job("coding", f"ORMP, blocks of {size}, {X.dtype}", sides, targets)


def _dense(run: Run, X: Array, atoms: Array) -> Row:
    call = encode(X, atoms, algorithm="ormp")
    fill = partial(np.full, (len(X), len(atoms)), 1, X.dtype)
    timings = run.race(partial(call, sparse_output=False), call, fill, turns=4)
    dense, sparse, unit = (timed.seconds for timed in timings)
    detail = (
        f"dense {duration(dense)}; sparse {duration(sparse)}; a fill {duration(unit)}"
    )
    name = f"Dense codes' extra time, {X.dtype}"
    return Row(name, (dense - sparse) / unit, " fills", ("<=", 1.2), detail)


def lasso(run: Run) -> Report:
    """Time the lasso, and fractions."""
    yield (
        "A time is that of one row. The 20,000 patches have learnt atoms, and the 2,000 wide "
        "rows and their atoms are Gaussian. SciPy finds fractions by ``nnls``, row by row."
    )
    train, _, X = standard(run.size(N_SAMPLES, 1000))
    X, atoms, rng = X[: run.size(len(X), 100)], fit(train)(), np.random.default_rng(0)
    pixels = np.tile(workload.stain_densities(), (4, 1))[: run.size(10**6, 5000)]
    stains = np.array([[0.65, 0.70, 0.29], [0.27, 0.57, 0.78]])
    wide = rng.normal(size=(run.size(2000, 20), 768))
    many = rng.normal(size=(run.size(4096, 100), 768)) / np.sqrt(768)
    headline = "Code a patch by the lasso (objective)"
    yield _lasso(run, "alpha = 0.035", X, atoms, 0.035, 3.5, headline=headline)
    yield _lasso(run, "alpha = 0.035", X, atoms, 0.035, 3.5, dtype="float64")
    yield _lasso(run, "alpha = 0.008", X, atoms, 0.008, 3.5)
    yield _lasso(run, "non-negative", X, atoms, 0.035, 3.5, positive=True)
    yield _lasso(run, "d = 3, k = 2", pixels, stains, 0.1, 1, positive=True)
    yield _lasso(run, "d = 768, k = 4,096", wide, many, 2.5, 1)

    data = materials(0, 15)
    X, atoms = np.tile(data.X, (run.size(20, 1), 1)), data.candidates[:15]
    calls = {
        "dictsel": encode(X, atoms, len(atoms), sum_to_one=True),
        "SciPy": partial(_fractions, X, atoms),
    }
    sides = compare(run, calls, partial(left_by, X, atoms), **PER_ROW)
    targets = Target("speed", "SciPy", 20), Target("error", "SciPy", SAME_ERROR)
    yield Job("coding", "Fractions of 15 spectra, float64", sides, targets)


def _lasso(
    run: Run,
    name: str,
    X: Array,
    atoms: Array,
    alpha: float,
    speed: float,
    *,
    positive: bool = False,
    dtype: str = "float32",
    headline: str = "",
) -> Job:
    X, atoms = X.astype(dtype), atoms.astype(dtype)
    columns = np.asfortranarray(X.T), np.asfortranarray(atoms.T)
    peer = partial(
        spams.lasso, *columns, lambda1=alpha, pos=positive, numThreads=N_THREADS
    )
    calls = {
        "dictsel": lasso_encode(X, atoms, alpha, positive),
        "SPAMS": blas_choices(peer),
    }
    if headline:
        calls[SKLEARN] = _sklearn(X, atoms, ["lasso_lars", "lasso_cd"], alpha=alpha)
        X = X[:N_SLOW_ROWS]
    sides = compare(run, calls, partial(objective, X, atoms, alpha), **PER_ROW)
    targets = Target("speed", "SPAMS", speed), Target("error", "SPAMS", 1.000001)
    return Job(
        "coding", f"Lasso, {name}, {dtype}", sides, targets, "objective", headline
    )


def _fractions(X: Array, atoms: Array, weight: float = 1e5) -> Array:
    """Find fractions as users do: with a heavy equation for their sum."""
    matrix = np.vstack([atoms.T, np.full(len(atoms), weight)])
    rows = np.column_stack([X, np.full(len(X), weight)])
    return np.array([nnls(matrix, row)[0] for row in rows])
