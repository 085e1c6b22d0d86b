"""The training rows, as a fit reaches them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._coding.pursuit import Coder, Coding, encode
from ._core.team import Team
from ._selection.shards import make_shard
from ._selection.shards.base import Contest, Shards
from ._utils.rows import float_type, slabs, take
from ._validation import Extent


class Samples:
    """Rows on this machine. A cluster's source overrides the methods."""

    def __init__(self, X: Any, blocks: NDArray[np.intp] | None = None) -> None:
        self.X = X
        self.blocks = blocks
        self.shape: tuple[int, int] = X.shape
        self.dtype = float_type(X)

    def extent(self) -> Extent:
        """Find the range of the values."""
        return Extent.of(self.X)

    def norms(self) -> NDArray[np.float64]:
        """Compute each row's norm, over its observed entries."""
        squares = np.empty(self.shape[0])
        for slab in slabs(self.X):
            rows = take(self.X, slab, np.float64)
            squares[slab] = np.einsum("ij,ij->i", rows, rows)
            if np.isnan(squares[slab]).any():
                squares[slab] = np.nansum(rows * rows, axis=1)
        return np.sqrt(squares)

    def take(self, indices: NDArray[np.intp]) -> NDArray[np.float64]:
        """Copy some rows."""
        return take(self.X, indices, np.float64)

    @contextmanager
    def shards(self, task: Contest, team: Team) -> Iterator[Shards]:
        """Give empty supports for all rows."""
        yield make_shard(self.X, task, team, self.blocks)

    def code(
        self, atoms: NDArray[np.floating], pursuit: Coding, team: Team
    ) -> tuple[NDArray[np.intp], float]:
        """Code all rows. Give the number that use each atom, and the loss."""
        coder = Coder(atoms, pursuit, self.dtype, team, self.shape[0])
        codes, losses = encode(coder, self.X, self.blocks)
        return np.bincount(codes.indices, minlength=len(atoms)), float(losses.sum())
