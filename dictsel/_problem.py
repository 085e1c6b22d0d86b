"""What a code must satisfy, and which combinations each algorithm serves."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ._utils.atoms import check_count
from .constraints import Constraint
from .losses import Loss, SquaredError


@dataclass(frozen=True)
class Problem:
    """The sparsity level, constraint, loss, mask and sign rule."""

    n_nonzero: int
    constraint: Constraint | None = None
    loss: Loss = field(default_factory=SquaredError)
    missing: bool = False
    positive: bool = False

    @property
    def least_squares(self) -> bool:
        """Whether the weights on a support are those of plain least squares."""
        return self.loss._quadratic and not (self.missing or self.positive)

    @property
    def compiled(self) -> bool:
        """Whether the kernels apply the constraint by themselves."""
        return self.constraint is None or self.constraint._compiled

    @property
    def by_sample(self) -> bool:
        """Whether each sample or block chooses its atoms on its own."""
        return self.constraint is None or self.constraint._by_sample

    @property
    def by_block(self) -> bool:
        """Whether the rows of a block share their atoms."""
        return self.constraint is not None and self.constraint._by_block

    @property
    def priced(self) -> bool:
        """Whether the samples share a budget, so that an atom has a price."""
        return self.constraint is not None and self.constraint._priced

    def capacity(self, n_atoms: int, n_features: int) -> int:
        """Give the most atoms that one sample can have."""
        limit: int | None = self.n_nonzero
        if self.constraint is not None:
            limit = self.constraint.max_support(self.n_nonzero)
            if limit is not None:
                check_count(limit, "constraint.max_support(n_nonzero_coefs)", 1)
        return max(
            1, min(n_atoms, n_features, n_atoms if limit is None else int(limit))
        )

    def groups(self, atom_ids: NDArray[np.intp]) -> dict[str, NDArray[np.intp]]:
        """Give the kernels' ``groups`` and ``caps`` for these candidates, if any."""
        return {} if self.constraint is None else self.constraint._groups(atom_ids)

    def extras(self) -> list[str]:
        """Name what takes the weights beyond plain least squares."""
        named = {
            self.loss._family: not self.loss._quadratic,
            "allow_missing=True": self.missing,
            "positive_code=True": self.positive,
        }
        return [name for name, present in named.items() if present]


def check_method(method: str, problem: Problem) -> None:
    """Refuse a selection method that does not go with the problem."""
    constraint, extras = problem.constraint, problem.extras()
    family = [] if constraint is None else [constraint._family]
    if method == "replacement_greedy":
        works = (
            "MatroidSparsity or BlockSparsity with the squared error, and any loss, "
            "mask or sign rule with constraint=None"
        )
        clash = (
            family if not problem.by_sample else family and extras and family + extras
        )
    elif method == "sds_ma":
        works = (
            "the squared error with constraint=None, BlockSparsity or AverageSparsity"
        )
        clash = extras or ([] if problem.by_block or problem.priced else family)
    elif method == "sds_omp":
        works, clash = "the squared error with constraint=None", family + extras
    else:
        return
    if clash:
        raise ValueError(
            f"method={method!r} does not go with {' and '.join(clash)}. It takes {works}. "
            "method='replacement_omp' takes every combination."
        )


def check_coder(algorithm: str, problem: Problem, max_error: float | None) -> None:
    """Refuse a coding algorithm or an error bound that does not go with the problem."""
    family = [] if problem.constraint is None else [problem.constraint._family]
    if algorithm not in ("omp", "ormp"):
        clash = family + [name for name in problem.extras() if "positive" not in name]
        if problem.positive and algorithm == "lars":
            clash.append("non-negative codes")
        if clash:
            raise ValueError(
                f"The coding algorithm {algorithm!r} does not go with "
                f"{' and '.join(clash)}. Use 'omp' or 'ormp'."
            )
    elif max_error is not None and not (problem.by_sample or problem.priced):
        raise ValueError(
            f"An error bound does not go with {family[0]}. Leave the bound as None, or "
            "use a constraint from dictsel.constraints."
        )
