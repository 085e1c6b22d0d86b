"""A user's ``gram`` and ``cov``, which may state another problem than the atoms do."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._samples import Samples
from .._utils.arrays import check_shape
from .._utils.atoms import unit_rows
from .._utils.rows import any_complex, row_norms, slabs, take
from .algorithms import BORROWED
from .encoder import Coding

# Products that differ by this share of their factors' norms state another problem. It is
# well above the rounding of products that were taken in float32.
MISMATCH = 1e-5


def with_products(
    coding: Coding, atoms: NDArray[np.floating], samples: Samples, gram: Any, cov: Any
) -> Coding:
    """Give the coding that honours `gram` and `cov`, or refuse what rules that out.

    The kernels work from the atoms. So products that the atoms do not give, such as a Gram
    matrix with a ridge, go to scikit-learn.
    """
    if gram is None and cov is None:
        return coding
    if any_complex(atoms, samples):
        raise ValueError(
            "gram and cov do not go with complex data. Leave them as None, or use "
            "orthogonal_mp_gram."
        )
    k, n_rows = len(atoms), samples.shape[0]
    gram = check_shape(gram, "gram", (k, k), "(n_components, n_components)")
    cov = check_shape(cov, "cov", (k, n_rows), "(n_components, n_samples)")
    extent = samples.extent()
    extent.check(coding.problem, any_size=True)
    coding = replace(coding, options={**coding.options, "gram": gram, "cov": cov})
    foreign = [
        name
        for name, given, rows in (("gram", gram, atoms), ("cov", cov, samples.X))
        if given is not None and not _is_product(given, atoms, rows)
    ]
    if not foreign:
        return coding
    coding = coding.posing(missing=extent.missing)
    if clash := _beyond_scikit_learn(coding):
        names = " and ".join(foreign)
        raise ValueError(
            f"The atoms do not give this {names}. Only scikit-learn codes from such "
            f"products, and that does not go with {' and '.join(clash)}. Leave {names} "
            "as None, to code on the atoms."
        )
    return replace(coding, algorithm=BORROWED[coding.algorithm.name])


def _beyond_scikit_learn(coding: Coding) -> list[str]:
    """Name what scikit-learn's algorithm of the same name lacks."""
    problem, algorithm = coding.problem, coding.algorithm
    if algorithm.name not in BORROWED:
        return [f"algorithm={algorithm.name!r}"]
    signed = problem.positive and not problem.fractions
    named = {
        "positive=True": signed and not BORROWED[algorithm.name].takes_signs,
        "max_error": coding.max_error is not None and algorithm.pursuit is algorithm,
    }
    others = replace(problem, positive=False).extras()
    return problem.coupling.names + others + [name for name in named if named[name]]


def _is_product(
    given: NDArray[np.floating], atoms: NDArray[np.floating], rows: Any
) -> bool:
    """Tell whether `given` is ``atoms @ rows.T``, with zero for a missing entry.

    One mixture of the atoms stands for them all, so this costs far less than the product.
    """
    norms = unit_rows(atoms)[1]
    # No weight is small, and no pattern among the atoms cancels.
    draws = np.random.default_rng(0).uniform(-1, 1, len(atoms))
    weights = draws + np.sign(draws)
    probe = weights / np.where(norms > 0, norms, 1)
    mixed, bound = probe @ atoms, MISMATCH * np.linalg.norm(weights)
    for slab in slabs(rows, len(atoms)):
        part = np.nan_to_num(take(rows, slab, np.float64))
        if (abs(probe @ given[:, slab] - part @ mixed) > bound * row_norms(part)).any():
            return False
    return True
