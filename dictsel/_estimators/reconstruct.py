"""Codes rows and rebuilds them as a model would, without changing the model."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from .._coding.pursuit import Coding
from .._transform import PURSUITS, encode_with_sklearn, pursue
from .._utils.atoms import check_rows, dense
from .._validation import check_blocks, check_parameters
from ..losses import SquaredError
from .base import BaseSelection
from .coder import SparseCoder


@dataclass(frozen=True)
class Rebuilder:
    """A model's atoms and transform parameters.

    `sklearn_options` are set where one of scikit-learn's algorithms finds the codes.
    """

    atoms: NDArray[np.floating]
    pursuit: Coding
    n_jobs: int | None
    sklearn_options: dict[str, Any] | None

    @classmethod
    def of(cls, model: Any, name: str, *, priced: bool = True) -> Rebuilder:
        """Read the argument called `name`. Unless `priced`, atoms have no price."""
        if not isinstance(model, BaseSelection | SparseCoder):
            raise TypeError(
                f"{name} must be a fitted dictsel estimator or a dictsel.SparseCoder, got "
                f"{type(model).__name__}. Wrap other atoms in dictsel.SparseCoder(atoms)."
            )
        check_parameters(vars(model))
        alpha = model.transform_alpha
        if isinstance(model, SparseCoder):
            atoms = dense(check_rows(model.dictionary, "dictionary"))
            if model.constraint is not None:
                model.constraint._check_candidates(len(atoms))
            pursuit = model._make_pursuit(atoms.shape, SquaredError())
        else:
            check_is_fitted(model, "components_")
            atoms, pursuit = model.components_, model._pursuit()
            alpha = model.alpha if alpha is None else alpha
        options = {
            "algorithm": model.transform_algorithm,
            "alpha": alpha,
            "max_iter": model.transform_max_iter,
        }
        return cls(
            atoms,
            model._priced(pursuit) if priced else pursuit,
            model.n_jobs,
            None if model.transform_algorithm in PURSUITS else options,
        )

    def masked(self) -> Rebuilder:
        """Leave NaN out of the loss, which only OMP and ORMP can do."""
        problem = replace(self.pursuit.problem, missing=True)
        pursuit = replace(self.pursuit, problem=problem)
        return replace(self, pursuit=pursuit, sklearn_options=None)

    def bounded(self, max_error: float) -> Rebuilder:
        """Take atoms, with no constraint, until the squared error is this small."""
        problem = replace(
            self.pursuit.problem, n_nonzero=min(self.atoms.shape), constraint=None
        )
        pursuit = Coding(problem, self.pursuit.ormp, max_error)
        return replace(self, pursuit=pursuit, sklearn_options=None)

    def __call__(self, rows: NDArray[Any], blocks: Any = None) -> NDArray[np.floating]:
        """Give the reconstruction of each row, in a new array."""
        problem = self.pursuit.problem
        if self.sklearn_options is None:
            codes = self._pursue(rows, blocks)
        else:
            check_blocks(blocks, len(rows), problem)
            codes = encode_with_sklearn(
                rows,
                self.atoms,
                problem,
                True,
                n_jobs=self.n_jobs,
                **self.sklearn_options,
            )
        return problem.loss.predict(codes @ self.atoms.astype(codes.dtype, copy=False))

    def _pursue(self, rows: NDArray[Any], blocks: Any) -> Any:
        pursuit, bound = self.pursuit, self.pursuit.max_error
        if bound and pursuit.problem.least_squares and blocks is None:
            # Rows within the bound take no atom: in a noisy image, they are most rows.
            energies = np.einsum("ij,ij->i", rows, rows)
            loud = ~(energies < np.float64(bound))
            if not loud.all() and bound > np.finfo(rows.dtype).tiny ** 0.5:
                loud[0] = True  # The coder needs a row.
                part = pursue(rows[loud], self.atoms, pursuit, self.n_jobs).codes
                ends = part.indptr[np.append(0, np.cumsum(loud))]
                shape = len(rows), len(self.atoms)
                return sparse.csr_matrix((part.data, part.indices, ends), shape)
        return pursue(rows, self.atoms, pursuit, self.n_jobs, blocks=blocks).codes
