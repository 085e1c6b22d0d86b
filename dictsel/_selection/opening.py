"""The first rounds of a selection, which need only X' X."""

import numpy as np
from numpy.typing import NDArray

from .._core.passes import aligned, length_of, tolerance_of
from .._core.selection.projection import project_out
from .plan import Plan
from .shards.base import Report

# The share of the energy that is rounding in the totals,
ROUNDING = 1e-13
# and the share below which the loss has lost too many digits to go on.
LEAST_LOSS = 1e-7
# The least eigenvalue of the support's Gram matrix, below which rows need more care.
LEAST_EIGENVALUE = 1e-4


class Opening:
    """The first rounds, in which all samples share one support.

    With P the projector away from its span, candidate a has the squared correlations
    a' P (X' X) P a in all, and the squared norm a' P a outside the span.
    """

    def __init__(self, scatter: NDArray[np.float64], plan: Plan) -> None:
        self.plan = plan
        self.scale = plan.smoothness(0)
        n, d = plan.candidates.shape
        self.outside = aligned(n, length_of(d), np.float64)  # Rows P a.
        self.scattered = aligned(n, length_of(d), np.float64)  # Rows (X' X) P a.
        self.outside[:, :d] = plan.candidates
        np.matmul(plan.candidates, scatter, out=self.scattered[:, :d])
        self.energy = float(np.trace(scatter))
        self.loss = self.energy / 2
        self.support: list[int] = []
        self.tolerance = tolerance_of(plan.dtype)
        self.report = self._report_without(-1)

    def _report_without(self, atom: int) -> Report:
        norms, totals = np.empty((2, len(self.outside)))
        project_out(self.outside, self.scattered, atom, norms, totals)
        totals = self.plan.method.opening_gains(
            totals, np.maximum(norms, self.tolerance)
        )
        totals[(norms <= self.tolerance) | (totals < 0)] = 0
        return Report(
            totals / self.scale, ROUNDING * self.energy / self.scale, self.loss
        )

    def extend(self, atom: int) -> bool:
        """Add an atom to the support, and tell whether the opening goes on.

        It ends when the support is full, when its atoms are nearly dependent, or when
        rounding swamps what X' X has left.
        """
        norm = self.outside[atom] @ self.outside[atom]
        if norm > self.tolerance:
            self.loss -= self.outside[atom] @ self.scattered[atom] / norm / 2
            self.support.append(atom)
            self.report = self._report_without(atom)
        atoms = self.plan.candidates[self.support]
        easy = (np.linalg.eigvalsh(atoms @ atoms.T) > LEAST_EIGENVALUE).all()
        room = len(self.support) < self.plan.capacity
        return bool(room and easy and self.loss > LEAST_LOSS * self.energy)
