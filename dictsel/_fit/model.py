"""What a fit or a stream has learnt."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._coding.encoder import usage_and_loss
from .._refinement.steps import Refiner
from .._samples import Samples
from .._selection.experts import Experts
from .._selection.plan import Plan
from .._utils.atoms import unit_rows
from .config import Config

# Supports within this share of the loss of fresh codes are as good as those.
LAG = 1e-3
MOST_CHECKS = 1000  # A stream remembers so many, so that its state stays bounded.


class History(NamedTuple):
    """How atoms were learnt: the passes of a fit, and a row's mean loss at each check."""

    n_passes: int
    curve: NDArray[np.float64]
    converged: bool

    def checked(self, loss: float) -> History:
        """Add a stream's check."""
        return History(
            self.n_passes, np.append(self.curve[1 - MOST_CHECKS :], loss), False
        )


@dataclass(frozen=True)
class Model:
    """The outcome of a fit.

    `usage` is by component. A stream carries on from the `experts`, or under refinement
    from the `refiner`. Neither is ever written to.
    """

    components: NDArray[np.floating]
    candidates: NDArray[np.floating]
    indices: NDArray[np.intp]
    errors: NDArray[np.float64]
    usage: NDArray[np.intp]
    scale: float
    experts: Experts | None = None
    refiner: Refiner | None = None
    # The candidates' row numbers, in a drawn pool.
    rows: NDArray[np.intp] | None = None
    history: History | None = None  # None unless the atoms were refined.

    def in_type(self, dtype: np.dtype[Any]) -> Model:
        """Give the atoms the float type of the data."""
        candidates = self.candidates.astype(dtype, copy=False)
        return replace(self, components=candidates[self.indices], candidates=candidates)

    def moved_to(
        self, atoms: NDArray[np.float64], refiner: Refiner, config: Config
    ) -> Model:
        """Take refined unit atoms, at the norms that they began with. Kept ones stay."""
        start, n_kept = self.candidates[self.indices], len(config.kept)
        if config.own_units:
            atoms = atoms * unit_rows(start)[1][:, None]
        components = atoms.astype(start.dtype)
        components[:n_kept] = start[:n_kept]
        return replace(self, components=components, refiner=refiner)

    def caught_up(self, samples: Samples, config: Config, plan: Plan) -> Model:
        """End on the loss and usage of fresh codes, if the rounds' supports lag behind."""
        if (
            config.refine
            or config.exchange
            or not plan.method.skips_swaps(plan.problem)
        ):
            return self
        usage, loss = self.usage_and_loss(samples, config)
        if loss >= self.errors[-1] * (1 - LAG * np.sign(self.errors[-1])):
            return self
        return replace(self, errors=np.append(self.errors[:-1], loss), usage=usage)

    def usage_and_loss(
        self, samples: Samples, config: Config
    ) -> tuple[NDArray[np.intp], float]:
        """Code the samples, within their budget if they share one."""
        atoms, coding = self.components, config.coding(self.indices)
        with coding.at_work(atoms, samples) as samples:
            prices = config.problem.coupling.find_prices(atoms, coding, samples)
            return usage_and_loss(atoms, coding.priced_from(prices), samples)
