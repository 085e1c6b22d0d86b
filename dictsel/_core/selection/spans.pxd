from libcpp.vector cimport vector

from ..atoms cimport Chosen
from ..passes cimport Byte, Index, Threshold


cdef class Span:
    cdef Chosen atoms
    cdef double least_norm
    cdef Index pitch, cached_size
    cdef vector[void*] gram, basis_rows
    cdef int[::1] kept, cached
    cdef double[:, ::1] basis
    cdef double[::1] cross, along
    cdef Byte[::1] factor, norms

    cdef double extend(self, Index row, Index atom, Index n_kept) noexcept nogil
    cdef void* norms_outside(self, const int* support, Index size) noexcept nogil
    cdef void exchange(
        self, void* c, const int* moved, const void* deltas, Index size, Index drop,
        Threshold before, Threshold after, double count, void* totals,
        const void* next) noexcept nogil
