"""Rows that a user's constraint may tie together in any way."""

import numpy as np
from numpy.typing import NDArray

from .._coding.encoder import Coding, Encoder
from .._coding.joint import JointEncoder
from .._problem import Coupling
from .._samples import Samples
from .._selection.shards.negotiated import NegotiatedShard


class Joint(Coupling):
    """Nothing is known but the constraint's ``best_replacement``."""

    kind = "joint"
    shard = NegotiatedShard
    independent = separable = rowwise = scalable = scalable_by_row = False

    def encoder(
        self, atoms: NDArray[np.floating], coding: Coding, samples: Samples
    ) -> Encoder:
        """Give the encoder that codes all rows together."""
        return JointEncoder(atoms, coding, samples)
