"""The calls that are timed, ours and the peers', and the error that judges them all.

Each function prepares its arguments, such as the column-major arrays that SPAMS
needs, and gives a call that does only the work.
"""

import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import spams
from harness import Row, Timed, duration, once
from machine import N_THREADS
from sklearn.decomposition import MiniBatchDictionaryLearning
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import ThreadpoolController
from workload import N_COMPONENTS, N_NONZERO_COEFS, Array, patches, standard_candidates

from dictsel import SparseDictionarySelection, sparse_encode

Call = Callable[[], Any]

BLAS = ThreadpoolController().select(user_api="blas")
TUNED_PENALTY = 0.1  # the best lasso penalty on the standard patches, for both peers
SAME_ERROR = 1.001  # a ratio of errors that rounding and near-ties stay within
THREADS = (N_THREADS, 1)  # One too, since a second core is sometimes busy.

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


def for_threads(n_threads: int, *rows: Row) -> Iterator[Row]:
    """Give rows as they are, or for one thread their figures alone, without limits."""
    if n_threads == N_THREADS:
        yield from rows
    else:
        for row in rows:
            if not row.name.endswith(", goal"):
                yield Row(
                    f"{row.name}, one thread", row.figure, row.unit, None, row.detail
                )


def row_by_row(calls: list[Call]) -> Call:
    """Make the calls in turn, one for each row, so that no row's luck decides."""
    return lambda: [call() for call in calls]


def error(X: Array, atoms: Array, s: int = N_NONZERO_COEFS) -> float:
    """Give the share of energy that OMP codes leave, whoever made the atoms."""
    return share_left(X, encode(X, atoms, s)() @ atoms)


def outcome(
    name: str, fitted: Timed, held_out: Array, s: int = N_NONZERO_COEFS
) -> tuple[float, str]:
    """Give the error of a timed call that returned atoms, and a line about it."""
    left = error(held_out, fitted.result, s)
    return left, f"{name} {duration(fitted.seconds)}, error {left:.4f}"


def product(X: Array, candidates: Array) -> Call:
    """Multiply the samples by the candidates, into a ready array."""
    return partial(np.matmul, X, candidates.T, out=X @ candidates.T)


def model(
    k: int = N_COMPONENTS, s: int = N_NONZERO_COEFS, **parameters: Any
) -> SparseDictionarySelection:
    """Make our estimator, seeded and with two threads unless told otherwise."""
    defaults = {"n_jobs": N_THREADS, "random_state": 0}
    return SparseDictionarySelection(k, n_nonzero_coefs=s, **defaults | parameters)


def fit(X: Array, *sizes: int, **parameters: Any) -> Call:
    """Fit our estimator, and return its atoms."""
    return lambda: model(*sizes, **parameters).fit(X).components_


@cache
def selected_atoms(n_samples: int) -> Array:
    """Give the standard selection's atoms, in the order in which they were chosen."""
    X, candidates, _ = standard(n_samples)
    return fit(X, candidates=candidates)()


def encode(X: Array, atoms: Array, s: int = N_NONZERO_COEFS, **parameters: Any) -> Call:
    """Code with dictsel, and return CSR codes."""
    defaults = {"algorithm": "omp", "sparse_output": True, "n_jobs": N_THREADS}
    return partial(sparse_encode, X, atoms, n_nonzero_coefs=s, **defaults | parameters)


def spams_omp(
    X: Array, atoms: Array, s: int = N_NONZERO_COEFS, n_threads: int = N_THREADS
) -> Call:
    """Code with ``spams.omp``, which is ORMP, and return CSC codes by column."""
    columns, D = np.asfortranarray(X.T), np.asfortranarray(atoms.T)
    return partial(
        spams.omp, columns, D, L=s, eps=0.0, lambda1=0.0, numThreads=n_threads
    )


def spams_somp(X: Array, atoms: Array, block_size: int, s: int, n_threads: int) -> Call:
    """Code runs of rows with ``spams.somp``, which is ORMP, and return CSC codes."""
    columns, D = np.asfortranarray(X.T), np.asfortranarray(atoms.T)
    starts = np.arange(0, len(X), block_size, dtype=np.int32)
    return partial(spams.somp, columns, D, starts, L=s, eps=0.0, numThreads=n_threads)


def blas_choices(call: Call) -> list[Call]:
    """Give a call of SPAMS with one BLAS thread, and with all.

    Its own threads call BLAS, whose threads can get in their way.
    """

    def limited() -> Any:
        with BLAS.limit(limits=1):
            return call()

    return [limited, call]


def spams_fit(X: Array, k: int = N_COMPONENTS, **parameters: Any) -> Call:
    """Learn with ``spams.trainDL``, tuned unless told otherwise, and return atoms.

    Its BLAS gets the number of threads that is faster on a twentieth of the batches.
    """
    options = {"mode": 2, "lambda1": TUNED_PENALTY, "iter": 300} | parameters
    columns = np.asfortranarray(X.T)
    train = partial(
        spams.trainDL, columns, K=k, numThreads=N_THREADS, verbose=False, **options
    )
    probes = blas_choices(partial(train, iter=max(2, options["iter"] // 20)))
    seconds = np.min([[once(probe).seconds for probe in probes] for _ in range(2)], 0)
    return blas_choices(lambda: train().T)[np.argmin(seconds)]


def minibatch(
    X: Array, k: int = N_COMPONENTS, alpha: float = TUNED_PENALTY, **parameters: Any
) -> Callable[[], MiniBatchDictionaryLearning]:
    """Make scikit-learn's learner, with the `n_jobs` that is faster on a batch of X."""
    make = partial(MiniBatchDictionaryLearning, k, alpha=alpha, random_state=0)

    def batch_time(n_jobs: int) -> float:
        step = partial(make(n_jobs=n_jobs).partial_fit, X[:256])
        return min(once(step).seconds for _ in range(3))

    return partial(make, n_jobs=min((1, N_THREADS), key=batch_time), **parameters)
