"""One row at a time, as a server or a solver codes it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from contenders import (
    SAME_ERROR,
    THREADS,
    beside_error,
    encode,
    model,
    row_by_row,
    selected_atoms,
    share_left,
    spams_omp,
    standard,
)
from harness import (
    Report,
    Row,
    Run,
    fastest,
    in_fresh_process,
    peak_memory,
    reset_peak_memory,
    with_goal,
)
from machine import N_THREADS
from sklearn.linear_model import orthogonal_mp
from workload import N_NONZERO_COEFS, N_SAMPLES, Array, patches

from dictsel import SparseCoder

CALLS = 20  # Short calls are timed in runs of this many, each on other rows.
NOISE = 0.01  # In each entry of a planted signal: about 0.2% of its energy.
NO_COPY = 20  # Percent of the atoms' size. Even a copy in 8 bits would take 25.


def single_rows(run: Run) -> Report:
    """Time `transform` and a prepared coder on one row or a few, against SPAMS."""
    yield (
        f"ORMP codes patches, as ``spams.omp`` does, and a time is the mean of {CALLS} calls "
        "on different rows. ``transform`` has float32 rows, and a prepared coder float64 "
        "rows and sparse codes. SPAMS gets the faster of one thread and two, and arrays "
        "already in its order. A figure is its time over ours."
    )
    n_samples, s = run.size(N_SAMPLES, 1500), N_NONZERO_COEFS
    train, candidates, _ = (part.astype(np.float32) for part in standard(n_samples))
    fitted = model(candidates=candidates, transform_algorithm="ormp").fit(train)
    atoms = fitted.components_.astype(np.float32)
    rows = np.split(patches(CALLS, seed=1).astype(np.float32), CALLS)
    for name, coder in (
        ("A model", fitted),
        ("SparseCoder", _coder(atoms, s).fit(train)),
    ):
        for kind in "dense", "sparse":
            code = coder.set_params(sparse_output=kind == "sparse").transform
            label = f"{name}'s transform of one row, {kind}, against SPAMS"
            yield from with_goal(_against_spams(run, label, code, rows, atoms, s, 1), 2)

    for k, s in (256, 8), (16, 4):
        atoms = selected_atoms(n_samples)[:k]
        code = _coder(atoms, s).prepare().encode
        for n_rows in 1, 64:
            rows = np.split(patches(CALLS * n_rows, seed=1), CALLS)
            label = f"A prepared coder against SPAMS: T = {n_rows}, k = {k}, s = {s}"
            yield _against_spams(run, label, code, rows, atoms, s, 2)


def one_signal(run: Run) -> Report:
    """Time one long signal among many atoms, against scikit-learn, and weigh its memory."""
    d, k, s = run.size(2000, 100), run.size(20_000, 1000), run.size(100, 10)
    yield (
        f"``sparse_encode`` runs OMP on one float32 signal, with d = {d:,}, k = {k:,} "
        f"Gaussian atoms and s = {s}, set-up included. The planted signal mixes s atoms and "
        "a little noise. The other is all noise, where the next atom is hardest to guess. "
        "``orthogonal_mp`` gets the faster order of the atoms, and like ours leaves them "
        "intact. A speed is its time over ours. Memory is the rise in the resident peak."
    )
    atoms, planted = _sensing(d, k, s, "C")
    layouts = {"C": atoms, "Fortran": np.asfortranarray(atoms)}
    noise = np.random.default_rng(1).standard_normal((1, d), np.float32)
    for kind, x in ("Planted", planted), ("Noise", noise):
        timings = run.race(
            *(encode(x, A, s) for A in layouts.values()),
            *(
                partial(orthogonal_mp, A.T, x[0], n_nonzero_coefs=s)
                for A in layouts.values()
            ),
            turns=3,
        )
        ours, peer = timings[: len(layouts)], fastest(*timings[len(layouts) :])
        least = share_left(x, peer.result @ atoms)
        errors = [share_left(x, timed.result @ atoms) for timed in ours]
        for order, timed, left in zip(layouts, ours, errors, strict=True):
            name = f"{kind}, {order} order, against orthogonal_mp"
            speed = peer.seconds / timed.seconds
            detail = f"{beside_error('dictsel', timed.seconds, left)}; "
            detail += beside_error("scikit-learn", peer.seconds, least)
            yield from with_goal(Row(name, speed, "x", (">=", 3), detail), 8)
        name = f"{kind}: error over orthogonal_mp's"
        yield Row(name, max(errors) / least, "x", ("<=", SAME_ERROR))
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


def _coder(atoms: Array, s: int) -> SparseCoder:
    return SparseCoder(
        atoms,
        transform_algorithm="ormp",
        transform_n_nonzero_coefs=s,
        sparse_output=True,
        n_jobs=N_THREADS,
    )


def _against_spams(
    run: Run,
    name: str,
    code: Callable[[Array], Any],
    parts: Sequence[Array],
    atoms: Array,
    s: int,
    target: float,
) -> Row:
    ours, *theirs = run.race(
        row_by_row([partial(code, X) for X in parts]),
        *(row_by_row([spams_omp(X, atoms, s, n) for X in parts]) for n in THREADS),
        turns=3,
    )
    spams, X = fastest(*theirs), np.vstack(parts)
    left = share_left(X, np.vstack([codes @ atoms for codes in ours.result]))
    least = share_left(X, np.vstack([codes.T @ atoms for codes in spams.result]))
    detail = f"{beside_error('dictsel', ours.seconds / len(parts), left)}; "
    detail += beside_error("SPAMS", spams.seconds / len(parts), least)
    return Row(name, spams.seconds / ours.seconds, "x", (">=", target), detail)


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
