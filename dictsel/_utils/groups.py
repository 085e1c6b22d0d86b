"""Turns the labels of groups, and their caps, into the numbers that the kernels read."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray


def number_groups(groups: Any, caps: Any) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Give each candidate's group as a number, and the cap of each number.

    Integers are their own numbers. Strings are numbered in sorted order.
    """
    numbers = np.asarray(groups)
    # NumPy would turn a list of strings and NaN into strings, so ask the list itself.
    strings = numbers.ndim == 1 and numbers.dtype.kind in "UOT"
    if strings and all(isinstance(label, str) for label in groups):
        names, numbers = np.unique(numbers.astype(object), return_inverse=True)
        labels = dict(enumerate(map(str, names)))
        # A pandas Series of caps, with the labels as its index, is no Mapping.
        caps = dict(caps) if hasattr(caps, "keys") else caps
    elif numbers.ndim == 1 and numbers.dtype.kind in "iu" and (numbers >= 0).all():
        labels = {number: number for number in np.unique(numbers).tolist()}
    else:
        raise ValueError(
            "groups must hold a string for each candidate, or an integer from 0 for each."
        )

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
