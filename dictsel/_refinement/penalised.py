"""Refinement under an L1 penalty: the same steps, on lasso codes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._core.coding.codes import Codes
from .sampling import Batch
from .steps import Refiner, Rules, rebuilt

# The penalty starts this many times too high, and falls over the ramp. Sparser codes cost
# less, and pull harder on the atoms.
FIRST_BOOST = 3.0


@dataclass(frozen=True)
class LassoRules(Rules):
    """The loss is half the squared error plus ``alpha`` times the L1 norm of the codes."""

    shrinkage = 0.0  # The lasso does that itself.
    strictness = 0.1  # Most of this objective is a floor that no atoms can lower.

    def code(
        self, refiner: Refiner, batch: Batch, progress: float
    ) -> tuple[Codes, NDArray[np.floating]]:
        """Give a batch's codes, and its rows with the missing entries filled in."""
        atoms, rows = refiner.atoms[:, : refiner.n_features], batch.rows
        boost = FIRST_BOOST ** max(1 - progress, 0)
        codes = self.encoder(atoms, batch).code(rows, boost * batch.scales)
        if self.problem.missing:
            rows = np.where(np.isnan(rows), rebuilt(codes, atoms), rows)
        return codes, rows

    def thresholds(self, batch: Batch) -> NDArray[np.float64]:
        """Give ``alpha``, at the scale of each row."""
        return self.coding.options["alpha"] * batch.scales

    def loss(self, atoms: NDArray[np.floating], batch: Batch) -> float:
        """Code a batch, and give its loss."""
        codes = self.encoder(atoms, batch).code(batch.rows, batch.scales)
        return float(np.sum(codes.losses))
