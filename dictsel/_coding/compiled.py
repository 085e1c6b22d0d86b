"""What the encoders that run in the compiled core share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._core.coding.codes import Codes
from .._core.passes import BATCH_ROWS
from .._samples import Samples
from .._utils.memory import check_memory
from .._utils.rows import SLAB_ENTRIES, Blocks, is_sorted, take
from .encoder import Coding, Encoder, Encoding, count_uses

# Coding makes no copy of dense rows, so its slabs can be this many times the usual size.
SLAB_FACTOR = 4


class NotFiniteError(ValueError):
    """A row of X holds NaN or infinity."""


def encode_unchecked(
    atoms: NDArray[np.floating],
    coding: Coding,
    samples: Samples,
    sparse_output: bool,
    work: float,
) -> Encoding:
    """Code rows whose values the kernel checks, and if it objects, say to what."""
    with samples.at_work(work, not coding.algorithm.is_direct(coding.problem)) as busy:
        try:
            return coding.encoder(atoms, busy).encode(busy, sparse_output)
        except NotFiniteError as error:
            failure = error
    samples.extent().check(coding.problem, any_size=True)
    raise failure


class CompiledEncoder(Encoder):
    """Runs a kernel over slabs of rows. Each row's code has at most `capacity` atoms."""

    scales: NDArray[
        np.float64
    ]  # They turn the kernel's weights into those of the atoms.

    def __init__(
        self, atoms: NDArray[np.floating], coding: Coding, samples: Samples
    ) -> None:
        super().__init__(atoms, coding, samples)
        self.capacity = self.problem.capacity(*atoms.shape)
        self.width = atoms.shape[1]  # Of a row, as the kernel gets it.
        self.ids = np.arange(len(atoms)) if coding.atom_ids is None else coding.atom_ids

    @abstractmethod
    def fill(
        self,
        codes: Codes,
        X: NDArray[np.floating],
        starts: NDArray[np.intp] | None,
        **stops: Any,
    ) -> None:
        """Run the kernel. It takes the `stops` ``max_error``, ``price`` and ``limits``."""

    def code(
        self,
        X: NDArray[np.floating],
        starts: NDArray[np.intp] | None = None,
        *,
        price: float | None = None,
        limits: NDArray[np.intc] | None = None,
        dense: NDArray[np.floating] | None = None,
        with_gains: bool = False,
    ) -> Codes:
        """Code C-contiguous rows of the encoder's type.

        `starts` bounds the blocks, and `limits` holds the most atoms for each row.
        """
        coding = self.coding
        codes = Codes(
            len(X),
            self.capacity,
            self.dtype,
            self.scales,
            dense=dense,
            with_gains=with_gains,
        )
        self.fill(
            codes,
            X,
            starts,
            max_error=-np.inf if coding.max_error is None else coding.max_error,
            price=(coding.price or 0.0) if price is None else price,
            limits=limits,
        )
        return codes

    def code_some(
        self,
        codes: Codes,
        places: NDArray[np.intp],
        rows: NDArray[np.floating],
        starts: NDArray[np.intp] | None,
        *,
        price: float,
        limits: NDArray[np.intc] | None,
        **_: Any,
    ) -> Codes:
        """Code the rows that stand at these places among other codes, in the same form."""
        shape = len(rows), len(self.dictionary)
        return self.code(
            rows,
            starts,
            price=price,
            limits=None if limits is None else limits[places],
            dense=None if codes.dense is None else np.empty(shape, self.dtype),
            with_gains=len(codes.gains) > 0,
        )

    def limits(self, X: Any) -> NDArray[np.intc] | None:
        """Give the most atoms for each row, if no price keeps them to a shared budget."""
        return (
            self.problem.coupling.limits(self, X) if self.coding.price is None else None
        )

    def rows(self, X: Any, at: Any) -> NDArray[np.floating]:
        """Give some rows of X as `code` takes them."""
        return take(X, at, self.dtype)

    def slabs(
        self, X: Any, numbers: NDArray[np.intp] | None = None
    ) -> Iterator[tuple[Any, NDArray[np.floating], NDArray[np.intp] | None]]:
        """Give runs of whole blocks, by their `numbers`: their places, rows and bounds."""
        entries = SLAB_ENTRIES * (1 if sparse.issparse(X) else SLAB_FACTOR)
        n_rows = max(BATCH_ROWS * self.team.size, entries // self.width)
        if numbers is None:
            for start in range(0, X.shape[0], n_rows):
                span = slice(start, start + n_rows)
                yield span, self.rows(X, span), None
            return
        blocks = Blocks.of(X.shape[0], numbers)
        for first, stop in pairwise(blocks.chunks(n_rows)):
            starts = blocks.starts[first : stop + 1]
            places = blocks.rows(slice(starts[0], starts[-1]))
            yield places, self.rows(X, places), starts - starts[0]

    def encode(self, samples: Samples, sparse_output: bool = True) -> Encoding:
        """Code the rows of an array, a memory map or a sparse matrix."""
        X, n_rows, k = samples.X, samples.shape[0], len(self.scales)
        check_memory(
            n_rows * (12 * self.capacity if sparse_output else k * self.dtype.itemsize),
            "Code fewer rows at a time"
            + ("." if sparse_output else ", or set sparse_output=True."),
        )
        numbers, limits = samples.blocks, self.limits(X)
        in_order = numbers is None or is_sorted(numbers)
        direct = not sparse_output and in_order
        dense = np.empty((n_rows, k), self.dtype) if direct else None
        losses, parts = [], []
        for at, rows, starts in self.slabs(X, numbers):
            codes = self.code(
                rows,
                starts,
                limits=None if limits is None else limits[at],
                dense=None if dense is None else dense[at],
            )
            losses.append(np.asarray(codes.losses))
            if not direct:
                parts.append(sparse.csr_matrix(codes.compress(), (len(rows), k)))
        joined = losses[0] if len(losses) == 1 else np.concatenate(losses)
        if direct:
            return Encoding(dense, joined)
        matrix = parts[0] if len(parts) == 1 else sparse.vstack(parts, format="csr")
        if numbers is not None and not in_order:
            places = np.argsort(np.argsort(numbers, kind="stable"))
            matrix, joined = matrix[places], joined[places]
        return Encoding(matrix if sparse_output else matrix.toarray(), joined)

    def tally(self, samples: Samples) -> tuple[NDArray[Any], NDArray[np.float64]]:
        """Count slab by slab, and keep no codes."""
        X, n_rows, k = samples.X, samples.shape[0], len(self.scales)
        limits, losses, usages = self.limits(X), np.empty(n_rows), []
        for at, rows, starts in self.slabs(X, samples.blocks):
            codes = self.code(
                rows, starts, limits=None if limits is None else limits[at]
            )
            losses[at] = codes.losses
            weights = None if samples.weights is None else samples.weights[at]
            usages.append(count_uses(codes.compress()[1], codes.counts, weights, k))
        return sum(usages[1:], usages[0]), losses


def reciprocals(norms: NDArray[np.float64]) -> NDArray[np.float64]:
    """Give what turns the weights of unit atoms into those of atoms with these norms."""
    return np.divide(1, norms, out=np.zeros(len(norms)), where=norms > 0)


def supports_of(codes: Codes) -> NDArray[np.intc]:
    """Give each row's atoms, padded with -1."""
    indices = np.asarray(codes.indices)
    held = np.arange(indices.shape[1]) < np.asarray(codes.counts)[:, None]
    return np.where(held, indices, -1).astype(np.intc)


def starts_among(
    places: NDArray[np.intp], starts: NDArray[np.intp] | None
) -> NDArray[np.intp] | None:
    """Give the bounds of any blocks among the rows at some places, which hold whole ones."""
    return None if starts is None else np.unique(places.searchsorted(starts))
