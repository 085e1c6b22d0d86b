"""Rows that share a budget of atoms, so that an atom has a price."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._coding.compiled import CompiledEncoder
from .._coding.encoder import Coding, Encoder
from .._coding.prices import calibrate, joint_limits
from .._problem import Coupling, Problem
from .._samples import Samples
from .._selection.shards.negotiated import BudgetShard
from .rows import Free

# The draws that stand for weighted rows, to set a price within 1%.
WEIGHTED_ROWS = 2**14


class Budget(Coupling):
    """Average sparsity."""

    kind = "budget"
    shard = BudgetShard
    independent = rowwise = False
    screenable = True
    n_price_rows = 1024

    def encoder(
        self, atoms: NDArray[np.floating], coding: Coding, samples: Samples
    ) -> Encoder:
        """Code each row as if it were free: the price or the limits do the rest."""
        return Free().encoder(atoms, coding, samples)

    def in_engine(self, problem: Problem) -> bool:
        """Tell whether free rows would be."""
        return Free().in_engine(problem)

    def find_prices(
        self, atoms: NDArray[np.floating], coding: Coding, samples: Samples
    ) -> NDArray[np.float64]:
        """Give the prices at which the samples average 1, 2, ... atoms."""
        samples = samples.unweighted(WEIGHTED_ROWS)
        coding = replace(coding.by_pursuit().for_values(samples), max_error=None)
        with coding.at_work(atoms, samples) as samples:
            return calibrate(coding.encoder(atoms, samples), samples.X)

    def price(self, prices: NDArray[np.float64] | None, n_nonzero: int) -> float:
        """Give the price of an atom at a sparsity level, from those that were found."""
        if prices is None:
            raise ValueError(
                "With AverageSparsity, transform needs the price that fit finds. Call "
                "fit with this constraint, or use sparse_encode for a joint budget."
            )
        return float(prices[min(n_nonzero, len(prices)) - 1])

    def limits(self, encoder: CompiledEncoder, X: Any) -> NDArray[np.intc]:
        """Give how many atoms each row gets, when together they spend the budget."""
        return joint_limits(encoder, X)
