"""The calls that are timed, ours and the peers', and the error that judges them all.

Each function prepares its arguments, such as the column-major arrays that SPAMS
needs, and gives a call that does only the work.
"""

import itertools
import warnings
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import numpy as np
import spams
from harness import PASS, PRODUCT, Elsewhere, Run, Side, duration, fastest, once
from machine import N_THREADS
from sklearn.decomposition import MiniBatchDictionaryLearning
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import ThreadpoolController
from workload import N_COMPONENTS, N_NONZERO_COEFS, Array, patches, standard_candidates

from dictsel import PreparedCoder, SparseCoder, SparseDictionarySelection, sparse_encode

Call = Callable[[], Any]

BLAS = ThreadpoolController().select(user_api="blas")
TUNED_PENALTY = 0.1  # the best lasso penalty on the standard patches, for both peers
SAME_ERROR = 1.001  # a ratio of errors that rounding and near-ties stay within
BATCH_SIZE = 256  # Of a stream. It is scikit-learn's default.

# scikit-learn warns of each flat patch, and of each lasso that it cuts short.
warnings.filterwarnings("ignore", "Orthogonal matching pursuit ended prematurely")
warnings.filterwarnings("ignore", category=ConvergenceWarning, module="sklearn")


@cache
def standard(n_samples: int) -> tuple[Array, Array, Array]:
    """Give the standard training patches, candidates and held-out patches."""
    X = patches(n_samples)
    return X, standard_candidates(X), patches(n_samples, seed=1)


def share_left(X: Array, rebuilt: Array) -> float:
    """Give the share of the energy of X that a reconstruction misses."""
    return float(np.sum((X - rebuilt) ** 2) / np.sum(X**2))


def beside_error(name: str, seconds: float, left: float, per: str = "") -> str:
    """Write a time beside its error."""
    return f"{name} {duration(seconds)}{per}, error {left:#.4g}"


def compare(
    run: Run,
    calls: Mapping[str, Call | Elsewhere | list[Call]],
    judge: Callable[[Any], float],
    count: Callable[[Any], int] = lambda result: 1,
    **options: Any,
) -> dict[str, Side]:
    """Race the sides of a job, and judge what they return.

    A side that has a list of calls keeps its quickest. Its time is divided by the `count` of
    its result, such as the rows that it coded.
    """
    lists = {who: own if isinstance(own, list) else [own] for who, own in calls.items()}
    timings = iter(
        run.race(*(call for own in lists.values() for call in own), **options)
    )
    best = {who: fastest(*(next(timings) for _ in own)) for who, own in lists.items()}
    return {
        who: Side(
            seconds / count(result), None if who in (PRODUCT, PASS) else judge(result)
        )
        for who, (seconds, result) in best.items()
    }


def by_row(codes: Any) -> Any:
    """Turn the codes of SPAMS, which are CSC with one in each column. Others are left alone."""
    return codes.T if getattr(codes, "format", "") == "csc" else codes


def left_by(X: Array, atoms: Array, codes: Any) -> float:
    """Give the share of the energy of X that the first of some codes miss, in float64."""
    return share_left(
        X.astype(np.float64), by_row(codes)[: len(X)] @ atoms.astype(np.float64)
    )


def objective(X: Array, atoms: Array, alpha: float, codes: Any) -> float:
    """Give the lasso's objective for the first of some codes, as a mean over the rows of X."""
    codes = by_row(codes)[: len(X)].astype(np.float64)
    squares = np.sum((X - codes @ atoms.astype(np.float64)) ** 2)
    return float(squares / 2 + alpha * abs(codes).sum()) / len(X)


def row_by_row(calls: list[Call]) -> Call:
    """Make the calls in turn, one for each row, so that no row's luck decides."""
    return lambda: [call() for call in calls]


def error(X: Array, atoms: Array, s: int = N_NONZERO_COEFS) -> float:
    """Give the share of energy that OMP codes leave, whoever made the atoms."""
    X, atoms = X.astype(np.float64), atoms.astype(np.float64)
    return share_left(X, encode(X, atoms, s)() @ atoms)


def product(X: Array, candidates: Array) -> Call:
    """Multiply the samples by the candidates, into a ready array."""
    return partial(np.matmul, X, candidates.T, out=X @ candidates.T)


# Ever more work for a fit. A large ``tol`` ends it within its first pass.
EFFORTS: list[dict[str, float]] = [
    *({"max_iter": 1, "tol": tol} for tol in (0.9, 0.7, 0.5, 0.3, 0.1)),
    *({"max_iter": n} for n in (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)),
]


def model(
    k: int = N_COMPONENTS, s: int = N_NONZERO_COEFS, **parameters: Any
) -> SparseDictionarySelection:
    """Make our estimator, seeded and with two threads unless told otherwise."""
    defaults = {"n_jobs": N_THREADS, "random_state": 0}
    return SparseDictionarySelection(k, n_nonzero_coefs=s, **defaults | parameters)


def fit(X: Array, *sizes: int, **parameters: Any) -> Call:
    """Fit our estimator, and return its atoms."""
    return lambda: model(*sizes, **parameters).fit(X).components_


def one_pass(make: Call, X: Array, size: int = BATCH_SIZE) -> Call:
    """Stream the rows to a new learner, and return its atoms."""

    def call() -> Array:
        learner = make()
        for start in range(0, len(X), size):
            learner.partial_fit(X[start : start + size])
        return learner.components_

    return call


@cache
def selected_atoms(n_samples: int) -> Array:
    """Give the standard selection's atoms, in the order in which they were chosen."""
    X, candidates, _ = standard(n_samples)
    return fit(X, candidates=candidates)()


def encode(
    X: Array, atoms: Array, s: int | None = N_NONZERO_COEFS, **parameters: Any
) -> Call:
    """Code with dictsel, and return CSR codes."""
    defaults = {"algorithm": "omp", "sparse_output": True, "n_jobs": N_THREADS}
    return partial(sparse_encode, X, atoms, n_nonzero_coefs=s, **defaults | parameters)


def lasso_encode(X: Array, atoms: Array, alpha: float, positive: bool = False) -> Call:
    """Code with dictsel's lasso, and return CSR codes."""
    return encode(X, atoms, None, algorithm="lasso_cd", alpha=alpha, positive=positive)


def prepared(atoms: Array, s: int, algorithm: str, **options: Any) -> PreparedCoder:
    """Prepare a coder that gives CSR codes."""
    return SparseCoder(
        atoms,
        transform_algorithm=algorithm,
        transform_n_nonzero_coefs=s,
        sparse_output=True,
        n_jobs=N_THREADS,
        **options,
    ).prepare()


def spams_omp(
    X: Array, atoms: Array, s: int = N_NONZERO_COEFS, n_threads: int = N_THREADS
) -> Call:
    """Code with ``spams.omp``, which is ORMP, and return CSC codes by column."""
    columns, D = np.asfortranarray(X.T), np.asfortranarray(atoms.T)
    return partial(
        spams.omp, columns, D, L=s, eps=0.0, lambda1=0.0, numThreads=n_threads
    )


def spams_somp(X: Array, atoms: Array, block_size: int, s: int) -> Call:
    """Code runs of rows with ``spams.somp``, which is ORMP, and return CSC codes."""
    columns, D = np.asfortranarray(X.T), np.asfortranarray(atoms.T)
    starts = np.arange(0, len(X), block_size, dtype=np.int32)
    return partial(spams.somp, columns, D, starts, L=s, eps=0.0, numThreads=N_THREADS)


def blas_choices(call: Call) -> list[Call]:
    """Give a call of SPAMS with one BLAS thread, and with all.

    Its own threads call BLAS, whose threads can get in their way.
    """

    def limited() -> Any:
        with BLAS.limit(limits=1):
            return call()

    return [limited, call]


def spams_fits(X: Array, k: int, **options: Any) -> list[Call]:
    """Learn with ``spams.trainDL`` and return atoms, under each of the `blas_choices`."""
    shared = {"K": k, "numThreads": N_THREADS, "verbose": False}
    train = partial(spams.trainDL, np.asfortranarray(X.T), **shared, **options)
    return blas_choices(lambda: train().T)


def quicker_blas(X: Array, k: int, **options: Any) -> int:
    """Tell which of the `spams_fits` is the quicker, on a twentieth of the batches."""
    probes = spams_fits(X, k, **options | {"iter": max(1, options["iter"] // 20)})
    seconds = [[once(probe).seconds for probe in probes] for _ in range(2)]
    return int(np.min(seconds, axis=0).argmin())


def spams_fit(X: Array, k: int, **options: Any) -> Call:
    """Give the quicker of the `spams_fits`."""
    return spams_fits(X, k, **options)[quicker_blas(X, k, **options)]


def sklearn_options(
    X: Array, atoms: Array, **options: Any
) -> tuple[Array, dict[str, Any]]:
    """Give the rows and options with which scikit-learn's learner takes a step soonest.

    It has the choice of float type, lasso solver and number of jobs, and starts at some atoms.
    """

    def seconds(choice: tuple[str, str, int]) -> float:
        dtype, solver, n_jobs = choice
        learner = MiniBatchDictionaryLearning(
            len(atoms), dict_init=atoms, fit_algorithm=solver, n_jobs=n_jobs, **options
        )
        step = partial(learner.partial_fit, X[:BATCH_SIZE].astype(dtype))
        return min(once(step).seconds for _ in range(2))

    solvers = ["cd"] if options.get("positive_code") else ["cd", "lars"]
    choices = itertools.product(("float32", "float64"), solvers, (1, N_THREADS))
    dtype, solver, n_jobs = min(choices, key=seconds)
    return X.astype(dtype), options | {"fit_algorithm": solver, "n_jobs": n_jobs}
