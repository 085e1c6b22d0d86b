"""Coding by the compiled engine: least squares on any s atoms, signed or not."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core.coding.codes import Codes
from .._core.coding.tables import AtomTables, method_of
from .._core.team import Team
from .._problem import Problem
from .._samples import Samples
from .._utils.atoms import unit_rows
from .._utils.memory import working_bytes
from .compiled import CompiledEncoder, NotFiniteError, reciprocals, starts_among
from .encoder import Algorithm, Coding

# A float32 pursuit subtracts from a row's energy, so its loss may be low by this share of that.
LOSS_ROUNDING = 4 * float(np.finfo(np.float32).eps)


@dataclass(frozen=True)
class EngineAlgorithm(Algorithm):
    """A pursuit. Under `ormp` it adds the atom that gains most: of a list, if `screened`.

    Otherwise it adds the most correlated: at unit norm, or if `raw` at the norm that it has.
    """

    name: str
    ormp: bool
    screened: bool = False
    raw: bool = False

    def method(self, problem: Problem, n_atoms: int) -> int:
        """Give the engine's number for it."""
        screened = self.screened and problem.coupling.screenable and not problem.ridge
        return method_of(self.ormp, screened, n_atoms, self.raw)

    @abstractmethod
    def kernel(
        self, atoms: NDArray[np.floating], coding: Coding, samples: Samples
    ) -> Any:
        """Make the encoder that treats all rows alike, with holes or without."""


def is_readable(atoms: NDArray[Any]) -> bool:
    """Tell whether the engine can read atoms where they are."""
    return atoms.flags.aligned and atoms.itemsize in atoms.strides


def finite_unit_rows(atoms: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.float64]]:
    """Do what `unit_rows` does, for atoms whose values nothing has looked at."""
    if not np.isfinite(atoms).all():
        raise NotFiniteError("The atoms contain NaN or infinity.")
    return unit_rows(atoms)


class EngineEncoder(CompiledEncoder):
    """Reads the atoms in place, if they have the rows' type and their squares are in range.

    `capacity` overrides the problem's most atoms in a code. `paired` goes to the tables.
    """

    def __init__(
        self,
        atoms: NDArray[np.floating],
        coding: Coding,
        samples: Samples,
        capacity: int | None = None,
        paired: bool = False,
    ) -> None:
        super().__init__(atoms, coding, samples)
        self.capacity = capacity or self.capacity
        assert isinstance(coding.algorithm, EngineAlgorithm)
        tables = None
        if atoms.dtype == self.dtype and is_readable(atoms):
            tables = AtomTables(atoms, self.team, paired)
        if tables is None or not tables.in_range:
            unit, norms = finite_unit_rows(atoms)
            tables = AtomTables(unit.astype(self.dtype, copy=False), self.team, paired)
            tables.rescale(reciprocals(norms).repeat(1 + paired))
        if self.problem.ridge:
            tables.add_ridge(self.problem.ridge)
        self.method = coding.algorithm.method(self.problem, len(tables.scales))
        n_rows = coding.n_rows(samples)
        tables.tabulate(self.team, self.method, n_rows, self.capacity, working_bytes())
        self.tables, self.scales = tables, tables.scales
        self.n_rows = samples.shape[0]
        # Its float64 twin, once a row needs that. Copies share the list.
        self.precise: list[EngineEncoder] = []

    def fill(
        self,
        codes: Codes,
        X: NDArray[np.floating],
        starts: NDArray[np.intp] | None,
        **stops: Any,
    ) -> None:
        """Run the engine, and again in float64 where atoms are too alike for float32."""
        positive = self.problem.positive
        if self.tables.code(
            X, codes, starts, self.team, self.method, positive, **stops
        ):
            return
        places = np.flatnonzero(np.asarray(codes.counts) < 0)
        rows = X[places].astype(np.float64)
        if not np.isfinite(rows).all():
            raise NotFiniteError("X contains NaN or infinity.")
        if not self.precise:
            # Its tables must not depend on how many rows need it.
            like = np.broadcast_to(rows[0], (self.n_rows, rows.shape[1]))
            twin = EngineEncoder(
                self.dictionary, self.coding, Samples.on(self.team, like)
            )
            self.precise.append(twin.on(Team()))
        twin, starts = self.precise[0].on(self.team), starts_among(places, starts)
        again = twin.code_some(codes, places, rows, starts, **stops)
        # The two may part at a near-tie. Keeping the better, no row is worse than with
        # fewer atoms.
        gains = np.asarray(codes.losses)[places] - np.asarray(again.losses)
        gains += LOSS_ROUNDING * np.einsum("ij,ij->i", rows, rows) / 2
        if starts is not None:
            gains = np.add.reduceat(gains, starts[:-1]).repeat(np.diff(starts))
        np.asarray(codes.counts)[places] = ~np.asarray(codes.counts)[places]
        codes.adopt(places, again, gains >= 0)
