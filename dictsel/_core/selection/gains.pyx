"""Keeps each candidate's total gain up to date, from the blocks that change."""

import numpy as np

from libc.math cimport fabs

from ..passes cimport PRODUCT_ROWS, fill
from .supports cimport DRIFT

from ..passes import byte_rows, doubles


cdef class Gain(Task):
    """One thread's part in a round. A gain is twice a fall in the loss.

    A subclass holds a method's formula, in `options` for one candidate and in `count` for
    all. This class takes a block's old gains out of its chunk's totals, and puts the new
    ones in. Blocks queue up in batches, so that the correlations that are not stored can
    come from one product. A linear fitter's new correlations are the old ones plus a few
    Gram rows.

    Rows with an entry for each candidate have the type of the `ranked` candidates. Those
    are the fitter's, or for a linear one perhaps the same in float32.
    """

    needs_inverses = False  # Whether the formula reads H, whatever the fitter.
    is_stored = False  # Whether a block's gains cost more to compute again than to keep.

    def __init__(self, Fitter fitter, Chosen ranked):
        cdef Supports fit = fitter.fit
        cdef Chosen atoms = fitter.atoms
        cdef Rule rule = fitter.rule
        self.fitter, self.fit, self.atoms, self.rule = fitter, fit, atoms, rule
        self.fused = fitter.linear and fit.largest_block == 1 and not rule.positive
        self.batch = max(<Index>PRODUCT_ROWS, fit.largest_block)
        self.queued.resize(self.batch)
        self.c.resize(self.batch + 1)
        self.norms.resize(self.batch)
        self.sources.resize(max(self.batch, fit.capacity))
        self.targets.resize(self.batch)
        self.gram.resize(fit.capacity + 1)
        self.takers.resize(np.diff(fit.chunks).max())

        self.ranked, dtype = ranked, ranked.dtype
        self.rounded = byte_rows(
            self.batch * (ranked is not atoms), max(atoms.length, fit.capacity + 1), dtype
        )
        self.spare_correlations = byte_rows(self.batch, ranked.stride, dtype)
        self.spare_norms = byte_rows(self.batch * rule.masked, ranked.stride, dtype)
        self.partial, self.gains, self.marks, self.old_marks = byte_rows(
            4, ranked.stride, dtype
        )
        self.squared_atom = byte_rows(1, atoms.length, atoms.dtype)[0]
        self.upcoming_gains = &self.gains[0]
        self.costs = doubles(fit.capacity)

    cdef void run(self, Index chunk) noexcept nogil:
        self.step(self, chunk)

    cdef double options(self, Index block, double* costs) noexcept nogil:
        """Return the gain of adding ``atom``, and write the cost of each drop.

        They are the figures that rank the atom, or if ``final`` those that decide swaps.
        """
        return 0

    cdef void count(self, Index block, Index at, double sign) noexcept nogil:
        """Add or remove the gains of a block, whose first row is at `at` in the batch."""

    cdef void shift(self, Index block, Index at, Threshold before) noexcept nogil:
        """If ``fused``, move a changed row's correlations and gains in a single pass."""

    cdef void drop_costs(self, Index block, double* out) noexcept nogil:
        """Write what `count` charges, but for M, for dropping each atom."""
        self.fitter.costs(block, out)

    cdef bint declines(self, Index block) noexcept nogil:
        """Tell whether a block passes over ``atom``, whatever `options` gives."""
        return False

    cdef Index screen(self, Index first, Index stop) noexcept nogil:
        """List in ``takers`` the blocks that may take ``atom``. Return their number."""
        cdef Index block
        for block in range(first, stop):
            self.takers[block - first] = block
        return stop - first

    cdef bint enqueue(self, Index block) noexcept nogil:
        """Add a block to the batch, or return False if it does not fit."""
        cdef Index n_rows = self.fit.starts[block + 1] - self.fit.starts[block]
        if self.n_queued_rows + n_rows > self.batch:
            return False
        self.queued[self.n_queued] = block
        self.n_queued += 1
        self.n_queued_rows += n_rows
        return True

    cdef void recount(self, Index chunk, bint afresh) noexcept nogil:
        """Enter the batch in emptied totals. `afresh` renews stored correlations too."""
        self.correlate(afresh, True)
        self.count_queue()
        self.close_batch(chunk)

    cdef void commit(self, Index chunk, Index atom) noexcept nogil:
        """Apply the batch's planned changes."""
        cdef Index i, j, block, following, row, at = 0
        cdef Threshold before = Threshold(0, NULL)
        self.fit.sums[chunk, DRIFT] += self.drift()
        self.correlate(False, True)
        for i in range(self.n_queued):
            block = self.queued[i]
            following = self.queued[min(i + 1, self.n_queued - 1)]
            if following < self.fit.stored_gains.shape[0]:
                self.upcoming_gains = &self.fit.stored_gains[following, 0]
            if self.fused:
                before = self.thresholds(block, &self.old_marks[0])
            else:
                self.count(block, at, -1)
            self.fitter.apply(block, atom)
            self.note_weakest(block)
            for j in range(self.fitter.n_moved):
                self.gram[j] = &self.ranked.gram[self.ranked.slots[self.fitter.moved[j]], 0]
            if self.fused:
                self.shift(block, at, before)
            elif self.fitter.linear:
                for row in range(self.fit.starts[block + 1] - self.fit.starts[block]):
                    self.ranked.passes.combine(
                        self.c[at + row], self.c[at + row], self.gram.data(),
                        self.as_ranked(&self.fitter.deltas[row, 0], self.fitter.n_moved, 0),
                        self.fitter.n_moved, self.atoms.width,
                    )
                self.count(block, at, 1)
            at += self.fit.starts[block + 1] - self.fit.starts[block]
        if not self.fitter.linear:
            self.correlate(True, False)
            self.count_queue()
        self.close_batch(chunk)

    cdef void close_batch(self, Index chunk) noexcept nogil:
        self.ranked.passes.flush(
            &self.fit.totals[chunk, 0], &self.partial[0], self.atoms.width
        )
        self.fit.sums[chunk, DRIFT] += self.drift()
        self.n_queued = self.n_queued_rows = 0

    cdef double drift(self) noexcept nogil:
        """Sum the squares of the energies, which the gains' rounding errors follow."""
        cdef Index i, row
        cdef double energy, total = 0
        for i in range(self.n_queued):
            for row in range(
                self.fit.starts[self.queued[i]], self.fit.starts[self.queued[i] + 1]
            ):
                energy = max(self.fit.energies[row], fabs(self.fit.losses[row]))
                energy *= self.fit.counts[self.queued[i]]
                total += energy * energy
        return total

    cdef void note_weakest(self, Index block) noexcept nogil:
        cdef Index j, weakest = 0
        cdef double* costs = &self.costs[0]
        costs[0] = 0
        self.drop_costs(block, costs)
        for j in range(1, self.fit.sizes[block]):
            weakest = j if costs[j] < costs[weakest] else weakest
        self.fit.weakest[block] = weakest
        self.fit.weakest_costs[block] = costs[weakest]
        if self.fit.inverses.shape[0] and self.fit.sizes[block]:
            self.fit.outsides[block] = self.fit.sizes[block] / self.fitter.trace(block)

    cdef void correlate(self, bint afresh, bint with_norms) noexcept nogil:
        """Point `c` at the batch's correlations, and `norms` at its masked norms."""
        cdef Index i, row, at = 0, n_computed = 0
        cdef bint stored
        for i in range(self.n_queued):
            for row in range(
                self.fit.starts[self.queued[i]], self.fit.starts[self.queued[i] + 1]
            ):
                stored = row < self.fit.stored_correlations.shape[0]
                if stored:
                    self.c[at] = &self.fit.stored_correlations[row, 0]
                else:
                    self.c[at] = &self.spare_correlations[at, 0]
                if afresh or not stored:
                    self.sources[n_computed] = self.as_ranked(
                        &self.fit.gradients[row, 0], self.atoms.length, n_computed
                    )
                    self.targets[n_computed] = self.c[at]
                    n_computed += 1
                at += 1
        self.c[at] = &self.partial[0]  # Something harmless to prefetch.
        self.ranked.correlate(self.sources.data(), self.targets.data(), n_computed)
        if not (with_norms and self.rule.masked):
            return
        at = 0
        for i in range(self.n_queued):
            for row in range(
                self.fit.starts[self.queued[i]], self.fit.starts[self.queued[i] + 1]
            ):
                self.sources[at] = &self.fit.masks[row, 0]
                self.norms[at] = &self.spare_norms[at, 0]
                at += 1
        self.atoms.masked_norms(self.sources.data(), self.norms.data(), at)

    cdef void* as_ranked(self, void* row, Index length, Index at) noexcept nogil:
        """Give a row of the fitter's type in that of the totals, in a place of the batch."""
        if self.ranked is self.atoms:
            return row
        cdef Index i
        cdef float* out = <float*>&self.rounded[at, 0]
        for i in range(length):
            out[i] = <float>(<double*>row)[i]
        return out

    cdef void count_queue(self) noexcept nogil:
        cdef Index i, at = 0
        for i in range(self.n_queued):
            self.count(self.queued[i], at, 1)
            at += self.fit.starts[self.queued[i] + 1] - self.fit.starts[self.queued[i]]

    cdef void add_squares(self, Index row, const void* norms, bint more) noexcept nogil:
        """Put c^2 / `norms` for a row of the batch in ``gains``, or add it if `more`."""
        self.ranked.passes.squares(
            &self.gains[0], self.c[row], norms, self.atoms.tolerance / 2, self.rule.positive,
            more, self.atoms.width,
        )

    cdef void credit_squares(self, Index block, double sign) noexcept nogil:
        """Count by how much ``gains`` exceed a block's threshold."""
        self.ranked.passes.credit(
            &self.partial[0], &self.gains[0], self.thresholds(block, &self.marks[0]),
            sign * self.fit.counts[block], self.atoms.width,
        )

    cdef Threshold thresholds(self, Index block, void* row) noexcept nogil:
        """Return a block's threshold. If a group is at its cap, `row` gets one by candidate.

        A candidate of a capped group must replace the weakest atom of that group.
        """
        cdef Index i, j, group, size = self.fit.sizes[block]
        cdef int* support = &self.fit.support[block, 0]
        cdef double* costs = &self.costs[0]
        cdef double scale = self.rule.smoothness * self.rule.smoothness
        cdef Threshold out = Threshold(threshold(self, block), NULL)
        if not self.atoms.grouped:
            return out
        self.drop_costs(block, costs)
        for j in range(size):
            group = self.atoms.groups[support[j]]
            if not self.atoms.capped(group, support, size):
                continue
            for i in range(size):
                if self.atoms.groups[support[i]] == group and costs[i] < costs[j]:
                    break
            else:
                if out.each == NULL:
                    out.each = row
                    fill(row, self.atoms.width, out.common, self.ranked.single)
                self.ranked.mark(row, group, max(self.fit.floors[block], scale * costs[j]))
        return out
