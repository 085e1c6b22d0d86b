from ..engine cimport CodeRows
from ..passes cimport Byte, Index


cdef class Codes:
    cdef bint single
    cdef CodeRows rows
    cdef const double[::1] scales
    cdef readonly Index capacity
    cdef readonly int[:, ::1] indices
    cdef readonly int[::1] counts
    cdef readonly double[::1] losses
    cdef readonly double[:, ::1] gains, gradients
    cdef readonly object dense, path
    cdef Byte[:, ::1] values

    cdef void write(
        self, Index row, const int* support, const double* weights, Index size,
        double scale) noexcept nogil


cdef tuple compressed(const CodeRows* rows, Index n_rows, values, indices)
