"""Rows that may have missing entries."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core.coding.codes import Codes
from .._core.team import Team
from .._samples import Samples
from .compiled import CompiledEncoder, starts_among
from .encoder import Coding
from .engine import EngineAlgorithm


class HoleEncoder(CompiledEncoder):
    """Codes a block without holes as if none were allowed, whatever the other blocks have."""

    def __init__(
        self, atoms: NDArray[np.floating], coding: Coding, samples: Samples
    ) -> None:
        super().__init__(atoms, coding, samples)
        self.like = np.broadcast_to(self.dtype.type(0), samples.shape)
        self.scales = np.ones(len(atoms))  # The kernels apply their own.
        # By whether they take holes, and made when needed. Copies share them.
        self.kernels: dict[bool, CompiledEncoder] = {}

    def kernel(self, holed: bool) -> CompiledEncoder:
        """Give the encoder for blocks with holes, or without."""
        if holed not in self.kernels:
            coding = self.coding.posing(missing=holed)
            assert isinstance(coding.algorithm, EngineAlgorithm)
            samples = Samples.on(self.team, self.like)
            kernel = coding.algorithm.kernel(self.dictionary, coding, samples)
            self.kernels.setdefault(holed, kernel.on(Team()))
        return self.kernels[holed].on(self.team)

    def code(
        self,
        X: NDArray[np.floating],
        starts: NDArray[np.intp] | None = None,
        **options: Any,
    ) -> Codes:
        """Pass the rows on as they are if one kernel takes all."""
        holed = _holed(X, starts)
        if holed.all() or not holed.any():
            return self.kernel(bool(holed[0])).code(X, starts, **options)
        return super().code(X, starts, **options)

    def fill(
        self,
        codes: Codes,
        X: NDArray[np.floating],
        starts: NDArray[np.intp] | None,
        **stops: Any,
    ) -> None:
        """Give each kernel its blocks."""
        holed = _holed(X, starts)
        for kind in False, True:
            places = np.flatnonzero(holed == kind)
            own = starts_among(places, starts)
            found = self.kernel(kind).code_some(codes, places, X[places], own, **stops)
            codes.adopt(places, found)


def _holed(
    X: NDArray[np.floating], starts: NDArray[np.intp] | None
) -> NDArray[np.bool_]:
    """Tell for each row whether its block has a hole."""
    holed = np.isnan(X).any(axis=1)
    if starts is None:
        return holed
    return np.repeat(np.logical_or.reduceat(holed, starts[:-1]), np.diff(starts))
