"""Turns the labels of groups, and their caps, into the numbers that the kernels read."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray


def read_groups(groups: Any) -> tuple[NDArray[np.integer], dict[int, Any], bool]:
    """Give each candidate's group as a number, each number's label, and if those are strings.

    Integers are their own numbers. Strings are numbered in sorted order.
    """
    numbers = np.asarray(groups)
    # NumPy would turn a list of strings and NaN into strings, so ask the list itself.
    strings = numbers.ndim == 1 and numbers.dtype.kind in "UOT"
    if strings and all(isinstance(label, str) for label in groups):
        names, numbers = np.unique(numbers.astype(object), return_inverse=True)
        return numbers, dict(enumerate(map(str, names))), True
    if numbers.ndim == 1 and numbers.dtype.kind in "iu" and (numbers >= 0).all():
        return numbers, {each: each for each in np.unique(numbers).tolist()}, False
    raise ValueError(
        "groups must hold a string for each candidate, or an integer from 0 for each."
    )


def number_groups(groups: Any, caps: Any) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Give each candidate's group as a number, and the cap of each number."""
    numbers, labels, strings = read_groups(groups)
    if strings and hasattr(caps, "keys"):
        # A pandas Series, with the labels as its index, is no Mapping.
        caps = dict(caps)
    n_groups = int(numbers.max(initial=0)) + 1
    if isinstance(caps, Mapping):
        if lacking := [label for label in labels.values() if label not in caps]:
            raise ValueError(f"caps has no entry for the groups {lacking}.")
        limits = np.array(
            [caps[labels[i]] if i in labels else 1 for i in range(n_groups)]
        )
    else:
        limits = np.full(n_groups, caps) if np.ndim(caps) == 0 else np.asarray(caps)
    # Integers may leave groups empty. With strings, a spare cap would shift the others.
    if (
        limits.ndim != 1
        or limits.dtype.kind not in "iu"
        or (len(limits) != n_groups if strings else len(limits) < n_groups)
    ):
        raise ValueError(
            f"caps must be an integer, or hold one for each of the {n_groups} groups, by "
            f"label or in sorted order, got {caps!r}."
        )
    if (limits < 1).any():
        raise ValueError(
            "caps must be at least 1. To ban a group, leave its candidates out."
        )
    return numbers.astype(np.intp), limits.astype(np.intp)
