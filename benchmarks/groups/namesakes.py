"""Whole fits beside scikit-learn's learners, and the L1 fit beside SPAMS too."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import workload
from contenders import (
    TUNED_PENALTY,
    Call,
    compare,
    error,
    fit,
    lasso_encode,
    objective,
    quicker_blas,
    sklearn_options,
    spams_fits,
    standard,
)
from harness import Job, Report, Run, Target
from machine import N_THREADS
from sklearn import decomposition
from workload import N_COMPONENTS, N_SAMPLES, Array

import dictsel

SPAMS_EFFORTS = (3, 10, 30, 100, 300)  # In batches.
SIGN_RULES = {"positive_code": True, "positive_dict": True}
SAME_OBJECTIVE = 1.01

Rows = tuple[Array, Array]  # To train on, and held out.


def namesakes(run: Run) -> Report:
    """Run each library's fit to its end."""
    yield "One seed. The manual's page on performance has the method."
    X, _, held_out = standard(run.size(N_SAMPLES, 1000))
    patches, digits, faces = (X, held_out), workload.digits(), workload.faces()
    pixels = np.random.default_rng(0).permutation(workload.stain_densities())
    stains = pixels[:3000], pixels[3000:6000]
    k = run.size(N_COMPONENTS, 32)

    # After k and s: the best penalty for scikit-learn, and its most passes.
    yield _default(
        run, "20,000 patches", patches, k, 8, TUNED_PENALTY, 3, "Learn, by default"
    )
    yield _default(run, "100 patches", (X[:100], held_out), 16, 3, TUNED_PENALTY, 1000)
    yield _default(run, "Digits", digits, 64, 4, 0.5, 30)
    yield _default(run, "Faces", faces, 32, 4, 0.03, 1000)

    headline = "Learn under an L1 penalty (objective)"
    yield _minibatch(
        run, "20,000 patches", patches, k, 3, headline, alpha=TUNED_PENALTY
    )
    yield _minibatch(run, "Digits", digits, 64, 30, alpha=0.5)
    yield _minibatch(run, "Faces", faces, 32, 1000, alpha=0.1)
    yield _minibatch(run, "Stained tissue", stains, 2, 1000, alpha=0.1, **SIGN_RULES)
    yield _full_batch(run, "600 patches", X[: run.size(600, 60)], 100, 0.1)
    yield _full_batch(run, "Faces", faces[0], 32, 0.1)


def _default(
    run: Run,
    name: str,
    rows: Rows,
    k: int,
    s: int,
    alpha: float,
    n_passes: int,
    headline: str = "",
) -> Job:
    X = rows[0].astype(np.float32)
    ours = fit(X, k, s)
    kind, n_passes = decomposition.MiniBatchDictionaryLearning, run.size(n_passes, 1)
    peer = _sklearn(kind, X, ours(), n_passes, alpha=alpha)
    calls = {"dictsel": ours, "scikit-learn": peer}
    sides = compare(run, calls, partial(error, rows[1], s=s), turns=3, budget=1)
    targets = Target("error", "scikit-learn", 1), Target("speed", "scikit-learn", 10)
    return Job(
        "namesakes", f"{name}, k = {k}, s = {s}", sides, targets, headline=headline
    )


def _minibatch(
    run: Run,
    name: str,
    rows: Rows,
    k: int,
    n_passes: int,
    headline: str = "",
    **options: Any,
) -> Job:
    X, alpha, positive = rows[0].astype(np.float32), options["alpha"], len(options) > 1
    model = dictsel.MiniBatchDictionaryLearning(
        k, n_jobs=N_THREADS, random_state=0, **options
    )
    judge, atoms = partial(_least, rows[1], alpha, positive), _atoms(model, X)
    shared = {"mode": 2, "lambda1": alpha, "posAlpha": positive, "posD": positive}
    kind = decomposition.MiniBatchDictionaryLearning
    calls = {
        "dictsel": partial(_atoms, model, X),
        "SPAMS": _matching(run, X, k, judge, judge(atoms), **shared),
        "scikit-learn": _sklearn(kind, X, atoms, run.size(n_passes, 1), **options),
    }
    targets = [
        Target("error", "SPAMS", SAME_OBJECTIVE),
        Target("error", "scikit-learn", SAME_OBJECTIVE),
        Target("speed", "scikit-learn", 30),
    ]
    sides = compare(run, calls, judge, turns=3, budget=1)
    return Job("penalty", f"{name}, k = {k}", sides, targets, "objective", headline)


def _full_batch(run: Run, name: str, X: Array, k: int, alpha: float) -> Job:
    X, n_passes = X.astype(np.float32), run.size(30, 1)
    model = dictsel.DictionaryLearning(
        k, alpha=alpha, max_iter=n_passes, n_jobs=N_THREADS, random_state=0
    )
    peer = _sklearn(
        decomposition.DictionaryLearning, X, _atoms(model, X), n_passes, alpha=alpha
    )
    calls = {"dictsel": partial(_atoms, model, X), "scikit-learn": peer}
    sides = compare(run, calls, partial(_least, X, alpha, False), turns=3, budget=1)
    targets = (
        Target("error", "scikit-learn", SAME_OBJECTIVE),
        Target("speed", "scikit-learn", 30),
    )
    return Job("penalty", f"{name}, k = {k}, full batches", sides, targets, "objective")


def _sklearn(kind: type, X: Array, atoms: Array, n_passes: int, **options: Any) -> Call:
    rows, options = sklearn_options(X, atoms, random_state=0, **options)
    return partial(_atoms, kind(len(atoms), max_iter=n_passes, **options), rows)


def _matching(
    run: Run,
    X: Array,
    k: int,
    judge: Callable[[Array], float],
    goal: float,
    **options: Any,
) -> Call:
    """Give SPAMS, which has no stopping rule, the fewest batches that reach our objective.

    If none does, it gets the number that comes closest.
    """
    tried, choice = [], quicker_blas(X, k, iter=100, **options)
    for n_batches in SPAMS_EFFORTS[: run.size(len(SPAMS_EFFORTS), 1)]:
        call = spams_fits(X, k, iter=n_batches, **options)[choice]
        tried.append((judge(call()), call))
        if tried[-1][0] <= goal:
            break
    return min(tried, key=lambda pair: pair[0])[1]


def _atoms(model: Any, X: Array) -> Array:
    return model.fit(X).components_


def _least(X: Array, alpha: float, positive: bool, atoms: Array) -> float:
    """Give the objective of the optimal codes."""
    X, atoms = X.astype(np.float64), atoms.astype(np.float64)
    return objective(X, atoms, alpha, lasso_encode(X, atoms, alpha, positive)())
