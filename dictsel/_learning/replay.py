"""Learning from a stream, in steps that mix new rows with earlier ones.

The atoms and their statistics are the state. The rows that are held are an aid, which a pickle
can do without: see `Replay.released`.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._samples import Held, Samples
from .._utils.rows import SLAB_ENTRIES, row_norms
from .batches import Source
from .objective import Objective
from .relearning import MOST_PAIRED, relearnt
from .step import Learnt, Trainer
from .stop import Judge

CALL_WORK = 4e6  # The multiply-adds that take as long as a call's own checks.


class Shelf:
    """Rows with room for more. Filled places never change, so states can share a shelf."""

    def __init__(self, rows: NDArray[np.floating], room: int, dtype: Any) -> None:
        self.rows = np.empty((room, rows.shape[1]), dtype)
        self.rows[: len(rows)], self.tip = rows, [len(rows)]

    def extended(self, n_rows: int, new: NDArray[np.floating]) -> Shelf:
        """Give a shelf with the first rows and then the new ones: this one, if it is free."""
        end, dtype = n_rows + len(new), np.result_type(self.rows, new)
        shelf = self
        try:
            if end > len(self.rows) or dtype != self.rows.dtype:
                raise ValueError
            # In one move, so that only one state can claim the room.
            self.tip.remove(n_rows)
        except ValueError:
            shelf = Shelf(self.rows[:n_rows], 2 * end, dtype)
        shelf.rows[n_rows:end], shelf.tip = new, [end]
        return shelf


class Lesson(NamedTuple):
    """How a stream learns, the seed of its draws, and the threads that it may use."""

    objective: Objective
    batch_size: int
    forgetting: float
    may_restart: bool
    seed: int
    n_jobs: int | None

    def rng(self, learnt: Learnt) -> np.random.Generator:
        """Give the draws that follow a state."""
        return np.random.default_rng([self.seed, learnt.n_steps])


@dataclass(frozen=True)
class Replay:
    """A weighted sample of the rows so far, and what calls for a review of the atoms.

    `reviewed` has the total loss and weight of the rows up to the last review, and `fresh`
    those of the rows since. `credit` counts the rows that reviews may still draw, and `n_gone`
    those that the atoms remember, but that are no longer held. Their `pasts` stand for all of
    those, unless the rows were `thinned`. `n_annealed` were held when it last annealed afresh.
    """

    shelf: Shelf
    norms: NDArray[np.float64]
    blocks: NDArray[np.intp]
    weights: NDArray[np.float64]
    reviewed: NDArray[np.float64]
    fresh: NDArray[np.float64]
    credit: float = 0.0
    n_gone: float = 0.0
    thinned: bool = False
    n_annealed: int = 0
    algorithm: str | None = None  # The pursuit that the atoms of a restart need.
    lesson: Lesson | None = None  # That of the last call, which no pickle holds.

    @classmethod
    def of(
        cls, held: Held, loss: float = 0.0, weight: float = 0.0, room: int = 0
    ) -> Replay:
        """Hold some rows. The atoms left this total loss on earlier ones, of this weight."""
        shelf = Shelf(held.rows, max(held.n_rows, room), held.rows.dtype)
        reviewed = np.array([loss, weight])
        return cls(shelf, row_norms(held.rows), *held[1:], reviewed, np.zeros(2))

    @property
    def held(self) -> Held:
        """The rows."""
        return Held(self.shelf.rows[: len(self.norms)], self.blocks, self.weights)

    @property
    def share_gone(self) -> float:
        """The share of the rows that the atoms remember which is no longer held."""
        return self.n_gone / (self.n_gone + len(self.norms))

    def holding(self, held: Held, room: int = 0) -> Replay:
        """Hold fewer rows, with `room` to grow without another copy."""
        return replace(
            Replay.of(held, room=room),
            reviewed=self.reviewed,
            fresh=self.fresh,
            credit=self.credit,
            n_gone=self.n_gone + len(self.norms) - held.n_rows,
            thinned=bool(held.n_rows),
            algorithm=self.algorithm,
        )

    def released(self, learnt: Learnt) -> tuple[Replay, Learnt]:
        """Give a state without rows, in which the atoms' masses stand for them."""
        if not len(self.norms):
            return self, learnt
        replay, learnt = self.annealed(learnt, self.lesson)
        none = self.held.part(slice(0))
        return replay.holding(none), learnt.remembering(self.weights.sum())

    def is_young(self, n_atoms: int, lesson: Lesson) -> bool:
        """Tell whether a fit to the rows would neither overfit nor copy a few of them."""
        settings = lesson.objective.settings
        return (
            not (self.thinned or lesson.forgetting < 1)
            and 1 - self.share_gone >= settings.young_share
            and n_atoms <= min(len(self.norms) / settings.rows_an_atom, MOST_PAIRED)
        )

    def annealed(self, learnt: Learnt, lesson: Lesson | None) -> tuple[Replay, Learnt]:
        """If the stream is young, learn all that its rows can teach, unless it just did."""
        if lesson is None or len(self.norms) == self.n_annealed:
            return self, learnt
        if not self.is_young(len(learnt.atoms), lesson):
            return self, learnt
        source, objective = self.source(lesson, lesson.rng(learnt)), lesson.objective
        end = relearnt(learnt, source, objective, lesson.batch_size, lesson.may_restart)
        replay = replace(
            self.reviewed_at(min(end.curve)),
            n_annealed=source.n_rows,
            algorithm=end.algorithm or self.algorithm,
        )
        return replay, end.learnt

    def reviewed_at(self, loss: float) -> Replay:
        """Note a review that left a row this mean loss."""
        weight = self.reviewed[1] + self.fresh[1]
        return replace(self, reviewed=np.array([loss, 1]) * weight, fresh=np.zeros(2))

    def joined_by(self, new: Held, forgetting: float) -> Replay:
        """Add rows, each of which discounts all before it."""
        kept, weights = forgetting**new.n_rows, new.weights
        if forgetting < 1:
            # The rows of a block count alike.
            later = new.n_rows - np.searchsorted(new.blocks, new.blocks, side="right")
            weights = weights * forgetting**later
        return Replay(
            self.shelf.extended(len(self.norms), new.rows),
            np.concatenate([self.norms, row_norms(new.rows)]),
            np.concatenate([self.blocks, new.blocks]),
            np.concatenate([kept * self.weights, weights]),
            kept * self.reviewed,
            kept * self.fresh,
            self.credit,
            kept * self.n_gone,
            self.thinned,
            self.n_annealed,
            self.algorithm,
        )

    def is_due(self, growth: float) -> bool:
        """Tell whether new rows have added this share to the loss, which calls for a review.

        A review would overfit rows that are a small part of the stream, as after ``fit``. So
        the loss that was to be expected counts only by the part that is held.
        """
        (old_loss, old_weight), (new_loss, new_weight) = self.reviewed, self.fresh
        expected = old_loss * new_weight / old_weight if old_weight else 0
        return bool(new_loss - self.share_gone * expected > growth * old_loss)

    def source(
        self, lesson: Lesson, rng: np.random.Generator, first: int = 0
    ) -> Source:
        """Draw from the rows, from the `first` on."""
        held, objective = self.held.view(slice(first, None)), lesson.objective
        idle = Samples(held.rows, n_jobs=lesson.n_jobs)
        samples = held.as_samples(idle, objective.problem)
        return Source(samples, self.norms[first:], objective, rng, self.n_gone)


def rows_held(objective: Objective, shape: tuple[int, ...]) -> int:
    """Give the rows that a stream keeps when it thins them: no more than a few slabs."""
    settings = objective.settings
    wanted = settings.steps_held * settings.step_rows(shape)
    return max(1, min(wanted, 4 * SLAB_ENTRIES // shape[1]))


def learn(
    learnt: Learnt,
    replay: Replay,
    new: Held,
    lesson: Lesson,
) -> tuple[Learnt, Replay]:
    """Take steps on some new rows and as many earlier ones, after a review if one is due."""
    objective, forgetting = lesson.objective, lesson.forgetting
    settings, shape, rng = objective.settings, learnt.atoms.shape, lesson.rng(learnt)
    if len(replay.norms) + new.n_rows > 2 * (n_kept := rows_held(objective, shape)):
        replay, learnt = replay.annealed(learnt, lesson)
        # What is drawn stands for all, so large rows and rare loud kinds stay.
        source = replay.source(lesson, rng)
        drawn = source.draw(n_kept)
        held = replay.held.part(drawn.indices)._replace(
            weights=drawn.weights * source.total
        )
        replay = replay.holding(held, room=2 * n_kept)
    n_old, replay = len(replay.norms), replay.joined_by(new, forgetting)
    source, fresh = (replay.source(lesson, rng, first) for first in (0, n_old))
    full = min(settings.step_rows(shape, lesson.batch_size), source.n_rows)
    if forgetting < 1:
        # The average must not reach back further than the memory does.
        n_remembered = 2 / (full * (1 - forgetting))  # In full steps.
        ages = np.minimum(learnt.ages, settings.averaged * n_remembered)
        learnt = replace(learnt, ages=ages, pasts=learnt.pasts * forgetting**new.n_rows)

    n_steps = -(-2 * new.n_rows // full)
    size = -(-new.n_rows // n_steps)
    drawn = fresh.draw(size, n_steps)
    drawn = drawn._replace(indices=drawn.indices + n_old)
    batches, places = source.draw(size, n_steps).joined(drawn)

    row_work = objective.row_work(*shape)

    def stepped(learnt: Learnt, replay: Replay) -> tuple[Learnt, NDArray[np.float64]]:
        with source.at_work(2 * new.n_rows * row_work) as busy:
            trainer = Trainer(learnt, busy, objective)
            if replay.reviewed[1]:
                trainer.expect(replay.reviewed[0] / replay.reviewed[1], full)
            losses = trainer.take(batches, min(1, 2 * size / full))
        return trainer.learnt(), losses[places]

    moved, losses = stepped(learnt, replay)
    added = np.array([losses @ drawn.weights / n_steps, 1]) * fresh.total
    # However few its rows, a call earns about the work that its own checks take.
    earned = settings.review_rows * (new.n_rows + CALL_WORK / learnt.atoms.size)
    replay = replace(replay, fresh=replay.fresh + added, credit=replay.credit + earned)
    due = replay.is_due(settings.growth)
    if due and replay.credit >= settings.round_steps * full:
        # From before those steps, in which new kinds of rows may have dragged atoms away.
        with source.at_work(settings.round_steps * full * row_work) as busy:
            learnt, replay = _review(learnt, moved, replay, busy, objective, full)
        moved = stepped(learnt, replay)[0]
    # Reviews are too short to make up for rows that cannot be replayed.
    if replay.n_gone and source.n_rows >= (1 + settings.growth) * replay.n_annealed:
        replay, moved = replay.annealed(moved, lesson)
    return moved, replace(replay, lesson=lesson)


def _review(
    learnt: Learnt,
    moved: Learnt,
    replay: Replay,
    source: Source,
    objective: Objective,
    size: int,
) -> tuple[Learnt, Replay]:
    """Learn from the rows that are held, as a fit would, with renewal.

    A steady stream comes to this as it grows, and a changed one at once. The more the
    new rows surprised the atoms, the younger and hotter those become. The result must beat
    the atoms that were only `moved`, since the gain of its steps could hide a bad renewal.
    """
    (old_loss, old_weight), (new_loss, new_weight) = replay.reviewed, replay.fresh
    if new_loss * old_weight > old_loss * new_weight >= 0:
        expected = old_loss * new_weight / (new_loss * old_weight)
        heat = max(learnt.heat, 1 - expected)
        learnt = replace(learnt, ages=learnt.ages * expected, heat=heat)
    settings, trainer = objective.settings, Trainer(learnt, source, objective)
    judge = Judge(trainer, size, max(size, settings.judged_rows(trainer.shape)))
    credit, length = replay.credit, settings.round_steps
    while credit >= length * size:
        trainer.take(source.draw(size, length), 1, renews=True)
        judge.check()
        credit -= length * size
        if not (trainer.heat or judge.gained(settings.worthwhile, 2)):
            break
    judge.consider(moved)
    return judge.result(), replace(replay.reviewed_at(min(judge.curve)), credit=credit)
