"""Refinement: the chosen atoms move, by coding a batch and refitting them to its codes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._coding.encoder import Coding
from .._core.coding.codes import Codes
from .._core.learning import accumulate, update_atoms
from .._core.passes import length_of
from .._problem import Problem
from .._samples import Samples
from .._utils.atoms import unit_rows
from . import recycling
from .sampling import Batch, is_scalable, learning_type

RAMP = 12  # Steps over which codes grow from a quarter of their atoms to all.
RELAXATION = 1.7  # Stretches each move of an atom.
FADING = 0.35  # The share of the statistics that outlasts a step.
SHRINKAGE = 0.12  # Taken off each early weight, over the typical norm of a residual.
AVERAGED = 4  # The result averages the atoms over about one in this many of the steps.
CHALLENGE_EVERY = 8  # Steps between challenges to the atoms, after the ramp.
FIRST_SHARE = 0.25  # That quarter.
REPRICE_EVERY = 4  # Steps between fresh prices for an atom, during the ramp.
EARLY_RECYCLE_EVERY = 4  # Steps between searches for poor atoms, for two ramps.
LEAST_PACE = 0.25  # Slower atoms know more than a batch can, and are not replaced.
LEAST_RESIDUAL = 1e-4  # A residual below this share of its row's norm is rounding.
PIECE_WORK = 2**28  # The multiply-adds between looks for Ctrl-C.


def step_rows(n_components: int, batch_size: int) -> int:
    """Give the rows of a step: fewer would not place the atoms, more would be wasted."""
    least = max(4 * n_components, 512)
    return int(np.clip(batch_size, least, 2 * least))


@dataclass(frozen=True)
class Rules:
    """What every step must honour. The `samples` lend their threads.

    The first `n_kept` atoms stay where they are.
    """

    coding: Coding
    positive_dict: bool
    step_rows: int
    samples: Samples
    n_kept: int = 0
    opening = 1  # Multiplies the steps that a stream takes on its first rows.
    steps_tell_loss: bool = False  # Whether a step's loss may stand for its pass.
    strictness = 1.0  # Multiplies the gain below which refinement stops.

    @property
    def problem(self) -> Problem:
        """What the codes must satisfy."""
        return self.coding.problem

    @property
    def dtype(self) -> np.dtype[np.floating]:
        """The type to learn in."""
        return learning_type(self.problem)

    def on_all_rows(self) -> Rules:
        """Give the rules for steps that each see all the rows."""
        return self

    def fading_and_shrinkage(self, progress: float) -> tuple[float, float]:
        """Give the share of the statistics that outlasts a step, and the cut in weights."""
        return FADING, SHRINKAGE / (1 + progress)

    def encoder(self, atoms: NDArray[np.floating], batch: Batch, **changes: Any) -> Any:
        """Make the atoms ready to code a batch, for the problem with these changes."""
        return self.coding.posing(**changes).encoder(
            atoms, self.samples.with_rows(batch.rows)
        )

    def code(
        self, refiner: Refiner, batch: Batch, progress: float
    ) -> tuple[Codes, NDArray[np.floating]]:
        """Give a batch's codes, and the rows that the atoms should rebuild from them."""
        problem, rows = self.problem, batch.rows
        share = min(1, FIRST_SHARE + (1 - FIRST_SHARE) * progress)
        level = max(1, round(problem.n_nonzero * share))
        atoms = refiner.atoms[:, : refiner.n_features]
        encoder = self.encoder(atoms, batch, n_nonzero=level)
        stale = progress <= 1 and refiner.n_steps % REPRICE_EVERY == 0
        refiner.price = problem.coupling.estimate_price(
            encoder, rows, 0 if stale else refiner.price
        )
        beyond_squares = problem.missing or not problem.loss._quadratic
        codes = encoder.code(
            rows, batch.starts, price=refiner.price, with_gradients=beyond_squares
        )
        if refiner.price:
            refiner.price *= float(np.clip(np.mean(codes.counts) / level, 0.5, 2))
        if beyond_squares:
            # The targets whose squared error lies above the loss and touches it here.
            rows = rebuilt(codes, atoms)
            rows += np.asarray(codes.gradients) / problem.loss.smoothness
        return codes, rows

    def thresholds(self, batch: Batch) -> NDArray[np.float64]:
        """Give what coding takes off the weights of each row."""
        return np.zeros(len(batch.rows))

    def loss(self, atoms: NDArray[np.floating], batch: Batch) -> float:
        """Code a batch, and give its loss."""
        encoder = self.encoder(atoms, batch)
        codes = encoder.code(
            batch.rows, batch.starts, limits=encoder.limits(batch.rows)
        )
        return float(np.sum(codes.losses))


@dataclass
class Refiner:
    """The moving atoms, their running average, and fading statistics of their codes.

    With W the codes of the rows X, `A` is W' W and `B` is W' X. Rows are padded.
    Atoms that the user gave have no `ramp`, whose rough first steps would unsettle them.
    """

    atoms: NDArray[np.floating]
    average: NDArray[np.floating]
    A: NDArray[np.floating]
    B: NDArray[np.floating]
    ages: NDArray[np.float64]
    n_features: int
    ramp: int
    n_steps: int = 0
    price: float = 0.0

    @classmethod
    def start(cls, chosen: NDArray[np.floating], ramp: int, rules: Rules) -> Refiner:
        """Begin at the chosen atoms."""
        k, d = chosen.shape
        atoms = padded_rows(chosen, rules.dtype)
        A = np.zeros((k, k), rules.dtype)
        return cls(atoms, atoms.copy(), A, np.zeros_like(atoms), np.zeros(k), d, ramp)

    def copy(self, rules: Rules) -> Refiner:
        """Give a copy to carry on with, in the type to learn in."""
        atoms, average, A, B = (
            array.astype(rules.dtype)
            for array in (self.atoms, self.average, self.A, self.B)
        )
        return replace(
            self, atoms=atoms, average=average, A=A, B=B, ages=self.ages.copy()
        )

    @property
    def result(self) -> NDArray[np.float64]:
        """The averaged atoms, with unit norms."""
        atoms, norms = unit_rows(self.average[:, : self.n_features])
        atoms[norms == 0] = self.atoms[norms == 0, : self.n_features]
        return atoms

    def step(
        self, batch: Batch, rules: Rules, recycle: bool = False, pace: float = 1.0
    ) -> float:
        """Learn from a batch, and move the atoms by the share `pace` of a full move.

        `recycle` looks for atoms to replace, however late. Returns the loss of the codes.
        """
        progress = self.n_steps / self.ramp if self.ramp else np.inf
        codes, targets = rules.code(self, batch, progress)
        self._absorb(codes, targets, rules, *rules.fading_and_shrinkage(progress))
        self.n_steps += 1
        challenge = (
            self.n_steps % CHALLENGE_EVERY == 0 and progress >= 1 and pace > LEAST_PACE
        )
        recycle = recycle or (self.n_steps % EARLY_RECYCLE_EVERY == 0 and progress < 2)
        places, spares = self._renewals(
            codes, targets, batch, rules, recycle, challenge
        )
        places, spares = places[places >= rules.n_kept], spares[places >= rules.n_kept]

        # In pieces, so that Ctrl-C is seen however large the dictionary.
        k, piece = len(self.atoms), PIECE_WORK // self.atoms.size + 1
        stretch = pace * RELAXATION
        for first in range(rules.n_kept, k, piece):
            stop = min(first + piece, k)
            update_atoms(
                self.A, self.B, self.atoms, stretch, rules.positive_dict, first, stop
            )
        self.ages += progress >= 1
        if len(places):
            self.atoms[places, : self.n_features] = spares
            self.A[places] = self.A[:, places] = self.B[places] = self.ages[places] = 0
        shares = (AVERAGED / (self.ages + AVERAGED)).astype(rules.dtype)
        self.average += shares[:, None] * (self.atoms - self.average)
        return float(np.sum(codes.losses))

    def _absorb(
        self,
        codes: Codes,
        targets: NDArray[np.floating],
        rules: Rules,
        fading: float,
        shrinkage: float,
    ) -> None:
        """Add codes to the statistics.

        Shrunken weights, like a lasso's, keep atoms from settling on the noise.
        """
        weights = codes.weights
        if is_scalable(rules.problem):
            cut = shrinkage * (2 * float(np.mean(codes.losses))) ** 0.5
            weights = weights - weights.clip(-cut, cut)
        else:
            # The batch has X's own scale, and the statistics must not.
            size = float(np.abs(weights).max()) or 1.0
            weights, targets = weights / size, targets / size
        self.A *= fading
        self.B *= fading
        if targets.shape[1] < self.B.shape[1]:
            targets = padded_rows(targets, rules.dtype)
        accumulate(self.A, self.B, targets, codes.indices, weights, codes.counts)

    def _renewals(
        self,
        codes: Codes,
        targets: NDArray[np.floating],
        batch: Batch,
        rules: Rules,
        recycle: bool,
        challenge: bool,
    ) -> tuple[NDArray[np.intp], NDArray[np.floating]]:
        """Give the places of the atoms to replace, and the atoms to put there.

        `recycle` replaces the poor atoms by the largest residuals. `challenge` replaces
        any atom by a direction that many residuals share, if that gains more.
        """
        atoms = self.atoms[:, : self.n_features]
        places, new = np.zeros(0, np.intp), atoms[:0]
        if not (recycle or challenge):
            return places, new
        signs = rules.problem.positive, rules.positive_dict
        # The largest first, and those of a repeated row once.
        worst = np.unique(np.negative(codes.losses), return_index=True)[1]
        n_spares = len(atoms) // 4 + 1
        worst = worst[: max(n_spares, recycling.N_WORST_ROWS * challenge)]
        residuals = targets[worst] - rebuilt(codes, atoms, worst)
        sizes = np.linalg.norm(residuals, axis=1)
        real = sizes > LEAST_RESIDUAL * np.linalg.norm(targets[worst], axis=1)
        worst, residuals = worst[real], residuals[real]

        if challenge and len(worst):
            used = np.s_[:, : np.max(codes.counts) + 1]
            indices, weights = np.asarray(codes.indices)[used], codes.weights[used]
            cuts = rules.thresholds(batch)[worst].astype(weights.dtype)
            use = np.bincount(indices.ravel(), np.square(weights).ravel(), len(atoms))
            challengers, gains = recycling.challengers(
                atoms, indices[worst], weights[worst], residuals, cuts, *signs
            )
            use[: rules.n_kept] = np.finfo(np.float64).max
            lost, won = recycling.trades(atoms, use, challengers, gains, signs[0])
            if lost:
                return np.array(lost), challengers[won]
        if recycle:
            new = recycling.directions(residuals[:n_spares], *signs)
            new = new[new.any(axis=1)]
            places = recycling.poor_atoms(atoms, np.diagonal(self.A), signs[0])[
                : len(new)
            ]
        return places, new[: len(places)]


def padded_rows(
    rows: NDArray[np.floating], dtype: np.dtype[np.floating]
) -> NDArray[np.floating]:
    out = np.zeros((len(rows), length_of(rows.shape[1])), dtype)
    out[:, : rows.shape[1]] = rows
    return out


def rebuilt(
    codes: Codes, atoms: NDArray[np.floating], rows: Any = slice(None)
) -> NDArray[np.floating]:
    weights, indices = codes.weights[rows], np.asarray(codes.indices)[rows]
    starts = np.arange(len(weights) + 1, dtype=np.intc) * weights.shape[1]
    matrix = sparse.csr_matrix(
        (weights.ravel(), indices.ravel(), starts), shape=(len(weights), len(atoms))
    )
    return np.asarray(matrix @ atoms)
