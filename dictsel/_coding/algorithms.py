"""The one table that knows the names of the coding algorithms."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._problem import Problem, sparsity_level
from .borrowed import Borrowed
from .encoder import Algorithm, Coding
from .lasso import LASSO_CD, LASSO_LARS
from .pursuit import OMP, ORMP, ORMP_SCREENED, ORMP_SWAP

# scikit-learn's own algorithms, which alone can code from a Gram matrix that is not the atoms'.
BORROWED = {
    algorithm.name: algorithm
    for algorithm in (
        Borrowed("omp", takes_signs=False),
        Borrowed("threshold", takes_alpha=True, needs_gram=False),
        Borrowed("lars", takes_signs=False),
        Borrowed("lasso_lars", takes_alpha=True),
        Borrowed("lasso_cd", takes_alpha=True, takes_init=True),
    )
}
ALGORITHMS: dict[str, Algorithm] = {
    algorithm.name: algorithm
    for algorithm in (
        OMP,
        ORMP,
        ORMP_SCREENED,
        ORMP_SWAP,
        BORROWED["threshold"],
        BORROWED["lars"],
        LASSO_LARS,
        LASSO_CD,
    )
}


def coding_of(
    name: str,
    problem: Problem,
    shape: tuple[int, ...],
    *,
    n_nonzero_coefs: int | None,
    max_error: float | None,
    atom_ids: NDArray[np.intp] | None = None,
    **options: Any,
) -> Coding:
    """Read a user's wishes for atoms of this shape, and refuse those that clash.

    `problem` has the sparsity level that holds if `n_nonzero_coefs` is None. An error bound
    lifts that level, unless it is a budget.
    """
    algorithm = ALGORITHMS[name]
    algorithm.check(problem, max_error)
    options["n_nonzero_coefs"] = n_nonzero_coefs or problem.n_nonzero
    bounded = max_error is not None and algorithm.pursuit is algorithm
    if problem.ridge:  # A code may then have more atoms than features.
        shape = shape[0], sum(shape)
    if n_nonzero_coefs is not None:
        problem = replace(
            problem,
            n_nonzero=sparsity_level(
                shape, n_nonzero_coefs, fractions=problem.fractions
            ),
        )
    elif bounded and problem.coupling.independent:
        problem = replace(
            problem,
            n_nonzero=sparsity_level(shape, shape[0], fractions=problem.fractions),
        )
    return Coding(problem, algorithm, max_error, atom_ids=atom_ids, options=options)
