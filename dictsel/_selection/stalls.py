"""What the default rule does when its estimate of the gains sees nothing more.

Rows that two wrong atoms fit fairly well do not vote for the right one, since the estimate
overrates what dropping an atom costs. So a stall is checked by other means.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from .greedy import Rounds

# The rounds have stalled if as many again, at the present rate, would lower the loss by less
# than this share. Among patches it stays near 0.15, and where atoms fit only noise below 0.02.
STALL = 0.02
# The rate is that of the last of so many parts of the rounds, since single ones vary.
PARTS = 8
# A check has found something if one atom lowers the loss by this share.
WORTH = 0.01
# After one that has not, the next waits until the loss has fallen to this share.
PAUSE = 0.5
# The shares of M to try. They cover three decades in few steps, since each costs a pass.
BOLDER_STEPS = tuple(4.0**-power for power in range(1, 6))


class Remedy:
    """Leaves a stall alone, as the published methods do."""

    def __init__(self, rounds: Rounds, errors: list[float]) -> None:
        self.rounds = rounds
        self.errors = errors  # The loss after each round. The caller adds to it.
        self.watch_below = np.inf

    def reconsider(self, atom: int, new: NDArray[Any]) -> int:
        """Give the atom that a round is to take, in place of the best by the estimate."""
        return atom

    def insist(self, atom: int) -> None:
        """Follow up a round in which the rows were offered this atom."""

    def _stalls(self, loss: float) -> bool:
        """Tell whether the rounds have stalled, if the present one ends on this loss."""
        index = len(self.errors)
        if index < self.rounds.plan.problem.n_nonzero or abs(loss) >= self.watch_below:
            return False
        window = max(index // PARTS, 1)
        return (self.errors[-window] - loss) / window * (index + 1) < STALL * abs(loss)

    def _pause(self) -> None:
        self.watch_below = PAUSE * abs(self.rounds.report.loss)


class ExactGains(Remedy):
    """Counts Replacement Greedy's gains, and stays with them if they find something."""

    def reconsider(self, atom: int, new: NDArray[Any]) -> int:
        """Choose again, if the atom promises little and exact gains more."""
        promised = self.rounds.report.loss - self.rounds.promise(atom) / 2
        if self._stalls(promised) and self._switch():
            return self.rounds.best_new(new)
        return atom

    def insist(self, atom: int) -> None:
        """Check, if the rows did not take what they had voted for."""
        if self._stalls(self.rounds.report.loss):
            self._switch()

    def _switch(self) -> bool:
        rounds = self.rounds
        rounds.use_exact_gains(True)
        best = rounds.evaluate(rounds.best(rounds.plan.distinct))
        if best / 2 <= WORTH * rounds.report.loss + rounds.report.slack:
            rounds.use_exact_gains(False)
            self._pause()
            return False
        self.watch_below = 0.0
        # The rows catch up on the swaps that they have skipped.
        for atom in list(rounds.committed):
            rounds.commit(atom)
        return True


class BolderSteps(Remedy):
    """Tries a smaller M, where exact gains would take a refit for each row and candidate.

    The curvature along a swap may be far below M, as on the straight part of Huber's loss. A
    change that would raise the loss is still refused.
    """

    def reconsider(self, atom: int, new: NDArray[Any]) -> int:
        """Rank by the boldest step, if no atom promises anything."""
        rounds = self.rounds
        if rounds.promise(atom) <= 0 and self._stalls(rounds.report.loss):
            rounds.scale_smoothness(BOLDER_STEPS[-1])
            atom = rounds.best(new)
            rounds.scale_smoothness(1.0)
        return atom

    def insist(self, atom: int) -> None:
        """Offer the atom again with ever bolder steps, if it gained little."""
        rounds, before = self.rounds, self.rounds.report.loss
        if not self._stalls(before):
            return
        for share in BOLDER_STEPS:
            rounds.scale_smoothness(share)
            rounds.commit(atom)
        rounds.scale_smoothness(1.0)
        if before - rounds.report.loss <= WORTH * abs(before):
            self._pause()


def remedy_for(rounds: Rounds, errors: list[float]) -> Remedy:
    """Give what suits the plan's method and problem."""
    plan = rounds.plan
    if not plan.method.checks_stalls:
        return Remedy(rounds, errors)
    updates = plan.problem.least_squares and plan.problem.coupling.independent
    return (ExactGains if updates else BolderSteps)(rounds, errors)
