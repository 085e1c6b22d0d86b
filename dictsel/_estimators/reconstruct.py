"""Codes rows and rebuilds them as a model would, without changing the model."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._coding.encoder import Coding
from .._couplings.rows import Free
from .._problem import Problem
from .._samples import Samples
from .._utils.arrays import check_rows
from .base import BaseSelection
from .coder import SparseCoder
from .parameters import check_parameters


@dataclass(frozen=True)
class Rebuilder:
    """A model's atoms, coding and threads."""

    atoms: NDArray[np.floating]
    coding: Coding
    n_jobs: int | None

    @classmethod
    def of(cls, model: Any, name: str, *, priced: bool = True) -> Rebuilder:
        """Read the argument called `name`. Unless `priced`, atoms have no price."""
        if not isinstance(model, BaseSelection | SparseCoder):
            raise TypeError(
                f"{name} must be a fitted dictsel estimator or a dictsel.SparseCoder, got "
                f"{type(model).__name__}. Wrap other atoms in dictsel.SparseCoder(atoms)."
            )
        check_parameters(vars(model))
        atoms = check_rows(model._atoms(), f"The dictionary of {name}")
        coding = model._priced_coding(atoms) if priced else model._coding(atoms.shape)
        return cls(atoms, coding, model.n_jobs)

    @property
    def problem(self) -> Problem:
        """What the codes must satisfy."""
        return self.coding.problem

    def masked(self) -> Rebuilder:
        """Leave NaN out of the loss, which only a pursuit can do."""
        return replace(self, coding=self.coding.by_pursuit().posing(missing=True))

    def bounded(self, max_error: float) -> Rebuilder:
        """Take atoms, with no constraint or ridge, until the squared error is this small."""
        problem = replace(
            self.problem, n_nonzero=min(self.atoms.shape), coupling=Free(), ridge=0.0
        )
        return replace(
            self, coding=Coding(problem, self.coding.algorithm.pursuit, max_error)
        )

    def __call__(
        self, rows: NDArray[Any], blocks: NDArray[np.intp] | None = None
    ) -> NDArray[np.floating]:
        """Give the reconstruction of each row, in a new array."""
        codes = self._code(Samples(rows, blocks, self.n_jobs))
        return self.problem.loss.predict(
            codes @ self.atoms.astype(codes.dtype, copy=False)
        )

    def _code(self, samples: Samples) -> Any:
        coding, rows = self.coding, samples.X
        bound = (
            coding.max_error if coding.algorithm.pursuit is coding.algorithm else None
        )
        if bound and self.problem.least_squares and samples.blocks is None:
            # Rows within the bound take no atom: in a noisy image, they are most rows.
            energies = np.einsum("ij,ij->i", rows, rows)
            loud = ~(energies < np.float64(bound))
            if not loud.all() and bound > np.finfo(rows.dtype).tiny ** 0.5:
                loud[0] = True  # The encoder needs a row.
                part = coding.encode(self.atoms, samples.with_rows(rows[loud])).codes
                ends = part.indptr[np.append(0, np.cumsum(loud))]
                shape = len(rows), len(self.atoms)
                return sparse.csr_matrix((part.data, part.indices, ends), shape)
        return coding.encode(self.atoms, samples).codes
