"""Rows that share their atoms with the other rows of a block."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._coding.encoder import Coding, Encoder
from .._coding.engine import EngineEncoder
from .._coding.stepwise import StepwiseEncoder
from .._problem import Coupling, Problem
from .._samples import Samples
from .._selection.shards.replacement import Shard
from .._utils.arrays import explained


class ByBlock(Coupling):
    """A block may have any s atoms."""

    kind = "blocks"
    shard = Shard
    unrestricted = takes_complex = True
    rowwise = False

    def encoder(
        self, atoms: NDArray[np.floating], coding: Coding, samples: Samples
    ) -> Encoder:
        """Give the encoder that takes a block's rows through each step together."""
        kind = EngineEncoder if self.in_engine(coding.problem) else StepwiseEncoder
        return kind(atoms, coding, samples)

    def in_engine(self, problem: Problem) -> bool:
        """Tell whether the weights are plain least squares."""
        return problem.least_squares

    def blocks(self, numbers: NDArray[np.intp]) -> NDArray[np.intp]:
        """Give the numbers as they are."""
        return numbers

    def read_blocks(self, labels: Any, n_rows: int) -> NDArray[np.intp] | None:
        """Turn the user's block labels into numbers."""
        if labels is None:
            return None
        blocks = np.asarray(labels)
        if blocks.shape != (n_rows,):
            raise ValueError(
                f"blocks must hold one label for each of the {n_rows} rows of X, but its "
                f"shape is {blocks.shape}."
            )
        with explained(
            "blocks must hold labels of one kind, such as integers or strings."
        ):
            distinct, numbers = np.unique(blocks, return_inverse=True)
        if (distinct != distinct).any():
            raise ValueError("blocks contains NaN. Give each of those rows a label.")
        return numbers
