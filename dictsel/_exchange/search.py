"""The full search of ``exchange=True``. A move is kept only if the recoded loss falls."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._coding.compiled import supports_of
from .._coding.swapping import Searchable, SwapEncoder
from .._samples import Samples
from .._selection.shards.replacement import count_usage
from .._utils.memory import check_memory, scratch_bytes
from .._utils.rows import take
from .automatic import LEAST_GAIN, MAX_SPAN_ATOMS, Fit, Listener, SpanExchange
from .pairs import n_tables, price_pairs

MAX_TRIES = 8  # Single swaps that are tried, best first, before the table is given up.
# Under a sign rule the table holds only bounds, so the best swap can be far down the list.
MAX_POSITIVE_TRIES = 32
SCATTER_COPIES = 3  # The matrices like X' X that a search of spans holds.
# An atom is tried against so many of its neighbours, if their cosine is above this.
# Each try sets up a coder, so it is for no more atoms than a search of spans.
N_NEIGHBOURS, NEAR = 4, 0.98
# A sweep that gains less than this share is the last, since it costs many passes.
LEAST_SWEEP_GAIN = 2e-3


class Exchange(SpanExchange):
    """Keeps each row's support, and so can try many small moves as well."""

    tries_neighbours = True

    def check_room(self) -> None:
        """Refuse an exchange that cannot fit in memory."""
        (n_rows, d), pool, k = self.samples.shape, self.pool, self.plan.n_components
        # Under a least gain, atoms may go until they are few.
        few = k <= MAX_SPAN_ATOMS or self.least_gain > 0
        spans = (self.tries_spans and few) * (SCATTER_COPIES * d * d + 5 * pool.size)
        tables = (n_tables(k, len(pool)) + 3) * (k + 1) * len(pool)
        check_memory(
            8.0 * (2 * n_rows * d + tables + 7 * pool.size + spans)
            + scratch_bytes((n_rows, d)),
            "Lower n_components or the number of candidates, or set exchange=False.",
        )

    def supports(self, shards: Any) -> Any:
        """Give each row's candidates."""
        return shards.supports()

    def run(
        self, start: Fit, errors: NDArray[np.float64], on_pass: Listener
    ) -> tuple[Fit, NDArray[np.float64]]:
        """Give the last fit, and the rounds' `errors` with an entry for each pass."""
        slots = self._slots(start.indices)[start.supports]
        fit = self._pruned(self._recode(start.indices, slots, afresh=True), errors[-1])
        on_pass(fit.indices, fit.loss)
        last, losses = self._passes(fit, fit.loss, on_pass)
        return last, np.array([*errors, fit.loss, *losses])

    def moves(self) -> list[Callable[[Fit], Fit]]:
        """Give the moves to try in each pass, the cheapest first."""
        return [self._by_span, self._by_pairs, self._by_recoding, self._by_neighbours]

    @cached_property
    def rows(self) -> Samples:
        """All rows, dense."""
        samples = self.samples
        X = take(samples.X, slice(None), samples.dtype)
        return samples.with_rows(X, weights=samples.weights)

    @cached_property
    def searchable(self) -> Searchable:
        """The pool, ready for the table of exchanges."""
        return Searchable(self.pool, self.plan.problem, self.plan.ids)

    def _slots(self, indices: NDArray[np.intp]) -> NDArray[np.intc]:
        """Give each candidate's place among the chosen, or -1, which -1 maps to as well."""
        slots = np.full(len(self.pool) + 1, -1, np.intc)
        slots[indices] = np.arange(len(indices))
        return slots

    def _code(
        self, X: Any, indices: NDArray[np.intp], supports: Any, afresh: bool
    ) -> tuple[NDArray[np.intc], NDArray[np.float64]]:
        """Give the supports and losses of rows that search on from these supports."""
        encoder = SwapEncoder(
            self.pool[indices], self._coding(indices), self.samples, swaps=True
        )
        encoder.supports = supports[:, : encoder.capacity].copy()
        encoder.afresh = afresh
        codes = encoder.code(X)
        return supports_of(codes), np.asarray(codes.losses)

    def _fit(self, indices: NDArray[np.intp], supports: Any, losses: Any) -> Fit:
        usage = count_usage(supports, len(indices), self.samples.weights)
        return Fit(
            indices, usage, float(self.samples.counts @ losses), supports, losses
        )

    def _recode(self, indices: NDArray[np.intp], supports: Any, afresh: bool) -> Fit:
        return self._fit(indices, *self._code(self.rows.X, indices, supports, afresh))

    def _with(self, fit: Fit, indices: NDArray[np.intp], afresh: bool = True) -> Fit:
        """Recode on other atoms, from what each row can keep of its support."""
        supports = self._slots(indices)[np.append(fit.indices, -1)[fit.supports]]
        return self._recode(indices, -np.sort(-supports, axis=1), afresh)

    def _by_recoding(self, fit: Fit) -> Fit:
        return self._with(fit, fit.indices)

    def _by_neighbours(self, fit: Fit) -> Fit:
        """Let each atom in turn give way to a near copy, judged by fresh codes of its rows.

        After such a move they gain by changing several atoms, which the table cannot see.
        """
        candidates, k = self.plan.candidates, len(fit.indices)
        if not self.tries_neighbours or k > MAX_SPAN_ATOMS:
            return fit
        worthwhile = fit.loss * (1 - LEAST_SWEEP_GAIN)
        for slot in range(len(self.plan.kept), k):
            cosines = np.abs(candidates @ candidates[fit.indices[slot]])
            cosines[~self.plan.distinct] = cosines[fit.indices] = 0
            nearest = np.argsort(-cosines, kind="stable")[:N_NEIGHBOURS]
            users = np.flatnonzero((fit.supports == slot).any(axis=1))
            for atom in nearest[cosines[nearest] > NEAR] if len(users) else ():
                indices = fit.indices.copy()
                indices[slot] = atom
                supports, losses = fit.supports.copy(), fit.losses.copy()
                supports[users], losses[users] = self._code(
                    self.rows.X[users], indices, supports[users], afresh=True
                )
                if self.samples.counts @ losses < fit.loss:
                    fit = self._fit(indices, supports, losses)
                    break
        self.tries_neighbours = fit.loss < worthwhile
        return fit

    def _table(self, fit: Fit) -> NDArray[np.float64]:
        """Give twice the gain of each exchange that is allowed, by slot and candidate."""
        gains = price_pairs(self.rows, self.searchable, fit.indices, fit.supports)[0]
        gains[:, ~self.plan.distinct] = gains[:, fit.indices] = -np.inf
        gains[: len(self.plan.kept)] = -np.inf
        return gains

    def _by_pairs(self, fit: Fit) -> Fit:
        """Try many unrelated swaps at once, then ever fewer, and then single ones.

        The table lets each row make one move, so a swap may gain more than it says.
        """
        gains, bar = self._table(fit), fit.loss * (1 - LEAST_GAIN)
        slots, atoms = self._unrelated(gains, fit.indices)
        sizes = len(slots) >> np.arange(len(slots).bit_length() - 1)
        trials = [(slots[:size], atoms[:size]) for size in sizes]
        # The best candidate for each slot, and the best slot for each candidate.
        rows, columns = np.arange(gains.shape[0]), np.arange(gains.shape[1])
        pairs = np.unique(
            np.hstack([[rows, gains.argmax(axis=1)], [gains.argmax(axis=0), columns]]),
            axis=1,
        )
        n_tries = MAX_POSITIVE_TRIES if self.plan.problem.positive else MAX_TRIES
        for j, a in pairs.T[np.argsort(-gains[tuple(pairs)], kind="stable")[:n_tries]]:
            trials += [([j], [a])] * bool(gains[j, a] > -np.inf)
        for slots, atoms in trials:
            indices = fit.indices.copy()
            indices[slots] = atoms
            if (trial := self._with(fit, indices, afresh=False)).loss < bar:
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
