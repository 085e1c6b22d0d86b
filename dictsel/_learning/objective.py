"""What learning minimises. An objective says how a batch is coded."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._coding.encoder import Coding
from .._coding.engine import EngineAlgorithm
from .._coding.lasso import LassoEncoder
from .._coding.pursuit import OMP, ORMP, ORMP_SCREENED
from .._core.coding.codes import Codes
from .._problem import Problem
from .._samples import Samples
from .._utils.rows import row_norms
from .settings import Settings


class Question(NamedTuple):
    """Rows to code on unit atoms, for a step of some level, engine's method and heat.

    `starts` bounds their blocks, and `origins` are their places among the training rows.
    """

    atoms: NDArray[np.floating]
    rows: NDArray[np.floating]
    starts: NDArray[np.intp] | None
    origins: NDArray[np.intp]
    level: int
    method: int
    heat: float


class Answer(NamedTuple):
    """The codes, and what a lasso took off each row's weights.

    Where the codes have gradients, the loss's curvature is at most `smoothness`.
    """

    codes: Codes
    penalties: NDArray[np.float64] | None = None
    smoothness: float = 1.0


Coder = Callable[[Question], Answer]


@dataclass(frozen=True)
class Objective:
    """The loss of codes that have few atoms. The first `n_kept` atoms stay where they are."""

    coding: Coding
    positive_dict: bool
    n_kept: int
    settings: Settings
    turns: tuple[EngineAlgorithm, ...] = (OMP, ORMP)
    strictness = 1.0  # Multiplies the gain below which learning stops.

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
    def in_engine(self) -> bool:
        """Whether the loop's own engine can code the batches."""
        problem = self.problem
        signs = problem.coupling.rowwise or not problem.positive
        free = problem.coupling.unrestricted and problem.coupling.independent
        return problem.shares_gram and free and signs

    @property
    def shrinks(self) -> bool:
        """Whether the steps should shrink the weights."""
        return self.problem.loss._quadratic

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
            for each in (turns if self.in_engine else [OMP])
        ]

    def coder(self, samples: Samples, unit: float) -> Coder:
        """Give a coder of rows that are divided by `unit`, on the threads of the samples."""
        problem = self.problem
        beyond_squares = problem.missing or not problem.loss._quadratic

        def code(question: Question) -> Answer:
            atoms, rows, starts, _, level, method, _ = question
            coding = self.coding.posing(n_nonzero=level)
            for pursuit in ORMP_SCREENED, ORMP, OMP:
                if pursuit.method(problem, len(atoms)) == method:
                    coding = replace(coding, algorithm=pursuit)
            if problem.coupling.anonymous:
                coding = replace(coding, atom_ids=None)
            encoder = coding.encoder(atoms, samples.with_rows(rows))
            limits = encoder.limits(rows)
            codes = encoder.code(
                rows, starts, limits=limits, with_gradients=beyond_squares
            )
            return Answer(codes, None, problem.loss.smoothness)

        return code


class LassoObjective(Objective):
    """Half the squared error, plus ``alpha`` times the L1 norm of the codes, and any ridge."""

    in_engine = shrinks = False  # The lasso shrinks the weights itself.
    strictness = 0.5  # Much of this objective is a floor that no atoms can lower.

    def coder(self, samples: Samples, unit: float) -> Coder:
        """Give a lasso whose penalty falls to ``alpha`` with the heat.

        Codes cost less under a high penalty, and pull harder on the atoms.
        """
        alpha = self.coding.options["alpha"] / unit
        coding, ridge = replace(self.coding, options={"alpha": 1}), self.problem.ridge
        encoders: dict[int, LassoEncoder] = {}  # With spare atoms and without.

        def code(question: Question) -> Answer:
            atoms, rows = question.atoms, question.rows
            if encoder := encoders.get(len(atoms)):
                encoder.follow(atoms)
            else:
                if len(encoders) > 1:
                    encoders.popitem()
                encoder = encoders[len(atoms)] = coding.encoder(
                    atoms, samples.with_rows(rows)
                )
                if ridge:  # The parts of a batch must have one capacity.
                    encoder.make_room(len(atoms))
            first = self.settings.first_penalty * question.heat**4
            penalties = np.maximum(alpha, first * row_norms(rows))
            codes = encoder.code(rows, penalties, with_gradients=self.problem.missing)
            if (raised := np.flatnonzero(penalties > alpha)).size:
                sizes = abs(codes.weights[raised]).sum(axis=1)
                np.asarray(codes.losses)[raised] -= (penalties[raised] - alpha) * sizes
            if ridge:
                # It takes more off a larger weight. The step is told each row's mean.
                sizes = abs(codes.weights)
                squares, sums = np.einsum("ij,ij->i", sizes, sizes), sizes.sum(axis=1)
                penalties += ridge * squares / np.where(sums > 0, sums, 1)
            return Answer(codes, penalties)

        return code
