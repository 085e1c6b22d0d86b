"""The short way from float arrays to the engine, for rows that are soon coded."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._core.coding.tables import AtomTables
from .._core.team import Team
from .._utils import threads
from .._utils.arrays import is_float_matrix
from .._utils.memory import ALWAYS_FITS, working_bytes
from .encoder import Coding
from .engine import EngineAlgorithm, is_readable

# The shapes of sparse codes whose checks by SciPy are remembered. A server has only a few.
KNOWN_SHAPES = 64
# The most bytes that an atom takes in a row's code, when that is split by sign.
BYTES_AN_ATOM = 24


class Direct:
    """Serves a coding that ``is_direct``, for atoms of one shape. It holds no atoms."""

    def __init__(
        self,
        coding: Coding,
        shape: tuple[int, ...],
        sparse_output: bool,
        n_jobs: int | None,
    ) -> None:
        assert isinstance(coding.algorithm, EngineAlgorithm)
        self.shape, self.n_jobs = shape, n_jobs
        self.method = coding.algorithm.method(coding.problem, shape[0])
        self.capacity, self.sparse_output = (
            coding.problem.capacity(*shape),
            sparse_output,
        )
        self.request = (
            self.method,
            coding.problem.positive,
            self.capacity,
            -np.inf if coding.max_error is None else coding.max_error,
            sparse_output,
        )
        # Up to here, a call need not ask about memory.
        self.most_rows = ALWAYS_FITS // (BYTES_AN_ATOM * shape[0])
        self.work = coding.work

    def takes(self, X: Any) -> bool:
        """Tell whether X is a float array of the right width, with few enough rows."""
        return (
            is_float_matrix(X)
            and len(X) <= self.most_rows
            and X.shape[1] == self.shape[1]
        )

    def encode(self, X: Any, atoms: Any) -> Any:
        """Code rows that it takes, on an array of atoms or on their tables.

        Gives None if they must take the usual way, to their codes or to their error.
        """
        work = self.work(self.shape, len(X))
        if work < threads.LEAST_SHARED_WORK:
            return self._encode(X, atoms, Team())
        with threads.threads(self.n_jobs, work, calls_blas=False) as team:
            return self._encode(X, atoms, team)

    def _encode(self, X: NDArray[np.floating], atoms: Any, team: Team) -> Any:
        tables = atoms
        if not isinstance(atoms, AtomTables):
            if atoms.dtype != X.dtype or not is_readable(atoms):
                return None
            if not (tables := AtomTables(atoms, team)).in_range:
                return None
            tables.tabulate(team, self.method, len(X), self.capacity, working_bytes())
        codes = tables.encode(X if X.flags.carray else X.copy(), team, *self.request)
        if codes is None or not self.sparse_output:
            return codes
        # SciPy's constructor checks for longer than the coding takes.
        matrix = object.__new__(sparse.csr_matrix)
        vars(matrix).update(vars(_empty_codes(len(X), self.shape[0])))
        matrix.data, matrix.indices, matrix.indptr = codes
        return matrix


@lru_cache(KNOWN_SHAPES)
def _empty_codes(n_rows: int, n_atoms: int) -> Any:
    return sparse.csr_matrix((n_rows, n_atoms))
