from libcpp.vector cimport vector

from ..atoms cimport Chosen
from ..newton cimport System
from ..passes cimport Byte, Index
from .supports cimport Rule, Supports


cdef class Fitter:
    cdef Supports fit
    cdef Chosen atoms
    cdef Rule rule
    cdef bint linear, closed_form, masked_spans
    cdef System system
    cdef double most_trace
    cdef double[::1] cross, b
    cdef vector[void*] rows
    cdef Index n_moved
    cdef int[::1] moved
    cdef Byte[:, ::1] deltas

    cdef void start(self, Index row) noexcept nogil
    cdef void share(self, Index block, Index leader) noexcept nogil
    cdef void costs(self, Index block, double* out) noexcept nogil
    cdef double exact(
        self, Index block, Index atom, double* costs) noexcept nogil
    cdef double attempt(self, Index block, Index atom) noexcept nogil
    cdef void apply(self, Index block, Index atom) noexcept nogil

    cdef double crossing(
        self, Index block, const int* support, Index atom, Index size
    ) noexcept nogil
    cdef double outside(self, Index block, Index atom, Index size) noexcept nogil
    cdef double divide(self, Index block, Index size) noexcept nogil
    cdef void border(self, Index block, Index position, Index size, double v) noexcept nogil
    cdef void factor(self, Index block, const int* support, Index size) noexcept nogil
    cdef void invert(self, Index block) noexcept nogil
    cdef double trace(self, Index block) noexcept nogil
    cdef double trace_after(self, Index block, Index drop, double v) noexcept nogil
    cdef double tolerance(self, Index block) noexcept nogil
    cdef void cancel(self, Index block) noexcept nogil
