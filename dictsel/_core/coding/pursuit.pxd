from ..atoms cimport Atoms
from ..passes cimport Byte, Index


cdef class Pursuit:
    cdef Atoms atoms
    cdef Index width, stride
    cdef bint ormp, abandoned
    cdef void* task  # The Task that owns it, if any. A reference would make a cycle.
    cdef double max_error, price, remainder
    cdef Byte[:, ::1] gram, basis
    cdef Byte[::1] norms, coefs, gram_row
    cdef int[::1] support
    cdef double[:, ::1] lower
    cdef double[::1] steps, reciprocals, gains, weights

    cdef Index run(self, void* c, double energy, Index limit) noexcept nogil
    cdef double spread(self, Index size) noexcept nogil
    cdef void solve(self, Index size) noexcept nogil
