"""Refinement: the chosen atoms move, by coding a batch and refitting them to its codes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._atoms import unit_rows
from .._core.codes import Codes
from .._core.learning import accumulate, update_atoms
from .._core.passes import padded
from .._core.team import Team
from .coding import Coder, Pursuit
from .pool import nonnegative
from .pricing import estimate_prices, joint_limits
from .sampling import Batch, Sampler, is_scalable, is_weighted

RAMP = 16  # Steps over which codes grow from a quarter of their atoms to all.
RELAXATION = 1.5
AVERAGED = 4  # The result averages the atoms over about one in this many of the steps.
RARE = 0.2  # An atom is replaced if its use is at most this share of the median,
TWIN = 0.97  # or if its cosine with an earlier atom is above this.
# Gaussian rows to blend in, for each entry of the dictionary, were no energy explained.
PRIOR = 0.06


def step_rows(n_components: int, batch_size: int) -> int:
    """Give the rows of a step: fewer would not place the atoms, more would be wasted."""
    least = max(4 * n_components, 512)
    return int(np.clip(batch_size, least, 2 * least))


@dataclass(frozen=True)
class Rules:
    """What every step must honour."""

    pursuit: Pursuit
    positive_dict: bool
    step_rows: int
    team: Team

    @property
    def dtype(self) -> type[np.floating]:
        """The type to learn in. Batches are noisy, so float32 loses nothing."""
        return np.float32 if is_scalable(self.pursuit.problem) else np.float64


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
        self, batch: Batch, rules: Rules, fading: float = 0.5, recycle: bool = False
    ) -> None:
        """Learn from a batch, keeping the share `fading` of the older statistics.

        `recycle` looks for atoms to replace even long after the ramp.
        """
        problem, progress = rules.pursuit.problem, self.n_steps / self.ramp
        level = max(1, round(problem.n_nonzero * min(1, 0.25 + 0.75 * progress)))
        pursuit = replace(rules.pursuit, problem=replace(problem, n_nonzero=level))
        atoms = self.atoms[:, : self.n_features]
        rows = batch.rows.astype(rules.dtype)
        coder = Coder(atoms, pursuit, rules.dtype, rules.team, len(rows))
        if problem.priced and (
            self.price == 0 or progress <= 1 and self.n_steps % 4 == 0
        ):
            self.price = float(
                estimate_prices(coder, rows)[min(level, coder.capacity) - 1]
            )
        beyond_squares = problem.missing or not problem.loss._quadratic
        codes = coder.code(
            rows, batch.starts, price=self.price, with_gradients=beyond_squares
        )
        self.price *= float(np.clip(np.mean(codes.counts) / level, 0.5, 2))

        if beyond_squares:
            # The targets whose squared error lies above the loss and touches it here.
            rows = (
                _rebuilt(codes, atoms)
                + np.asarray(codes.gradients) / problem.loss.smoothness
            )
        # Dividing by the size of the batch's weights frees the statistics of X's scale.
        size = (
            1.0 if is_scalable(problem) else float(np.abs(codes.weights).max()) or 1.0
        )
        self.A *= fading
        self.B *= fading
        targets = _padded(rows / size if size != 1 else rows, rules.dtype)
        accumulate(
            self.A, self.B, targets, codes.indices, codes.weights / size, codes.counts
        )

        self.n_steps += 1
        recycle = self.n_steps % 4 == 0 and (progress < 2 or recycle)
        spares = self._worst_residuals(codes, rows, rules) if recycle else None
        # In pieces, so that Ctrl-C is seen however large the dictionary.
        k, piece = len(atoms), 2**28 // atoms.size + 1
        for first in range(0, k, piece):
            update_atoms(
                self.A, self.B, self.atoms, RELAXATION, rules.positive_dict,
                first, min(first + piece, k),
            )  # fmt: skip
        self.ages += progress >= 1
        if spares is not None:
            self._replace(spares, problem.positive)
        shares = (AVERAGED / (self.ages + AVERAGED)).astype(rules.dtype)
        self.average += shares[:, None] * (self.atoms - self.average)

    def _worst_residuals(
        self, codes: Codes, rows: NDArray[np.floating], rules: Rules
    ) -> NDArray[np.float64]:
        """Give the directions of the largest residuals, those of a repeated row once."""
        worst = np.unique(np.negative(codes.losses), return_index=True)[1][
            : len(self.A) // 4 + 1
        ]
        residuals = rows[worst] - _rebuilt(
            codes, self.atoms[:, : self.n_features], worst
        )
        if rules.positive_dict:
            residuals = nonnegative(residuals, rules.pursuit.problem.positive)
        directions, sizes = unit_rows(residuals)
        return directions[sizes > 1e-4 * np.linalg.norm(rows[worst], axis=1)]

    def _replace(self, spares: NDArray[np.float64], signed: bool) -> None:
        """Give the places of rare atoms and of twins to spare ones."""
        use = np.diagonal(self.A)
        cosines = self.atoms @ self.atoms.T
        later, earlier = np.nonzero((cosines if signed else np.abs(cosines)) > TWIN)
        poor = use <= RARE * np.median(use)
        poor[later[later > earlier]] = True
        poor = np.flatnonzero(poor)[: len(spares)]
        self.atoms[poor, : self.n_features] = spares[: len(poor)]
        self.A[poor] = self.A[:, poor] = self.B[poor] = self.ages[poor] = 0


def _padded(
    rows: NDArray[np.floating], dtype: type[np.floating]
) -> NDArray[np.floating]:
    out = np.zeros((len(rows), padded(rows.shape[1], 16)), dtype)
    out[:, : rows.shape[1]] = rows
    return out


def _rebuilt(
    codes: Codes, atoms: NDArray[np.floating], rows: Any = slice(None)
) -> NDArray[np.floating]:
    weights, indices = codes.weights[rows], np.asarray(codes.indices)[rows]
    total = np.zeros((len(weights), atoms.shape[1]), atoms.dtype)
    for position in range(np.max(codes.counts)):
        total += weights[:, position, None] * atoms[indices[:, position]]
    return total


class Schedule(NamedTuple):
    """When to stop, and in which order to take the rows."""

    max_iter: int
    tol: float
    max_no_improvement: int | None
    shuffle: bool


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
    """Take steps until the loss on a fixed sample of the rows stops falling."""
    n_rows, size = len(sampler.norms), rules.step_rows
    steps_in_pass = -(-n_rows // size)
    limit = schedule.max_iter * steps_in_pass
    refiner = Refiner.start(chosen, int(np.clip(limit // 3, 1, RAMP)), rules)
    if limit == 0:
        return Refinement(chosen, [], refiner)

    sample = sampler.draw(2 * size)
    first = loss(chosen, sample, rules)
    blend = _blender(chosen, sample, first, n_rows, sampler.rng, rules)
    watched = blend(sample)
    if watched is not sample:
        first = loss(chosen, watched, rules)
    if rules.pursuit.problem.loss._quadratic and first <= 1e-6 * np.nansum(
        sample.rows**2
    ):
        return Refinement(chosen, [], refiner)  # Nothing that float32 could improve on.

    errors, last, patience = [], np.inf, schedule.max_no_improvement
    for batch in sampler.batches(size, chosen.shape[1], schedule.shuffle):
        refiner.step(blend(batch), rules)
        since_ramp = refiner.n_steps - 2 * refiner.ramp
        done = refiner.n_steps == limit
        due = (
            patience is not None
            and since_ramp >= 0
            and since_ramp % (patience or 1) == 0
        )
        if done or due:
            now = loss(refiner.result, watched, rules)
            done, last = done or last - now <= schedule.tol * abs(now), now
        if done and last >= first:
            refiner.average = _padded(chosen, rules.dtype)
        if done or refiner.n_steps % steps_in_pass == 0:
            atoms = chosen if done and last >= first else refiner.result
            errors.append(sample.factor * loss(atoms, sample, rules))
            on_pass(atoms, errors[-1])
        if done:
            break
    return Refinement(atoms, errors, refiner)


def loss(atoms: NDArray[np.floating], batch: Batch, rules: Rules) -> float:
    """Code a batch, and give its loss."""
    rows, problem = batch.rows.astype(rules.dtype), rules.pursuit.problem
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
    problem, energy = rules.pursuit.problem, np.sum(sample.rows**2)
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
        fake = mixing @ batch.rows.astype(np.float32)
        return batch.joined(Batch(fake, np.arange(n_fake + 1), 0), weight / n_fake)

    return blend
