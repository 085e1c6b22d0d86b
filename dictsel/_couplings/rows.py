"""Rows that are not tied at all: each chooses its own atoms."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from .._coding.encoder import Coding, Encoder
from .._coding.engine import EngineEncoder
from .._coding.stepwise import StepwiseEncoder
from .._problem import Coupling, Problem
from .._samples import Samples
from .._selection.shards.negotiated import NegotiatedShard
from .._selection.shards.replacement import Shard
from .._utils.rows import read_only


class Free(Coupling):
    """A row may have any s atoms."""

    kind = "free"
    shard = Shard
    unrestricted = swappable = screenable = takes_complex = True

    def encoder(
        self, atoms: NDArray[np.floating], coding: Coding, samples: Samples
    ) -> Encoder:
        """Work from the Gram matrix, if it decides the weights."""
        kind = EngineEncoder if self.in_engine(coding.problem) else StepwiseEncoder
        return kind(atoms, coding, samples)

    def in_engine(self, problem: Problem) -> bool:
        """Tell whether it does."""
        return problem.shares_gram


class Caps(Coupling):
    """A row may have only so many atoms of each group. The kernels see to that."""

    kind = "caps"
    shard: ClassVar[type[Any]] = Shard
    anonymous = False
    swappable = True

    def encoder(
        self, atoms: NDArray[np.floating], coding: Coding, samples: Samples
    ) -> Encoder:
        """Give the encoder that judges each step."""
        return StepwiseEncoder(atoms, coding, samples)


class Oracle(Caps):
    """A user's function says which atoms a row may have, and may look at the row."""

    kind = "oracle"
    shard = NegotiatedShard
    scalable = swappable = False

    def oracle(
        self, rows: NDArray[np.floating], ids: NDArray[np.intp]
    ) -> Callable[[int, NDArray[np.integer]], bool]:
        """Ask the user's function, with the numbers by which it knows the atoms."""
        matroid, rows = self.constraint, read_only(rows)
        assert matroid is not None
        return lambda row, atoms: matroid._independent(rows[row], ids[atoms])
