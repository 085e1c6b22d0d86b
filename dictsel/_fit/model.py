"""What a fit or a stream has learnt."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._coding.algorithms import ALGORITHMS
from .._coding.encoder import usage_and_loss
from .._learning.step import Learnt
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


NO_HISTORY = History(0, np.zeros(0), False)


@dataclass(frozen=True)
class Model:
    """The outcome of a fit.

    `usage` is by component. A stream carries on from the `experts`, or under refinement
    from what was `learnt`. Neither is ever written to.
    """

    components: NDArray[np.floating]
    candidates: NDArray[np.floating]
    indices: NDArray[np.intp]
    errors: NDArray[np.float64]
    usage: NDArray[np.intp]
    scale: float
    experts: Experts | None = None
    learnt: Learnt | None = None
    # The candidates' row numbers, in a drawn pool.
    rows: NDArray[np.intp] | None = None
    history: History | None = None  # None unless the atoms were refined.
    algorithm: str | None = None  # The pursuit that learnt atoms need, if not OMP.

    def in_type(self, dtype: np.dtype[Any]) -> Model:
        """Give the atoms the float type of the data."""
        candidates = self.candidates.astype(dtype, copy=False)
        return replace(self, components=candidates[self.indices], candidates=candidates)

    def without_drawn_rows(self, config: Config) -> Model:
        """Of automatic candidates, keep only ``dict_init`` and those that were chosen."""
        if config.kind != "auto" or config.only_learns:
            return self
        places = np.union1d(np.arange(len(config.dict_init)), self.indices)
        indices = np.searchsorted(places, self.indices)
        return replace(self, candidates=self.candidates[places], indices=indices)

    def moved_to(self, learnt: Learnt, config: Config) -> Model:
        """Take learnt atoms, at the norms that they began with. Kept ones stay.

        Automatic candidates were made from training rows, so they move too.
        """
        start, n_kept = self.candidates[self.indices], len(config.kept)
        atoms, candidates = learnt.result, self.candidates
        if config.own_units:
            atoms = atoms * unit_rows(start)[1][:, None]
        components = atoms.astype(start.dtype)
        components[:n_kept] = start[:n_kept]
        if config.kind == "auto":
            drawn, candidates = self.indices >= len(config.dict_init), candidates.copy()
            candidates[self.indices[drawn]] = components[drawn]
        return replace(
            self, components=components, candidates=candidates, learnt=learnt
        )

    def caught_up(self, samples: Samples, config: Config, plan: Plan) -> Model:
        """End on the loss and usage of fresh codes, if the rounds' supports lag behind."""
        if config.refine or not plan.method.skips_swaps(plan.problem):
            return self
        usage, loss = self.usage_and_loss(samples, config)
        if loss >= self.errors[-1] * (1 - LAG * np.sign(self.errors[-1])):
            return self
        return replace(self, errors=np.append(self.errors[:-1], loss), usage=usage)

    def without_idle_end(
        self, samples: Samples, config: Config, least_gain: float
    ) -> Model:
        """Drop the last atoms while they gain less than `least_gain` in fresh codes.

        In the rounds, an atom is also credited with mending supports that lagged behind.
        """
        model, loss = self, self.usage_and_loss(samples, config)[1]
        while len(model.indices) > max(len(config.kept), 1):
            fewer = replace(
                model, components=model.components[:-1], indices=model.indices[:-1]
            )
            usage, higher = fewer.usage_and_loss(samples, config)
            if higher - loss >= least_gain or higher > model.errors[-2]:
                break
            errors = np.append(model.errors[:-2], higher)
            model, loss = replace(fewer, errors=errors, usage=usage), higher
        return model

    def usage_and_loss(
        self, samples: Samples, config: Config
    ) -> tuple[NDArray[np.intp], float]:
        """Code the samples, within their budget if they share one."""
        atoms, coding = self.components, config.coding(self.indices)
        if self.algorithm and config.objective(self.indices).is_plain:
            coding = replace(coding, algorithm=ALGORITHMS[self.algorithm])
        with coding.at_work(atoms, samples) as samples:
            prices = config.problem.coupling.find_prices(atoms, coding, samples)
            return usage_and_loss(atoms, coding.priced_from(prices), samples)
