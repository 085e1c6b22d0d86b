"""Coding that pays for its set-up once, and serves many calls from any threads."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core.team import Team
from .._samples import Samples
from .encoder import Coding


@dataclass(frozen=True)
class KeptCoding(Coding):
    """A coding for one set of atoms, which keeps an encoder for each kind of rows.

    Those encoders never run: each call gets a copy, with threads of its own. Callers
    that ask at once may each make one, and all but the first are thrown away.
    """

    kept: dict[Any, Any] = field(default_factory=dict, compare=False)

    def n_rows(self, samples: Samples) -> float:
        """Say that any set-up will be repaid."""
        return np.inf

    def encoder(self, atoms: NDArray[np.floating], samples: Samples) -> Any:
        """Give a copy of the encoder for rows like these, on their threads."""
        kind = samples.dtype, self.problem.missing
        if kind not in self.kept:
            self.kept.setdefault(kind, super().encoder(atoms, samples).on(Team()))
        return self.kept[kind].on(samples.team)
