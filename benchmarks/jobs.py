"""Calls that run alike in this tree and in release 0.2.

Each function gives a call that does only the work. The release's worker imports this module,
so it uses only that release's public names, and takes no instance of dictsel's classes.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from machine import N_THREADS
from numpy.typing import NDArray
from sklearn import config_context

from dictsel import SparseDictionarySelection, sparse_encode

NO_MEMORY = 1e-6  # A ``working_memory`` without room for one Gram row.


def coding(
    X: NDArray[np.floating],
    atoms: NDArray[np.floating],
    s: int | None,
    *,
    make_constraint: Callable[[], Any] | None = None,
    working_memory: float | None = None,
    **parameters: Any,
) -> Callable[[], Any]:
    """Code by ORMP on two threads, unless told otherwise, and return CSR codes."""
    options = {"algorithm": "ormp", "sparse_output": True, "n_jobs": N_THREADS}
    if make_constraint is not None:
        options["constraint"] = make_constraint()
    call = partial(sparse_encode, X, atoms, n_nonzero_coefs=s, **options | parameters)

    def within_memory() -> Any:
        with config_context(working_memory=working_memory):
            return call()

    return call if working_memory is None else within_memory


def fitting(
    X: NDArray[np.floating], k: int, s: int, **parameters: Any
) -> Callable[[], Any]:
    """Fit with a seed on two threads, and return the atoms."""
    options = {
        "n_nonzero_coefs": s,
        "n_jobs": N_THREADS,
        "random_state": 0,
    } | parameters
    return lambda: SparseDictionarySelection(k, **options).fit(X).components_
