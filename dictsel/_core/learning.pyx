"""Moves atoms to fit their codes, by way of the residuals. Nothing here is k x k."""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from cython cimport floating
from libc.math cimport INFINITY, copysign, fabs, sqrt
from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

from .passes cimport Index, Passes, passes_for

ctypedef fused Source:
    float
    double

cdef enum:
    WORK_A_LOOK = 1 << 26  # The multiply-adds between looks for Ctrl-C.

# An atom that would be shorter than this before it is normalised has no direction left.
cdef double LEAST_NORM = 1e-6


cdef inline int look(Index* work, Index more) except -1 nogil:
    work[0] += more
    if work[0] > WORK_A_LOOK:
        work[0] = 0
        with gil:
            PyErr_CheckSignals()
    return 0


cdef inline floating shrunk(floating weight, double cut) noexcept nogil:
    return <floating>copysign(max(fabs(weight) - cut, 0.0), weight)


def residuals(
    const floating[:, ::1] X, const floating[:, ::1] D, const int[:, ::1] indices,
    const floating[:, ::1] weights, const int[::1] counts, const double[::1] cuts,
):
    """Give X less what the codes rebuild, once each weight is its row's cut nearer to zero.

    The rows of the result are padded as those of D are.
    """
    cdef const Passes* passes = passes_for(floating is float)
    cdef Index row, i, work = 0, d = X.shape[1], length = D.shape[1]
    result = np.empty((X.shape[0], length), np.float32 if floating is float else float)
    cdef floating[:, ::1] R = result
    cdef floating* out
    cdef vector[void*] atoms
    cdef vector[floating] coefs
    atoms.resize(indices.shape[1])
    coefs.resize(indices.shape[1])
    with nogil:
        for row in range(X.shape[0]):
            out = &R[row, 0]
            memcpy(out, &X[row, 0], d * sizeof(floating))
            memset(out + d, 0, (length - d) * sizeof(floating))
            for i in range(counts[row]):
                atoms[i] = <void*>&D[indices[row, i], 0]
                coefs[i] = -shrunk(weights[row, i], cuts[row])
            passes.combine(out, out, atoms.data(), coefs.data(), counts[row], length)
            look(&work, counts[row] * length)
    return result


def move_atoms(
    floating[:, ::1] D, floating[:, ::1] slopes, double[::1] masses, floating[:, ::1] R,
    const int[:, ::1] indices, const floating[:, ::1] weights, const int[::1] counts,
    const double[::1] cuts, double unit, double fading, double stretch, bint positive,
    Index first,
):
    """Move each unit atom from `first` on, in turn, toward its best place given the others.

    In atom j, half the squared error is a parabola of curvature sum(w^2) and downward slope
    sum(w r), over the rows that use it. These, times `unit`, join what is left of earlier
    batches' `masses` and `slopes` after `fading`. The best place is d + slope / mass, and
    the step to it is multiplied by `stretch`. The slope and the residuals R follow the move.
    An atom that is unused, or would vanish, stays. All rows are padded alike.
    """
    cdef const Passes* passes = passes_for(floating is float)
    cdef Index row, i, j, f, at, work = 0, k = D.shape[0], length = D.shape[1]
    cdef double mass, norm
    cdef floating weight, rate, kept = fading, share = unit
    cdef floating* atom
    cdef floating* slope
    cdef floating* move
    cdef vector[Index] starts, ends
    cdef vector[void*] users
    cdef vector[floating] coefs, scratch
    starts.resize(k + 1)
    scratch.resize(length)
    move = scratch.data()
    for row in range(R.shape[0]):
        for i in range(counts[row]):
            starts[indices[row, i] + 1] += 1
    for j in range(k):
        starts[j + 1] += starts[j]
    ends = starts
    users.resize(starts[k] + 1)
    coefs.resize(starts[k] + 1)
    with nogil:
        for row in range(R.shape[0]):
            for i in range(counts[row]):
                weight, j = shrunk(weights[row, i], cuts[row]), indices[row, i]
                if weight != 0:
                    users[ends[j]], coefs[ends[j]] = &R[row, 0], weight
                    ends[j] += 1

        for j in range(k):
            atom, slope, at, mass = &D[j, 0], &slopes[j, 0], starts[j], 0
            for i in range(at, ends[j]):
                mass += <double>coefs[i] * coefs[i]
            masses[j] = mass = fading * masses[j] + unit * mass
            if j < first:
                continue
            look(&work, (ends[j] - at + 1) * length)
            passes.combine(move, NULL, &users[at], &coefs[at], ends[j] - at, length)
            for f in range(length):
                slope[f] = kept * slope[f] + share * move[f]
            if ends[j] == at or not mass > 0:
                continue
            rate = stretch / mass
            for f in range(length):
                move[f] = atom[f] + rate * slope[f]
            if positive:
                for f in range(length):
                    move[f] = max(move[f], <floating>0)
            norm = sqrt(passes.energy(move, length))
            if not LEAST_NORM < norm < INFINITY:
                continue
            rate, weight = 1 / norm, mass
            for f in range(length):
                move[f], atom[f] = atom[f] - rate * move[f], rate * move[f]
                slope[f] += weight * move[f]
            for i in range(at, ends[j]):
                passes.combine(users[i], users[i], <void**>&move, &coefs[i], 1, length)


def scale_rows(const Source[:, ::1] X, const double[::1] factors, floating[:, ::1] out):
    """Multiply each row by its factor, in float64, and round it to the type of `out`."""
    cdef Index row, f
    cdef double factor
    with nogil:
        for row in range(X.shape[0]):
            factor = factors[row]
            for f in range(X.shape[1]):
                out[row, f] = <floating>(factor * X[row, f])


def blend(
    floating[:, ::1] average, const floating[:, ::1] D, const double[::1] ages, double span
):
    """Move each row of `average` toward its atom, by the share span / (age + span)."""
    cdef Index j, f
    cdef floating share
    with nogil:
        for j in range(D.shape[0]):
            share = span / (ages[j] + span)
            for f in range(D.shape[1]):
                average[j, f] += share * (D[j, f] - average[j, f])
