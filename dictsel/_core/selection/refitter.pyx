"""The fitter for any loss, mask, sign rule and size of support."""

import numpy as np

from libc.string cimport memcpy

from ..atoms cimport Chosen
from .fitters cimport Fitter
from ..losses cimport LossKernel
from ..newton cimport Newton, drop_zeros
from ..passes cimport Index, put
from .supports cimport Rule, Supports

from ..passes import aligned, doubles


cdef class Refitter(Fitter):
    """Solves for the weights afresh at every change."""

    cdef Newton newton
    cdef int[::1] spare_support, slots
    cdef double[::1] spare_weights

    def __init__(self, Supports fit, Chosen atoms, Rule rule, LossKernel loss):
        super().__init__(fit, atoms, rule, loss)
        self.closed_form = loss.quadratic
        self.linear = loss.quadratic and not rule.masked
        self.newton = Newton(atoms, loss, fit.capacity + 1, rule.masked, rule.positive)
        self.spare_support, self.slots = aligned(2, fit.capacity + 1, np.intc)
        self.spare_weights = doubles(fit.capacity + 1)

    cdef inline void load(self, Index row) noexcept nogil:
        self.newton.load(&self.fit.samples[row, 0], self.atoms.single)

    cdef void settle(self, Index row, const int* support, Index size) noexcept nogil:
        """Bring a row's gradient, energy and loss in line with its weights."""
        cdef Index f, n_features = self.atoms.n_features
        cdef bint single = self.atoms.single
        cdef void* out = &self.fit.gradients[row, 0]
        cdef double* gradient = &self.newton.gradient[0]
        self.load(row)
        self.fit.losses[row] = self.newton.evaluate(
            support, &self.fit.weights[row, 0], size, 1
        )
        for f in range(n_features):
            put(out, f, gradient[f], single)
        self.fit.energies[row] = self.atoms.passes.energy(out, self.atoms.length)

    cdef void start(self, Index row) noexcept nogil:
        cdef Index f
        self.settle(row, NULL, 0)
        if self.rule.masked:
            for f in range(self.atoms.n_features):
                put(&self.fit.masks[row, 0], f, self.newton.mask[f], self.atoms.single)

    cdef double masked_norm(self, int atom) noexcept nogil:
        cdef double norm = 0
        self.newton.overlaps(atom, &self.newton.mask[0], &atom, 1, &norm)
        return norm

    cdef void costs(self, Index block, double* out) noexcept nogil:
        cdef Index j, row
        if not self.rule.masked:
            Fitter.costs(self, block, out)
            return
        for j in range(self.fit.sizes[block]):
            out[j] = 0
        for row in range(self.fit.starts[block], self.fit.starts[block + 1]):
            self.load(row)
            for j in range(self.fit.sizes[block]):
                out[j] += (
                    self.fit.weights[row, j] * self.fit.weights[row, j]
                    * self.masked_norm(self.fit.support[block, j])
                )

    cdef double crossing(
        self, Index block, const int* support, Index atom, Index size
    ) noexcept nogil:
        if not self.masked_spans:
            return Fitter.crossing(self, block, support, atom, size)
        self.load(self.fit.starts[block])
        self.newton.overlaps(atom, &self.newton.mask[0], support, size, &self.cross[0])
        return self.masked_norm(atom)

    cdef void fill_gram(self, const int* support, Index size) noexcept nogil:
        cdef Index i, j
        cdef int* slots = &self.slots[0]
        cdef double* overlaps
        cdef double* row
        for i in range(size):
            slots[i] = self.atoms.slots[support[i]]
        for i in range(size):
            overlaps = &self.atoms.overlaps[slots[i], 0]
            row = &self.newton.system.matrix[i, 0]
            for j in range(i, size):
                row[j] = overlaps[slots[j]]

    cdef double least_squares(
        self, Index block, Index row, Index atom, Index drop, double* weights, Index size
    ) noexcept nogil:
        """Refit a row from Gram entries alone, after `fill_gram`. Return the gain.

        The residual is orthogonal to the old support, so once the dropped atom's part is
        back in it, that part and the new atom's correlation are all that drives the step.
        """
        cdef Index j, slot = self.atoms.slots[self.fit.support[block, drop]] if drop >= 0 else 0
        cdef double released = self.fit.weights[row, drop] if drop >= 0 else 0, gain
        cdef double* slope = &self.newton.slope[0]
        cdef double* step = &self.newton.step[0]
        for j in range(size):
            slope[j] = released * self.atoms.overlaps[slot, self.slots[j]]
        if atom >= 0:
            slope[size - 1] += self.fit.correlations[row]
        gain = self.newton.system.solve(slope, step, size, self.atoms.tolerance)
        if atom >= 0 and self.atoms.double_passes.energy(step, size) > self.most_trace * gain:
            # The new atom depends too nearly on the others to be given a weight.
            self.newton.system.free[size - 1] = False
            gain = self.newton.system.solve(slope, step, size, self.atoms.tolerance)
            self.newton.system.free[size - 1] = True
        for j in range(size):
            weights[j] += step[j]
        return gain - released * released

    cdef double solve(
        self, Index block, Index atom, Index drop, int* support, double* weights,
        Index* new_size,
    ) noexcept nogil:
        """Refit a block with `atom` added and position `drop` gone, each unless -1.

        The result goes to `support` and `weights`. Returns the gain.
        """
        cdef Index i, j, row, size = 0, first = self.fit.starts[block]
        cdef Index old_size = self.fit.sizes[block]
        cdef double gain = 0
        cdef double* out
        for j in range(old_size):
            if j != drop:
                support[size] = self.fit.support[block, j]
                size += 1
        if atom >= 0:
            support[size] = atom
            size += 1
        if self.linear:
            self.fill_gram(support, size)
        for row in range(first, self.fit.starts[block + 1]):
            out = weights + (row - first) * self.fit.capacity
            for i in range(size):
                j = i + (0 <= drop <= i)
                out[i] = self.fit.weights[row, j] if j < old_size else 0
            if self.linear and not self.rule.positive:
                gain += self.least_squares(block, row, atom, drop, out, size) / 2
            else:
                self.load(row)
                gain += self.fit.losses[row]
                gain -= self.newton.refit(support, out, size, self.linear)
        new_size[0] = drop_zeros(
            support, weights, size, self.fit.starts[block + 1] - first, self.fit.capacity
        )
        return 2 * gain

    cdef inline double gain_of(self, Index block, Index atom, Index drop) noexcept nogil:
        cdef Index size
        return self.solve(
            block, atom, drop, &self.spare_support[0], &self.spare_weights[0], &size
        )

    cdef double exact(
        self, Index block, Index atom, double* costs
    ) noexcept nogil:
        """The closed form holds under a mask, and bounds the gain under a sign rule.

        Other losses are refitted for each drop. Blocks are single rows here.
        """
        cdef Index j, size = self.fit.sizes[block]
        cdef double gain, c = self.fit.correlations[self.fit.starts[block]]
        for j in range(size):
            costs[j] = 0
        if c * c <= self.fit.floors[block] or (self.rule.positive and c < 0):
            return 0
        if self.closed_form:
            gain = Fitter.exact(self, block, atom, costs)
            if gain == 0 or not self.rule.positive:
                return gain
            if size < self.fit.capacity:
                return self.gain_of(block, atom, -1)
        else:
            for j in range(size):
                if self.fit.support[block, j] == atom:
                    return 0
            gain = self.gain_of(block, atom, -1)
        if size == self.fit.capacity:
            for j in range(size):
                if costs[j] < gain:
                    costs[j] = gain - self.gain_of(block, atom, j)
        return gain

    cdef double attempt(self, Index block, Index atom) noexcept nogil:
        cdef Index size = self.fit.sizes[block]
        cdef double gain, v
        if self.fit.inverses.shape[0] and self.closed_form and self.fit.adds[block]:
            v = self.outside(block, atom, size)
            # Under a sign rule, an atom within the span can still push another out.
            if not (
                self.rule.positive
                or self.trace_after(block, self.fit.drops[block], v) < self.most_trace
            ):
                self.cancel(block)
                return 0
        gain = self.solve(
            block, atom if self.fit.adds[block] else -1, self.fit.drops[block],
            &self.fit.trial_support[block, 0],
            &self.fit.trial_weights[self.fit.starts[block], 0], &size,
        )
        self.fit.trial_sizes[block] = size
        return gain

    cdef void apply(self, Index block, Index atom) noexcept nogil:
        cdef Index i, j, row, first = self.fit.starts[block]
        cdef Index old_size = self.fit.sizes[block], size = self.fit.trial_sizes[block]
        cdef int* support = &self.fit.trial_support[block, 0]
        cdef double change
        # The new support is the old one in order, less some atoms, and perhaps `atom`.
        for j in range(old_size):
            self.moved[j] = self.fit.support[block, j]
        self.moved[old_size] = atom
        self.n_moved = old_size + self.fit.adds[block]
        for row in range(first, self.fit.starts[block + 1]):
            i = 0
            for j in range(self.n_moved):
                change = self.fit.weights[row, j] if j < old_size else 0
                if i < size and support[i] == self.moved[j]:
                    change -= self.fit.trial_weights[row, i]
                    i += 1
                put(&self.deltas[row - first, 0], j, change, self.atoms.single)
            memcpy(
                &self.fit.weights[row, 0], &self.fit.trial_weights[row, 0],
                size * sizeof(double),
            )
            self.settle(row, support, size)
        memcpy(&self.fit.support[block, 0], support, size * sizeof(int))
        self.fit.sizes[block] = size
        if self.fit.inverses.shape[0]:
            self.invert(block)
