"""The row labels of data frames, and the arguments that may use them."""

from copy import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._couplings import coupling_of
from .._problem import Coupling
from .._utils.checks import FLAG, at_least
from ..constraints import GroupSparsity, MatroidSparsity


def labels_of(candidates: Any) -> NDArray[Any] | None:
    """Give the index of a data frame, if it is one and has one."""
    framed = hasattr(candidates, "columns") and hasattr(candidates, "index")
    return np.array(candidates.index) if framed else None


def pool_labels(
    rows: NDArray[np.intp],
    old_rows: NDArray[np.intp],
    old: NDArray[Any] | None,
    n_seen: int,
    batch: NDArray[Any] | None,
) -> NDArray[Any] | None:
    """Label a renewed pool's sorted `rows`, from the old pool's labels and the batch's."""
    new = rows >= n_seen
    if old is None or not np.isin(rows[~new], old_rows).all():
        return None
    labels = old[np.searchsorted(old_rows, rows[~new])]
    if not new.any():
        return labels
    if batch is None:
        return None
    dtype = old.dtype if old.dtype == batch.dtype else object
    return np.concatenate([labels, batch[rows[new] - n_seen]], dtype=dtype)


def by_label(values: Any, name: str, labels: NDArray[Any] | None) -> Any:
    """Give a Series's values in the order of some labels, and anything else as it is.

    A Series may have further labels. One with the default index, which lacks some of the
    labels, is matched by position.
    """
    if labels is None or not (hasattr(values, "reindex") and np.ndim(values) == 1):
        return values
    return values.iloc[_places(values.index, name, labels)]


def by_labels(
    values: Any, name: str, rows: NDArray[Any] | None, columns: NDArray[Any] | None
) -> Any:
    """Do that for both axes of a data frame. A Series is matched to the `columns`."""
    if not (hasattr(values, "reindex") and np.ndim(values) == 2):
        return by_label(values, name, columns)
    values = values.iloc[_places(values.index, name, rows)]
    return values.iloc[:, _places(values.columns, name, columns)]


def _places(index: Any, name: str, labels: NDArray[Any] | None) -> Any:
    if labels is None or (
        len(index) == len(labels) and (np.asarray(index) == labels).all()
    ):
        return slice(None)
    if index.is_unique and (places := index.get_indexer(labels)).min() >= 0:
        return places
    if np.array_equal(index, np.arange(len(index))):
        return slice(None)
    raise ValueError(
        f"{name} is a Series or a data frame, and is matched by label, but its index repeats "
        f"a label or lacks one. Give it those of the data frame, or pass {name}.to_numpy() "
        "to match by position."
    )


def coupling_by_label(constraint: Any, labels: NDArray[Any] | None) -> Coupling:
    """Give a constraint's coupling, with any groups in the order of the candidates' labels."""
    if isinstance(constraint, GroupSparsity | MatroidSparsity) and labels is not None:
        constraint = copy(constraint)
        constraint.groups = by_label(constraint.groups, "groups", labels)
    return coupling_of(constraint)


def read_keep(
    keep: Any,
    labels: NDArray[Any] | None,
    n_components: int,
    n_candidates: int | None = None,
) -> tuple[int, ...]:
    """Turn ``keep`` into positions among the candidates."""
    if keep is None:
        return ()
    entries = list(keep) if np.iterable(keep) and not isinstance(keep, str) else [keep]
    if entries and all(map(FLAG.test, entries)):
        if n_candidates not in (None, len(entries)):
            raise ValueError(
                f"keep is a mask of {len(entries)} entries, for {n_candidates} candidates."
            )
        mask = by_label(keep, "keep", labels) if hasattr(keep, "reindex") else entries
        positions = np.flatnonzero(mask).tolist()
    else:
        positions = [_position(entry, labels) for entry in entries]
    if len(set(positions)) < len(positions) or len(positions) > n_components:
        raise ValueError(
            f"keep must name at most n_components={n_components} candidates, each once, "
            f"got {keep!r}."
        )
    return tuple(positions)


def _position(entry: Any, labels: NDArray[Any] | None) -> int:
    listed = [] if labels is None else list(labels)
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
