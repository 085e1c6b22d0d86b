"""The coder that swaps atoms, and all coding under fractions."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core.atoms import Atoms
from .._core.coding.codes import Codes
from .._core.coding.search import Search
from .._core.coding.tables import n_gram_rows
from .._core.passes import aligned
from .._problem import Problem
from .._samples import FLOAT64_RANGE, Samples
from .._utils.atoms import unit_rows
from .._utils.memory import working_bytes
from .compiled import CompiledEncoder, NotFiniteError, reciprocals, supports_of
from .encoder import Coding


class Searchable:
    """Atoms made ready for a `Search`: of unit norm, or under fractions centred."""

    def __init__(
        self, atoms: NDArray[np.floating], problem: Problem, ids: NDArray[np.intp]
    ) -> None:
        self.problem, self.centre = problem, None
        self.rows, norms = unit_rows(atoms)
        self.scales = reciprocals(norms)
        if problem.fractions:
            if not (1 / FLOAT64_RANGE < norms.max() < FLOAT64_RANGE or not norms.any()):
                raise ValueError(
                    f"The largest atom has the norm {norms.max():g}, which is too far from 1 "
                    "for sum_to_one=True. Rescale the atoms and X."
                )
            self.centre = np.median(atoms, axis=0).astype(np.float64)
            self.rows, self.scales = atoms - self.centre, np.ones(len(atoms))
        self.atoms = Atoms(
            self.rows, np.float64, masked=problem.missing, **problem.groups(ids)
        )

    def with_rows_of(self, chosen: NDArray[np.intp]) -> Search:
        """Give a search that has the Gram rows of some atoms at hand."""
        gram = aligned(len(chosen), self.atoms.stride, np.float64)
        gram[:, : len(self.rows)] = self.rows[chosen] @ self.rows.T
        return self.search(gram, chosen)

    def search(self, gram: NDArray[Any], chosen: NDArray[np.intp]) -> Search:
        """Give a search that has these Gram rows, which are those of the `chosen` atoms."""
        slots = np.full(len(self.rows), -1, np.intc)
        slots[chosen] = np.arange(len(chosen))
        positive = self.problem.positive
        return Search(self.atoms, gram, slots, centre=self.centre, positive=positive)


class SwapEncoder(CompiledEncoder):
    """Searches each row's supports in float64, under any mask, sign rule, sum rule or caps.

    Without `swaps` it is ORMP. `supports`, if set, are where the rows' swaps start, and
    unless `afresh` they start nowhere else. They are for `code` alone. Without them, the
    supports of an `opening` encoder are a second start, so that it is never better.
    """

    supports: NDArray[np.intc] | None = None
    opening: CompiledEncoder | None = None
    afresh = True

    def __init__(
        self, atoms: NDArray[np.floating], coding: Coding, samples: Samples, swaps: bool
    ) -> None:
        super().__init__(atoms, coding, samples)
        self.swaps = swaps
        searchable = Searchable(atoms, self.problem, self.ids)
        # A row with holes has Gram rows of its own.
        n_rows = 0 if self.problem.missing else coding.n_rows(samples)
        n_stored = n_gram_rows(len(atoms), 8, n_rows * self.capacity, working_bytes())
        # The same product as the kernel's own, so that the codes are the same.
        gram = searchable.atoms.full_gram(self.team, n_stored)
        self.search = searchable.search(gram, np.arange(n_stored))
        self.scales = searchable.scales

    def fill(
        self,
        codes: Codes,
        X: NDArray[np.floating],
        starts: NDArray[np.intp] | None,
        **stops: Any,
    ) -> None:
        """Run the kernel."""
        supports, opening = self.supports, None
        if supports is None and self.opening is not None:
            opening = self.opening.on(self.team).code(X)
            supports = supports_of(opening)
        if not self.search.code(
            X,
            codes,
            self.team,
            swaps=self.swaps,
            max_error=stops["max_error"],
            supports=supports,
            afresh=self.afresh,
            opening=opening,
        ):
            raise NotFiniteError("X contains NaN or infinity.")
        if self.problem.fractions and self.problem.missing:
            codes.clear(np.flatnonzero(np.isnan(X).all(axis=1)))
