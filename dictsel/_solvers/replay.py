"""Refinement of a stream, in steps that mix new rows with replayed ones.

Steps fall at fixed counts of rows, so how the stream is cut into batches does not matter.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .._problem import Problem
from .refinement import Refiner, Rules
from .sampling import Sampler, is_scalable

STEPS_HELD = 16  # The reservoir holds the rows of this many steps.
NEW_SHARE = 4  # One in this many of a step's rows is new.
RECYCLE_EVERY = 16  # Steps between searches for atoms to replace.


@dataclass
class Reservoir:
    """A bounded sample of the `n_offered` rows so far, with their norms and blocks.

    `births` holds each row's place in the stream.
    """

    rows: NDArray[np.floating]
    norms: NDArray[np.float64]
    blocks: NDArray[np.intp]
    births: NDArray[np.intp]
    n_offered: int = 0

    @classmethod
    def of(cls, rows: NDArray[np.floating], blocks: NDArray[np.intp]) -> Reservoir:
        """Hold the first rows of a stream."""
        return cls(rows, _norms(rows), blocks, np.arange(len(rows)), len(rows))

    def copy(self) -> Reservoir:
        """Give a reservoir that can change without changing this one."""
        names = ("rows", "norms", "blocks", "births")
        return replace(self, **{name: getattr(self, name).copy() for name in names})

    def offer(
        self,
        rows: NDArray[np.floating],
        blocks: NDArray[np.intp],
        rules: Rules,
        forgetting: float,
        rng: np.random.Generator,
    ) -> None:
        """Keep new rows by chance, so that all rows not yet forgotten are equally likely.

        Blocks must stay whole, so with them the oldest rows make room.
        """
        size = max(STEPS_HELD * rules.step_rows, len(self.rows))
        births = self.n_offered + np.arange(len(rows))
        self.n_offered += len(rows)
        n_appended = min(len(rows), size - len(self.rows))
        if rules.pursuit.problem.by_block:
            slots = births % size
        else:
            spans = np.minimum(births + 1, max(size, _horizon(forgetting)))
            slots = (rng.random(len(rows)) * spans).astype(np.intp)
        kept = (slots < size) & (np.arange(len(rows)) >= n_appended)
        new = {"rows": rows, "norms": _norms(rows), "blocks": blocks, "births": births}
        for name, values in new.items():
            held = getattr(self, name)
            if n_appended:
                held = np.concatenate([held, values[:n_appended]], dtype=held.dtype)
            held[slots[kept]] = values[kept]
            setattr(self, name, held)


def tamed(rows: NDArray[np.floating], problem: Problem) -> NDArray[np.floating]:
    """Scale down the rows that are far larger than the rest."""
    norms = _norms(rows)
    return rows * _taming(norms, _cap(norms), problem).astype(rows.dtype)[:, None]


def _cap(norms: NDArray[np.float64]) -> float:
    """Give the largest norm to allow.

    A few huge rows would take all the draws, and each an atom of its own, for ever.
    """
    rank = len(norms) - 1 - len(norms) // 100
    return 4 * float(np.partition(norms, rank)[rank])


def _taming(
    norms: NDArray[np.float64], cap: float, problem: Problem
) -> NDArray[np.float64]:
    too_large = (norms > cap) & is_scalable(problem)
    return np.divide(cap, norms, out=np.ones(len(norms)), where=too_large)


def step(
    refiner: Refiner,
    reservoir: Reservoir,
    rows: NDArray[np.floating],
    blocks: NDArray[np.intp],
    rules: Rules,
    forgetting: float,
    rng: np.random.Generator,
) -> None:
    """Take one step on new rows and on rows from the reservoir, which they then join."""
    problem, norms = rules.pursuit.problem, _norms(rows)
    cap = _cap(np.append(reservoir.norms, norms))

    def sampler(
        rows: NDArray[np.floating],
        norms: NDArray[np.float64],
        blocks: NDArray[np.intp],
        weights: NDArray[np.float64],
    ) -> Sampler:
        scales = _taming(norms, cap, problem)
        return Sampler(
            lambda indices: rows[indices] * scales[indices, None],
            norms * scales,
            problem,
            rng,
            blocks if problem.by_block else None,
            weights / weights.sum(),
        )

    batch = sampler(rows, norms, blocks, np.ones(len(rows))).draw(len(rows))
    reservoir.offer(rows, blocks, rules, forgetting, rng)
    n_replayed = min(rules.step_rows - len(rows), len(reservoir.rows) // 2)
    # The reservoir's turnover does part of the forgetting, and weights do the rest.
    turnover = 1 - 1 / max(STEPS_HELD * rules.step_rows, _horizon(forgetting))
    ages = reservoir.births.max() - reservoir.births
    weights = np.exp(ages * np.log(min(1, forgetting / turnover)))
    replayed = sampler(reservoir.rows, reservoir.norms, reservoir.blocks, weights).draw(
        max(n_replayed, 1)
    )
    # With weights that sum to one, a batch's factor times its size is its true scale.
    scale = batch.factor * len(batch.starts) / (replayed.factor * len(replayed.starts))
    batch = replayed.joined(batch, min(scale, 1e4) if is_scalable(problem) else 1)

    np.minimum(refiner.ages, _horizon(forgetting) / len(rows), out=refiner.ages)
    refiner.step(
        batch,
        rules,
        fading=0.5 ** min(1, len(batch.rows) / rules.step_rows),
        recycle=(refiner.n_steps + 1) % RECYCLE_EVERY == 0,
    )


def _horizon(forgetting: float) -> float:
    """Give the number of rows that `forgetting` remembers, in effect."""
    return np.inf if forgetting == 1 else 1 / (1 - forgetting)


def _norms(rows: NDArray[np.floating]) -> NDArray[np.float64]:
    return np.sqrt(np.nansum(np.square(rows, dtype=np.float64), axis=1))
