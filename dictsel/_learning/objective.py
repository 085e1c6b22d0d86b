"""What learning minimises. An objective says how a batch is coded."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from .._coding.encoder import Coding
from .._coding.engine import EngineAlgorithm
from .._coding.lasso import moving_lasso
from .._coding.pursuit import OMP, ORMP, ORMP_SCREENED
from .._core.atoms import Atoms
from .._core.coding.moving import MovingCoder
from .._core.coding.stepwise import MovingStepwise
from .._core.team import Team
from .._problem import Problem
from .settings import Settings

# The atoms, or the features, that cost as much as a row does without any.
OVERHEAD = 32


@dataclass(frozen=True)
class Objective:
    """The loss of codes that have few atoms. The first `n_kept` atoms stay where they are."""

    coding: Coding
    positive_dict: bool
    n_kept: int
    settings: Settings
    turns: tuple[EngineAlgorithm, ...] = (OMP, ORMP)

    @property
    def problem(self) -> Problem:
        """What the codes must satisfy."""
        return self.coding.problem

    @property
    def scalable(self) -> bool:
        """Whether scaling all rows scales their codes, and changes nothing else."""
        return self.problem.loss._quadratic and self.problem.coupling.scalable

    @property
    def follows_norms(self) -> bool:
        """Whether a row's loss grows with its squared norm, whatever the other rows are."""
        return self.scalable and self.problem.coupling.independent

    @property
    def is_plain(self) -> bool:
        """Whether each row or block is fitted by least squares, on any atoms and on its own."""
        coupling = self.problem.coupling
        return coupling.independent and coupling.in_engine(self.problem)

    @property
    def shrinks(self) -> bool:
        """Whether the steps should shrink the weights."""
        return self.problem.loss._quadratic

    @property
    def settling(self) -> float:
        """The age at which a stream's moves shorten, for each use of an atom in a step."""
        return self.settings.settling

    def row_work(self, k: int, d: int) -> float:
        """Give about the multiply-adds of a row. Each stage costs something at any size."""
        level = min(self.problem.n_nonzero, k, d)
        return (k + OVERHEAD) * (d + level**2 + OVERHEAD)

    def n_spares(self, n_atoms: int) -> int:
        """Give the atoms that join for a renewal: none if a constraint knows each by name.

        Each kind of seed has a place. But prices do not add up, so at most a third may leave.
        """
        share = self.settings.spare_share
        if not (share and self.problem.coupling.anonymous) or self.n_kept == n_atoms:
            return 0
        return min(math.ceil(share * n_atoms) + 2, math.ceil(n_atoms / 2))

    def pursuits(self, n_atoms: int) -> list[int]:
        """Give the engine's methods, which take turns. The first also judges the atoms.

        Atoms that one pursuit trains come to lean on its mistakes. But among many atoms, the
        screened one saves most of the time.
        """
        problem, turns = self.problem, self.turns
        screens = ORMP_SCREENED.method(problem, n_atoms) != ORMP.method(
            problem, n_atoms
        )
        if screens or problem.n_nonzero >= self.settings.long_code:
            turns = (ORMP_SCREENED,)
        return [
            each.method(problem, n_atoms)
            for each in (turns if self.is_plain else [OMP])
        ]

    def shared_capacity(self, shape: tuple[int, int]) -> int:
        """Give the most atoms of a row if a batch's rows share a budget, and else 0."""
        return 0 if self.problem.coupling.independent else self.problem.capacity(*shape)

    def coder(
        self, shape: tuple[int, int], dtype: DTypeLike, unit: float, team: Team
    ) -> MovingCoder | None:
        """Give a coder for up to (k, d) atoms, unless the loop's own engine will do.

        The rows are divided by `unit`.
        """
        problem, ids = self.problem, self.coding.atom_ids
        if problem.coupling.in_engine(problem):
            return None
        if ids is None or problem.coupling.anonymous:
            ids = np.arange(shape[0])
        groups = problem.groups(ids)
        return MovingStepwise(
            Atoms(np.zeros(shape), np.float64, masked=problem.missing, **groups),
            dtype,
            team,
            loss=problem.loss._kernel(team),
            smoothness=problem.loss.smoothness,
            capacity=problem.capacity(*shape),
            masked=problem.missing,
            positive=problem.positive,
            oracle_for=lambda rows: problem.coupling.oracle(rows, ids),
        )


class LassoObjective(Objective):
    """Half the squared error, plus ``alpha`` times the L1 norm of the codes, and any ridge."""

    is_plain = shrinks = False  # The lasso shrinks the weights itself.

    @property
    def settling(self) -> float:
        """A later age than under a pursuit."""
        return self.settings.lasso_settling

    def coder(
        self, shape: tuple[int, int], dtype: DTypeLike, unit: float, team: Team
    ) -> MovingCoder:
        """Give a lasso whose penalty falls to ``alpha`` with the heat."""
        return moving_lasso(
            shape,
            dtype,
            self.problem,
            self.settings.step_rows(shape),
            team,
            alpha=self.coding.options["alpha"] / unit,
            first_penalty=self.settings.first_penalty,
        )
