"""A ridge for the kernels that have none of their own."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core.coding.codes import Codes
from .._core.team import Team
from .._samples import Samples
from .._utils.memory import check_memory
from .compiled import CompiledEncoder
from .encoder import Coding
from .engine import EngineAlgorithm

# Float64 copies of the padded atoms: as made, of unit norm, in rows, packed and squared.
ATOM_COPIES = 5


class PaddedEncoder(CompiledEncoder):
    """Gives each atom a feature of its own, with the ridge's root. It is zero in all rows."""

    def __init__(
        self, atoms: NDArray[np.floating], coding: Coding, samples: Samples
    ) -> None:
        super().__init__(atoms, coding, samples)
        assert isinstance(coding.algorithm, EngineAlgorithm)
        k, d = atoms.shape
        check_memory(
            8.0 * ATOM_COPIES * k * (d + k),
            "With these options, a ridge adds a feature for each atom. Use fewer atoms.",
        )
        self.width, self.scales = d + k, np.ones(k)  # The kernel applies its own.
        padded = np.hstack([atoms, np.sqrt(self.problem.ridge) * np.eye(k)])
        like = np.broadcast_to(self.dtype.type(0), (samples.shape[0], self.width))
        self.kernel = coding.algorithm.kernel(
            padded, coding.posing(ridge=0.0), Samples.on(self.team, like)
        ).on(Team())
        self.capacity = self.kernel.capacity

    def fill(
        self,
        codes: Codes,
        X: NDArray[np.floating],
        starts: NDArray[np.intp] | None,
        **stops: Any,
    ) -> None:
        """Pad the rows, and run the kernel."""
        rows = np.zeros((len(X), self.width), X.dtype)
        rows[:, : X.shape[1]] = X
        if self.problem.missing:
            rows[np.isnan(X).all(axis=1)] = np.nan  # Nothing is known of those.
        places = np.arange(len(X))
        kernel = self.kernel.on(self.team)
        codes.adopt(places, kernel.code_some(codes, places, rows, starts, **stops))
