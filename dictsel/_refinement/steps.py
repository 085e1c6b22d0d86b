"""Refinement: the chosen atoms move, by coding a batch and refitting them to its codes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._coding.prices import estimate_prices, joint_limits
from .._coding.pursuit import Coder, Coding
from .._core.coding.codes import Codes
from .._core.learning import accumulate, update_atoms
from .._core.passes import padded
from .._core.team import Team
from .._utils.atoms import unit_rows
from . import recycling
from .sampling import Batch, Sampler, is_scalable, is_weighted, learning_type

RAMP = 12  # Steps over which codes grow from a quarter of their atoms to all.
RELAXATION = 1.7  # Stretches each move of an atom.
FADING = 0.35  # The share of the statistics that outlasts a step.
SHRINKAGE = 0.12  # Taken off each early weight, over the typical norm of a residual.
AVERAGED = 4  # The result averages the atoms over about one in this many of the steps.
CHALLENGE_EVERY = 8  # Steps between challenges to the atoms, after the ramp.
# Gaussian rows to blend in, for each entry of the dictionary, were no energy explained.
PRIOR = 0.06
WINDOW = 10  # Steps between looks at the loss, if `max_no_improvement` is None.
CHEAP_STEP = 4e6  # The multiply-adds of a step that must gain the share `tol`.


def step_rows(n_components: int, batch_size: int) -> int:
    """Give the rows of a step: fewer would not place the atoms, more would be wasted."""
    least = max(4 * n_components, 512)
    return int(np.clip(batch_size, least, 2 * least))


@dataclass(frozen=True)
class Rules:
    """What every step must honour."""

    pursuit: Coding
    positive_dict: bool
    step_rows: int
    team: Team

    @property
    def dtype(self) -> np.dtype[np.floating]:
        """The type to learn in."""
        return learning_type(self.pursuit.problem)


@dataclass
class Refiner:
    """The moving atoms, their running average, and fading statistics of their codes.

    With W the codes of the rows X, `A` is W' W and `B` is W' X. Rows are padded.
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
        atoms = _padded(chosen, rules.dtype)
        A = np.zeros((k, k), rules.dtype)
        return cls(atoms, atoms.copy(), A, np.zeros_like(atoms), np.zeros(k), d, ramp)

    @classmethod
    def restore(cls, state: dict[str, Any], rules: Rules) -> Refiner:
        """Carry on from a copy of what ``vars`` gave."""
        arrays = {
            name: state[name].astype(rules.dtype)
            for name in ("atoms", "average", "A", "B")
        }
        return cls(**{**state, **arrays, "ages": state["ages"].copy()})

    @property
    def result(self) -> NDArray[np.float64]:
        """The averaged atoms, with unit norms."""
        atoms, norms = unit_rows(self.average[:, : self.n_features])
        atoms[norms == 0] = self.atoms[norms == 0, : self.n_features]
        return atoms

    def step(
        self, batch: Batch, rules: Rules, recycle: bool = False, pace: float = 1.0
    ) -> None:
        """Learn from a batch, and move the atoms by the share `pace` of a full move.

        `recycle` looks for atoms to replace, however late.
        """
        progress = self.n_steps / self.ramp
        codes, targets = self._code(batch, rules, progress)
        self._absorb(codes, targets, rules, SHRINKAGE / (1 + progress))
        self.n_steps += 1
        challenge = (
            self.n_steps % CHALLENGE_EVERY == 0 and progress >= 1 and pace > 0.25
        )
        recycle = recycle or (self.n_steps % 4 == 0 and progress < 2)
        places, spares = self._renewals(codes, targets, rules, recycle, challenge)

        # In pieces, so that Ctrl-C is seen however large the dictionary.
        k, piece = len(self.atoms), 2**28 // self.atoms.size + 1
        stretch = pace * RELAXATION
        for first in range(0, k, piece):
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

    def _code(
        self, batch: Batch, rules: Rules, progress: float
    ) -> tuple[Codes, NDArray[np.floating]]:
        """Give a batch's codes, and the rows that the atoms should rebuild from them."""
        problem, rows = rules.pursuit.problem, batch.rows
        level = max(1, round(problem.n_nonzero * min(1, 0.25 + 0.75 * progress)))
        pursuit = replace(rules.pursuit, problem=replace(problem, n_nonzero=level))
        atoms = self.atoms[:, : self.n_features]
        coder = Coder(atoms, pursuit, rules.dtype, rules.team, len(rows))
        if not problem.priced:
            self.price = 0.0
        elif self.price == 0 or (progress <= 1 and self.n_steps % 4 == 0):
            prices = estimate_prices(coder, rows)
            self.price = float(prices[min(level, coder.capacity) - 1])
        beyond_squares = problem.missing or not problem.loss._quadratic
        codes = coder.code(
            rows, batch.starts, price=self.price, with_gradients=beyond_squares
        )
        if problem.priced:
            self.price *= float(np.clip(np.mean(codes.counts) / level, 0.5, 2))
        if beyond_squares:
            # The targets whose squared error lies above the loss and touches it here.
            rows = _rebuilt(codes, atoms)
            rows += np.asarray(codes.gradients) / problem.loss.smoothness
        return codes, rows

    def _absorb(
        self,
        codes: Codes,
        targets: NDArray[np.floating],
        rules: Rules,
        shrinkage: float,
    ) -> None:
        """Add codes to the statistics.

        Shrunken weights, like a lasso's, keep atoms from settling on the noise.
        """
        weights = codes.weights
        if is_scalable(rules.pursuit.problem):
            cut = shrinkage * (2 * float(np.mean(codes.losses))) ** 0.5
            weights = weights - weights.clip(-cut, cut)
        else:
            # The batch has X's own scale, and the statistics must not.
            size = float(np.abs(weights).max()) or 1.0
            weights, targets = weights / size, targets / size
        self.A *= FADING
        self.B *= FADING
        if targets.shape[1] < self.B.shape[1]:
            targets = _padded(targets, rules.dtype)
        accumulate(self.A, self.B, targets, codes.indices, weights, codes.counts)

    def _renewals(
        self,
        codes: Codes,
        targets: NDArray[np.floating],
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
        signs = rules.pursuit.problem.positive, rules.positive_dict
        # The largest first, and those of a repeated row once.
        worst = np.unique(np.negative(codes.losses), return_index=True)[1]
        n_spares = len(atoms) // 4 + 1
        worst = worst[: max(n_spares, recycling.N_WORST_ROWS * challenge)]
        residuals = targets[worst] - _rebuilt(codes, atoms, worst)
        sizes = np.linalg.norm(residuals, axis=1)
        real = sizes > 1e-4 * np.linalg.norm(targets[worst], axis=1)
        worst, residuals = worst[real], residuals[real]

        if challenge and len(worst):
            indices, weights = np.asarray(codes.indices), codes.weights
            use = np.bincount(indices.ravel(), np.square(weights).ravel(), len(atoms))
            challengers, gains = recycling.challengers(
                atoms, indices[worst], weights[worst], residuals, *signs
            )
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


def _padded(
    rows: NDArray[np.floating], dtype: np.dtype[np.floating]
) -> NDArray[np.floating]:
    out = np.zeros((len(rows), padded(rows.shape[1], 16)), dtype)
    out[:, : rows.shape[1]] = rows
    return out


def _rebuilt(
    codes: Codes, atoms: NDArray[np.floating], rows: Any = slice(None)
) -> NDArray[np.floating]:
    weights, indices = codes.weights[rows], np.asarray(codes.indices)[rows]
    starts = np.arange(len(weights) + 1, dtype=np.intc) * weights.shape[1]
    matrix = sparse.csr_matrix(
        (weights.ravel(), indices.ravel(), starts), shape=(len(weights), len(atoms))
    )
    return np.asarray(matrix @ atoms)


class Schedule(NamedTuple):
    """When to stop, and in which order to take the rows."""

    max_iter: int
    tol: float
    max_no_improvement: int | None
    shuffle: bool

    def looks(self, refiner: Refiner) -> bool:
        """Tell whether to look at the loss after the step just taken."""
        since = refiner.n_steps - 2 * refiner.ramp
        endless = self.max_no_improvement is None and self.tol == 0
        return not endless and since >= 0 and since % self._window == 0

    def least_gain(self, work: float) -> float:
        """Give the share of the loss that steps of this cost must gain between looks."""
        return self.tol * self._window * float(np.clip(work / CHEAP_STEP, 0.1, 4))

    @property
    def _window(self) -> int:
        return (
            WINDOW if self.max_no_improvement is None else self.max_no_improvement or 1
        )


class Refinement(NamedTuple):
    """The atoms, the estimated loss after each pass, and the state to carry on from."""

    atoms: NDArray[np.float64]
    errors: list[float]
    refiner: Refiner


def refine(
    chosen: NDArray[np.float64],
    sampler: Sampler,
    rules: Rules,
    schedule: Schedule,
    on_pass: Callable[[NDArray[np.float64], float], None],
) -> Refinement:
    """Take steps until the loss on a fixed sample of the rows stops falling.

    If it has not fallen at all, the chosen atoms are the result.
    """
    n_rows, size = len(sampler.norms), rules.step_rows
    steps_in_pass = -(-n_rows // size)
    limit = schedule.max_iter * steps_in_pass
    ramp = int(np.clip(limit // 3, 1, RAMP)) if limit else RAMP
    refiner = Refiner.start(chosen, ramp, rules)
    if limit == 0:
        return Refinement(chosen, [], refiner)

    sample = sampler.draw(2 * size)
    first = loss(chosen, sample, rules)
    if is_scalable(rules.pursuit.problem) and first <= 1e-6 * len(sample.rows):
        return Refinement(chosen, [], refiner)  # Nothing that float32 could improve on.
    blend = _blender(chosen, sample, first, n_rows, sampler.rng, rules)
    if (watched := blend(sample)) is not sample:
        first = loss(chosen, watched, rules)

    least_gain = schedule.least_gain(size * chosen.size)
    batches = sampler.batches(size, chosen.shape[1], schedule.shuffle)
    errors, last, done = [], np.inf, False
    while not done:
        refiner.step(blend(next(batches)), rules)
        done = refiner.n_steps == limit
        looks = done or schedule.looks(refiner)
        if not looks and refiner.n_steps % steps_in_pass:
            continue
        atoms = refiner.result
        if looks:
            now = loss(atoms, watched, rules)
            done, last = done or last - now <= least_gain * abs(now), now
        if done and last >= first:
            atoms, last = chosen, first
            refiner.average = _padded(chosen, rules.dtype)
        if done or refiner.n_steps % steps_in_pass == 0:
            known = looks and watched is sample
            errors.append(
                sample.factor * (last if known else loss(atoms, sample, rules))
            )
            on_pass(atoms, errors[-1])
    return Refinement(atoms, errors, refiner)


def loss(atoms: NDArray[np.floating], batch: Batch, rules: Rules) -> float:
    """Code a batch, and give its loss."""
    rows, problem = batch.rows, rules.pursuit.problem
    coder = Coder(atoms, rules.pursuit, rules.dtype, rules.team, len(rows))
    limits = joint_limits(coder, rows) if problem.priced else None
    return float(np.sum(coder.code(rows, batch.starts, limits=limits).losses))


def _blender(
    atoms: NDArray[np.float64],
    sample: Batch,
    sample_loss: float,
    n_rows: int,
    rng: np.random.Generator,
    rules: Rules,
) -> Callable[[Batch], Batch]:
    """Give a function that guards against overfitting where there are few rows.

    It adds Gaussian rows with the batch's second moments. They count for more where the
    dictionary has many entries and leaves much of the energy.
    """
    problem, energy = rules.pursuit.problem, float(np.sum(sample.rows**2))
    weight = 0.0
    if (
        problem.least_squares
        and is_weighted(problem)
        and not rules.positive_dict
        and energy
    ):
        weight = PRIOR * atoms.size * 2 * sample_loss / energy / n_rows

    def blend(batch: Batch) -> Batch:
        if weight < 0.05:
            return batch
        n_fake = rules.step_rows // 2
        mixing = rng.standard_normal((n_fake, len(batch.rows)), np.float32)
        fake = mixing @ batch.rows
        return batch.joined(Batch(fake, np.arange(n_fake + 1), 0), weight / n_fake)

    return blend
