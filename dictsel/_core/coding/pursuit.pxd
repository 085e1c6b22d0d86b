from ..atoms cimport Atoms
from ..passes cimport Byte, Foresight, Index, ProjectPass, StrongestPass


cdef class Pursuit:
    cdef Atoms atoms
    cdef Index width, stride
    cdef bint abandoned, doubtful
    cdef void* task  # The Task that owns it, if any. A reference would make a cycle.
    cdef double max_error, price, least_trusted
    cdef StrongestPass strongest
    cdef ProjectPass project
    cdef Byte[:, ::1] gram, basis, foreseen
    cdef Byte[::1] norm_row, coefs, scratch, refused
    cdef int[::1] support
    cdef double[:, ::1] lower
    cdef double[::1] steps, reciprocals, gains, weights, bids
    cdef Foresight foresight
    cdef Index first_foreseen, n_spare
    # The sample at hand.
    cdef void* c
    cdef void* norms
    cdef Index limit, size, n_absorbed, n_bids, pick
    cdef double remainder, floor, volume

    cdef Index run(self, void* c, double energy, Index limit) noexcept nogil
    cdef void begin(self, void* c, double energy, Index limit) noexcept nogil
    cdef Index advance(self) noexcept nogil
    cdef void supply(self, const void* gram) noexcept nogil
    cdef bint choose(self) noexcept nogil
    cdef void finish(self) noexcept nogil
    cdef inline bint take_strongest(self) noexcept nogil
    cdef inline double outside(self, Index atom) noexcept nogil
    cdef inline void push(self, Index atom, double pivot) noexcept nogil
    cdef inline void absorb(self, const void* gram, Index first) noexcept nogil
    cdef void absorb_foreseen(self, Index atom) noexcept nogil
    cdef double spread(self, Index size) noexcept nogil
    cdef inline void solve(self) noexcept nogil


cdef class PositivePursuit(Pursuit):
    cdef Byte[::1] start
    cdef int[::1] queue, dropped, earlier
    cdef double[::1] feasible, earlier_weights
    cdef Index next, n_queued, n_dropped, n_earlier, n_moves, n_returns
    cdef double energy, before, least_gain
    cdef bint moving, solved, shrunk

    cdef bint step_back(self) noexcept nogil
    cdef bint take_back(self) noexcept nogil
    cdef bint end_move(self) noexcept nogil
