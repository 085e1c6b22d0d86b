from ..passes cimport Byte, Index


cdef class Rule:
    cdef public bint guarded, eager, positive, masked
    cdef public double smoothness, price, ridge, mean_error


cdef class Supports:
    cdef readonly Index n_rows, n_blocks, n_chunks, capacity, pitch, largest_block
    cdef readonly Index[::1] starts, chunks

    cdef readonly int[:, ::1] support
    cdef readonly int[::1] sizes, weakest
    cdef readonly double[:, ::1] weights, inverses
    cdef readonly double[::1] losses, energies, floors, weakest_costs, outsides, counts
    cdef readonly Byte[:, ::1] gradients, samples, masks

    cdef readonly double[::1] correlations, norms, gains
    cdef readonly Byte[::1] adds
    cdef readonly int[::1] drops
    cdef public double[:, ::1] offered_costs
    cdef int[:, ::1] trial_support
    cdef int[::1] trial_sizes
    cdef double[:, ::1] trial_weights

    cdef public Byte[:, ::1] stored_correlations, stored_gains
    cdef readonly double[:, ::1] totals, sums


cdef enum:
    # The columns of `Supports.sums`.
    RESULT, LOSS, DRIFT
