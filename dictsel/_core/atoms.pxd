from .passes cimport Byte, Index, Passes
from .team cimport Team


cdef class Atoms:
    cdef const Passes* passes
    cdef const Passes* double_passes
    cdef bint single
    cdef readonly object dtype
    cdef readonly Index count, n_features
    cdef readonly Index width, stride, length
    cdef readonly double tolerance, noise
    cdef double[:, ::1] precise
    cdef double[::1] ones
    cdef Byte[:, ::1] rows, packed, packed_squares
    cdef bint masked, grouped
    cdef const Index[::1] groups, caps, members, member_starts

    cdef void follow(self, const void* rows, Index count, bint single) noexcept nogil
    cdef void fill_gram(self, void* gram, Index n_rows, Team team) noexcept nogil
    cdef void correlate(self, void** rows, void** out, Index n_rows) noexcept nogil
    cdef void masked_norms(self, void** masks, void** out, Index n_rows) noexcept nogil
    cdef bint capped(self, Index group, const int* support, Index size) noexcept nogil
    cdef void mark(self, void* row, Index group, double value) noexcept nogil


cdef class Chosen(Atoms):
    cdef readonly Index n_chosen
    cdef Index n_correlated
    cdef int[::1] slots, order
    cdef double[:, ::1] overlaps
    cdef Byte[:, ::1] gram
