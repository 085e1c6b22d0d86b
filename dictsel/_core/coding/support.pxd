from ..passes cimport Index
from .view cimport RowView


cdef class SmallFit:
    cdef RowView view
    cdef bint positive
    cdef Index size, pitch
    cdef double left
    cdef int[::1] support, members
    cdef double[:, ::1] duals, inverse
    cdef double[::1] weights, reciprocals, steps, lower, cross, feasible

    cdef void clear(self) noexcept nogil
    cdef void copy(self, SmallFit other) noexcept nogil
    cdef bint push(self, Index atom) noexcept nogil
    cdef bint is_feasible(self) noexcept nogil
    cdef void fit(self, const int* atoms, const double* start, Index count) noexcept nogil
    cdef void invert(self) noexcept nogil
    cdef Index prune(self, Index limit, int* out) noexcept nogil
