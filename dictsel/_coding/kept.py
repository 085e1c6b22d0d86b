"""Coding that pays for its set-up once, and serves many calls from any threads."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._core.coding.codes import Codes
from .._core.team import Team
from .._samples import Samples
from .._utils.arrays import is_float_matrix
from .._utils.memory import ALWAYS_FITS
from .._utils.threads import LEAST_SHARED_WORK
from .compiled import NotFiniteError
from .encoder import Coding, coding_work

# The shapes of sparse codes whose checks by SciPy are remembered. A server has only a few.
KNOWN_SHAPES = 64


@dataclass(frozen=True)
class KeptCoding(Coding):
    """A coding for one set of atoms, which keeps an encoder for each kind of rows.

    Those encoders never run: each call gets a copy, with scratch space of its own. Threads
    that ask at once may each make one, and all but the first are thrown away.
    """

    kept: dict[Any, Any] = field(default_factory=dict, compare=False)

    def n_rows(self, samples: Samples) -> float:
        """Say that any set-up will be repaid."""
        return np.inf

    def encoder(self, atoms: NDArray[np.floating], samples: Samples) -> Any:
        """Give a copy of the encoder for rows like these, on their threads."""
        kind = samples.dtype, self.problem.missing
        if kind not in self.kept:
            self.kept.setdefault(kind, super().encoder(atoms, samples).on(Team()))
        return self.kept[kind].on(samples.team)


class FewRows:
    """Takes small float arrays straight to the kernel, where the algorithm allows that.

    For a few rows, the usual way there takes far longer than the coding. Encoders with room for
    their codes wait in lists, from which each call takes one for itself.
    """

    def __init__(self, atoms: NDArray[np.floating], coding: KeptCoding) -> None:
        self.atoms, self.coding = atoms, coding
        self.idle: dict[Any, list[Any]] = {np.dtype(kind): [] for kind in "fd"}
        self.max_error = -np.inf if coding.max_error is None else coding.max_error
        self.most = 0.0
        if coding.algorithm.is_direct(coding.problem):
            # Up to here a call starts no threads, and does not ask about memory.
            by_work = LEAST_SHARED_WORK / coding_work(atoms, Samples(atoms[:1]))
            self.most = max(1, min(by_work, ALWAYS_FITS / (24 * len(atoms))))

    def encode(self, X: Any, sparse_output: bool) -> Any:
        """Give the codes, or None if X must take the usual way, to its codes or its error."""
        k, d = self.atoms.shape
        if not (is_float_matrix(X) and len(X) <= self.most and X.shape[1] == d):
            return None
        if not X.flags.carray:
            X = X.copy()
        idle, n_rows = self.idle[X.dtype], len(X)
        try:
            encoder, codes, room = idle.pop()
        except IndexError:
            encoder, room = self.coding.encoder(self.atoms, Samples(X)), 0
        if n_rows > room:
            codes, room = (
                Codes(n_rows, encoder.capacity, X.dtype, encoder.scales),
                n_rows,
            )
        try:
            encoder.fill(
                codes, X, None, max_error=self.max_error, price=0.0, limits=None
            )
        except NotFiniteError:
            return None
        if sparse_output:
            # SciPy's constructor checks for longer than the coding takes.
            result = object.__new__(sparse.csr_matrix)
            vars(result).update(vars(_empty_codes(n_rows, k)))
            result.data, result.indices, result.indptr = codes.copy_sparse(n_rows)
        else:
            result = codes.copy_dense(n_rows)
        idle.append((encoder, codes, room))
        return result


@lru_cache(KNOWN_SHAPES)
def _empty_codes(n_rows: int, n_atoms: int) -> Any:
    return sparse.csr_matrix((n_rows, n_atoms))
