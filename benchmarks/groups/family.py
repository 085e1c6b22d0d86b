"""OMP as a regressor, the elastic net and complex signals, against their peers."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import spams
from contenders import blas_choices, by_row, compare, fit, standard
from harness import Job, Report, Row, Run, Side, Target, duration, fastest
from joblib import parallel_config
from machine import N_THREADS
from sklearn import linear_model
from workload import N_SAMPLES, Array

import dictsel

PATH = {"return_path": True}
# The shape of X, s, the targets, the options or None to cross-validate, and target and goal.
REGRESSIONS = (
    ("One signal, 2,000 x 20,000, s = 100", (2000, 20000), 100, 1, {}, (3, 8)),
    ("One signal, 20,000 x 500, s = 50", (20000, 500), 50, 1, {}, (2, 5)),
    ("1,000 signals, 256 x 1,024, s = 32", (256, 1024), 32, 1000, {}, (25, 50)),
    ("The path, 500 x 4,000, s = 60", (500, 4000), 60, 1, PATH, (3, 10)),
    ("Cross-validation, 500 x 4,000, to s = 60", (500, 4000), 60, 1, None, (3, 10)),
)


def regressors(run: Run) -> Report:
    """Time the four names of OMP beside scikit-learn's."""
    yield "The manual's page on performance has the method."
    warnings.filterwarnings("ignore", "Orthogonal matching pursuit ended")
    worst = 0.0
    for name, shape, s, n_targets, options, (target, goal) in REGRESSIONS:
        rng, s = np.random.default_rng(0), run.size(s, 5)
        X = rng.normal(size=[run.size(n, 50) for n in shape])
        coef = np.zeros((X.shape[1], run.size(n_targets, 1)))
        coef[:s] = rng.normal(size=coef[:s].shape)
        y = X @ rng.permuted(coef, axis=0) + 0.1 * rng.normal(
            size=(len(X), coef.shape[1])
        )
        if options is None:
            call = partial(_cross_validated, X, y[:, 0], s)
            ours = partial(call, dictsel, N_THREADS)
            peers = [partial(call, linear_model, n) for n in (1, N_THREADS)]
        else:
            options = options | {"n_nonzero_coefs": s}
            ours = partial(_threaded, dictsel.orthogonal_mp, X, y, **options)
            choices = [False, True] if n_targets > 1 or len(X) > X.shape[1] else [False]
            peers = [
                partial(linear_model.orthogonal_mp, X, y, precompute=choice, **options)
                for choice in choices
            ]
        timed, *others = run.race(ours, *peers, budget=2)
        theirs = fastest(*others)
        worst = max(worst, abs(timed.result - theirs.result).max())
        sides = {"dictsel": Side(timed.seconds), "scikit-learn": Side(theirs.seconds)}
        yield Job(
            "regression", name, sides, [Target("speed", "scikit-learn", target, goal)]
        )
    yield Row(
        "Largest difference of a coefficient, in 1e-12", worst * 1e12, "", ("<=", 1000)
    )


def elastic_net(run: Run) -> Report:
    """Time the elastic net and the weighted lasso beside SPAMS."""
    yield (
        "A time is that of one float64 patch, on learnt atoms, with alpha = 0.035. The peer is "
        "``spams.lasso`` with ``lambda2``, or ``spams.lassoWeighted`` with weights of 0.5 to 2."
    )
    train, _, X = standard(run.size(N_SAMPLES, 1000))
    atoms, level = fit(train)().astype(np.float64), 0.035
    weights = np.random.default_rng(0).uniform(0.5, 2, (len(X), len(atoms)))
    columns = np.asfortranarray(X.T), np.asfortranarray(atoms.T)
    shared = {"lambda1": level, "numThreads": N_THREADS}
    for name, alpha, ridge, peer in (
        (
            "Elastic net, ridge = 0.01",
            level,
            0.01,
            partial(spams.lasso, *columns, lambda2=0.01, **shared),
        ),
        (
            "Elastic net, ridge = 0.3",
            level,
            0.3,
            partial(spams.lasso, *columns, lambda2=0.3, **shared),
        ),
        (
            "Weighted lasso",
            level * weights,
            0.0,
            partial(spams.lassoWeighted, *columns, weights.T, **shared),
        ),
    ):
        calls = {
            "dictsel": partial(_encode, X, atoms, alpha=alpha, ridge=ridge),
            "SPAMS": blas_choices(peer),
        }
        judge = partial(_objective, X, atoms, alpha, ridge)
        sides = compare(run, calls, judge, lambda codes: len(X), turns=3, budget=1.5)
        targets = (
            Target("speed", "SPAMS", 3, goal=6),
            Target("error", "SPAMS", 1.000001),
        )
        yield Job("coding", f"{name}, float64", sides, targets, "objective")


def complex_signals(run: Run) -> Report:
    """Time complex OMP beside real OMP, and find directions of arrival."""
    yield (
        "Rows and atoms are Gaussian, and codes are sparse. A figure is the time of complex "
        "OMP over that of real OMP, at the same precision. The directions come from one "
        "snapshot of three sources, at least 8 of 128 cells apart, on a line of 32 sensors at "
        "20 dB."
    )
    rng = np.random.default_rng(0)
    for n_rows, d, k, s in (
        (20000, 64, 256, 8),
        (2000, 256, 1024, 32),
        (1, 1000, 10000, 20),
    ):
        parts = [rng.normal(size=(2, run.size(n, min(n, 70)), d)) for n in (n_rows, k)]
        for real, whole in (np.float64, np.complex128), (np.float32, np.complex64):
            encode = partial(_encode, algorithm="omp", n_nonzero_coefs=s)
            plain, paired = run.race(
                partial(encode, *(each[0].astype(real) for each in parts)),
                partial(
                    encode, *((each[0] + 1j * each[1]).astype(whole) for each in parts)
                ),
            )
            yield Row(
                f"T = {n_rows:,}, d = {d:,}, k = {k:,}, s = {s}, {whole.__name__}",
                paired.seconds / plain.seconds,
                "x",
                ("<=", 6),
                f"complex {duration(paired.seconds)}; real {duration(plain.seconds)}",
                goal=4,
            )

    atoms = dictsel.candidates.fourier(32, 128, analytic=True)
    n_trials = run.size(2000, 20)
    gaps = np.sort(rng.integers(128 - 24, size=(n_trials, 3))) + [0, 8, 16]
    cells = np.sort((gaps + rng.integers(128, size=(n_trials, 1))) % 128)
    X = np.einsum(
        "ts,tsd->td", np.exp(2j * np.pi * rng.random(cells.shape)), atoms[cells]
    )
    X += np.sqrt(0.01 * 3 / 32 / 2) * (
        rng.normal(size=X.shape) + 1j * rng.normal(size=X.shape)
    )
    found = _encode(X, atoms, algorithm="omp", n_nonzero_coefs=3).indices.reshape(-1, 3)
    ours, theirs = (
        100 * (np.sort(each) == cells).all(axis=1).mean()
        for each in (found, [_textbook(x, atoms, 3) for x in X])
    )
    detail = f"dictsel {ours:.1f}% of {n_trials:,} trials; NumPy {theirs:.1f}%"
    yield Row(
        "All three cells right, over NumPy's rate",
        ours / theirs,
        "x",
        (">=", 1),
        detail,
    )


def _threaded(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    with parallel_config(n_jobs=N_THREADS):
        return function(*arguments, **options)


def _cross_validated(X: Array, y: Array, s: int, module: Any, n_jobs: int) -> Array:
    return module.OrthogonalMatchingPursuitCV(max_iter=s, n_jobs=n_jobs).fit(X, y).coef_


def _encode(X: Array, atoms: Array, **options: Any) -> Any:
    return dictsel.sparse_encode(
        X, atoms, sparse_output=True, n_jobs=N_THREADS, **options
    )


def _objective(X: Array, atoms: Array, alpha: Any, ridge: float, codes: Any) -> float:
    codes = by_row(codes).toarray()
    squares = np.sum((X - codes @ atoms) ** 2) + ridge * np.sum(codes**2)
    return float(squares / 2 + np.sum(alpha * abs(codes))) / len(X)


def _textbook(x: Array, atoms: Array, s: int) -> list[int]:
    support, residual = [], x
    for _ in range(s):
        support.append(int(abs(atoms.conj() @ residual).argmax()))
        residual = (
            x - np.linalg.lstsq(atoms[support].T, x, rcond=None)[0] @ atoms[support]
        )
    return support
