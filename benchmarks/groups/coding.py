"""Sparse coding against SPAMS and scikit-learn."""

from functools import partial

import numpy as np
from contenders import beside_error, encode, selected_atoms, share_left, spams_omp
from harness import Report, Row, Run
from machine import N_THREADS
from sklearn.decomposition import sparse_encode
from workload import N_NONZERO_COEFS, N_SAMPLES, Array, patches


def coding(run: Run) -> Report:
    """Time "omp" on patches, and both it and "ormp" at larger sizes."""
    yield (
        "100,000 patches are coded into sparse matrices. A figure is the peer's time "
        "over ours. ``spams.omp`` is the algorithm that we call "
        "ORMP. scikit-learn, whose codes are dense, is timed on 5,000 of the rows, with "
        "the faster of one job and two. The larger sizes have Gaussian rows and atoms."
    )
    atoms = selected_atoms(run.size(N_SAMPLES, 1500))
    X = patches(run.size(100_000, 4000), seed=1)
    subset = X[: len(X) // 20]
    theirs = partial(
        sparse_encode, subset, atoms, algorithm="omp", n_nonzero_coefs=N_NONZERO_COEFS
    )
    omp, spams, *by_jobs = run.race(
        encode(X, atoms),
        spams_omp(X, atoms),
        *(partial(theirs, n_jobs=n_jobs) for n_jobs in (1, N_THREADS)),
    )
    sklearn = min(by_jobs, key=lambda timed: timed.seconds)
    of_omp = _per_row("OMP", omp.seconds, X, omp.result @ atoms)
    of_spams = _per_row("SPAMS", spams.seconds, X, spams.result.T @ atoms)
    of_sklearn = _per_row(
        "scikit-learn", sklearn.seconds, subset, sklearn.result @ atoms
    )

    speed = spams.seconds / omp.seconds
    yield Row("OMP against SPAMS", speed, "x", (">=", 4), f"{of_omp}; {of_spams}")
    speed = sklearn.seconds / len(subset) / (omp.seconds / len(X))
    detail = f"{of_sklearn} (OMP on those rows: "
    detail += f"{share_left(subset, omp.result[: len(subset)] @ atoms):.4f})"
    yield Row("OMP against scikit-learn", speed, "x", (">=", 100), detail)

    rng = np.random.default_rng(0)
    for T, d, k, s in ((10_000, 256, 1024, 32), (2000, 512, 2048, 64)):
        X, atoms = rng.normal(size=(run.size(T, 100), d)), rng.normal(size=(k, d))
        atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
        *ours, spams = run.race(
            encode(X, atoms, s),
            encode(X, atoms, s, algorithm="ormp"),
            spams_omp(X, atoms, s),
            turns=3,
        )
        of_spams = _per_row("SPAMS", spams.seconds, X, spams.result.T @ atoms)
        for name, timed in zip(("OMP", "ORMP"), ours, strict=True):
            yield Row(
                f"{name} against SPAMS (T = {T:,}, d = {d}, k = {k:,}, s = {s})",
                spams.seconds / timed.seconds,
                "x",
                (">", 1),
                f"{_per_row(name, timed.seconds, X, timed.result @ atoms)}; {of_spams}",
            )


def _per_row(name: str, seconds: float, X: Array, rebuilt: Array) -> str:
    return beside_error(name, seconds / len(X), share_left(X, rebuilt), " a row")
