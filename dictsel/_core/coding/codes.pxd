from ..passes cimport Byte, Index


cdef class Codes:
    cdef bint single
    cdef const double[::1] scales
    cdef readonly Index capacity
    cdef readonly int[:, ::1] indices
    cdef readonly int[::1] counts
    cdef readonly double[::1] losses
    cdef readonly double[:, ::1] gains, gradients
    cdef Byte[:, ::1] values, dense

    cdef void write(
        self, Index row, const int* support, const double* weights, Index size,
        double scale) noexcept nogil
