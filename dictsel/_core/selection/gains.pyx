"""Keeps each candidate's total gain up to date, from the blocks that change."""

from libc.math cimport INFINITY, fabs

from ..passes cimport SwapProblem, fill, get, put
from .supports cimport DRIFT, threshold

from ..passes import byte_rows, doubles


cdef class Gain(Task):
    """Takes a block's old gains out of its chunk's totals, and puts the new ones in.

    Blocks queue up in batches, so that the correlations that are not stored can come from
    one product. A linear fitter's new correlations are the old ones plus a few Gram rows.
    """

    def __init__(self, Fitter fitter):
        cdef Supports fit = fitter.fit
        cdef Chosen atoms = fitter.atoms
        cdef Rule rule = fitter.rule
        self.fitter, self.fit, self.atoms, self.rule = fitter, fit, atoms, rule
        self.fused = fitter.linear and fit.largest_block == 1 and not (
            rule.exact or rule.positive
        )
        self.batch = max(48, fit.largest_block)
        self.queued.resize(self.batch)
        self.c.resize(self.batch + 1)
        self.norms.resize(self.batch)
        self.sources.resize(max(self.batch, fit.capacity))
        self.targets.resize(self.batch)
        self.gram.resize(fit.capacity + 1)

        dtype, n_masked = atoms.dtype, fit.capacity * (rule.masked and rule.exact)
        self.spare_correlations = byte_rows(self.batch, atoms.stride, dtype)
        self.spare_norms = byte_rows(self.batch * rule.masked, atoms.stride, dtype)
        self.masked_atoms = byte_rows(n_masked, atoms.length, dtype)
        self.masked_gram = byte_rows(n_masked, atoms.stride, dtype)
        self.partial, self.gains, self.marks, self.old_marks = byte_rows(
            4, atoms.stride, dtype
        )
        self.swap_scratch = byte_rows(
            1, fit.pitch * (fit.pitch + fit.largest_block + 34), dtype
        )[0]
        self.upcoming_gains = &self.gains[0]
        self.costs = doubles(fit.capacity)
        self.groups = doubles(fit.capacity)
        if rule.normalised:
            self.span = Span(atoms, fit.capacity)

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
                self.gram[j] = &self.atoms.gram[self.atoms.slots[self.fitter.moved[j]], 0]
            if self.fused and self.rule.normalised:
                self.span.exchange(
                    self.c[at], &self.fitter.moved[0], &self.fitter.deltas[0, 0],
                    self.fit.sizes[block], self.fit.drops[block], before,
                    self.thresholds(block, &self.marks[0]), &self.partial[0], self.c[at + 1],
                )
            elif self.fused:
                self.atoms.passes.shift(
                    self.c[at], self.gram.data(), &self.fitter.deltas[0, 0],
                    self.fitter.n_moved, before, self.thresholds(block, &self.marks[0]),
                    &self.partial[0], self.c[at + 1], self.atoms.width,
                )
            elif self.fitter.linear:
                for row in range(self.fit.starts[block + 1] - self.fit.starts[block]):
                    self.atoms.passes.combine(
                        self.c[at + row], self.c[at + row], self.gram.data(),
                        &self.fitter.deltas[row, 0], self.fitter.n_moved, self.atoms.width,
                    )
                self.count(block, at, 1)
            at += self.fit.starts[block + 1] - self.fit.starts[block]
        if not self.fitter.linear:
            self.correlate(True, False)
            self.count_queue()
        self.close_batch(chunk)

    cdef void close_batch(self, Index chunk) noexcept nogil:
        self.atoms.passes.flush(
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
                total += energy * energy
        return total

    cdef void note_weakest(self, Index block) noexcept nogil:
        cdef Index j, weakest = 0
        cdef double* costs = &self.costs[0]
        costs[0] = 0
        self.fitter.costs(block, costs)
        for j in range(1, self.fit.sizes[block]):
            weakest = j if costs[j] < costs[weakest] else weakest
        self.fit.weakest[block] = weakest
        self.fit.weakest_costs[block] = costs[weakest]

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
                    self.sources[n_computed] = &self.fit.gradients[row, 0]
                    self.targets[n_computed] = self.c[at]
                    n_computed += 1
                at += 1
        self.c[at] = &self.partial[0]  # Something harmless to prefetch.
        self.atoms.correlate(self.sources.data(), self.targets.data(), n_computed)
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

    cdef void count_queue(self) noexcept nogil:
        cdef Index i, at = 0
        for i in range(self.n_queued):
            self.count(self.queued[i], at, 1)
            at += self.fit.starts[self.queued[i] + 1] - self.fit.starts[self.queued[i]]

    cdef void count(self, Index block, Index at, double sign) noexcept nogil:
        """Add or remove the gains of a block, whose first row is at `at` in the batch."""
        cdef Index row, width = self.atoms.width
        cdef void* gains = &self.gains[0]
        cdef bint stored = block < self.fit.stored_gains.shape[0]
        if self.fused and not self.rule.normalised:
            self.atoms.passes.shift(
                self.c[at], NULL, NULL, 0, Threshold(INFINITY, NULL),
                self.thresholds(block, &self.marks[0]), &self.partial[0], self.c[at + 1], width,
            )
        elif self.rule.exact:
            if stored:
                gains = &self.fit.stored_gains[block, 0]
            if sign > 0 or not stored:
                if self.fitter.closed_form:
                    self.closed_form_gains(block, at, gains)
                else:
                    self.refitted_gains(block, at, gains)
            self.atoms.passes.credit(&self.partial[0], gains, Threshold(0, NULL), sign, width)
        else:
            for row in range(at, at + self.fit.starts[block + 1] - self.fit.starts[block]):
                if self.rule.normalised:
                    self.norms[row] = self.span.norms_outside(
                        &self.fit.support[block, 0], self.fit.sizes[block]
                    )
                self.atoms.passes.squares(
                    gains, self.c[row], self.norms[row], self.atoms.tolerance / 2,
                    self.rule.positive, row > at, width,
                )
            self.atoms.passes.credit(
                &self.partial[0], gains, self.thresholds(block, &self.marks[0]), sign, width
            )

    cdef Threshold thresholds(self, Index block, void* row) noexcept nogil:
        """Return a block's threshold. If a group is at its cap, `row` gets one by candidate.

        A candidate of a capped group must replace the weakest atom of that group.
        """
        cdef Index i, j, group, size = self.fit.sizes[block]
        cdef int* support = &self.fit.support[block, 0]
        cdef double* costs = &self.costs[0]
        cdef double scale = self.rule.smoothness * self.rule.smoothness
        cdef Threshold out = Threshold(threshold(self.fit, self.rule, block), NULL)
        if not self.atoms.grouped:
            return out
        self.fitter.costs(block, costs)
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
                    fill(row, self.atoms.width, out.common, self.atoms.single)
                self.atoms.mark(row, group, max(self.fit.floors[block], scale * costs[j]))
        return out

    cdef void closed_form_gains(self, Index block, Index at, void* out) noexcept nogil:
        cdef Index j, group, first = self.fit.starts[block], size = self.fit.sizes[block]
        cdef int* support = &self.fit.support[block, 0]
        cdef SwapProblem problem
        for j in range(size):
            if self.rule.masked:
                self.sources[j] = &self.masked_atoms[j, 0]
                self.gram[j] = &self.masked_gram[j, 0]
                self.atoms.passes.multiply(
                    self.sources[j], &self.fit.masks[first, 0],
                    &self.atoms.rows[support[j], 0], self.atoms.length,
                )
            else:
                self.gram[j] = &self.atoms.gram[self.atoms.slots[support[j]], 0]
        if self.rule.masked:
            self.atoms.correlate(self.sources.data(), self.gram.data(), size)

        problem.capped = NULL
        for j in range(size * self.atoms.grouped):
            group = self.atoms.groups[support[j]]
            self.groups[j] = group
            if self.atoms.capped(group, support, size):
                if problem.capped == NULL:
                    problem.capped = &self.marks[0]
                    fill(problem.capped, self.atoms.width, -1, self.atoms.single)
                self.atoms.mark(problem.capped, group, group)

        problem.correlations = &self.c[at]
        problem.n_rows = self.fit.starts[block + 1] - first
        problem.gram = self.gram.data()
        problem.size = size
        problem.inverse = &self.fit.inverses[block, 0]
        problem.pitch = self.fit.pitch
        problem.weights = &self.fit.weights[first, 0]
        problem.capacity = self.fit.capacity
        problem.norms = self.norms[at]
        problem.groups = &self.groups[0]
        problem.room = size < self.fit.capacity
        problem.positive = self.rule.positive
        problem.tolerance = self.atoms.tolerance
        problem.floor = self.fit.floors[block]
        problem.next[0] = self.c[at + problem.n_rows]
        problem.next[1] = self.upcoming_gains
        problem.scratch = &self.swap_scratch[0]
        self.atoms.passes.swaps(&problem, out, self.atoms.width)

    cdef void refitted_gains(self, Index block, Index at, void* out) noexcept nogil:
        cdef Index j, atom, row = self.fit.starts[block]
        cdef double gain, least
        cdef bint single = self.atoms.single
        for atom in range(self.atoms.count):
            if self.interrupted():
                return
            self.fit.correlations[row] = get(self.c[at], atom, single)
            gain = self.fitter.exact(block, atom, 0, &self.costs[0])
            if self.fit.sizes[block] == self.fit.capacity:
                least = INFINITY
                for j in range(self.fit.capacity):
                    least = min(least, self.costs[j])
                gain -= least
            put(out, atom, max(gain, 0.0), single)
