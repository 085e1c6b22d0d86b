"""Losses as the kernels see them: a value, minus the gradient, and the curvature."""

import numpy as np

from libc.math cimport NAN

from .passes cimport passes_for


cdef class LossKernel:
    """A loss by entry, plus ``ridge / 2`` times the squared weights."""

    cdef double evaluate(
        self, const double* y, const double* mask, const double* z, double damping,
        double* gradient, double* curvature, Index length,
    ) noexcept nogil:
        return self.function(
            y, mask, z, self.threshold, damping, gradient, curvature, length
        )


cdef class SquaredKernel(LossKernel):
    def __init__(self):
        self.function = passes_for(False).squared_error
        self.quadratic = True


cdef class HuberKernel(LossKernel):
    def __init__(self, double threshold, double ridge):
        self.function = passes_for(False).huber
        self.threshold = threshold
        self.damped = True
        self.ridge = ridge


cdef class LogisticKernel(LossKernel):
    def __init__(self, double ridge):
        self.function = passes_for(False).logistic
        self.ridge = ridge


cdef class CallbackKernel(LossKernel):
    """A loss written in Python. What it raises stops the team's job."""

    def __init__(self, callback, double ridge, Team team):
        self.callback = callback
        self.ridge = ridge
        self.team = team

    cdef double evaluate(
        self, const double* y, const double* mask, const double* z, double damping,
        double* gradient, double* curvature, Index length,
    ) noexcept nogil:
        if self.team.crew.cancelled:
            return NAN
        with gil:
            try:
                return call(self.callback, y, mask, z, gradient, curvature, length)
            except BaseException as error:
                self.team.fail(error)
        return NAN


cdef double call(
    callback, const double* y, const double* mask, const double* z, double* gradient,
    double* curvature, Index length,
) except? -1:
    """Evaluate the callback on the entries that the mask keeps."""
    cdef Index f, i = 0
    cdef double total = 0
    cdef double[:, ::1] inputs = np.empty((2, length))
    for f in range(length):
        if mask[f]:
            inputs[0, i] = y[f]
            inputs[1, i] = z[f]
            i += 1
    cdef double[:, ::1] terms = np.empty((3, i))
    out = np.asarray(terms)
    out[0], out[1], out[2] = callback(*np.asarray(inputs)[:, :i])
    if not np.isfinite(out).all():
        raise ValueError("The loss returned NaN or infinity.")
    i = 0
    for f in range(length):
        gradient[f] = curvature[f] = 0
        if mask[f]:
            total += terms[0, i]
            gradient[f] = -terms[1, i]
            curvature[f] = terms[2, i]
            i += 1
    return total
