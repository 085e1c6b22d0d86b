"""The default rule's gain, which allows for the part of an atom in a support's span.

With c a candidate's correlation with the residual, v its squared norm outside the span, w
the weights and H the inverse Gram matrix of the support, candidates are ranked by::

    while a block has room    c^2 / v
    once it is full           max(0, c^2 / v - min_j w_j^2 / (2 H_jj))

The second term is half of what dropping an atom costs, since the new one makes up for part
of it. The swaps themselves are exact, and are made only if they clear a bar.
"""

from ..passes cimport Index, Threshold
from .fitters cimport Fitter
from .gains cimport Gain, strength
from .spans cimport Span

# Small swaps are most of the work. So a swap must gain this share of the average block's
# squared error, or this share of the block's own.
cdef double SHARE_OF_MEAN = 0.1, SHARE_OF_OWN = 0.3


cdef inline double bar_for(double error, double mean_error) noexcept nogil:
    return min(SHARE_OF_MEAN * mean_error, SHARE_OF_OWN * error)


cdef inline bint is_promising(double square, double bar, double cost) noexcept nogil:
    """Tell whether a full block's exact swaps are worth computing."""
    return 2 * square > bar + cost


cdef class DefaultGain(Gain):
    needs_inverses = True

    cdef Span span

    def __init__(self, Fitter fitter):
        super().__init__(fitter)
        self.span = Span(self.atoms, self.fit.capacity)

    cdef void drop_costs(self, Index block, double* out) noexcept nogil:
        cdef Index j
        self.fitter.costs(block, out)
        for j in range(self.fit.sizes[block]):
            out[j] /= 2 * self.fit.inverses[block, j * self.fit.pitch + j]

    cdef inline double bar(self, Index block) noexcept nogil:
        cdef Index row
        cdef double error = 0
        for row in range(self.fit.starts[block], self.fit.starts[block + 1]):
            error += self.fit.energies[row]
        return bar_for(error, self.rule.mean_error)

    cdef double options(self, Index block, double* costs) noexcept nogil:
        cdef Index j, size = self.fit.sizes[block]
        cdef double gain, bar
        if not self.final:
            self.drop_costs(block, costs)
            return strength(self, block) / max(
                self.fitter.outside(block, self.atom, size), self.atoms.tolerance
            )
        bar = self.bar(block)
        gain = self.fitter.exact(block, self.atom, bar * (size == self.fit.capacity), costs)
        for j in range(size):
            costs[j] += bar
        return gain

    cdef bint declines(self, Index block) noexcept nogil:
        return self.final and self.fit.sizes[block] == self.fit.capacity and not is_promising(
            strength(self, block), self.bar(block), self.fit.weakest_costs[block]
        )

    cdef Index screen(self, Index first, Index stop) noexcept nogil:
        cdef Index block, count = 0, capacity = self.fit.capacity
        cdef Index* out = self.takers.data()
        cdef double* c = &self.fit.correlations[0]
        cdef double* energies = &self.fit.energies[0]
        cdef double* costs = &self.fit.weakest_costs[0]
        cdef int* sizes = &self.fit.sizes[0]
        cdef double mean_error = self.rule.mean_error
        if self.final and self.fit.largest_block == 1:
            # The default fit spends its rounds here, so this loop has no branches.
            for block in range(first, stop):
                out[count] = block
                count += (sizes[block] < capacity) | is_promising(
                    c[block] * c[block], bar_for(energies[block], mean_error), costs[block]
                )
        else:
            for block in range(first, stop):
                out[count] = block
                count += not self.declines(block)
        return count

    cdef void count(self, Index block, Index at, double sign) noexcept nogil:
        cdef Index row
        cdef void* outside = self.span.norms_outside(
            &self.fit.support[block, 0], self.fit.sizes[block]
        )
        for row in range(at, at + self.fit.starts[block + 1] - self.fit.starts[block]):
            self.norms[row] = outside
        self.count_squares(block, at, sign)

    cdef void shift(self, Index block, Index at, Threshold before) noexcept nogil:
        self.span.exchange(
            self.c[at], &self.fitter.moved[0], &self.fitter.deltas[0, 0],
            self.fit.sizes[block], self.fit.drops[block], before,
            self.thresholds(block, &self.marks[0]), &self.partial[0], self.c[at + 1],
        )
