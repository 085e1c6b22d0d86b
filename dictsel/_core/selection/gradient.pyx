"""The paper's gain, which Replacement OMP estimates from the gradient.

With c a candidate's correlation with minus the gradient, w the weights and M the
smoothness, a block gains::

    while it has room     c^2 / M
    once it is full       max(0, c^2 / M - M min_j w_j^2)

Squares are summed over the block's rows. Under a mask, c^2 is divided by the atom's squared
norm on the known entries, and w_j^2 is multiplied by it. The totals are kept times M.
"""

from libc.math cimport INFINITY

from ..passes cimport Index, Threshold
from .gains cimport Gain, strength, threshold


cdef class GradientGain(Gain):
    cdef double options(self, Index block, double* costs) noexcept nogil:
        cdef Index j
        self.drop_costs(block, costs)
        for j in range(self.fit.sizes[block]):
            costs[j] *= self.rule.smoothness
        return strength(self, block) / self.rule.smoothness

    cdef inline bint clears(self, Index block) noexcept nogil:
        if self.rule.eager and self.fit.sizes[block] < self.fit.capacity:
            return True
        return strength(self, block) > threshold(self, block)

    cdef Index screen(self, Index first, Index stop) noexcept nogil:
        cdef Index block, count = 0
        for block in range(first, stop):
            self.takers[count] = block
            count += self.clears(block)
        return count

    cdef void count(self, Index block, Index at, double sign) noexcept nogil:
        cdef Index row
        if not self.fused:
            for row in range(at, at + self.fit.starts[block + 1] - self.fit.starts[block]):
                self.add_squares(row, self.norms[row], row > at)
            self.credit_squares(block, sign)
            return
        self.atoms.passes.shift(
            self.c[at], NULL, NULL, 0, Threshold(INFINITY, NULL),
            self.thresholds(block, &self.marks[0]), self.fit.counts[block], &self.partial[0],
            self.c[at + 1], self.atoms.width,
        )

    cdef void shift(self, Index block, Index at, Threshold before) noexcept nogil:
        self.atoms.passes.shift(
            self.c[at], self.gram.data(), &self.fitter.deltas[0, 0], self.fitter.n_moved,
            before, self.thresholds(block, &self.marks[0]), self.fit.counts[block],
            &self.partial[0], self.c[at + 1], self.atoms.width,
        )
