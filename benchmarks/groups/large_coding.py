"""Coding a language model's vectors among thousands of atoms, in products and passes."""

from functools import partial

import numpy as np
from activations import MODEL, activations, token_vectors
from contenders import (
    SAME_ERROR,
    blas_choices,
    by_row,
    compare,
    encode,
    left_by,
    prepared,
    product,
    row_by_row,
    spams_omp,
)
from harness import PASS, PRODUCT, Job, Report, Row, Run, Side, Target, once
from scipy import sparse
from workload import Array

from dictsel.candidates import exemplars

N_SINGLE_ROWS = (
    12  # The passes that a row needs vary, so its time is a mean of this many.
)
RACE = {"turns": 3, "budget": 2}


def large_coding(run: Run) -> Report:
    """Time exact and screened coding of activations."""
    yield (
        "8,000 activations have d = 768 and are float32. Their atoms are 4,096 others, and "
        "s = 32. Codes are sparse. Times include all set-up, but for a prepared coder's."
    )
    train, X = activations(run.size(32_000, 1000), run.size(8000, 100))
    atoms = exemplars(train, run.size(4096, 256), random_state=0).astype(np.float32)
    exact = _in_products(run, "OMP", X, atoms, 32, "omp", (3.5, 2.5))
    screened = _in_products(
        run, "Screened ORMP", X, atoms, 32, "ormp_screened", (2, 1.3)
    )
    yield from (exact, screened, _over_omp(screened, exact.ours, SAME_ERROR))

    calls = {
        "dictsel": encode(X, atoms, 32, algorithm="ormp"),
        "SPAMS": blas_choices(spams_omp(X, atoms, 32)),
    }
    judge = partial(left_by, X, atoms)
    sides = compare(run, calls, judge, lambda codes: by_row(codes).shape[0], **RACE)
    targets = Target("speed", "SPAMS", 1), Target("error", "SPAMS", SAME_ERROR)
    yield Job("coding", "ORMP, activations, k = 4,096, s = 32", sides, targets)


def vocabulary(run: Run) -> Report:
    """Time the exact pursuits on one row, and screened ORMP on many."""
    s = 25
    yield (
        f"The atoms are 50,000 input embeddings of ``{MODEL}``, with d = 768, in float32. The "
        f"rows are those of other tokens, and s = {s}. Codes are sparse. One row's time is the "
        f"mean of {N_SINGLE_ROWS}, by a prepared coder."
    )
    atoms, X = token_vectors(run.size(50_000, 1000), run.size(256, 16))
    few = X[:N_SINGLE_ROWS]
    passes = row_by_row([product(x, atoms) for x in few])
    for algorithm in "omp", "ormp":
        for positive in False, True:
            code = prepared(atoms, s, algorithm, positive_code=positive).encode
            ours = row_by_row([partial(code, x) for x in np.split(few, len(few))])
            sides = compare(
                run,
                {"dictsel": ours, PASS: passes},
                lambda codes: left_by(few, atoms, sparse.vstack(codes)),
                len,
                **RACE,
            )
            name = f"One row, {'non-negative' if positive else 'signed'} {algorithm.upper()}"
            yield Job("", name, sides, [Target("time", PASS, 7, goal=4)])
            del code, ours  # Each coder holds a gibibyte.

    job = _in_products(run, "256 rows, screened", X, atoms, s, "ormp_screened", (8, 4))
    seconds, codes = once(encode(X, atoms, s))
    yield from (job, _over_omp(job, Side(seconds, left_by(X, atoms, codes)), 1.02))


def _in_products(
    run: Run, name: str, X: Array, atoms: Array, s: int, algorithm: str, limits: tuple
) -> Job:
    calls = {
        "dictsel": encode(X, atoms, s, algorithm=algorithm),
        "dictsel, prepared": partial(prepared(atoms, s, algorithm).encode, X),
        PRODUCT: product(X, atoms),
    }
    sides = compare(run, calls, partial(left_by, X, atoms), **RACE)
    return Job("", name, sides, [Target("time", PRODUCT, *limits)])


def _over_omp(job: Job, exact: Side, most: float) -> Row:
    return Row(
        f"{job.name}: error over OMP's", job.ours.error / exact.error, "x", ("<=", most)
    )
