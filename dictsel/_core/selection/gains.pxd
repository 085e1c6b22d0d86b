from libcpp.vector cimport vector

from ..atoms cimport Chosen
from .fitters cimport Fitter
from ..passes cimport Byte, Index, Threshold
from .spans cimport Span
from .supports cimport Rule, Supports
from ..team cimport Task


cdef class Gain(Task):
    cdef Supports fit
    cdef Chosen atoms
    cdef Rule rule
    cdef Fitter fitter
    cdef bint fused
    cdef Index batch, n_queued, n_queued_rows
    cdef vector[Index] queued
    cdef vector[void*] c, norms, sources, targets, gram
    cdef Byte[:, ::1] spare_correlations, spare_norms, masked_atoms, masked_gram
    cdef Byte[::1] partial, gains, marks, old_marks, swap_scratch
    cdef double[::1] costs, groups
    cdef Span span
    cdef void* upcoming_gains

    cdef bint enqueue(self, Index block) noexcept nogil
    cdef void recount(self, Index chunk, bint afresh) noexcept nogil
    cdef void commit(self, Index chunk, Index atom) noexcept nogil
    cdef void close_batch(self, Index chunk) noexcept nogil
    cdef void note_weakest(self, Index block) noexcept nogil
    cdef void correlate(self, bint afresh, bint with_norms) noexcept nogil
    cdef void count_queue(self) noexcept nogil
    cdef void count(self, Index block, Index at, double sign) noexcept nogil
    cdef Threshold thresholds(self, Index block, void* row) noexcept nogil
    cdef void closed_form_gains(self, Index block, Index at, void* out) noexcept nogil
    cdef void refitted_gains(self, Index block, Index at, void* out) noexcept nogil
    cdef double drift(self) noexcept nogil
