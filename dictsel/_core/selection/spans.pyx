"""How much of each candidate lies outside the span of a support."""

import numpy as np

from libc.math cimport sqrt
from libc.string cimport memcmp, memcpy

from ..passes cimport LENGTH_STEP, get, padded, put

from ..passes import aligned, byte_rows


cdef class Span:
    """An orthonormal basis of a support, as lower-triangular weights on its atoms."""

    def __init__(self, Chosen atoms, Index capacity, double least_norm):
        self.atoms, self.least_norm = atoms, least_norm
        self.pitch = padded(capacity + 2, LENGTH_STEP)
        self.cached_size = -1
        self.gram.resize(self.pitch)
        self.kept, self.cached = aligned(2, self.pitch, np.intc)
        self.basis = aligned(self.pitch, self.pitch, np.float64)
        for i in range(self.pitch):
            self.basis_rows.push_back(&self.basis[i, 0])
        self.cross, self.along = aligned(2, self.pitch, np.float64)
        self.factor = byte_rows(1, self.pitch * self.pitch, atoms.dtype)[0]
        self.norms = byte_rows(1, atoms.width, atoms.dtype)[0]

    cdef double extend(self, Index row, Index atom, Index n_kept) noexcept nogil:
        """Fill a row with the atom's direction outside the first `n_kept` rows' span.

        Returns the length of that part of the atom.
        """
        cdef Index i, j, slot = self.atoms.slots[atom]
        # The passes take rows in pairs, and so read one entry past the diagonal.
        cdef Index n_entries = padded(row + 2, LENGTH_STEP)
        cdef double along, scale, norm = 1
        cdef double* out = &self.basis[row, 0]
        cdef double* cross = &self.cross[0]
        cdef double* overlaps = &self.atoms.overlaps[slot, 0]
        cdef double* earlier
        cdef void* factor = &self.factor[0]
        cdef bint single = self.atoms.single
        self.kept[row] = atom
        self.gram[row] = &self.atoms.gram[slot, 0]
        for i in range(n_kept):
            cross[i] = overlaps[self.atoms.slots[self.kept[i]]]
        for i in range(n_kept):
            earlier = &self.basis[i, 0]
            along = 0
            for j in range(i + 1):
                along += earlier[j] * cross[j]
            self.along[i] = -along
            norm -= along * along
        self.atoms.double_passes.combine(
            out, NULL, self.basis_rows.data(), &self.along[0], n_kept, n_entries
        )
        norm = sqrt(max(norm, 1e-14))
        scale = 1 / norm
        out[row] = 1
        for j in range(row + 2):
            out[j] *= scale
            put(factor, row * self.pitch + j, out[j], single)
        return norm

    cdef void* norms_outside(self, const int* support, Index size) noexcept nogil:
        """Return the candidates' squared norms outside a support's span."""
        cdef Index j
        if size != self.cached_size or memcmp(support, &self.cached[0], size * sizeof(int)):
            memcpy(&self.cached[0], support, size * sizeof(int))
            self.cached_size = size
            for j in range(size):
                self.extend(j, support[j], j)
            self.atoms.passes.outside(
                &self.norms[0], self.gram.data(), &self.factor[0], self.pitch, size,
                self.least_norm, self.atoms.width,
            )
        return &self.norms[0]

    cdef void exchange(
        self, void* c, const int* moved, const void* deltas, Index size, Index drop,
        Threshold before, Threshold after, double count, void* totals, const void* next,
    ) noexcept nogil:
        """Update a row's correlations and the totals, for a least-squares fitter's change.

        ``moved`` is the new support, followed by the atom that left position ``drop``.
        """
        cdef Index j, n_kept = 0, entered = drop if drop >= 0 else size - 1
        cdef bint single = self.atoms.single
        cdef double released = 0, taken
        for j in range(size):
            if j != entered:
                self.extend(n_kept, moved[j], n_kept)
                n_kept += 1
        taken = -get(deltas, entered, single) * self.extend(size, moved[entered], n_kept)
        if drop >= 0:
            released = get(deltas, size, single) * self.extend(n_kept, moved[size], n_kept)
        else:
            self.gram[n_kept] = self.gram[size]
            for j in range(self.pitch):
                put(&self.factor[0], n_kept * self.pitch + j, 0, single)
        self.atoms.passes.exchange(
            c, self.gram.data(), &self.factor[0], self.pitch, n_kept, released, taken,
            before, after, self.least_norm, count, totals, next, self.atoms.width,
        )
