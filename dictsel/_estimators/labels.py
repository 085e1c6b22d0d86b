"""The row labels of data frames of candidates, and ``keep``, which may use them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._utils.checks import FLAG, at_least


def labels_of(candidates: Any) -> NDArray[Any] | None:
    """Give the index of a data frame, if it is one and has one."""
    framed = hasattr(candidates, "columns") and hasattr(candidates, "index")
    return np.array(candidates.index) if framed else None


def read_keep(
    keep: Any, labels: NDArray[Any] | None, n_components: int
) -> tuple[int, ...]:
    """Turn ``keep`` into positions among the candidates."""
    if keep is None:
        return ()
    entries = list(keep) if np.iterable(keep) and not isinstance(keep, str) else [keep]
    if entries and all(map(FLAG.test, entries)):
        positions = np.flatnonzero(entries).tolist()
    else:
        positions = [_position(entry, labels) for entry in entries]
    if len(set(positions)) < len(positions) or len(positions) > n_components:
        raise ValueError(
            f"keep must name at most n_components={n_components} candidates, each once, "
            f"got {keep!r}."
        )
    return tuple(positions)


def _position(entry: Any, labels: NDArray[Any] | None) -> int:
    listed = [] if labels is None else labels.tolist()
    readings = {i for i, label in enumerate(listed) if label == entry}
    if at_least(0).test(entry) and (not readings or entry < len(listed)):
        readings.add(int(entry))
    if not readings:
        raise ValueError(
            f"keep holds {entry!r}, which is neither an index from 0 nor a label in the "
            "index of a data frame of candidates."
        )
    if len(readings) > 1:
        raise ValueError(
            f"keep holds {entry!r}, which as a label or an index could mean any of the "
            f"candidates {sorted(readings)}. Give a mask, with a bool for each candidate."
        )
    return readings.pop()
