"""Least squares, signed or non-negative, on one small support."""

import numpy as np

from libc.math cimport INFINITY
from libc.string cimport memcpy, memset

from ..passes cimport is_independent

from ..passes import aligned, pitch_of


cdef class SmallFit:
    """The ``weights`` of a view's row on a ``support``, and the energy that is ``left``.

    Row j of ``duals`` holds the weights that give the part of the j-th atom outside the span
    of those before it. That part's squared norm is 1 / ``reciprocals[j]``, and the row takes
    ``steps[j]`` of it. All atoms but the last need a Gram row in the view.
    """

    def __init__(self, RowView view, Index capacity, bint positive):
        self.view, self.positive = view, positive
        self.pitch = pitch_of(capacity)
        self.support, self.members = aligned(2, self.pitch, np.intc)
        self.duals = aligned(capacity, self.pitch, np.float64)
        self.inverse = aligned(capacity, self.pitch, np.float64)
        self.weights, self.reciprocals, self.steps, self.lower, self.cross, self.feasible = (
            aligned(6, self.pitch, np.float64)
        )

    cdef void clear(self) noexcept nogil:
        self.size, self.left = 0, self.view.energy

    cdef void copy(self, SmallFit other) noexcept nogil:
        cdef Index n_bytes = other.size * sizeof(double)
        self.size, self.left = other.size, other.left
        memcpy(&self.support[0], &other.support[0], other.size * sizeof(int))
        memcpy(&self.weights[0], &other.weights[0], n_bytes)
        memcpy(&self.reciprocals[0], &other.reciprocals[0], n_bytes)
        memcpy(&self.duals[0, 0], &other.duals[0, 0], n_bytes * self.pitch)

    cdef bint push(self, Index atom) noexcept nogil:
        """Add an atom, whatever the signs, unless it depends on the others.

        ``lower`` receives its coordinates along their orthogonal parts.
        """
        cdef Index i, j, size = self.size
        cdef double along, step, spread = 0, pivot = self.view.norms[atom], correlation = 0
        cdef double* dual = &self.duals[size, 0]
        cdef double* cross = &self.cross[0]
        cdef double* weights = &self.weights[0]
        cdef const double* earlier
        for i in range(size):
            earlier = self.view.gram_row(self.support[i])
            if earlier == NULL or self.support[i] == atom:
                return False
            cross[i], dual[i] = earlier[atom], 0
        for i in range(size):
            earlier, along = &self.duals[i, 0], 0
            for j in range(i + 1):
                along += earlier[j] * cross[j]
            self.lower[i] = step = along * self.reciprocals[i]
            pivot -= along * step
            for j in range(i + 1):
                dual[j] -= step * earlier[j]
        dual[size], weights[size], self.support[size] = 1, 0, atom
        for i in range(size + 1):
            spread += dual[i] * dual[i]
            correlation += dual[i] * self.view.correlations[self.support[i]]
        if not is_independent(pivot, spread, self.view.atoms.tolerance):
            return False
        self.reciprocals[size] = 1 / pivot
        self.steps[size] = step = correlation / pivot
        for i in range(size + 1):
            weights[i] += step * dual[i]
        self.left -= step * correlation
        self.size += 1
        return True

    cdef bint is_feasible(self) noexcept nogil:
        cdef Index j
        for j in range(self.size if self.positive else 0):
            if not self.weights[j] > 0:
                return False
        return True

    cdef void fit(self, const int* atoms, const double* start, Index count) noexcept nogil:
        """Find the best weights on some atoms, from non-negative ones to `start` with.

        Under the sign rule, this is the active-set method of Lawson and Hanson.
        """
        cdef Index i, j, _, blocked, freed
        cdef double rate, slope, floor = self.view.atoms.noise * self.view.energy
        cdef double* x = &self.feasible[0]
        cdef int* free = &self.members[0]  # 1 if free, 0 if held at zero, -1 if dependent.
        cdef const double* row
        for i in range(count):
            x[i], free[i] = start[i], 1
        for _ in range(4 * count + 1):
            self.clear()
            rate, blocked = INFINITY, -1
            for i in range(count):
                if free[i] == 1 and not self.push(atoms[i]):
                    x[i], free[i] = 0, -1
            if not self.positive:
                return
            j = 0
            for i in range(count):
                if free[i] == 1:
                    if not self.weights[j] > 0:
                        slope = x[i] / (x[i] - self.weights[j]) if x[i] > 0 else 0
                        if slope < rate:
                            rate, blocked = slope, i
                    j += 1
            j = 0
            for i in range(count):
                if free[i] == 1:
                    x[i] += min(rate, 1.0) * (self.weights[j] - x[i])
                    j += 1
            if blocked >= 0:
                x[blocked], free[blocked] = 0, 0
                continue
            rate, freed = floor, -1
            for i in range(count):
                if free[i] != 0:
                    continue
                slope = self.view.correlations[atoms[i]]
                for j in range(self.size):
                    row = self.view.gram_row(self.support[j])
                    slope -= self.weights[j] * row[atoms[i]] if row != NULL else INFINITY
                if slope > 0 and slope * slope > rate:
                    rate, freed = slope * slope, i
            if freed < 0:
                return
            free[freed] = 1
        # Rounding has made it cycle. Give up atoms until the rest are feasible.
        while not self.is_feasible():
            count = 0
            for j in range(self.size):
                free[count] = self.support[j]
                count += self.weights[j] > 0
            self.clear()
            for i in range(count):
                self.push(free[i])

    cdef void invert(self) noexcept nogil:
        """Fill ``inverse`` with H, the inverse of the support's Gram matrix."""
        cdef Index i, j, m
        cdef double factor
        cdef double* row
        cdef const double* dual
        memset(&self.inverse[0, 0], 0, self.size * self.pitch * sizeof(double))
        for m in range(self.size):
            dual = &self.duals[m, 0]
            for i in range(m + 1):
                row, factor = &self.inverse[i, 0], dual[i] * self.reciprocals[m]
                for j in range(i + 1):
                    row[j] += factor * dual[j]
        for i in range(self.size):
            for j in range(i):
                self.inverse[j, i] = self.inverse[i, j]

    cdef Index prune(self, Index limit, int* out) noexcept nogil:
        """Drop the cheapest atom until `limit` are left, and any that break the sign rule.

        It writes those left to `out`, returns their number, and spoils the fit.
        """
        cdef Index i, j, drop, size = self.size, pitch = self.pitch
        cdef double cost, least, factor, reciprocal
        cdef double* H = &self.inverse[0, 0]
        cdef double* w = &self.weights[0]
        cdef double* column = &self.cross[0]
        self.invert()
        for j in range(size):
            out[j] = self.support[j]
        while size:
            least, drop = INFINITY, 0
            for j in range(size):
                cost = w[j] * w[j] / H[j * pitch + j]
                cost = -cost if self.positive and w[j] < 0 else cost
                if cost < least:
                    least, drop = cost, j
            if size <= limit and not least < 0:
                break
            # Only the lower triangle is kept. The last atom moves into the gap.
            for j in range(size):
                column[j] = H[max(j, drop) * pitch + min(j, drop)]
            reciprocal, cost = 1 / column[drop], w[drop]
            size -= 1
            for j in range(size):
                H[max(j, drop) * pitch + min(j, drop)] = H[size * pitch + j]
            H[drop * pitch + drop] = H[size * pitch + size]
            column[drop], w[drop], out[drop] = column[size], w[size], out[size]
            for i in range(size):
                factor = column[i] * reciprocal
                w[i] -= factor * cost
                for j in range(i + 1):
                    H[i * pitch + j] -= factor * column[j]
        return size
