"""The passes of exchange. A move is kept only if the recoded loss falls."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._coding.compiled import supports_of
from .._coding.encoder import Coding
from .._coding.pursuit import ORMP_SWAP
from .._coding.swapping import Searchable, SwapEncoder
from .._core.passes import BATCH_ROWS
from .._samples import Samples
from .._selection.plan import Plan
from .._selection.shards.replacement import count_usage
from .._utils.memory import check_memory, scratch_bytes
from .._utils.rows import Blocks, slabs, take
from .spans import best_span

LEAST_GAIN = 1e-4  # The share of the loss that a pass must gain.
MAX_TRIES = 8  # Single swaps that are tried, best first, before the table is given up.
# A search of spans takes time in k^2, and helps only where a few atoms make all the rows.
MAX_SPAN_ATOMS = 64
# It holds so many matrices like X' X, which beyond this width may be no larger than X.
SCATTER_COPIES, MAX_SPAN_FEATURES = 3, 4096
# An atom is tried against so many of its neighbours, if their cosine is above this. Each try
# codes all rows, so it is for no more atoms than a search of spans.
N_NEIGHBOURS, NEAR = 2, 0.98
# A sweep that gains less than this share is the last, since it costs many passes.
LEAST_SWEEP_GAIN = 2e-3
# A span must save this share of the energy outside it, to repay coding all rows unasked.
SPAN_SHARE = 0.1
# Each chunk of rows has a table of its own. Threads want many, and memory wants few.
MAX_CHUNKS, TABLE_ENTRIES = 16, 2**24


class Fit(NamedTuple):
    """Chosen candidates, each row's support among them (padded with -1), and the loss."""

    indices: NDArray[np.intp]
    supports: NDArray[np.intc]
    loss: float


class Exchanged(NamedTuple):
    """The chosen candidates, the use of each, and the loss after each pass."""

    indices: NDArray[np.intp]
    usage: NDArray[Any]
    losses: list[float]


class Exchange:
    """Improves a selection from a `pool`. An atom that gains less than `least_gain` may go."""

    def __init__(
        self, samples: Samples, pool: NDArray[np.float64], plan: Plan, least_gain: float
    ) -> None:
        self.samples, self.pool, self.plan = samples, pool, plan
        self.least_gain, self.tries_neighbours = least_gain, True
        self.tries_spans = samples.shape[1] <= max(MAX_SPAN_FEATURES, samples.shape[0])
        self.n_entries = (plan.n_components + 1) * len(pool)
        self.n_chunks = int(np.clip(TABLE_ENTRIES // self.n_entries, 2, MAX_CHUNKS))

    def check_room(self) -> None:
        """Refuse an exchange that cannot fit in memory."""
        (n_rows, d), pool = self.samples.shape, self.pool
        few = (
            self.plan.n_components <= MAX_SPAN_ATOMS or self.least_gain > 0
        )  # Some may go.
        spans = (self.tries_spans and few) * (SCATTER_COPIES * d * d + 5 * pool.size)
        tables = (self.n_chunks + 3) * self.n_entries
        check_memory(
            8.0 * (n_rows * d + tables + 7 * pool.size + spans)
            + scratch_bytes((n_rows, d)),
            "Lower n_components or the number of candidates, or set exchange=False.",
        )

    def repays(self, indices: NDArray[np.intp]) -> bool:
        """Tell whether to run at all."""
        return True

    def moves(self) -> list[Callable[[Fit, float], Fit]]:
        """Give the moves to try in each pass, the cheapest first."""
        return [self._by_span, self._by_pairs, self._by_recoding, self._by_neighbours]

    @cached_property
    def X(self) -> NDArray[np.floating]:
        """All rows."""
        return take(self.samples.X, slice(None), self.samples.dtype)

    @cached_property
    def searchable(self) -> Searchable:
        """The pool, ready for the table of exchanges."""
        return Searchable(self.pool, self.plan.problem, self.plan.ids)

    @cached_property
    def chunks(self) -> NDArray[np.intp]:
        """The bounds of the rows that share a table."""
        n_rows = self.samples.shape[0]
        return Blocks.of(n_rows).chunks(max(BATCH_ROWS, -(-n_rows // self.n_chunks)))

    def run(
        self,
        indices: NDArray[np.intp],
        supports: NDArray[np.integer],
        loss: float,
        on_pass: Callable[[NDArray[np.intp], float], None],
    ) -> Exchanged:
        """Take passes until none gains. The `supports` hold candidates, and leave `loss`."""
        fit = self._recode(indices, self._slots(indices)[supports], afresh=True)
        losses: list[float] = []
        while True:
            fit = self._pruned(fit, losses[-1] if losses else loss)
            losses.append(fit.loss)
            on_pass(fit.indices, fit.loss)
            bar = fit.loss * (1 - LEAST_GAIN)
            better = next(
                (f for move in self.moves() if (f := move(fit, bar)).loss < bar), None
            )
            if better is None:
                usage = count_usage(
                    fit.supports, len(fit.indices), self.samples.weights
                )
                return Exchanged(fit.indices, usage, losses)
            fit = better

    def _slots(self, indices: NDArray[np.intp]) -> NDArray[np.intc]:
        """Give each candidate's place among the chosen, or -1, which -1 maps to as well."""
        slots = np.full(len(self.pool) + 1, -1, np.intc)
        slots[indices] = np.arange(len(indices))
        return slots

    def _recode(
        self, indices: NDArray[np.intp], supports: NDArray[np.intc], afresh: bool
    ) -> Fit:
        coding = Coding(self.plan.problem, ORMP_SWAP, atom_ids=indices)
        encoder = SwapEncoder(self.pool[indices], coding, self.samples, swaps=True)
        encoder.supports, encoder.afresh = (
            supports[:, : encoder.capacity].copy(),
            afresh,
        )
        codes = encoder.code(self.X)
        loss = float(self.samples.counts @ np.asarray(codes.losses))
        return Fit(indices, supports_of(codes), loss)

    def _with(self, fit: Fit, indices: NDArray[np.intp], afresh: bool = False) -> Fit:
        """Recode on other atoms, from what each row can keep of its support."""
        supports = self._slots(indices)[np.append(fit.indices, -1)[fit.supports]]
        return self._recode(indices, -np.sort(-supports, axis=1), afresh)

    def _by_recoding(self, fit: Fit, bar: float) -> Fit:
        return self._with(fit, fit.indices, afresh=True)

    def _by_neighbours(self, fit: Fit, bar: float) -> Fit:
        """Let each atom in turn give way to a near copy, judged by fresh codes.

        After such a move rows gain by changing several atoms, which the table cannot see.
        """
        candidates, k = self.plan.candidates, len(fit.indices)
        if not self.tries_neighbours or k > MAX_SPAN_ATOMS:
            return fit
        worthwhile = fit.loss * (1 - LEAST_SWEEP_GAIN)
        for slot in range(len(self.plan.kept), k):
            cosines = np.abs(candidates @ candidates[fit.indices[slot]])
            cosines[~self.plan.distinct] = cosines[fit.indices] = 0
            nearest = np.argsort(-cosines, kind="stable")[:N_NEIGHBOURS]
            for atom in nearest[cosines[nearest] > NEAR]:
                indices = fit.indices.copy()
                indices[slot] = atom
                trial = self._recode(indices, fit.supports, afresh=True)
                if trial.loss < fit.loss:
                    fit = trial
                    break
        self.tries_neighbours = fit.loss < worthwhile
        return fit

    def _by_span(self, fit: Fit, bar: float) -> Fit:
        indices = self._best_span(fit.indices)[0]
        return (
            fit
            if (indices == fit.indices).all()
            else self._with(fit, indices, afresh=True)
        )

    def _best_span(self, indices: NDArray[np.intp]) -> tuple[NDArray[np.intp], float]:
        """Give atoms whose span holds more of the rows, and the share of the rest saved."""
        k, plan = len(indices), self.plan
        if not self.tries_spans or k > MAX_SPAN_ATOMS or k >= plan.candidates.shape[1]:
            return indices, 0.0
        return best_span(
            self._scatter, plan.candidates, indices, plan.distinct, len(plan.kept)
        )

    @cached_property
    def _scatter(self) -> NDArray[np.float64]:
        """X' X by the weights, with each entry a mean over the rows that know it."""
        X, total = self.samples.X, self.samples.counts.sum()
        products, shares = np.zeros((2, *self.plan.candidates.shape[1:] * 2))
        for slab in slabs(X):
            rows = self.plan.read(X, slab).astype(np.float64)
            known, counts = ~np.isnan(rows), self.samples.counts[slab, None]
            if self.plan.problem.missing:
                rows[~known] = 0
                shares += (counts * known).T @ known
            products += (counts * rows).T @ rows
        if not self.plan.problem.missing:
            return products / total
        return np.divide(products, shares, out=products, where=shares > 0)

    def _table(self, fit: Fit) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Give twice the gain of each exchange, by slot and candidate, and of each drop."""
        k, n, team = len(fit.indices), len(self.pool), self.samples.team
        tables = np.zeros((len(self.chunks) - 1, k + 1, self.searchable.atoms.width))
        costs = np.zeros((len(tables), k))
        supports = np.append(fit.indices, -1)[fit.supports].astype(np.intc)
        self.searchable.with_rows_of(fit.indices).price_pairs(
            self.X,
            team,
            self.samples.counts,
            supports,
            fit.indices,
            self.chunks,
            tables,
            costs,
        )
        total = tables.sum(axis=0)[:, :n]
        gains, drops = total[:k] + total[k], -costs.sum(axis=0)
        gains[:, ~self.plan.distinct] = gains[:, fit.indices] = -np.inf
        gains[: len(self.plan.kept)] = drops[: len(self.plan.kept)] = -np.inf
        return gains, drops

    def _by_pairs(self, fit: Fit, bar: float) -> Fit:
        """Try many unrelated swaps at once, then ever fewer, and then single ones.

        The table lets each row make one move, so a swap may gain more than it says.
        """
        gains = self._table(fit)[0]
        slots, atoms = self._unrelated(gains, fit.indices)
        sizes = len(slots) >> np.arange(len(slots).bit_length() - 1)
        trials = [(slots[:size], atoms[:size]) for size in sizes]
        # The best candidate for each slot, and the best slot for each candidate.
        rows, columns = np.arange(gains.shape[0]), np.arange(gains.shape[1])
        pairs = np.unique(
            np.hstack([[rows, gains.argmax(axis=1)], [gains.argmax(axis=0), columns]]),
            axis=1,
        )
        for j, a in pairs.T[
            np.argsort(-gains[tuple(pairs)], kind="stable")[:MAX_TRIES]
        ]:
            trials += [([j], [a])] * bool(gains[j, a] > -np.inf)
        for slots, atoms in trials:
            indices = fit.indices.copy()
            indices[slots] = atoms
            if (trial := self._with(fit, indices)).loss < bar:
                return trial
        return fit

    def _unrelated(
        self, gains: NDArray[np.float64], chosen: NDArray[np.intp]
    ) -> tuple[list[int], list[int]]:
        """List swaps that gain, best first, in which no two atoms have one nearest atom.

        Atoms that resemble each other would count on the same rows.
        """
        candidates, tops = self.plan.candidates, gains.max(axis=0)
        hopeful = np.flatnonzero(tops > 0)
        hopeful = hopeful[np.argsort(-tops[hopeful], kind="stable")]
        nearest = np.abs(candidates[hopeful] @ candidates[chosen].T).argmax(axis=1)
        free = np.ones(len(chosen), bool)
        slots, atoms = [], []
        for atom, neighbour in zip(hopeful.tolist(), nearest.tolist(), strict=True):
            offers = np.where(free, gains[:, atom], 0)
            slot = int(offers.argmax())
            if free[neighbour] and offers[slot] > 0:
                slots.append(slot)
                atoms.append(atom)
                free[[slot, neighbour]] = False
        return slots, atoms

    def _pruned(self, fit: Fit, ceiling: float) -> Fit:
        """Drop the atoms that gain too little, while the loss stays under a `ceiling`."""
        while self.least_gain and len(fit.indices) > max(len(self.plan.kept), 1):
            trial = self._with(
                fit, np.delete(fit.indices, self._table(fit)[1].argmax()), True
            )
            if trial.loss >= min(fit.loss + self.least_gain, ceiling):
                break
            fit = trial
        return fit


class SpanExchange(Exchange):
    """Makes only the moves by spans, which need no more than X' X until one is found."""

    def check_room(self) -> None:
        """Refuse nothing: the rounds need more."""

    def repays(self, indices: NDArray[np.intp]) -> bool:
        """Tell whether another span would hold much more, or atoms may have to be dropped.

        Under a sign rule, the rounds' supports can lag far behind fresh codes.
        """
        always = self.least_gain > 0 or self.plan.problem.positive
        return always or self._best_span(indices)[1] > SPAN_SHARE

    def moves(self) -> list[Callable[[Fit, float], Fit]]:
        """Give that move."""
        return [self._by_span]
