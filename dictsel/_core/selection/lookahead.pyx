"""SDS_OMP's gains: how much each candidate would change every sample's OMP error."""

import numpy as np

from libc.math cimport fabs
from libc.string cimport memset
from libcpp.memory cimport unique_ptr
from libcpp.vector cimport vector

from ..atoms cimport Chosen
from ..engine cimport Engine, LonePursuit
from ..passes cimport WIDTH_STEP, Byte, Index, get, padded, put
from ..team cimport Task

from ..passes import aligned, byte_rows, doubles

cdef enum:
    BATCH = 24
    LAST_STEP = 255  # The highest that a byte holds.


cdef class Lookahead(Task):
    """Codes each row on the chosen atoms, and again with each candidate that matters.

    A candidate matters only if at some step it beats the atom that OMP picked, and the
    picks before that step stand. Results go to a chunk's row of ``totals``, and to each
    sample's ``losses`` and ``support``.
    """

    cdef Chosen atoms
    cdef unique_ptr[LonePursuit] pursuit
    cdef const Byte[:, ::1] X
    cdef const Index[::1] chunks
    cdef double[:, ::1] totals
    cdef double[::1] losses, energies
    cdef const double[::1] counts
    cdef int[:, ::1] support, picks
    cdef Index capacity
    cdef Byte[:, ::1] c, narrow_c, gram, enters
    cdef Byte[::1] work, coefs
    cdef vector[void*] rows, out, terms

    def __init__(self, Chosen atoms, X, counts, chunks, totals, losses, support):
        cdef Index n_slots = atoms.gram.shape[0], width = padded(n_slots + 1, WIDTH_STEP)
        self.atoms = atoms
        self.X, self.counts = X.view(np.uint8), counts
        self.chunks, self.totals, self.losses, self.support = chunks, totals, losses, support
        self.capacity = support.shape[1]
        self.gram = byte_rows(n_slots + 1, width, atoms.dtype)
        self.pursuit.reset(
            (<const Engine*>atoms.passes.engine).lone_pursuit(
                &self.gram[0, 0], width, self.capacity
            )
        )
        self.energies = doubles(BATCH)
        self.c = byte_rows(BATCH, atoms.stride, atoms.dtype)
        self.narrow_c = byte_rows(BATCH, width, atoms.dtype)
        self.coefs = byte_rows(1, self.capacity, atoms.dtype)[0]
        self.terms.resize(self.capacity)
        self.work = byte_rows(1, atoms.width, atoms.dtype)[0]
        self.enters = aligned(BATCH, atoms.count, np.uint8)
        self.picks = np.zeros((BATCH, self.capacity), np.intc)
        self.rows.resize(BATCH)
        for i in range(BATCH):
            self.out.push_back(&self.c[i, 0])

    cdef void run(self, Index chunk) noexcept nogil:
        cdef Index i, slot, atom, n_rows, first = self.chunks[chunk]
        cdef Index n_chosen = self.atoms.n_chosen
        cdef double left
        cdef bint single = self.atoms.single
        memset(&self.totals[chunk, 0], 0, self.atoms.count * sizeof(double))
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
                        left = self.pursue(
                            i, get(self.out[i], atom, single), self.capacity,
                            self.enters[i, atom] - 1,
                        )
                        self.totals[chunk, atom] += self.counts[first + i] * (
                            2 * self.losses[first + i] - left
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

    cdef double pursue(
        self, Index i, double correlation, Index limit, Index n_known
    ) noexcept nogil:
        """Give what OMP leaves of the i-th row, given its correlation with the candidate."""
        cdef Index n_chosen = self.atoms.n_chosen
        put(&self.narrow_c[i, 0], n_chosen, correlation, self.atoms.single)
        return self.pursuit.get().run(
            &self.narrow_c[i, 0], self.energies[i], n_chosen + 1, limit, &self.picks[i, 0],
            n_known,
        )

    cdef void trace(self, Index i, Index row) noexcept nogil:
        """Code a row on the chosen atoms, and note at which step, from 1, others enter."""
        cdef Index j, step, atom, slot, n_candidates = self.atoms.count
        cdef bint single = self.atoms.single
        cdef double bar
        cdef Byte mark
        cdef Byte* enters = &self.enters[i, 0]
        cdef void* c = &self.work[0]
        cdef LonePursuit* omp = self.pursuit.get()
        for slot in range(self.atoms.n_chosen):
            put(
                &self.narrow_c[i, 0], slot,
                get(self.out[i], self.atoms.order[slot], single), single,
            )
        self.losses[row] = self.pursue(i, 0, self.capacity, 0) / 2
        for j in range(self.capacity):
            self.picks[i, j] = omp.support[j]
            self.support[row, j] = self.atoms.order[omp.support[j]] if j < omp.size else -1
        memset(enters, omp.size < self.capacity, n_candidates)
        if omp.size < self.capacity:
            return
        for step in range(self.capacity - 1, -1, -1):
            self.pursue(i, 0, step, step)
            for j in range(step):
                self.terms[j] = &self.atoms.gram[omp.support[j], 0]
                put(&self.coefs[0], j, -omp.weights[j], single)
            self.atoms.passes.combine(
                c, self.out[i], self.terms.data(), &self.coefs[0], step, self.atoms.width
            )
            bar = fabs(get(c, self.support[row, step], single))
            mark = <Byte>min(step + 1, <Index>LAST_STEP)
            for atom in range(n_candidates):
                enters[atom] = mark if fabs(get(c, atom, single)) > bar else enters[atom]
