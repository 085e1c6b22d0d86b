"""Reads the rows of X a slab at a time, be it an array, a memory map or sparse."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from .._core.draws import known_norms

SLAB_ENTRIES = 2**21  # 16 MB in float64: little memory, and few calls.


def float_type(X: Any) -> np.dtype[Any]:
    """Give the type of the results for X: float32 for float32, and else float64.

    Complex X gives the complex type of that precision.
    """
    if X.dtype.kind == "c":
        return np.dtype(np.complex64 if X.dtype.itemsize == 8 else np.complex128)
    single = X.dtype.kind == "f" and X.dtype.itemsize == 4
    return np.dtype(np.float32 if single else np.float64)


def any_complex(first: Any, second: Any) -> bool:
    """Tell whether either has a complex ``dtype``."""
    return "c" in (first.dtype.kind, second.dtype.kind)


def take(X: Any, rows: Any, dtype: DTypeLike) -> NDArray[Any]:
    """Give some rows as an aligned C-contiguous array, a view of X where possible."""
    part = X[rows]
    if type(part) is np.ndarray and part.flags.aligned:
        return np.asarray(part, dtype, order="C")  # The same, in a tenth of the time.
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


def is_sorted(numbers: NDArray[np.intp]) -> bool:
    """Tell whether numbers never fall."""
    return bool((numbers[1:] >= numbers[:-1]).all())


@dataclass(frozen=True)
class Blocks:
    """The rows in groups that share a support. Without labels, each row is a block.

    Block b holds the rows ``order[starts[b]:starts[b + 1]]``. No order means X's own.
    """

    starts: NDArray[np.intp]
    order: NDArray[np.intp] | None = None

    @classmethod
    def of(cls, n_rows: int, blocks: NDArray[np.intp] | None = None) -> Blocks:
        """Group rows by their block's number."""
        if blocks is None:
            return cls(np.arange(n_rows + 1, dtype=np.intp))
        order = None if is_sorted(blocks) else np.argsort(blocks, kind="stable")
        changes = (
            np.flatnonzero(np.diff(blocks if order is None else blocks[order])) + 1
        )
        return cls(np.concatenate([[0], changes, [n_rows]]), order)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def rows(self, span: slice | NDArray[np.integer]) -> Any:
        """Give the rows of X that stand at these places in the order."""
        return span if self.order is None else self.order[span]

    def members(
        self, numbers: NDArray[np.intp]
    ) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Give the rows of these blocks end to end, and the blocks' bounds among them."""
        if self.order is None and len(self) == self.starts[-1]:
            return numbers, np.arange(len(numbers) + 1, dtype=np.intp)
        firsts = self.starts[numbers]
        lengths = self.starts[numbers + 1] - firsts
        bounds = np.append(0, np.cumsum(lengths))
        places = np.repeat(firsts - bounds[:-1], lengths) + np.arange(bounds[-1])
        return self.rows(places), bounds

    def chunks(self, n_rows: int) -> NDArray[np.intp]:
        """Give the bounds, in blocks, of chunks of about this many rows."""
        cuts = np.searchsorted(self.starts, np.arange(0, self.starts[-1], n_rows))
        return np.unique(np.append(cuts, len(self)))


def row_norms(rows: NDArray[np.floating]) -> NDArray[np.float64]:
    """Compute each dense row's norm, over its observed entries."""
    return known_norms(np.ascontiguousarray(rows))


def read_only(array: Any) -> NDArray[Any]:
    """Give a view through which a user's code cannot write."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view
