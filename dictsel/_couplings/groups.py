"""Rows that each take whole groups of atoms."""

import numpy as np
from numpy.typing import NDArray

from .._coding.encoder import Coding, Encoder
from .._coding.recast import RecastEncoder
from .._problem import Coupling, Problem
from .._samples import Samples
from ..constraints import GroupSparsity


class ByGroup(Coupling):
    """A row may have any s groups. Only the engine codes so, and nothing selects."""

    kind = "groups"
    anonymous = False
    takes_complex = True

    def encoder(
        self, atoms: NDArray[np.floating], coding: Coding, samples: Samples
    ) -> Encoder:
        """Give the encoder that works on each group's principal axes."""
        return RecastEncoder(atoms, coding, samples)

    def in_engine(self, problem: Problem) -> bool:
        """Say yes."""
        return True

    def labels(self, ids: NDArray[np.intp]) -> NDArray[np.intp]:
        """Give the number of each of these atoms' group."""
        assert isinstance(self.constraint, GroupSparsity)
        return self.constraint._numbered()[ids]

    def check(self, problem: Problem) -> None:
        """Refuse all but least squares, with or without a ridge."""
        if not problem.least_squares:
            clash = [name for name in problem.extras() if name != "ridge"]
            raise ValueError(
                f"GroupSparsity does not go with {' and '.join(clash)}. It takes the "
                "squared error, on whole rows and with weights of any sign."
            )

    def check_fit(self) -> None:
        """Refuse."""
        raise ValueError(
            "GroupSparsity does not go with a fit, which takes atoms one by one. Use it in "
            "SparseCoder, sparse_encode or OrthogonalMatchingPursuit."
        )
