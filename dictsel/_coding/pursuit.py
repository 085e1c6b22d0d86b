"""Sparse codes on fixed atoms, by OMP or ORMP."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse
from sklearn import get_config

from .._core.atoms import Atoms
from .._core.coding.codes import Codes
from .._core.coding.pursuit import PursuitCoder
from .._core.coding.stepwise import StepwiseCoder
from .._core.team import Team
from .._problem import Problem
from .._utils.atoms import unit_rows
from .._utils.rows import SLAB_ENTRIES, Blocks, check_memory, take

CHUNK_ROWS = 48


class NotFiniteError(ValueError):
    """A row of X holds NaN or infinity."""


@dataclass(frozen=True)
class Coding:
    """How to code: the problem, OMP or ORMP, and when to stop early.

    A row stops once its squared error (twice its loss) is at most `max_error`, or its
    next atom would gain less than `price`. `atom_ids` are the numbers by which the
    constraint knows the atoms, if not their positions.
    """

    problem: Problem
    ormp: bool = False
    max_error: float | None = None
    price: float = 0.0
    atom_ids: NDArray[np.intp] | None = None

    def priced_from(self, prices: NDArray[np.float64]) -> Coding:
        """Take the price for this sparsity level, from those for 1, 2, ... atoms."""
        level = min(self.problem.n_nonzero, len(prices))
        return replace(self, price=float(prices[level - 1]))


class Coder:
    """Atoms of any norm, made ready to code about `n_rows` rows of type `dtype`."""

    def __init__(
        self,
        dictionary: NDArray[np.floating],
        pursuit: Coding,
        dtype: DTypeLike,
        team: Team,
        n_rows: int,
    ) -> None:
        problem, (k, d) = pursuit.problem, dictionary.shape
        self.pursuit, self.dtype, self.team = pursuit, np.dtype(dtype), team
        self.capacity = problem.capacity(k, d)
        self.ids = np.arange(k) if pursuit.atom_ids is None else pursuit.atom_ids
        unit, norms = unit_rows(dictionary)
        self.scales = np.divide(1, norms, out=np.zeros(k), where=norms > 0)
        self.stepwise = not problem.least_squares or not (
            problem.constraint is None or problem.priced
        )
        self.atoms = Atoms(
            unit,
            np.float64 if self.stepwise else dtype,
            masked=problem.missing,
            **problem.groups(self.ids),
        )
        # Otherwise each step computes the Gram row that it needs, with the same result.
        worth_it = 3 * n_rows * (self.capacity - 1) > k and not self.stepwise
        fits = k * k * self.dtype.itemsize <= get_config()["working_memory"] * 2**20
        self.gram = self.atoms.full_gram(team) if worth_it and fits else None

    def code(
        self,
        X: NDArray[np.floating],
        starts: NDArray[np.intp] | None = None,
        *,
        price: float | None = None,
        limits: NDArray[np.intc] | None = None,
        dense: NDArray[np.floating] | None = None,
        with_gains: bool = False,
        with_gradients: bool = False,
    ) -> Codes:
        """Code C-contiguous rows of the coder's type.

        `starts` bounds the blocks, and `limits` holds the most atoms for each row.
        Gradients come only from a `stepwise` coder.
        """
        pursuit, team, n_rows = self.pursuit, self.team, len(X)
        codes = Codes(
            n_rows,
            self.capacity,
            self.dtype,
            self.scales,
            dense=dense,
            with_gains=with_gains,
            n_gradient_features=X.shape[1] * with_gradients,
        )
        options: dict[str, Any] = {
            "ormp": pursuit.ormp,
            "max_error": -np.inf if pursuit.max_error is None else pursuit.max_error,
            "price": pursuit.price if price is None else price,
            "limits": limits,
        }
        if not self.stepwise:
            coders = [
                PursuitCoder(self.atoms, self.gram, X, codes, CHUNK_ROWS, **options)
                for _ in range(team.size)
            ]
            team.run(coders, -(-n_rows // CHUNK_ROWS))
            if not all(coder.finite for coder in coders):
                raise NotFiniteError("X contains NaN or infinity.")
            return codes

        problem = pursuit.problem
        units = Blocks.of(n_rows) if starts is None else Blocks(starts)
        chunks = units.chunks(CHUNK_ROWS)
        options.update(masked=problem.missing, positive=problem.positive, oracle=None)
        if (
            (matroid := problem.constraint)
            and problem.by_sample
            and not problem.compiled
        ):
            rows = X.view()
            rows.flags.writeable = False
            options["oracle"] = lambda row, atoms: matroid._independent(
                rows[row], self.ids[atoms]
            )
        loss = problem.loss._kernel(team)
        team.run(
            [
                StepwiseCoder(
                    self.atoms, loss, X, codes, units.starts, chunks, **options
                )
                for _ in range(team.size)
            ],
            len(chunks) - 1,
        )
        return codes

    def slabs(
        self, X: Any, units: Blocks
    ) -> Iterator[tuple[slice, NDArray[np.floating], NDArray[np.intp]]]:
        """Give runs of whole units: their place in the order, rows and bounds."""
        n_rows = max(CHUNK_ROWS, 4 * SLAB_ENTRIES // X.shape[1])
        bounds = units.chunks(n_rows) if X.shape[0] > n_rows else [0, len(units)]
        for first, stop in zip(bounds[:-1], bounds[1:], strict=True):
            starts = units.starts[first : stop + 1]
            span = slice(starts[0], starts[-1])
            yield span, take(X, units.rows(span), self.dtype), starts - starts[0]


class Encoding(NamedTuple):
    """Codes, dense or CSR, and each row's loss."""

    codes: Any
    losses: NDArray[np.float64]


def encode(
    coder: Coder,
    X: Any,
    blocks: NDArray[np.intp] | None = None,
    *,
    sparse_output: bool = True,
    limits: NDArray[np.intc] | None = None,
) -> Encoding:
    """Code the rows of an array, a memory map or a sparse matrix."""
    n_rows, k = X.shape[0], coder.atoms.count
    check_memory(
        n_rows * (12 * coder.capacity if sparse_output else k * coder.dtype.itemsize),
        "Code fewer rows at a time"
        + ("." if sparse_output else ", or set sparse_output=True."),
    )
    units = Blocks.of(n_rows, blocks)
    direct = not sparse_output and blocks is None
    dense = np.zeros((n_rows, k), coder.dtype) if direct else None
    losses, parts = np.empty(n_rows), []
    for span, rows, starts in coder.slabs(X, units):
        codes = coder.code(
            rows,
            starts,
            limits=None if limits is None else limits[span],
            dense=None if dense is None else dense[span],
        )
        losses[units.rows(span)] = codes.losses
        if not direct:
            parts.append(to_csr(codes, k))
    if direct:
        return Encoding(dense, losses)
    matrix = parts[0] if len(parts) == 1 else sparse.vstack(parts, format="csr")
    if units.order is not None:
        matrix = matrix[np.argsort(units.order)]
    return Encoding(matrix if sparse_output else matrix.toarray(), losses)


def to_csr(codes: Codes, n_atoms: int) -> Any:
    """Turn the kernels' codes into a CSR matrix, which takes over their memory."""
    ends = np.zeros(len(codes.counts) + 1, np.intc)
    np.cumsum(codes.counts, out=ends[1:])
    return sparse.csr_matrix((*codes.compress(), ends), shape=(len(ends) - 1, n_atoms))
