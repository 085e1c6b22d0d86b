from .passes cimport Index, LossPass
from .team cimport Team


cdef class LossKernel:
    cdef LossPass function
    cdef double threshold, ridge
    cdef readonly bint quadratic
    cdef bint damped

    cdef double evaluate(
        self, const double* y, const double* mask, const double* z, double damping,
        double* gradient, double* curvature, Index length) noexcept nogil


cdef class CallbackKernel(LossKernel):
    cdef object callback
    cdef Team team
