"""One row at a time, as a server or a solver codes it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from contenders import (
    SAME_ERROR,
    by_row,
    compare,
    encode,
    left_by,
    model,
    prepared,
    row_by_row,
    spams_omp,
    standard,
)
from harness import (
    Job,
    Report,
    Row,
    Run,
    Target,
    in_fresh_process,
    peak_memory,
    reset_peak_memory,
)
from machine import N_THREADS
from scipy import sparse
from sklearn.linear_model import orthogonal_mp
from workload import N_NONZERO_COEFS, N_SAMPLES, Array, patches

from dictsel import SparseCoder, sparse_encode

CALLS = 20  # Short calls are timed in runs of this many, each on other rows.
NOISE = 0.01  # In each entry of a planted signal: about 0.2% of its energy.
NO_COPY = 20  # Percent of the atoms' size. Even a copy in 8 bits would take 25.


def single_rows(run: Run) -> Report:
    """Time each way to code one row or a few, against SPAMS."""
    yield (
        f"ORMP codes float32 patches, and a time is the mean of {CALLS} calls on different "
        "rows. Codes are sparse unless they are called dense."
    )
    n_samples, s = run.size(N_SAMPLES, 1500), N_NONZERO_COEFS
    train, candidates, _ = (part.astype(np.float32) for part in standard(n_samples))
    fitted = model(candidates=candidates, transform_algorithm="ormp").fit(train)
    atoms = fitted.components_.astype(np.float32)
    coder = SparseCoder(
        atoms,
        transform_algorithm="ormp",
        transform_n_nonzero_coefs=s,
        sparse_output=True,
        n_jobs=N_THREADS,
    ).fit(train)

    def function(X: Array) -> Any:
        return sparse_encode(
            X, atoms, algorithm="ormp", n_nonzero_coefs=s, sparse_output=True
        )

    job = partial(_against_spams, run, atoms=atoms, s=s)
    yield job("1 row, a model's transform, dense", fitted.transform, 1, (1, 2))
    for n_rows, rows in (1, "1 row"), (64, "64 rows"):
        limits, headline = (
            ((1, 2), "Transform one patch by ORMP") if n_rows == 1 else ((), "")
        )
        yield job(f"{rows}, sparse_encode", function, n_rows, ())
        yield job(
            f"{rows}, transform", coder.transform, n_rows, limits, headline=headline
        )
        yield job(f"{rows}, prepared", coder.prepare().encode, n_rows, (2,))
        code = prepared(atoms[:16], 4, "ormp").encode
        yield job(
            f"{rows}, prepared, k = 16, s = 4",
            code,
            n_rows,
            (2,),
            atoms=atoms[:16],
            s=4,
        )


def one_signal(run: Run) -> Report:
    """Time one long signal among many atoms, against scikit-learn, and weigh its memory."""
    d, k, s = run.size(2000, 100), run.size(20_000, 1000), run.size(100, 10)
    yield (
        f"``sparse_encode`` runs OMP on one float32 signal, with d = {d:,}, k = {k:,} "
        f"Gaussian atoms and s = {s}, set-up included. The planted signal mixes s atoms and "
        "a little noise. The other is all noise, where the next atom is hardest to guess. "
        "``orthogonal_mp`` gets the faster order of the atoms, and like ours leaves them "
        "intact. Memory is the rise in the resident peak."
    )
    atoms, planted = _sensing(d, k, s, "C")
    layouts = {"C": atoms, "Fortran": np.asfortranarray(atoms)}
    noise = np.random.default_rng(1).standard_normal((1, d), np.float32)
    for kind, x in ("Planted", planted), ("Noise", noise):
        solve = partial(orthogonal_mp, y=x[0], n_nonzero_coefs=s)
        calls = {order: encode(x, A, s) for order, A in layouts.items()}
        calls["peer"] = [lambda A=A, f=solve: f(A.T)[None] for A in layouts.values()]
        found = compare(run, calls, partial(left_by, x, atoms), turns=3, budget=1)
        targets = (
            Target("speed", "scikit-learn", 3, 8),
            Target("error", "scikit-learn", SAME_ERROR),
        )
        for order in layouts:
            sides = {"dictsel": found[order], "scikit-learn": found["peer"]}
            yield Job("calls", f"{kind} signal, atoms in {order} order", sides, targets)
    for order in layouts:
        added, size = (
            in_fresh_process(_added_memory, d, k, s, order[0]),
            atoms.nbytes / 1e6,
        )
        yield Row(
            f"{order} order: added memory, of the atoms' size",
            100 * added / size,
            "%",
            ("<=", NO_COPY),
            f"{added:,.1f} MB, for atoms of {size:,.0f} MB",
        )


def _against_spams(
    run: Run,
    name: str,
    code: Callable[[Array], Any],
    n_rows: int,
    limits: tuple[float, ...],
    *,
    atoms: Array,
    s: int,
    headline: str = "",
) -> Job:
    X = patches(CALLS * n_rows, seed=1).astype(np.float32)
    parts = np.split(X, CALLS)
    calls = {
        "dictsel": row_by_row([partial(code, part) for part in parts]),
        "SPAMS": [
            row_by_row([spams_omp(part, atoms, s, n) for part in parts])
            for n in (1, N_THREADS)
        ],
    }

    def judge(codes: list) -> float:
        return left_by(
            X, atoms, sparse.vstack([sparse.csr_matrix(by_row(c)) for c in codes])
        )

    sides = compare(run, calls, judge, len, turns=3)
    return Job(
        "calls", name, sides, [Target("speed", "SPAMS", *limits)], headline=headline
    )


def _sensing(d: int, k: int, s: int, order: str) -> tuple[Array, Array]:
    """Give unit Gaussian atoms and a planted signal, with no second array of that size."""
    rng, atoms = np.random.default_rng(0), np.empty((k, d), np.float32, order)
    rng.standard_normal(dtype=np.float32, out=atoms)
    atoms /= np.sqrt(np.einsum("kd,kd->k", atoms, atoms))[:, None]
    x = rng.standard_normal((1, s)) @ atoms[rng.choice(k, s, replace=False)]
    return atoms, (x + NOISE * rng.standard_normal(d)).astype(np.float32)


def _added_memory(d: int, k: int, s: int, order: str) -> float:
    atoms, x = _sensing(d, k, s, order)
    encode(x, atoms[:2], 1)()  # Loads the code, which is no part of a call's memory.
    before = reset_peak_memory()
    encode(x, atoms, s)()
    return peak_memory() - before
