"""SDS_OMP's gains: how much each candidate would change every sample's OMP error."""

import numpy as np

from libc.math cimport fabs
from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

from ..atoms cimport Chosen
from ..passes cimport WIDTH_STEP, Byte, Index, get, padded, put
from ..coding.pursuit cimport Pursuit
from ..team cimport Task

from ..passes import aligned, byte_rows, doubles

cdef enum:
    BATCH = 24


cdef class Lookahead(Task):
    """Codes each row on the chosen atoms, and again with each candidate that matters.

    A candidate matters only if at some step it beats the atom that OMP picked. Results go
    to a chunk's row of ``totals``, and to each sample's ``losses`` and ``support``.
    """

    cdef Chosen atoms
    cdef Pursuit pursuit
    cdef const Byte[:, ::1] X
    cdef const Index[::1] chunks
    cdef double[:, ::1] totals
    cdef double[::1] losses, energies
    cdef const double[::1] counts
    cdef int[:, ::1] support
    cdef Index capacity
    cdef Byte[:, ::1] c, narrow_c, gram, basis, enters
    cdef Byte[::1] work
    cdef vector[void*] rows, out

    def __init__(self, Chosen atoms, X, counts, chunks, totals, losses, support):
        cdef Index n_slots = atoms.gram.shape[0], width = padded(n_slots + 1, WIDTH_STEP)
        self.atoms = atoms
        self.X, self.counts = X.view(np.uint8), counts
        self.chunks, self.totals, self.losses, self.support = chunks, totals, losses, support
        self.capacity = support.shape[1]
        self.gram = gram = byte_rows(n_slots + 1, width, atoms.dtype)
        self.pursuit = Pursuit(atoms, width, self.capacity, False, gram)
        self.energies = doubles(BATCH)
        self.c = byte_rows(BATCH, atoms.stride, atoms.dtype)
        self.narrow_c = byte_rows(BATCH, width, atoms.dtype)
        self.basis = byte_rows(self.capacity, atoms.stride, atoms.dtype)
        self.work = byte_rows(1, max(width, atoms.width), atoms.dtype)[0]
        self.enters = aligned(BATCH, atoms.count, np.uint8)
        self.rows.resize(BATCH)
        for i in range(BATCH):
            self.out.push_back(&self.c[i, 0])

    cdef void run(self, Index chunk) noexcept nogil:
        cdef Index i, slot, atom, n_rows, first = self.chunks[chunk]
        cdef Index n_chosen = self.atoms.n_chosen
        cdef bint single = self.atoms.single
        memset(&self.totals[chunk, 0], 0, self.atoms.count * sizeof(double))
        self.pursuit.width = padded(n_chosen + 1, WIDTH_STEP)
        for slot in range(n_chosen):
            self.seat(self.atoms.order[slot], slot)
        while first < self.chunks[chunk + 1]:
            n_rows = min(<Index>BATCH, self.chunks[chunk + 1] - first)
            for i in range(n_rows):
                self.rows[i] = <void*>&self.X[first + i, 0]
                self.energies[i] = self.atoms.passes.energy(
                    self.rows[i], self.atoms.n_features
                )
            self.atoms.correlate(self.rows.data(), self.out.data(), n_rows)
            for slot in range(n_chosen):
                put(&self.gram[slot, 0], n_chosen, 0, single)
            for i in range(n_rows):
                self.trace(i, first + i)
            for atom in range(self.atoms.count):
                if self.interrupted():
                    return
                self.seat(atom, n_chosen)
                for i in range(n_rows):
                    if self.enters[i, atom]:
                        self.pursue(i, get(self.out[i], atom, single))
                        self.totals[chunk, atom] += self.counts[first + i] * (
                            2 * self.losses[first + i] - self.pursuit.remainder
                        )
            first += n_rows

    cdef void seat(self, Index atom, Index slot) noexcept nogil:
        """Make an atom the last row and column of the small Gram matrix."""
        cdef Index j
        cdef double entry
        cdef bint single = self.atoms.single
        for j in range(slot):
            entry = get(&self.atoms.gram[j, 0], atom, single)
            put(&self.gram[j, 0], slot, entry, single)
            put(&self.gram[slot, 0], j, entry, single)
        put(&self.gram[slot, 0], slot, 1, single)

    cdef Index pursue(self, Index i, double correlation) noexcept nogil:
        """Run OMP for the batch's i-th row, given its correlation with the candidate."""
        memcpy(&self.work[0], &self.narrow_c[i, 0], self.narrow_c.shape[1])
        put(&self.work[0], self.atoms.n_chosen, correlation, self.atoms.single)
        return self.pursuit.run(&self.work[0], self.energies[i], self.capacity)

    cdef void trace(self, Index i, Index row) noexcept nogil:
        """Code a row on the chosen atoms, and flag the candidates that could enter."""
        cdef Index j, step, atom, slot, size
        cdef bint single = self.atoms.single
        cdef double bar
        cdef void* c = &self.work[0]
        for slot in range(self.atoms.n_chosen):
            put(
                &self.narrow_c[i, 0], slot,
                get(self.out[i], self.atoms.order[slot], single), single,
            )
        size = self.pursue(i, 0)
        self.losses[row] = self.pursuit.remainder / 2
        for j in range(self.capacity):
            self.support[row, j] = (
                self.atoms.order[self.pursuit.support[j]] if j < size else -1
            )
        memset(&self.enters[i, 0], size < self.capacity, self.atoms.count)
        if size < self.capacity:
            return
        memcpy(c, self.out[i], self.atoms.width * (4 if single else 8))
        for step in range(size):
            bar = fabs(get(c, self.support[row, step], single))
            for atom in range(self.atoms.count):
                self.enters[i, atom] |= fabs(get(c, atom, single)) > bar
            for j in range(step):
                put(&self.pursuit.coefs[0], j, self.pursuit.lower[step, j], single)
            self.atoms.passes.project(
                c, NULL, &self.atoms.gram[self.pursuit.support[step], 0], &self.basis[0, 0],
                self.atoms.stride, &self.pursuit.coefs[0], step, self.pursuit.steps[step],
                0, 0, self.atoms.width,
            )
