"""Reads the rows of X a slab at a time, be it an array, a memory map or sparse."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

SLAB_ENTRIES = 2**21


def float_type(X: Any) -> np.dtype[Any]:
    """Give the type of the results for X: float32 for float32, and else float64."""
    single = X.dtype.kind == "f" and X.dtype.itemsize == 4
    return np.dtype(np.float32 if single else np.float64)


def take(X: Any, rows: Any, dtype: DTypeLike) -> NDArray[Any]:
    """Give some rows as an aligned C-contiguous array, a view of X where possible."""
    part = X[rows]
    if sparse.issparse(part):
        part = part.toarray()
    return np.require(part, dtype, ["C", "A", "E"])


def spread(X: Any, n_rows: int, dtype: DTypeLike) -> NDArray[Any]:
    """Give at most `n_rows` rows, evenly spaced."""
    return take(X, slice(None, None, -(-X.shape[0] // n_rows)), dtype)


def slabs(X: Any, width: int = 1) -> Iterator[slice]:
    """Split the rows into runs that take little memory, when dense or `width` wide."""
    n_rows, step = X.shape[0], max(1, SLAB_ENTRIES // max(X.shape[1], width))
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


@dataclass(frozen=True)
class Blocks:
    """The rows in groups that share a support: blocks, or else single rows.

    Unit u holds the rows ``order[starts[u]:starts[u + 1]]``. No order means X's own.
    """

    starts: NDArray[np.intp]
    order: NDArray[np.intp] | None = None

    @classmethod
    def of(cls, n_rows: int, blocks: NDArray[np.intp] | None = None) -> Blocks:
        """Group rows by their block's number."""
        if blocks is None:
            return cls(np.arange(n_rows + 1))
        order = np.argsort(blocks, kind="stable")
        changes = np.flatnonzero(np.diff(blocks[order])) + 1
        return cls(np.concatenate([[0], changes, [n_rows]]), order)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def rows(self, span: slice | NDArray[np.integer]) -> Any:
        """Give the rows of X that stand at these places in the order."""
        return span if self.order is None else self.order[span]

    def chunks(self, n_rows: int) -> NDArray[np.intp]:
        """Give the bounds, in units, of chunks of about this many rows."""
        cuts = np.searchsorted(self.starts, np.arange(0, self.starts[-1], n_rows))
        return np.unique(np.append(cuts, len(self)))


def memory_size() -> float:
    """Give the bytes that this process may use at most, or infinity if unknown."""
    try:
        size = float(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    except (AttributeError, ValueError):
        return np.inf
    for limit in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            size = min(size, float(Path("/sys/fs/cgroup", limit).read_text()))
    return size


def check_memory(n_bytes: float, remedy: str) -> None:
    """Refuse a job whose own arrays cannot fit in memory."""
    if n_bytes > 2**26 and n_bytes > memory_size():
        raise MemoryError(
            f"This job needs {n_bytes / 2**30:,.1f} GiB for its own arrays, but there are "
            f"only {memory_size() / 2**30:,.1f} GiB of memory. {remedy}"
        )
