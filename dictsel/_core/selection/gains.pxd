from libcpp.vector cimport vector

from ..atoms cimport Chosen
from ..passes cimport Byte, Index, Threshold
from ..team cimport Task
from .fitters cimport Fitter
from .supports cimport Rule, Supports

ctypedef void (*Step)(Gain, Index) noexcept nogil


cdef class Gain(Task):
    cdef Supports fit
    cdef Chosen atoms, ranked
    cdef Rule rule
    cdef Fitter fitter
    # The step at hand.
    cdef Step step
    cdef Index atom
    cdef bint final, repeated
    # The batch, and scratch space.
    cdef bint fused
    cdef Index batch, n_queued, n_queued_rows
    cdef vector[Index] queued, takers
    cdef vector[void*] c, norms, sources, targets, gram
    cdef Byte[:, ::1] spare_correlations, spare_norms, rounded
    cdef Byte[::1] partial, gains, marks, old_marks, squared_atom
    cdef double[::1] costs
    cdef void* upcoming_gains

    # A method's formula.
    cdef double options(self, Index block, double* costs) noexcept nogil
    cdef void count(self, Index block, Index at, double sign) noexcept nogil
    cdef void shift(self, Index block, Index at, Threshold before) noexcept nogil
    cdef void drop_costs(self, Index block, double* out) noexcept nogil
    cdef bint declines(self, Index block) noexcept nogil
    cdef Index screen(self, Index first, Index stop) noexcept nogil

    # The upkeep of the totals.
    cdef bint enqueue(self, Index block) noexcept nogil
    cdef void recount(self, Index chunk, bint afresh) noexcept nogil
    cdef void commit(self, Index chunk, Index atom) noexcept nogil
    cdef void close_batch(self, Index chunk) noexcept nogil
    cdef void note_weakest(self, Index block) noexcept nogil
    cdef void correlate(self, bint afresh, bint with_norms) noexcept nogil
    cdef void* as_ranked(self, void* row, Index length, Index at) noexcept nogil
    cdef void count_queue(self) noexcept nogil
    cdef void add_squares(self, Index row, const void* norms, bint more) noexcept nogil
    cdef void credit_squares(self, Index block, double sign) noexcept nogil
    cdef Threshold thresholds(self, Index block, void* row) noexcept nogil
    cdef double drift(self) noexcept nogil


cdef inline double threshold(Gain self, Index block) noexcept nogil:
    """Return what a block's squared correlation must exceed to gain anything."""
    cdef double M = self.rule.smoothness
    cdef double least = max(self.fit.floors[block], M * self.rule.price)
    if self.fit.sizes[block] < self.fit.capacity:
        return least
    return max(least, M * M * self.fit.weakest_costs[block])


cdef inline double strength(Gain self, Index block) noexcept nogil:
    """Return a block's squared correlation with the atom, under its mask and sign rule."""
    cdef Index row
    cdef double c, total = 0
    for row in range(self.fit.starts[block], self.fit.starts[block + 1]):
        c = self.fit.correlations[row]
        if self.rule.positive:
            c = max(c, 0.0)
        if not self.rule.masked:
            total += c * c
        elif self.fit.norms[row] > self.atoms.tolerance:
            total += c * c / self.fit.norms[row]
    return total
