from libcpp.vector cimport vector

from .atoms cimport Atoms
from .losses cimport LossKernel
from .passes cimport Byte, Index, Passes


cdef class System:
    cdef const Passes* passes
    cdef double[:, ::1] matrix, upper
    cdef double[::1] reciprocals, coefs
    cdef vector[void*] rows
    cdef Byte[::1] free

    cdef double solve(
        self, const double* rhs, double* out, Index size, double tolerance
    ) noexcept nogil
    cdef double invert(self, double* out, Index pitch, Index size) noexcept nogil


cdef class Newton:
    cdef Atoms atoms
    cdef LossKernel loss
    cdef System system
    cdef bint masked, positive
    cdef vector[void*] rows
    cdef double[::1] y, mask, z, gradient, curvature, weighted
    cdef double[::1] slope, step, origin

    cdef void load(self, const void* sample, bint single) noexcept nogil
    cdef double evaluate(
        self, const int* support, const double* weights, Index size, double damping
    ) noexcept nogil
    cdef void overlaps(
        self, Index atom, const double* metric, const int* support, Index size,
        double* out) noexcept nogil
    cdef double refit(
        self, const int* support, double* weights, Index size, bint given
    ) noexcept nogil
    cdef Index release(self, Index size, double floor) noexcept nogil


cdef Index drop_zeros(
    int* support, double* weights, Index size, Index n_rows, Index pitch
) noexcept nogil
