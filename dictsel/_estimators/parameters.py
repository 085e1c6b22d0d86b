"""The values that each parameter of the estimators and coders may have."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from .._coding.algorithms import ALGORITHMS
from .._fit.config import LOSSES
from .._selection.methods import METHODS
from .._utils.checks import (
    ARRAY,
    CALLABLE,
    COUNT,
    FLAG,
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    Allowed,
    at_least,
    check,
    instance_of,
    integer,
    number,
    one_of,
)
from ..constraints import Constraint
from ..losses import Loss

ALLOWED = {
    "n_components": COUNT | NONE,
    "n_nonzero_coefs": COUNT | NONE,
    "transform_n_nonzero_coefs": COUNT | NONE,
    "method": one_of(*METHODS),
    "candidates": one_of("auto", "data") | ARRAY | CALLABLE,
    "refine": one_of("auto") | FLAG,
    "smoothness": one_of("auto", "coherence", "decay") | POSITIVE,
    "constraint": NONE | instance_of(Constraint),
    "loss": one_of(*LOSSES) | instance_of(Loss),
    "online_policy": one_of("leader", "hedge"),
    "online_rate": one_of("auto") | POSITIVE,
    "forgetting": number("a number in (0, 1]", lambda v: 0 < v <= 1),
    "penalty": one_of("auto", "l0", "l1"),
    "max_candidates": COUNT | NONE,
    "min_gain": number("a number in [0, 1)", lambda v: 0 <= v < 1),
    "fit_algorithm": one_of("lars", "cd"),
    "batch_size": COUNT,
    "max_no_improvement": at_least(0) | NONE,
    "n_jobs": NONE | integer("a non-zero integer (-1 for all cores)", bool),
    "verbose": FLAG | at_least(0),
    "callback": CALLABLE | NONE,
    "tol": NON_NEGATIVE,
    "ridge": NON_NEGATIVE,
    "random_state": NONE
    | Allowed(
        "an integer in [0, 2**32)",
        lambda v: isinstance(v, Integral) and 0 <= int(v) < 2**32,
    )
    | Allowed(
        "a numpy.random.RandomState", lambda v: isinstance(v, np.random.RandomState)
    ),
    "max_iter": at_least(0) | NONE,
    "transform_max_iter": at_least(0),
    "algorithm": one_of(*ALGORITHMS),
    "transform_algorithm": one_of("auto", *ALGORITHMS),
    "exchange": one_of("auto") | FLAG,
    **dict.fromkeys(["alpha", "transform_alpha"], NON_NEGATIVE | NONE | ARRAY),
    **dict.fromkeys(["max_error", "transform_max_error"], NON_NEGATIVE | NONE),
    **dict.fromkeys(
        ["allow_missing", "sparse_output", "split_sign", "shuffle", "warm_start"]
        + ["normalize_atoms", "sum_to_one", "pickle_rows"]
        + ["positive", "positive_code", "positive_dict"],
        FLAG,
    ),
}


def check_parameters(parameters: Mapping[str, Any]) -> None:
    """Refuse any of these parameters whose value is not allowed."""
    for name, value in parameters.items():
        if name in ALLOWED:
            check(value, name, ALLOWED[name])
