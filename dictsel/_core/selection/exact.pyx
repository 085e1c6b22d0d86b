"""The exact gain of Replacement Greedy.

With c a candidate's correlation with the residual, g its Gram entries on the support, H the
support's inverse Gram matrix, b = H g and v = 1 - g . b, the squared error falls by::

    adding it               c^2 / v
    swapping it for atom j  (c + b_j w_j / H_jj)^2 / (v + b_j^2 / H_jj) - w_j^2 / H_jj

Other losses have no closed form, and are refitted for each candidate and drop.
"""

from libc.math cimport INFINITY

from ..atoms cimport Chosen
from ..passes cimport Byte, Index, SwapProblem, Threshold, fill, get, put, swap_scratch_size
from .fitters cimport Fitter
from .gains cimport Gain

from ..passes import byte_rows, doubles


cdef class ExactGain(Gain):
    needs_inverses = True
    is_stored = True

    cdef Byte[:, ::1] masked_atoms, masked_gram
    cdef Byte[::1] swap_scratch
    cdef double[::1] groups

    def __init__(self, Fitter fitter, Chosen ranked):
        super().__init__(fitter, ranked)
        dtype, n_masked = self.atoms.dtype, self.fit.capacity * self.rule.masked
        self.fused, fitter.masked_spans = False, self.rule.masked
        self.masked_atoms = byte_rows(n_masked, self.atoms.length, dtype)
        self.masked_gram = byte_rows(n_masked, self.atoms.stride, dtype)
        self.swap_scratch = byte_rows(
            1, swap_scratch_size(self.fit.pitch, self.fit.largest_block), dtype
        )[0]
        self.groups = doubles(self.fit.capacity)

    cdef double options(self, Index block, double* costs) noexcept nogil:
        return self.fitter.exact(block, self.atom, costs)

    cdef void count(self, Index block, Index at, double sign) noexcept nogil:
        cdef bint stored = block < self.fit.stored_gains.shape[0]
        cdef void* gains = &self.fit.stored_gains[block, 0] if stored else &self.gains[0]
        if sign > 0 or not stored:
            if self.fitter.closed_form:
                self.closed_form_gains(block, at, gains)
            else:
                self.refitted_gains(block, at, gains)
        self.atoms.passes.credit(
            &self.partial[0], gains, Threshold(0, NULL), sign * self.fit.counts[block],
            self.atoms.width,
        )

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
        problem.tolerance = self.fitter.tolerance(block)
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
            gain = self.fitter.exact(block, atom, &self.costs[0])
            if self.fit.sizes[block] == self.fit.capacity:
                least = INFINITY
                for j in range(self.fit.capacity):
                    least = min(least, self.costs[j])
                gain -= least
            put(out, atom, max(gain, 0.0), single)
