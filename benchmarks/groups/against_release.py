"""Every coder and selection method against release 0.2, and inputs that invite slow paths."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import jobs
import numpy as np
from contenders import beside_error, error, selected_atoms, share_left, standard
from harness import (
    Report,
    Row,
    Run,
    fastest,
    in_fresh_process,
    peak_memory,
    reset_peak_memory,
)
from panel import PEAKS, materials, mix
from release import Setup, in_release
from workload import N_NONZERO_COEFS, N_SAMPLES, Array, bases, patches

from dictsel.candidates import gabor
from dictsel.constraints import AverageSparsity, MatroidSparsity

NO_SLOWER = 1.1  # Equal code differs by about this much between two processes.
NO_WORSE = (
    1.01  # A near-tie can send a fit another way, which moves its error a little.
)
NEAR = 1.5  # The times plain ORMP's cost in release 0.2 that an option may take on one row.
PLAIN_COPIES = 3  # Of the atoms, which that made: unit, padded and packed.
HIDDEN = 0.3  # The share of entries that a mask hides, as in the group `variants`.

# Each (d, k, s), with rows enough for some tens of milliseconds.
SIZES = {
    (64, 256, 8): 20_000,
    (64, 256, 32): 4000,
    (512, 2048, 64): 250,
    (3, 2, 2): 200_000,
}
ONE_ROW_OPTIONS = {
    "masked ORMP": {"allow_missing": True},
    "ormp_swap": {"algorithm": "ormp_swap"},
    "sum_to_one": {"sum_to_one": True},
}


class Case(NamedTuple):
    """A job, and how to find the error of its result."""

    name: str
    job: Setup
    error: Callable[[Any], float]


def against_release(run: Run) -> Report:
    """Time short jobs of every kind in this tree and in release 0.2."""
    yield (
        "A figure is our time over release 0.2's. Where it is over its limit, both sides run "
        "again, and keep their best. Jobs that name (d, k, s) have Gaussian rows and atoms. "
        "The others are float64, and on patches unless they name their data. Codes are sparse."
    )
    times, errors = [], {}
    for case in (*_pursuits(run), *_options(run), *_fits(run)):
        if not _wanted(run, case.name):
            continue
        with in_release(case.job) as released:
            race = partial(run.race, case.job(), released, budget=1)
            ours, old = race(turns=2)
            if ours.seconds > NO_SLOWER * old.seconds:
                ours, old = map(fastest, (ours, old), race(turns=4))
        left, before = case.error(ours.result), case.error(old.result)
        times.append(ours.seconds / old.seconds)
        errors[case.name] = left / before
        detail = f"{beside_error('dictsel', ours.seconds, left)}; "
        detail += beside_error("release 0.2", old.seconds, before)
        yield Row(case.name, times[-1], "x", ("<=", NO_SLOWER), detail)
    if times:
        mean = float(np.exp(np.mean(np.log(times))))
        yield Row(f"Geometric mean of {len(times)} jobs", mean, "x")
        worst = list(errors)[np.argmax(list(errors.values()))]  # It finds a NaN first.
        name = "The largest error over release 0.2's"
        yield Row(name, errors[worst], "x", ("<=", NO_WORSE), worst)
    yield from _subnormals(run)
    yield from _one_row(run)


def _wanted(run: Run, name: str) -> bool:
    return run.only.lower() in name.lower()


def _rows(run: Run, n_rows: int) -> int:
    return run.size(n_rows, max(8, n_rows // 100))


def _coding(name: str, X: Array, atoms: Array, s: int | None, **options: Any) -> Case:
    """Make a case of coding. Under a mask, its error is that of the complete rows."""
    seen = X
    if options.get("allow_missing"):
        seen = np.where(np.random.default_rng(0).random(X.shape) < HIDDEN, np.nan, X)
    job = partial(jobs.coding, seen, atoms, s, **options)
    return Case(name, job, lambda codes: share_left(X, codes @ atoms))


def _gaussian(n_rows: int, d: int, k: int) -> tuple[Array, Array]:
    rng = np.random.default_rng(0)
    X, atoms = rng.standard_normal((n_rows, d)), rng.standard_normal((k, d))
    atoms /= np.sqrt(np.einsum("kd,kd->k", atoms, atoms))[:, None]
    return X, atoms


def _pursuits(run: Run) -> Iterator[Case]:
    for ((d, k, s), n_rows), dtype in product(SIZES.items(), ("float32", "float64")):
        X, atoms = (part.astype(dtype) for part in _gaussian(_rows(run, n_rows), d, k))
        for algorithm, positive in product(("omp", "ormp"), (False, True)):
            sign = "non-negative" if positive else "signed"
            name = f"{algorithm.upper()}, {sign}, {dtype}, {d, k, s}"
            yield _coding(name, X, atoms, s, algorithm=algorithm, positive=positive)


def _options(run: Run) -> Iterator[Case]:
    atoms, s = selected_atoms(run.size(N_SAMPLES, 1500)), N_NONZERO_COEFS
    X, rng = patches(_rows(run, 20_000), seed=1), np.random.default_rng(0)
    few = X[: len(X) // 4]
    curves = mix(PEAKS, len(X), 4, 0.0025, rng)
    # With the median energy as its bound, half the rows need no atom and a few need many.
    max_error = float(np.median(np.sum(X**2, axis=1)))
    groups = np.arange(len(atoms)) * 8 // len(atoms)
    caps = partial(MatroidSparsity, groups=groups, caps=2)
    large = _gaussian(_rows(run, 2000), 128, 2048)
    half = len(large[1]) ** 2 * large[1].itemsize / 2 / 2**20

    for algorithm in "omp", "ormp":
        case, label = partial(_coding, algorithm=algorithm), algorithm.upper()
        yield case(
            f"{label}, non-negative, among peaks", curves, PEAKS, s, positive=True
        )
        yield case(f"{label}, max_error", X, atoms, None, max_error=max_error)
        yield case(f"{label}, 64 rows", X[:64], atoms, s)
        yield case(
            f"{label}, AverageSparsity", few, atoms, s, make_constraint=AverageSparsity
        )
        yield case(f"{label}, masked", few, atoms, s, allow_missing=True)
        yield case(f"{label}, caps", few, atoms, s, make_constraint=caps)
        for kept, memory in ("no", jobs.NO_MEMORY), ("half the", half):
            name = f"{label}, {kept} Gram matrix, (128, 2048, {s})"
            yield case(name, *large, s, working_memory=memory)
    yield _coding("ormp_swap", few, atoms, s, algorithm="ormp_swap")
    for k in 5, 30:
        spectra = materials(0, k).candidates[:k]
        mixtures = mix(spectra, len(X), 3, 0.001, rng)
        yield _coding(
            f"sum_to_one among {k} spectra", mixtures, spectra, k, sum_to_one=True
        )
    for dtype in "float32", "float64":
        typed = X.astype(dtype), atoms.astype(dtype)
        yield _coding(
            f"The lasso, {dtype}", *typed, None, algorithm="lasso_cd", alpha=0.1
        )


def _fits(run: Run) -> Iterator[Case]:
    X, candidates, held_out = standard(run.size(4000, 1500))

    def case(name: str, n_rows: int, k: int, s: int, **options: Any) -> Case:
        rows, k = X[: _rows(run, n_rows)], run.size(k, 8)
        job = partial(jobs.fitting, rows, k, s, **options)
        name = f"{name}, T = {len(rows):,}, k = {k}, s = {s}"
        return Case(name, job, partial(error, held_out, s=s))

    for method in "replacement_omp", "replacement_greedy", "sds_ma":
        yield case(
            f"Fit by {method}", 1500, 64, 8, candidates=candidates, method=method
        )
    yield case("Fit by sds_omp", 100, 20, 5, candidates=bases(), method="sds_omp")
    yield case("Fit with exchange", 500, 24, 4, candidates=candidates, exchange=True)
    # Where a default fit stops turns on near-ties, so both sides take the same steps.
    passes = {"max_iter": 12, "tol": 0, "max_no_improvement": None}
    yield case("Fit with 12 passes of refinement", 4000, 128, 8, **passes)


def _ricker(d: int) -> Array:
    """Give unit Ricker wavelets of four widths, at each position."""
    offsets = np.arange(d) - np.arange(d)[:, None]
    squares = np.vstack([(offsets / width) ** 2 for width in (2, 4, 6, 8)])
    atoms = (1 - squares) * np.exp(-squares / 2)
    return atoms / np.linalg.norm(atoms, axis=1, keepdims=True)


def _subnormals(run: Run) -> Report:
    """Time atoms whose tails fade to subnormal numbers, against those with the tails cut."""
    for label, atoms, s, options in (
        (
            "float32 OMP on Gabor atoms",
            gabor(256).astype(np.float32),
            8,
            {"algorithm": "omp"},
        ),
        (
            "the lasso on Ricker atoms",
            _ricker(256),
            None,
            {"algorithm": "lasso_cd", "alpha": 0.02},
        ),
    ):
        name = f"Subnormal tails over none: {label}"
        if not _wanted(run, name):
            continue
        X = mix(atoms, _rows(run, 4000), 4, 0.005, np.random.default_rng(0))
        zeroed = np.where(np.abs(atoms) < np.finfo(atoms.dtype).eps, 0, atoms)
        cases = [
            _coding(kind, X.astype(A.dtype), A, s, **options)
            for kind, A in (("As they are", atoms), ("tiny entries zeroed", zeroed))
        ]
        timings = run.race(*(case.job() for case in cases), budget=1)
        detail = "; ".join(
            beside_error(case.name, timed.seconds, case.error(timed.result))
            for case, timed in zip(cases, timings, strict=True)
        )
        ratio = timings[0].seconds / timings[1].seconds
        yield Row(name, ratio, "x", ("<=", NO_SLOWER), detail)


def _one_row(run: Run) -> Report:
    """Compare the options that could form a whole Gram matrix with plain ORMP."""
    k = run.size(12_000, 300)
    names = {option: f"One row, k = {k:,}, {option}" for option in ONE_ROW_OPTIONS}
    names = {option: name for option, name in names.items() if _wanted(run, name)}
    if not names:
        return
    yield (
        "One row is Gaussian and float64, with d = 128 and s = 8. Its time is over that of "
        "plain ORMP in release 0.2. Memory is the rise in the resident peak of a new process."
    )
    plain = _single(k, {})
    for option, name in names.items():
        case = _single(k, ONE_ROW_OPTIONS[option])
        with in_release(plain.job) as released:
            ours, base = run.race(case.job(), released, turns=3, budget=1)
        detail = f"{beside_error('In', ours.seconds, case.error(ours.result))}; "
        detail += beside_error("plain", base.seconds, plain.error(base.result))
        yield Row(
            f"{name}: time", ours.seconds / base.seconds, "x", ("<=", NEAR), detail
        )
        memory = in_fresh_process(_added_memory, k, ONE_ROW_OPTIONS[option])
        copies, limit = memory / (8e-6 * 128 * k), ("<=", NEAR * PLAIN_COPIES)
        yield Row(
            f"{name}: memory", copies, " copies of the atoms", limit, f"{memory:.0f} MB"
        )


def _single(k: int, options: dict[str, Any]) -> Case:
    return _coding("One row", *_gaussian(1, 128, k), N_NONZERO_COEFS, **options)


def _added_memory(k: int, options: dict[str, Any]) -> float:
    _single(2 * N_NONZERO_COEFS, options).job()()  # Loads the code.
    call = _single(k, options).job()
    before = reset_peak_memory()
    call()
    return peak_memory() - before
