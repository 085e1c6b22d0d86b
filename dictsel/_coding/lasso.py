"""The lasso: one compiled solver, under both of scikit-learn's names for it."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from .._core.atoms import Atoms
from .._core.coding.codes import Codes
from .._core.coding.lasso import LassoCoder, MovingLasso, all_overlaps
from .._core.coding.tables import n_gram_rows
from .._core.passes import BATCH_ROWS
from .._core.team import Team
from .._problem import Problem
from .._samples import Samples
from .._utils.arrays import check_shape, check_whole, explained
from .._utils.atoms import unit_rows
from .._utils.memory import check_memory, working_bytes
from .._utils.rows import SLAB_ENTRIES, take
from .compiled import NotFiniteError, encode_unchecked, reciprocals
from .encoder import Algorithm, Coding, Encoder, Encoding
from .pursuit import OMP

# What a row costs however few the atoms, in multiply-adds.
ROW_WORK = 2000.0
# With fewer entries than this in the atoms, a thread takes more rows at a time.
CHUNK_ENTRIES = 64
# A code may fill its capacity, but seldom does. So sparse codes are made this many places at
# a time, in memory that stays in the cache, and then packed.
SLAB_PLACES = 2**18
# Overlaps in float64 are looked up, and not computed, if there are this many rows for each atom
# to repay the table, and so few atoms that it stays in a cache.
ROWS_AN_ATOM, MOST_TABLED = 32, 1024
# An atom whose ridge outweighs it by more than this would get no weight to speak of.
LARGEST_RIDGE = 1e100


@dataclass(frozen=True)
class Lasso(Algorithm):
    """Minimises half the squared error, ``alpha`` times the code's L1 norm, and any ridge."""

    name: str
    takes_alpha = True

    @property
    def pursuit(self) -> Algorithm:
        """OMP."""
        return OMP

    def check(self, problem: Problem, max_error: float | None) -> None:
        """Refuse constraints and other losses."""
        others = replace(problem, positive=False, missing=False, ridge=0.0).extras()
        self.refuse(problem.coupling.names + others)

    def encoder(
        self, atoms: NDArray[np.floating], coding: Coding, samples: Samples
    ) -> LassoEncoder:
        """Make the encoder."""
        return LassoEncoder(atoms, coding, samples)

    def encode(
        self,
        atoms: NDArray[np.floating],
        coding: Coding,
        samples: Samples,
        sparse_output: bool,
    ) -> Encoding:
        """Start the threads, and code the samples. The kernel checks their values."""
        if coding.problem.missing:
            coding = coding.posing(missing=samples.extent().missing)
        work = coding.work(atoms.shape, samples.shape[0]) + ROW_WORK * samples.shape[0]
        return encode_unchecked(atoms, coding, samples, sparse_output, work)


LASSO_LARS, LASSO_CD = Lasso("lasso_lars"), Lasso("lasso_cd")


class LassoEncoder(Encoder):
    """Solves each row to optimality. Its loss includes the penalty."""

    n_unfinished = 0  # The rows that it has left short of their optimum.

    def __init__(
        self, atoms: NDArray[np.floating], coding: Coding, samples: Samples
    ) -> None:
        super().__init__(atoms, coding, samples)
        (k, d), team = atoms.shape, self.team
        self.make_room(d)
        self.alpha = _alpha(coding.options.get("alpha"), samples.shape[0], k)
        self.ridges = np.zeros(k) if self.problem.ridge else None
        unit, norms = unit_rows(atoms)
        self.atoms = Atoms(unit, np.float32)
        self.penalties = np.full(self.atoms.width, np.inf)

        with_gram, with_overlaps = _tables(
            k, self.capacity, coding.n_rows(samples), self.problem
        )
        self.gram = self.atoms.full_gram(team) if with_gram else None
        self.overlaps = np.empty((k, k)) if with_overlaps else None
        self._fill_tables(norms)

    def make_room(self, n_atoms: int) -> None:
        """Let a code have up to so many atoms. Only under a ridge can they exceed d."""
        k, d = self.dictionary.shape
        capacity = min(k, n_atoms)
        _check_room(k, d, capacity, self.team)
        self.capacity = capacity
        self.tasks: list[Any] = []

    def _fill_tables(self, norms: NDArray[np.float64]) -> None:
        """Write the overlaps, and the unit atoms' penalties as a level times at most 1."""
        k, self.scales = len(norms), reciprocals(norms)
        with np.errstate(over="ignore"):
            alpha, usable = self.alpha if self.alpha.ndim < 2 else 1, norms > 0
            if self.ridges is not None:
                self.ridges[:] = (np.sqrt(self.problem.ridge) * self.scales) ** 2
                usable &= self.ridges < LARGEST_RIDGE
            np.divide(alpha, norms, out=self.penalties[:k], where=usable)
        self.level = self.penalties.max(initial=0, where=self.penalties < np.inf)
        self.penalties /= self.level or 1
        if self.overlaps is not None:
            all_overlaps(self.atoms, self.overlaps)

    def on(self, team: Team) -> Any:
        """Give an encoder for other threads, with scratch space of its own."""
        other = super().on(team)
        other.tasks, other.n_unfinished = [], 0
        return other

    def code(
        self,
        X: NDArray[np.floating],
        *,
        init: NDArray[np.float64] | None = None,
        alphas: NDArray[np.float64] | None = None,
        dense: NDArray[np.floating] | None = None,
    ) -> Codes:
        """Code C-contiguous rows of the encoder's type.

        Where ``alpha`` has a row for each sample, `alphas` are those of these rows.
        """
        codes = Codes(len(X), self.capacity, self.dtype, self.scales, dense=dense)
        chunk = _chunk_rows(self.dictionary.size)
        self.tasks = self.tasks or [
            LassoCoder(
                self.atoms,
                self.gram,
                self.overlaps,
                self.penalties,
                self.ridges,
                codes,
                chunk,
                positive=self.problem.positive,
                masked=self.problem.missing,
            )
            for _ in range(self.team.size)
        ]
        levels = np.broadcast_to(self.level, len(X))
        for task in self.tasks:
            task.take(X, codes, levels, init, alphas)
        self.team.run(self.tasks, -(-len(X) // chunk))
        if not all(task.finite for task in self.tasks):
            raise NotFiniteError("X contains NaN or infinity.")
        if any(task.cramped for task in self.tasks):
            self.make_room(2 * self.capacity)
            return self.code(X, init=init, alphas=alphas, dense=dense)
        self.n_unfinished += sum(task.n_unfinished for task in self.tasks)
        return codes

    def encode(self, samples: Samples, sparse_output: bool = True) -> Encoding:
        """Code the rows of an array, a memory map or a sparse matrix."""
        (n_rows, d), k = samples.shape, len(self.dictionary)
        axes = "(n_samples, n_components)"
        init = check_shape(self.coding.options.get("init"), "init", (n_rows, k), axes)
        out = None if sparse_output else np.empty((n_rows, k), self.dtype)
        step = min(SLAB_ENTRIES // d, SLAB_PLACES // self.capacity)
        step = BATCH_ROWS * max(step // BATCH_ROWS, 8 * self.team.size)
        losses, ends, parts = np.empty(n_rows), np.zeros(n_rows + 1, np.intp), []
        for start in range(0, n_rows, step):
            span = slice(start, start + step)
            codes = self.code(
                take(samples.X, span, self.dtype),
                init=None if init is None else take(init, span, np.float64),
                alphas=take(self.alpha, span, np.float64)
                if self.alpha.ndim > 1
                else None,
                dense=None if out is None else out[span],
            )
            losses[span] = codes.losses
            if out is None:
                ends[1:][span] = codes.counts
                parts.append([part.copy() for part in codes.compress()[:2]])
        if n_unfinished := self.n_unfinished:
            warnings.warn(
                f"The lasso stopped short of its optimum in {n_unfinished} rows, whose "
                "atoms are too nearly dependent for so small an alpha. Raise alpha.",
                ConvergenceWarning,
                stacklevel=2,
            )
        if out is None:
            data, indices = map(np.concatenate, zip(*parts, strict=True))
            out = sparse.csr_matrix((data, indices, ends.cumsum()), shape=(n_rows, k))
        return Encoding(out, losses)


def moving_lasso(
    shape: tuple[int, int],
    dtype: DTypeLike,
    problem: Problem,
    n_rows: int,
    team: Team,
    **penalties: float,
) -> MovingLasso:
    """Give a coder of batches of about so many rows, on up to (k, d) unit atoms that move."""
    k, d = shape
    capacity = k if problem.ridge else min(k, d)
    _check_room(k, d, capacity, team)
    with_gram, with_overlaps = _tables(k, capacity, n_rows, problem)
    return MovingLasso(
        Atoms(np.zeros(shape), np.float32),
        dtype,
        team,
        ridge=problem.ridge,
        capacity=capacity,
        chunk_size=_chunk_rows(k * d),
        with_gram=with_gram,
        with_overlaps=with_overlaps,
        positive=problem.positive,
        masked=problem.missing,
        **penalties,
    )


def _tables(
    n_atoms: int, capacity: int, n_rows: float, problem: Problem
) -> tuple[bool, bool]:
    """Tell whether so many rows repay the Gram matrix, and the overlaps in float64.

    Otherwise each step computes what it needs of them, with the same result.
    """
    n_stored = n_gram_rows(n_atoms, 4, n_rows * capacity**0.5, working_bytes())
    with_gram = n_stored == n_atoms and not problem.missing
    return with_gram, with_gram and n_atoms <= min(MOST_TABLED, n_rows / ROWS_AN_ATOM)


def _chunk_rows(n_entries: int) -> int:
    return BATCH_ROWS * max(1, CHUNK_ENTRIES // n_entries)


def _check_room(k: int, d: int, capacity: int, team: Team) -> None:
    check_memory(
        24.0 * k * d + team.size * capacity * (8.0 * capacity + 4 * k),
        "Use fewer atoms, or lower n_jobs.",
    )


def _alpha(alpha: Any, n_rows: int, n_atoms: int) -> NDArray[Any]:
    """Read the penalty: one for all atoms, one for each, or one for each row and atom."""
    demand = (
        f"alpha must be a number of at least 0, or one for each of the {n_atoms} atoms. In "
        "sparse_encode it may also have such a row for each row of X."
    )
    with explained(demand):
        check_whole(alpha, "alpha")
        values = np.asarray(1 if alpha is None else alpha)
        if values.dtype.kind != "f":
            values = values.astype(float, casting="same_kind")
    if values.shape not in ((), (n_atoms,), (n_rows, n_atoms)):
        raise ValueError(f"{demand} Its shape is {values.shape}.")
    if not values.min() >= 0:
        raise ValueError(f"{demand} It has a negative entry or NaN.")
    return values
