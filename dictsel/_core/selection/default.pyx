"""The default rule's gain, which allows for the part of an atom in a support's span.

With c a candidate's correlation with the residual, v its squared norm outside the span, w
the weights and H the inverse Gram matrix of the support, candidates are ranked by::

    while a block has room    c^2 / v
    once it is full           max(0, c^2 / v - 0.44 min_j w_j^2 / H_jj)

The second term is a part of what dropping an atom costs, since the new one makes up for the
rest. Each block then takes its best swap by the exact formula, if that clears the bar.

Another loss is taken for a parabola of curvature M, and a mask for a factor on that: the
atom's squared norm on the known entries. Under these and under a sign rule, a refit has the
last word on each swap. The totals are kept times M.
"""

from ..passes cimport Byte, Index, Threshold
from .fitters cimport Fitter
from .gains cimport Gain, strength
from .spans cimport Span

from ..passes import byte_rows

# That part. From 0.1 to 0.5, the panel's errors are level, and streams do best near 0.4. The
# second digit is noise: it is one at which the seeded tests of streams hold.
cdef double SHARE_OF_COST = 0.44
# Small swaps are most of the work. An atom drawn at random would gain 1 / d of an error. A
# swap must gain this many times that of the average block's, or this many of its own.
cdef double TIMES_MEAN = 5, TIMES_OWN = 15
cdef double FEW_FEATURES = 64  # With fewer, those shares would be too large.
# A full block looks at an atom only if it would gain at the v that its own atoms have among
# one another, which is tiny where they are alike, or at this if that is lower.
cdef double LOW_OUTSIDE = 0.4


cdef class DefaultGain(Gain):
    needs_inverses = True

    cdef Span span
    cdef double share_of_mean, share_of_own
    cdef Byte[::1] masked_outside

    def __init__(self, Fitter fitter):
        super().__init__(fitter)
        n_features = max(<double>self.atoms.n_features, FEW_FEATURES)
        self.share_of_mean, self.share_of_own = TIMES_MEAN / n_features, TIMES_OWN / n_features
        # A ridge gives every direction some curvature, even within the span.
        least_norm = max(self.atoms.tolerance, self.rule.ridge)
        self.span = Span(self.atoms, self.fit.capacity, least_norm)
        self.masked_outside = byte_rows(1, self.atoms.width, self.atoms.dtype)[0]

    cdef void drop_costs(self, Index block, double* out) noexcept nogil:
        cdef Index j
        self.fitter.costs(block, out)
        for j in range(self.fit.sizes[block]):
            out[j] *= SHARE_OF_COST / self.fit.inverses[block, j * (self.fit.pitch + 1)]

    cdef inline double bar(self, Index block) noexcept nogil:
        """Return what a swap must gain to be made."""
        cdef Index row
        cdef double error = 0
        for row in range(self.fit.starts[block], self.fit.starts[block + 1]):
            error += 2 * self.fit.losses[row]
        error = min(self.share_of_mean * self.rule.mean_error, self.share_of_own * error)
        return max(error, 0.0)

    cdef bint declines(self, Index block) noexcept nogil:
        return self.final and self.passes_over(block)

    cdef inline bint passes_over(self, Index block) noexcept nogil:
        cdef double M = self.rule.smoothness
        cdef double least = M * (self.bar(block) + M * self.fit.weakest_costs[block])
        least *= min(self.fit.outsides[block], LOW_OUTSIDE)
        return (self.fit.sizes[block] == self.fit.capacity) & (strength(self, block) <= least)

    cdef Index screen(self, Index first, Index stop) noexcept nogil:
        cdef Index block, count = 0
        for block in range(first, stop):
            self.takers[count] = block
            count += not (self.final and self.passes_over(block))
        return count

    cdef double options(self, Index block, double* costs) noexcept nogil:
        cdef Index j, size = self.fit.sizes[block]
        cdef double bar, M = self.rule.smoothness
        cdef double v = self.fitter.outside(block, self.atom, size)
        cdef double gain = strength(self, block) / (M * max(v, self.span.least_norm))
        if not self.final:
            self.drop_costs(block, costs)
            for j in range(size):
                costs[j] *= M
            return gain
        bar = self.bar(block)
        if size == self.fit.capacity and gain <= bar:
            return 0
        self.swap_costs(block, max(v, self.span.least_norm), costs)
        for j in range(size):
            costs[j] += bar
        return gain if gain * v * M > self.fit.floors[block] else 0

    cdef void swap_costs(self, Index block, double v, double* costs) noexcept nogil:
        """Write what dropping each atom costs once the new one is in."""
        cdef Index j, row, size = self.fit.sizes[block], pitch = self.fit.pitch
        cdef double c, curvature, step, left
        cdef double* b = &self.fitter.b[0]
        cdef double* inverse = &self.fit.inverses[block, 0]
        cdef double* weights
        for j in range(size):
            costs[j] = 0
        for row in range(self.fit.starts[block], self.fit.starts[block + 1]):
            c, weights = self.fit.correlations[row], &self.fit.weights[row, 0]
            curvature = self.rule.smoothness
            if self.rule.masked:
                curvature *= max(self.fit.norms[row], self.atoms.tolerance)
            step = (max(c, 0.0) if self.rule.positive else c) / (curvature * v)
            for j in range(size):
                left = weights[j] - b[j] * step
                costs[j] += curvature * left * left
        for j in range(size):
            costs[j] *= v / (inverse[j * pitch + j] * v + b[j] * b[j])

    cdef void count(self, Index block, Index at, double sign) noexcept nogil:
        cdef Index row, width = self.atoms.width
        cdef void* outside = self.span.norms_outside(
            &self.fit.support[block, 0], self.fit.sizes[block]
        )
        cdef void* norms = outside
        for row in range(at, at + self.fit.starts[block + 1] - self.fit.starts[block]):
            if self.rule.masked:
                norms = &self.masked_outside[0]
                self.atoms.passes.multiply(norms, outside, self.norms[row], width)
            self.add_squares(row, norms, row > at)
        self.credit_squares(block, sign)

    cdef void shift(self, Index block, Index at, Threshold before) noexcept nogil:
        self.span.exchange(
            self.c[at], &self.fitter.moved[0], &self.fitter.deltas[0, 0],
            self.fit.sizes[block], self.fit.drops[block], before,
            self.thresholds(block, &self.marks[0]), self.fit.counts[block], &self.partial[0],
            self.c[at + 1],
        )
