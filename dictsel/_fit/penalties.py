"""What refinement minimises: the loss with few atoms, or with an L1 penalty."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._coding.encoder import Coding
from .._coding.lasso import LASSO_LARS
from .._coding.pursuit import OMP
from .._learning.objective import LassoObjective, Objective
from .._problem import Problem

# The most atoms a row has in a selection that an L1 fit starts from. More only cost time.
START_NONZERO = 4


class Penalty:
    """At most s atoms a row."""

    objective = Objective
    takes_alpha = False

    def coding(self, problem: Problem, indices: NDArray[np.intp] | None) -> Coding:
        """Give the coding by which the candidates at these indices are refined."""
        return Coding(problem, OMP, atom_ids=indices)

    def level(self, default: int) -> int:
        """Give the sparsity level of the selection, if ``n_nonzero_coefs`` does not."""
        return default


@dataclass(frozen=True)
class L1Penalty(Penalty):
    """``alpha`` times the L1 norm of each code, as in scikit-learn, and any ridge."""

    alpha: float
    ridge: float
    objective = LassoObjective
    takes_alpha = True

    def coding(self, problem: Problem, indices: NDArray[np.intp] | None) -> Coding:
        """Give the lasso."""
        return Coding(
            replace(problem, ridge=self.ridge),
            LASSO_LARS,
            options={"alpha": self.alpha},
        )

    def level(self, default: int) -> int:
        """Keep the selection cheap."""
        return min(default, START_NONZERO)


def penalty_of(estimator: Any, problem: Problem, refine: bool) -> Penalty:
    """Read ``penalty``, ``alpha`` and ``ridge``, and refuse an L1 fit that cannot be."""
    e = estimator
    if np.ndim(e.alpha):
        raise ValueError(
            "alpha must be one number, since the atoms are not known before the fit. For "
            "one for each atom, use transform_alpha."
        )
    clash = problem.coupling.names + (
        replace(problem, positive=False, missing=False).extras()
    )
    if not e.normalize_atoms:
        clash.append("normalize_atoms=False")
    if not refine:
        clash.append("atoms that are not refined (set refine=True)")
    if e.penalty == "l1" and clash:
        raise ValueError(
            f"penalty='l1' does not go with {' and '.join(clash)}. Use penalty='l0'."
        )
    implied = e.alpha is not None and e.n_nonzero_coefs is None and not clash
    if e.penalty == "l1" or (e.penalty == "auto" and implied):
        return L1Penalty(1.0 if e.alpha is None else float(e.alpha), float(e.ridge))
    if e.ridge:
        raise ValueError(
            "ridge does not go with a fit that counts atoms. Set penalty='l1', or set ridge "
            "after the fit, for transform alone."
        )
    return Penalty()
