"""Exchange that keeps no codes, and so runs wherever the rows are. It is ``"auto"``."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._coding.encoder import Coding, usage_and_loss
from .._coding.pursuit import ORMP_SWAP
from .._samples import Samples
from .._selection.plan import Plan
from .pairs import drop_costs
from .spans import best_span, scatter_of

LEAST_GAIN = 1e-4  # The share of the loss that a pass must gain.
# A search of spans takes time in k^2, and helps only where a few atoms make all the rows.
MAX_SPAN_ATOMS = 64
# Beyond this width, X' X may be no larger than X.
MAX_SPAN_FEATURES = 4096

Listener = Callable[[NDArray[np.intp], float], None]


class Fit(NamedTuple):
    """Chosen candidates, the use of each, and the loss.

    Where codes are kept, it has each row's support among them (padded with -1) and loss.
    """

    indices: NDArray[np.intp]
    usage: NDArray[Any]
    loss: float
    supports: Any = None
    losses: Any = None


class SpanExchange:
    """Improves a selection from a `pool` by spans, and judges each move by fresh codes.

    An atom that gains less than `least_gain` may go.
    """

    def __init__(
        self, samples: Samples, pool: NDArray[np.float64], plan: Plan, least_gain: float
    ) -> None:
        self.samples, self.pool, self.plan = samples, pool, plan
        self.least_gain = least_gain
        self.tries_spans = samples.shape[1] <= max(MAX_SPAN_FEATURES, samples.shape[0])
        self.scatter: NDArray[np.float64] | None = None

    def check_room(self) -> None:
        """Refuse nothing: the rounds need more."""

    def supports(self, shards: Any) -> Any:
        """Give what it needs of the rounds' supports."""
        return None

    def run(
        self, start: Fit, errors: NDArray[np.float64], on_pass: Listener
    ) -> tuple[Fit, NDArray[np.float64]]:
        """Give the last fit, and the rounds' `errors` with an entry for each pass.

        Fresh codes of the same atoms are no pass: they only lower the last entry.
        """
        fit = min(self._with(start, start.indices), start, key=lambda fit: fit.loss)
        last, losses = self._passes(fit, errors[-1], on_pass)
        return last, np.array(
            [*errors[:-1], errors[-1] if losses else fit.loss, *losses]
        )

    def moves(self) -> list[Callable[[Fit], Fit]]:
        """Give the moves to try in each pass, the cheapest first."""
        return [self._by_span]

    def _passes(
        self, fit: Fit, ceiling: float, on_pass: Listener
    ) -> tuple[Fit, list[float]]:
        """Take passes until none gains. No loss that is reported exceeds the `ceiling`."""
        losses: list[float] = []
        moved = False
        while True:
            pruned = self._pruned(fit, losses[-1] if losses else ceiling)
            if moved or pruned is not fit:
                fit = pruned
                losses.append(fit.loss)
                on_pass(fit.indices, fit.loss)
            bar = fit.loss * (1 - LEAST_GAIN)
            better = (f for move in self.moves() if (f := move(fit)).loss < bar)
            if (found := next(better, None)) is None:
                return fit, losses
            fit, moved = found, True

    def _coding(self, indices: NDArray[np.intp]) -> Coding:
        return Coding(self.plan.problem, ORMP_SWAP, atom_ids=indices)

    def _with(self, fit: Fit, indices: NDArray[np.intp]) -> Fit:
        """Code the rows on other atoms."""
        atoms, coding = self.pool[indices], self._coding(indices)
        return Fit(indices, *usage_and_loss(atoms, coding, self.samples))

    def _by_span(self, fit: Fit) -> Fit:
        """Take the atoms whose span holds most of the rows.

        Once their codes have been worse, the span is not what the rows lack.
        """
        k, plan = len(fit.indices), self.plan
        if not self.tries_spans or k > MAX_SPAN_ATOMS or k >= plan.candidates.shape[1]:
            return fit
        if self.scatter is None:
            self.scatter = scatter_of(self.samples, plan)
        indices = best_span(
            self.scatter, plan.candidates, fit.indices, plan.distinct, len(plan.kept)
        )
        if (indices == fit.indices).all():
            return fit
        trial = self._with(fit, indices)
        self.tries_spans = trial.loss < fit.loss or self.least_gain > 0
        return trial

    def _pruned(self, fit: Fit, ceiling: float) -> Fit:
        """Drop the atoms that gain too little, while the loss stays under a `ceiling`."""
        n_kept = len(self.plan.kept)
        while self.least_gain and len(fit.indices) > max(n_kept, 1):
            atoms, coding = self.pool[fit.indices], self._coding(fit.indices)
            costs = np.sum(self.samples.map(drop_costs, atoms, coding), axis=0)
            cheapest = n_kept + costs[n_kept:].argmin()
            trial = self._with(fit, np.delete(fit.indices, cheapest))
            if trial.loss >= min(fit.loss + self.least_gain, ceiling):
                break
            fit = trial
        return fit
