from libcpp.vector cimport vector

from ..atoms cimport Atoms
from ..passes cimport Index
from .support cimport SmallFit
from .view cimport RowView


cdef class Search:
    cdef Atoms atoms
    cdef RowView view
    cdef SmallFit fit, trial
    cdef Index capacity, most
    cdef bint positive
    cdef int[::1] listed, saved
    cdef double[::1] start, c, outside, scores, best, scratch, zeros
    cdef double[:, ::1] basis, gains
    cdef vector[void*] gram

    cdef Index grow(self, Index limit, double enough, Index pick) noexcept nogil
    cdef Index restart(self) noexcept nogil
    cdef Index project(self, Index step) noexcept nogil
    cdef Index strongest(self) noexcept nogil
    cdef void adopt(self, const int* support, Index size) noexcept nogil
    cdef bint improves(self, const int* support, const double* start, Index size) noexcept nogil
    cdef void overshoot(self, Index pick) noexcept nogil
    cdef bint price_moves(self) noexcept nogil
    cdef bint swap(self) noexcept nogil
    cdef void descend(self) noexcept nogil
