"""Moves atoms to fit their codes. With W the codes and X the rows, A = W' W and B = W' X."""

from cython cimport floating
from libc.math cimport sqrt
from libcpp.vector cimport vector

from .passes cimport Index, Passes, passes_for


def accumulate(
    floating[:, ::1] A, floating[:, ::1] B, const floating[:, ::1] X,
    const int[:, ::1] indices, const floating[:, ::1] weights, const int[::1] counts,
):
    """Add a batch to the statistics. The rows of X and B are padded alike."""
    cdef const Passes* passes = passes_for(floating is float)
    cdef Index row, i, j, atom
    cdef void* sample
    with nogil:
        for row in range(X.shape[0]):
            sample = <void*>&X[row, 0]
            for i in range(counts[row]):
                atom = indices[row, i]
                passes.combine(
                    &B[atom, 0], &B[atom, 0], &sample, &weights[row, i], 1, B.shape[1]
                )
                for j in range(counts[row]):
                    A[atom, indices[row, j]] += weights[row, i] * weights[row, j]


def update_atoms(
    const floating[:, ::1] A, const floating[:, ::1] B, floating[:, ::1] D,
    double relaxation, bint positive, Index first, Index stop,
):
    """Move each of some unit atoms in turn, toward its best place given the others.

    That place is d_j + (B_j - A_j D) / A_jj, and the step to it is stretched by
    ``relaxation``. An atom that is unused, or would vanish, stays. Rows are padded.
    """
    cdef const Passes* passes = passes_for(floating is float)
    cdef Index j, f, n_atoms = D.shape[0], length = D.shape[1]
    cdef floating rate, norm
    cdef vector[void*] atoms
    cdef vector[floating] moved
    atoms.resize(n_atoms)
    moved.resize(length)
    with nogil:
        for j in range(n_atoms):
            atoms[j] = &D[j, 0]
        for j in range(first, stop):
            if not A[j, j] > 1e-12:
                continue
            passes.combine(moved.data(), NULL, atoms.data(), &A[j, 0], n_atoms, length)
            rate = relaxation / A[j, j]
            for f in range(length):
                moved[f] = D[j, f] + rate * (B[j, f] - moved[f])
                if positive and moved[f] < 0:
                    moved[f] = 0
            norm = sqrt(passes.energy(moved.data(), length))
            if 1e-6 < norm < 1e15:
                for f in range(length):
                    D[j, f] = moved[f] / norm
