"""A `transform` that costs little on a few rows, where the codes are plain ones.

Only the reading of the parameters is remembered, by their values. The atoms are read where
they are, on each call, so any edit of them counts.
"""

from __future__ import annotations

from functools import lru_cache
from operator import attrgetter
from typing import Any

from .._coding.algorithms import coding_of
from .._coding.direct import Direct
from .._couplings.rows import Free
from .._problem import Problem, sparsity_level
from .._utils.arrays import is_float_matrix
from .columns import as_columns
from .parameters import check_parameters

KNOWN_SETTINGS = 64  # A server has only a few.

_NAMES = (
    "transform_n_nonzero_coefs",
    "transform_max_error",
    "transform_alpha",
    "transform_max_iter",
    "positive_code",
    "allow_missing",
    "sum_to_one",
    "ridge",
    "sparse_output",
    "split_sign",
    "n_jobs",
)
_values = attrgetter(*_NAMES)


def transform_directly(model: Any, X: Any, atoms: Any, n_nonzero: Any = None) -> Any:
    """Give a model's codes under the squared error, or None if X must take the usual way.

    `n_nonzero` is the sparsity level to fall back on.
    """
    state = vars(model)
    if not is_float_matrix(atoms) or model.constraint is not None:
        return None
    width = atoms.shape[1]
    if "feature_names_in_" in state or state.get("n_features_in_", width) != width:
        return None
    try:
        direct = _direct(atoms.shape, model._algorithm(), n_nonzero, *_values(model))
    except TypeError:  # A value cannot be hashed, or is not allowed.
        return None
    codes = direct.encode(X, atoms) if direct and direct.takes(X) else None
    return None if codes is None else as_columns(codes, model.split_sign)


@lru_cache(KNOWN_SETTINGS, typed=True)
def _direct(
    shape: tuple[int, ...], algorithm: str, n_nonzero: Any, *values: Any
) -> Direct | None:
    given = dict(zip(_NAMES, values, strict=True))
    check_parameters(
        given | {"n_nonzero_coefs": n_nonzero, "transform_algorithm": algorithm}
    )
    extras = given["allow_missing"], given["sum_to_one"], given["ridge"]
    if algorithm == "auto" or any(extras):
        return None
    problem = Problem(
        sparsity_level(shape, n_nonzero), Free(), positive=given["positive_code"]
    )
    coding = coding_of(
        algorithm,
        problem,
        shape,
        n_nonzero_coefs=given["transform_n_nonzero_coefs"],
        max_error=given["transform_max_error"],
    )
    if not coding.algorithm.is_direct(coding.problem):
        return None
    return Direct(coding, shape, given["sparse_output"], given["n_jobs"])
