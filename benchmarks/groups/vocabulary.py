"""Token vectors of a language model, among the rest of its vocabulary."""

from functools import partial
from typing import Any

import numpy as np
from activations import MODEL, token_vectors
from contenders import (
    BLAS,
    THREADS,
    beside_error,
    encode,
    for_threads,
    product,
    row_by_row,
    share_left,
)
from harness import Report, Row, Run, duration, once, with_goal
from machine import N_THREADS
from workload import Array

from dictsel import PreparedCoder, SparseCoder

N_ATOMS, N_ROWS, N_NONZERO = 50_000, 256, 25
N_SINGLE_ROWS = (
    12  # The passes that a row needs vary, so its time is a mean of this many.
)

DATA = (
    f"The atoms are {N_ATOMS:,} input embeddings of ``{MODEL}``, with d = 768, in float32. "
    f"The rows are those of other tokens, and s = {N_NONZERO}. Codes are sparse."
)


def vocabulary(run: Run) -> Report:
    """Time the exact pursuits on one row, in passes."""
    yield (
        f"{DATA} A prepared coder takes one row at a time, and its time is the mean of "
        f"{N_SINGLE_ROWS} rows. A pass is one ``x @ A.T`` for one row, into a ready array."
    )
    atoms, X = token_vectors(run.size(N_ATOMS, 1000), N_SINGLE_ROWS)
    rows = np.split(X, len(X))
    passes = row_by_row([product(x, atoms) for x in X])
    for algorithm in "omp", "ormp":
        for positive in False, True:
            set_up = once(
                partial(_prepared, atoms, algorithm, N_THREADS, positive_code=positive)
            )
            ours, unit = run.race(
                row_by_row([partial(set_up.result.encode, x) for x in rows]),
                passes,
                budget=2,
            )
            left = share_left(X, np.vstack([codes @ atoms for codes in ours.result]))
            name = f"One row, {'non-negative' if positive else 'signed'} {algorithm.upper()}"
            detail = f"{beside_error('A row', ours.seconds / len(X), left)}; a pass "
            detail += f"{duration(unit.seconds / len(X))}; "
            detail += f"prepared in {duration(set_up.seconds)}"
            figure = ours.seconds / unit.seconds
            yield from with_goal(Row(name, figure, " passes", ("<=", 7), detail), 4)


def vocabulary_batch(run: Run) -> Report:
    """Time screened ORMP on many rows, in products."""
    yield (
        f"{DATA} Times include all set-up, but for a prepared coder's. A product is one "
        "``X @ A.T`` into a ready array. Exact OMP, which gives the error to meet, runs once."
    )
    atoms, X = token_vectors(run.size(N_ATOMS, 1000), run.size(N_ROWS, 16))
    exact = once(encode(X, atoms, N_NONZERO))
    least = share_left(X, exact.result @ atoms)
    for n_threads in THREADS:
        with BLAS.limit(limits=n_threads):
            whole, ready, unit = run.race(
                encode(
                    X, atoms, N_NONZERO, algorithm="ormp_screened", n_jobs=n_threads
                ),
                partial(_prepared(atoms, "ormp_screened", n_threads).encode, X),
                product(X, atoms),
                turns=3,
                budget=2,
            )
        left, left_ready = (share_left(X, t.result @ atoms) for t in (whole, ready))
        name, figure = f"{len(X)} rows by screened ORMP", whole.seconds / unit.seconds
        detail = beside_error("In", whole.seconds, left)
        detail += f"; a product {duration(unit.seconds)}"
        yield from for_threads(
            n_threads,
            *with_goal(Row(name, figure, " products", ("<=", 8), detail), 4),
            Row(
                f"{name}, prepared",
                ready.seconds / unit.seconds,
                " products",
                detail=beside_error("In", ready.seconds, left_ready),
            ),
            Row(
                f"{name}: error over OMP's",
                max(left, left_ready) / least,
                "x",
                ("<=", 1.02),
                beside_error("OMP on two threads", exact.seconds, least),
            ),
        )


def _prepared(
    atoms: Array, algorithm: str, n_threads: int, **options: Any
) -> PreparedCoder:
    return SparseCoder(
        atoms,
        transform_algorithm=algorithm,
        transform_n_nonzero_coefs=N_NONZERO,
        sparse_output=True,
        n_jobs=n_threads,
        **options,
    ).prepare()
