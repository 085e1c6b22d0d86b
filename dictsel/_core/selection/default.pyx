"""The default rule's gain, which allows for the part of an atom in a support's span.

With c a candidate's correlation with the residual, v its squared norm outside the span, w
the weights and H the inverse Gram matrix of the support, candidates are ranked by::

    while a block has room    c^2 / v
    once it is full           max(0, c^2 / v - min_j w_j^2 / H_jj / 2)

The second term is a part of what dropping an atom costs, since the new one makes up for the
rest. Each block then takes its best swap by the exact formula, if that clears the bar.

Another loss is taken for a parabola of curvature M, and a mask for a factor on that: the
atom's squared norm on the known entries. Under these and under a sign rule, a refit has the
last word on each swap. The totals are kept times M.
"""

from libc.math cimport INFINITY

from ..atoms cimport Chosen
from ..engine cimport ChosenAtoms, Engine, Replacement, Span
from ..passes cimport Byte, Index, Threshold, get
from .fitters cimport Fitter
from .gains cimport Gain, strength

from ..passes import byte_rows, doubles

# That part. From 0.3 to 0.7, the panel's errors are level. With less, rows that no candidate
# fits go on voting, and with more, rows of few features vote too little.
cdef double SHARE_OF_COST = 0.5
# Small swaps are most of the work. An atom drawn at random would gain 1 / d of an error. A
# swap must gain this many times that of the average block's, or this many of its own, which
# keeps quiet rows moving beside outliers. Lower bars leave the same error, and at 8 and 24 it
# rises by 2%.
cdef double TIMES_MEAN = 5, TIMES_OWN = 15
cdef double FEW_FEATURES = 64  # With fewer, those shares would be too large.
# Computing v costs ten times as much as a guess. So a full block looks at an atom only if it
# would gain at this share of its v outside the block's nearest atom, or at the v that the
# block's atoms have among one another, if that is lower. From 0.5 to 0.85, errors are level.
cdef double SHARE_OF_OUTSIDE = 0.7


cdef inline double bar_of(double common, double share_of_own, double loss) noexcept nogil:
    return max(min(common, share_of_own * 2 * loss), 0.0)


cdef inline double least_strength(
    double M, double bar, double weakest_cost, double outside, double nearest
) noexcept nogil:
    """Return the c^2 up to which a full block passes over an atom.

    `nearest` is the atom's largest squared cosine with those of the block.
    """
    return M * (bar + M * weakest_cost) * min(outside, SHARE_OF_OUTSIDE * (1 - nearest))


cdef inline double largest_at(const double* values, const int* places, Index n) noexcept nogil:
    cdef Index j = 1
    cdef double even = values[places[0]], odd = values[places[n - 1]]
    while j + 1 < n:
        odd, even = max(odd, values[places[j]]), max(even, values[places[j + 1]])
        j += 2
    return max(even, odd)


cdef class DefaultGain(Gain):
    needs_inverses = True

    cdef Span* span
    cdef double least_norm, least_ranked, share_of_mean, share_of_own
    cdef Byte[::1] masked_outside
    cdef double[::1] squared_overlaps

    def __init__(self, Fitter fitter, Chosen ranked):
        super().__init__(fitter, ranked)
        n_features = max(<double>self.atoms.n_features, FEW_FEATURES)
        self.share_of_mean, self.share_of_own = TIMES_MEAN / n_features, TIMES_OWN / n_features
        # A ridge gives every direction some curvature, even within the span.
        self.least_norm = max(self.atoms.tolerance, self.rule.ridge)
        self.least_ranked = max(ranked.tolerance, self.rule.ridge)
        cdef ChosenAtoms chosen = ChosenAtoms(
            &ranked.slots[0], &ranked.overlaps[0, 0], &ranked.gram[0, 0],
            ranked.overlaps.shape[1], ranked.width, ranked.stride,
        )
        self.span = (<Engine*>ranked.passes.engine).span(
            chosen, self.fit.capacity, self.least_ranked
        )
        self.masked_outside = byte_rows(1, self.atoms.width, self.atoms.dtype)[0]
        self.squared_overlaps = doubles(self.atoms.count + 1)

    def __dealloc__(self):
        del self.span

    cdef void drop_costs(self, Index block, double* out) noexcept nogil:
        cdef Index j
        self.fitter.costs(block, out)
        for j in range(self.fit.sizes[block]):
            out[j] *= SHARE_OF_COST / self.fit.inverses[block, j * (self.fit.pitch + 1)]

    cdef inline double bar(self, Index block) noexcept nogil:
        """Return what a swap must gain to be made."""
        cdef Index row
        cdef double loss = 0
        for row in range(self.fit.starts[block], self.fit.starts[block + 1]):
            loss += self.fit.losses[row]
        return bar_of(self.share_of_mean * self.rule.mean_error, self.share_of_own, loss)

    cdef bint declines(self, Index block) noexcept nogil:
        cdef Index j, size = self.fit.sizes[block]
        cdef double nearest = 0
        if not self.final or size < self.fit.capacity:
            return False
        self.fitter.crossing(block, &self.fit.support[block, 0], self.atom, size)
        for j in range(size):
            nearest = max(nearest, self.fitter.cross[j] * self.fitter.cross[j])
        return strength(self, block) <= least_strength(
            self.rule.smoothness, self.bar(block), self.fit.weakest_costs[block],
            self.fit.outsides[block], nearest,
        )

    cdef Index screen(self, Index first, Index stop) noexcept nogil:
        cdef Index j, block, count = 0, n_left = 0, capacity = self.fit.capacity
        cdef Index* takers = self.takers.data()
        if self.fit.largest_block > 1 or self.rule.masked or not self.final:
            for block in range(first, stop):
                takers[count] = block
                count += not self.declines(block)
            return count
        # The same for whole single rows. It sees every row in every round.
        cdef double c, least, nearest = 0, M = self.rule.smoothness, own = self.share_of_own
        cdef double common = self.share_of_mean * self.rule.mean_error
        cdef double lowest = 0 if self.rule.positive else -INFINITY
        cdef const double* correlations = &self.fit.correlations[0]
        cdef const double* losses = &self.fit.losses[0]
        cdef const double* costs = &self.fit.weakest_costs[0]
        cdef const double* outsides = &self.fit.outsides[0]
        cdef const int* sizes = &self.fit.sizes[0]
        cdef const int* supports = &self.fit.support[0, 0]
        cdef double* margins = &self.fit.gains[0]
        # By candidate. A support with room holds -1, and takes the atom anyway.
        cdef double* squares = &self.squared_overlaps[1]
        cdef double* overlaps = &self.atoms.overlaps[self.atoms.slots[self.atom], 0]
        for j in range(self.atoms.n_chosen):
            squares[self.atoms.order[j]] = overlaps[j] * overlaps[j]
            if self.atoms.order[j] != self.atom:
                nearest = max(nearest, overlaps[j] * overlaps[j])
        # Most rows fail even at the nearest of all chosen atoms.
        for block in range(first, stop):
            c = max(correlations[block], lowest)
            margins[block] = c * c - least_strength(
                M, bar_of(common, own, losses[block]), costs[block], outsides[block], nearest
            )
        for block in range(first, stop):
            takers[n_left] = block
            n_left += (sizes[block] < capacity) | (margins[block] > 0)
        for j in range(n_left):
            block = takers[count] = takers[j]
            least = least_strength(
                M, bar_of(common, own, losses[block]), costs[block], outsides[block],
                largest_at(squares, supports + block * capacity, capacity),
            )
            c = correlations[block]
            count += (sizes[block] < capacity) | (c * c > least)
        return count

    cdef double options(self, Index block, double* costs) noexcept nogil:
        cdef Index j, size = self.fit.sizes[block]
        cdef bint full = size == self.fit.capacity
        cdef double bar, M = self.rule.smoothness, cheapest = INFINITY
        cdef double v = self.fitter.outside(block, self.atom, size)
        if not self.final:
            self.drop_costs(block, costs)
            for j in range(size):
                costs[j] *= M
            return strength(self, block) / (M * max(v, self.least_ranked))
        cdef double gain = strength(self, block) / (M * max(v, self.least_norm))
        bar = self.bar(block)
        if full and gain <= bar:
            return 0
        self.swap_costs(block, max(v, self.least_norm), costs)
        for j in range(size):
            costs[j] += bar
            cheapest = min(cheapest, costs[j])
        if full and gain <= cheapest:
            return 0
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
        cdef const void* outside = self.span.norms_outside(
            &self.fit.support[block, 0], self.fit.sizes[block]
        )
        cdef void* masked = &self.masked_outside[0]
        for row in range(at, at + self.fit.starts[block + 1] - self.fit.starts[block]):
            if self.rule.masked:
                self.atoms.passes.multiply(masked, outside, self.norms[row], width)
                self.add_squares(row, masked, row > at)
            else:
                self.add_squares(row, outside, row > at)
        self.credit_squares(block, sign)

    cdef void shift(self, Index block, Index at, Threshold before) noexcept nogil:
        cdef Index size = self.fit.sizes[block], drop = self.fit.drops[block]
        cdef void* deltas = &self.fitter.deltas[0, 0]
        cdef Replacement change
        change.support, change.size = &self.fitter.moved[0], size
        change.place = drop if drop >= 0 else size - 1
        change.dropped = change.support[size] if drop >= 0 else -1
        change.weight = -get(deltas, change.place, self.atoms.single)
        change.dropped_weight = get(deltas, size, self.atoms.single)
        change.before, change.after = before, self.thresholds(block, &self.marks[0])
        change.count = self.fit.counts[block]
        self.span.replace(change, self.c[at], &self.partial[0], self.c[at + 1])
