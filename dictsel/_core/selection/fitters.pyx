"""Changes the support of one block, and its weights with it.

A change is planned in ``adds`` and ``drops``, attempted, and then applied.
"""

import numpy as np

from libc.math cimport INFINITY
from libc.string cimport memcpy, memset

from ..losses cimport LossKernel
from ..newton cimport System
from ..passes cimport put

from ..passes import aligned, byte_rows, doubles

# The trace of H measures how nearly dependent a support's atoms are. Up to this, H can be
# updated step by step. Beyond, each change is solved afresh and judged by its true residual.
cdef double EASY_TRACE = 1e5
# No support goes beyond this, where v would have few digits left. In float32, the
# correlations run out of digits at the easy trace.
cdef double MOST_TRACE = 1e9
cdef double ROUNDING = 1e-15  # The error of v, over the trace.


cdef class Fitter:
    """What fitters share: the algebra on H, the inverse Gram matrix of a support.

    After `apply`, a linear fitter's gradients have changed by ``deltas`` times the
    ``n_moved`` atoms in ``moved``.
    """

    def __init__(self, Supports fit, Chosen atoms, Rule rule, LossKernel loss):
        self.fit = fit
        self.atoms = atoms
        self.rule = rule
        self.linear = self.closed_form = True
        self.system = System(fit.capacity + 1)
        self.most_trace = EASY_TRACE if atoms.single else MOST_TRACE
        self.cross = doubles(fit.pitch + 1)
        self.b = doubles(fit.pitch)
        self.rows.resize(fit.capacity + 1)
        self.moved = aligned(1, fit.capacity + 1, np.intc)[0]
        self.deltas = byte_rows(fit.largest_block, fit.capacity + 1, atoms.dtype)

    cdef void start(self, Index row) noexcept nogil:
        """Set the gradient, its energy and the loss of an empty support."""
        self.fit.energies[row] = self.atoms.passes.energy(
            &self.fit.gradients[row, 0], self.atoms.length
        )
        self.fit.losses[row] = self.fit.energies[row] / 2

    cdef void share(self, Index block, Index leader) noexcept nogil:
        """Fit a block by least squares on all chosen atoms, which fit in one support.

        The `leader` goes first and finds H. The others copy it.
        """
        cdef Index j, row, atom, _, size = 0, pitch = self.fit.pitch
        cdef double v
        cdef double* inverse = &self.fit.inverses[block, 0]
        cdef int* support = &self.fit.support[block, 0]
        cdef void* gradient
        if block == leader:
            memset(inverse, 0, self.fit.inverses.shape[1] * sizeof(double))
            for j in range(self.atoms.n_chosen):
                atom = self.atoms.order[j]
                v = self.outside(block, atom, size)
                self.fit.sizes[block] = size
                if size < self.fit.capacity and v > self.atoms.tolerance and (
                    self.trace_after(block, -1, v) < self.most_trace
                ):
                    support[size] = atom
                    self.rows[size] = &self.atoms.rows[atom, 0]
                    self.border(block, size, size + 1, v)
                    size += 1
        else:
            size = self.fit.sizes[leader]
            memcpy(support, &self.fit.support[leader, 0], size * sizeof(int))
            memcpy(inverse, &self.fit.inverses[leader, 0], size * pitch * sizeof(double))
        self.fit.sizes[block] = size
        for row in range(self.fit.starts[block], self.fit.starts[block + 1]):
            gradient = &self.fit.gradients[row, 0]
            # The second step removes the rounding errors that H magnified in the first.
            for _ in range(2):
                self.atoms.passes.dots(
                    self.rows.data(), size, gradient, self.atoms.length, &self.cross[0]
                )
                self.divide(block, size)
                for j in range(size):
                    self.fit.weights[row, j] += self.b[j]
                    put(&self.deltas[0, 0], j, -self.b[j], self.atoms.single)
                self.fit.energies[row] = self.atoms.passes.combine(
                    gradient, gradient, self.rows.data(), &self.deltas[0, 0], size,
                    self.atoms.length,
                )
            self.fit.losses[row] = self.fit.energies[row] / 2

    cdef void costs(self, Index block, double* out) noexcept nogil:
        """Write the estimate, but for M, of what dropping each atom would cost."""
        cdef Index j, row, size = self.fit.sizes[block]
        cdef double* weights
        memset(out, 0, size * sizeof(double))
        for row in range(self.fit.starts[block], self.fit.starts[block + 1]):
            weights = &self.fit.weights[row, 0]
            for j in range(size):
                out[j] += weights[j] * weights[j]

    cdef double exact(
        self, Index block, Index atom, double* costs
    ) noexcept nogil:
        """Return the gain of adding an atom, and write the cost of each drop after it.

        With c the correlation and b and v as in `outside`, they are c^2 / v and
        (w_j - b_j c / v)^2 / (H_jj + b_j^2 / v).
        """
        cdef Index j, row, size = self.fit.sizes[block], pitch = self.fit.pitch
        cdef double c, energy = 0, v = self.outside(block, atom, size)
        cdef double* b = &self.b[0]
        cdef double* inverse = &self.fit.inverses[block, 0]
        cdef double* weights
        memset(costs, 0, size * sizeof(double))
        for row in range(self.fit.starts[block], self.fit.starts[block + 1]):
            energy += self.fit.correlations[row] * self.fit.correlations[row]
        if v <= self.tolerance(block):
            return 0
        for row in range(self.fit.starts[block], self.fit.starts[block + 1]):
            c = self.fit.correlations[row]
            weights = &self.fit.weights[row, 0]
            for j in range(size):
                costs[j] += (weights[j] * v - b[j] * c) * (weights[j] * v - b[j] * c)
        for j in range(size):
            costs[j] /= v * (inverse[j * pitch + j] * v + b[j] * b[j])
        return energy / v if energy > self.fit.floors[block] else 0

    cdef double attempt(self, Index block, Index atom) noexcept nogil:
        """Return the true gain of the planned change, or cancel it if it is void."""
        return 0

    cdef void apply(self, Index block, Index atom) noexcept nogil:
        pass

    cdef double crossing(
        self, Index block, const int* support, Index atom, Index size
    ) noexcept nogil:
        """Put an atom's overlaps with the support in `cross`. Return its squared norm."""
        cdef Index j
        cdef double* overlaps = &self.atoms.overlaps[self.atoms.slots[atom], 0]
        for j in range(size):
            self.cross[j] = overlaps[self.atoms.slots[support[j]]]
        return overlaps[self.atoms.slots[atom]]

    cdef double outside(self, Index block, Index atom, Index size) noexcept nogil:
        """Return v, an atom's squared norm outside the span of the first atoms.

        `b` receives H times its overlaps: the weights of its part inside the span.
        """
        cdef double norm = self.crossing(block, &self.fit.support[block, 0], atom, size)
        return norm - self.divide(block, size)

    cdef double divide(self, Index block, Index size) noexcept nogil:
        """Set `b` to H times `cross`, and return their inner product."""
        return self.atoms.passes.quadratic_form(
            &self.fit.inverses[block, 0], self.fit.pitch, &self.cross[0], size, &self.b[0]
        )

    cdef void border(
        self, Index block, Index position, Index size, double v
    ) noexcept nogil:
        """Extend H by the atom that `b` describes, into an empty row and column."""
        cdef Index i, j
        cdef double factor, reciprocal = 1 / v
        cdef double* b = &self.b[0]
        cdef double* row
        b[position] = -1
        for i in range(size):
            row = &self.fit.inverses[block, i * self.fit.pitch]
            factor = b[i] * reciprocal
            for j in range(size):
                row[j] += factor * b[j]

    cdef void factor(self, Index block, const int* support, Index size) noexcept nogil:
        """Eliminate the Gram matrix of a support, in ``system``."""
        cdef Index i, j
        for i in range(size):
            self.system.matrix[i, i] = self.crossing(block, support, support[i], i)
            for j in range(i):
                self.system.matrix[j, i] = self.cross[j]
        self.system.solve(&self.cross[0], &self.b[0], size, 0)

    cdef void invert(self, Index block) noexcept nogil:
        """Compute H afresh."""
        cdef double* inverse = &self.fit.inverses[block, 0]
        self.factor(block, &self.fit.support[block, 0], self.fit.sizes[block])
        memset(inverse, 0, self.fit.inverses.shape[1] * sizeof(double))
        self.system.invert(inverse, self.fit.pitch, self.fit.sizes[block])

    cdef double trace(self, Index block) noexcept nogil:
        cdef Index j
        cdef double total = 0
        for j in range(self.fit.sizes[block]):
            total += self.fit.inverses[block, j * (self.fit.pitch + 1)]
        return total

    cdef double trace_after(self, Index block, Index drop, double v) noexcept nogil:
        """Return the trace of H once the atom of `outside` is in, and any `drop` is out."""
        cdef Index i
        cdef double* column = &self.fit.inverses[block, max(drop, 0) * self.fit.pitch]
        cdef double reciprocal = 1 / column[drop] if drop >= 0 else 0
        cdef double ratio = self.b[max(drop, 0)] * reciprocal
        cdef double total = self.trace(block), spread = 1
        for i in range(self.fit.sizes[block]):
            total -= column[i] * column[i] * reciprocal
            spread += (self.b[i] - column[i] * ratio) ** 2
        v += self.b[max(drop, 0)] * ratio
        return total + spread / v if v > 0 else INFINITY

    cdef double tolerance(self, Index block) noexcept nogil:
        """Return the least v that H can tell from zero."""
        return max(self.atoms.tolerance, ROUNDING * self.trace(block))

    cdef void cancel(self, Index block) noexcept nogil:
        self.fit.adds[block] = False
        self.fit.drops[block] = -1


cdef class LeastSquaresFitter(Fitter):
    """The squared error, with H updated by rank-one steps. It adds or swaps."""

    cdef double[::1] column, scratch
    cdef Byte[::1] trial

    def __init__(self, Supports fit, Chosen atoms, Rule rule, LossKernel loss):
        super().__init__(fit, atoms, rule, loss)
        self.column = doubles(fit.pitch)
        self.scratch = doubles(fit.pitch)
        self.trial = byte_rows(1, atoms.length, atoms.dtype)[0]

    cdef double attempt(self, Index block, Index atom) noexcept nogil:
        cdef Index drop = self.fit.drops[block]
        cdef double gain, v = self.outside(block, atom, self.fit.sizes[block])
        if v <= self.tolerance(block):
            gain = -1
        elif self.is_easy(block, v):
            gain = self.exact(block, atom, &self.scratch[0])
            return gain - self.scratch[drop] if drop >= 0 else gain
        else:
            gain = self.refit(block, atom, False)
        if gain > 0 or (gain == 0 and drop < 0):
            return gain
        self.cancel(block)
        return 0

    cdef inline bint is_easy(self, Index block, double v) noexcept nogil:
        return max(
            self.trace(block), self.trace_after(block, self.fit.drops[block], v)
        ) < EASY_TRACE

    cdef double refit(self, Index block, Index atom, bint final) noexcept nogil:
        """Solve the planned change afresh, and make it if `final`.

        Returns its true gain, or -1 if the atoms would be too nearly dependent.
        """
        cdef Index j, row, n_steps, at = self.fit.drops[block], size = self.fit.sizes[block]
        cdef Index first = self.fit.starts[block], length = self.atoms.length
        cdef bint single = self.atoms.single, swapping = at >= 0
        cdef double energy = 0, gain = 0
        cdef double* change = &self.column[0]
        cdef double* weights
        cdef void* deltas
        cdef void* trial = &self.trial[0]
        memcpy(&self.moved[0], &self.fit.support[block, 0], size * sizeof(int))
        if swapping:
            self.moved[size] = self.moved[at]
        else:
            at, size = size, size + 1
        self.moved[at], self.n_moved = atom, size + swapping
        for j in range(self.n_moved):
            self.rows[j] = &self.atoms.rows[self.moved[j], 0]
        self.factor(block, &self.moved[0], size)
        if not self.system.invert(NULL, 0, size) < self.most_trace:
            return -1

        for row in range(first, self.fit.starts[block + 1]):
            weights, deltas = &self.fit.weights[row, 0], &self.deltas[row - first, 0]
            memset(change, 0, size * sizeof(double))
            put(deltas, size, weights[at] if swapping else 0, single)
            # The second step removes the rounding errors of the first.
            for n_steps in range(3):
                for j in range(size):
                    put(deltas, j, -change[j], single)
                energy = self.atoms.passes.combine(
                    trial, &self.fit.gradients[row, 0], self.rows.data(), deltas,
                    self.n_moved, length,
                )
                if n_steps == 2:
                    break
                self.atoms.passes.dots(self.rows.data(), size, trial, length, &self.cross[0])
                self.system.solve(&self.cross[0], &self.b[0], size, 0)
                for j in range(size):
                    change[j] += self.b[j]
            gain += self.fit.energies[row] - energy
            if final:
                weights[at] = 0
                for j in range(size):
                    weights[j] += change[j]
                memcpy(&self.fit.gradients[row, 0], trial, self.trial.shape[0])
                self.fit.energies[row], self.fit.losses[row] = energy, energy / 2
        if final:
            self.fit.support[block, at], self.fit.sizes[block] = atom, size
            self.invert(block)
        return gain

    cdef void apply(self, Index block, Index atom) noexcept nogil:
        cdef Index i, j, row, pitch = self.fit.pitch, size = self.fit.sizes[block]
        cdef Index at = self.fit.drops[block], first = self.fit.starts[block]
        cdef double v = self.outside(block, atom, size)
        cdef double reciprocal = 0, overlap = 0, factor, released, weight, change
        cdef double* b = &self.b[0]
        cdef double* column = &self.column[0]
        cdef double* inverse = &self.fit.inverses[block, 0]
        cdef double* weights
        cdef void* deltas
        cdef int* support = &self.fit.support[block, 0]
        cdef bint single = self.atoms.single, swapping = at >= 0
        if not self.is_easy(block, v):
            self.refit(block, atom, True)
            return

        if swapping:
            # Without atom `at`, H loses h h' / h_at for its column h, and b and v follow.
            for j in range(size):
                column[j] = inverse[at * pitch + j]
            reciprocal = 1 / column[at]
            overlap = b[at]
            v += overlap * overlap * reciprocal
            for i in range(size):
                factor = column[i] * reciprocal
                b[i] -= factor * overlap
                for j in range(size):
                    inverse[i * pitch + j] -= factor * column[j]
                inverse[i * pitch + at] = 0
            memset(&inverse[at * pitch], 0, size * sizeof(double))
            self.moved[size] = support[at]
        else:
            at = size
            size = self.fit.sizes[block] = size + 1
            memset(column, 0, size * sizeof(double))
        support[at] = atom
        self.border(block, at, size, v)
        column[at] = 0

        self.n_moved = size + swapping
        for j in range(size):
            self.moved[j] = support[j]
        for j in range(self.n_moved):
            self.rows[j] = &self.atoms.rows[self.moved[j], 0]
        for row in range(first, self.fit.starts[block + 1]):
            weights = &self.fit.weights[row, 0]
            deltas = &self.deltas[row - first, 0]
            if swapping:
                put(deltas, size, weights[at], single)
            released = weights[at] * reciprocal
            weight = (self.fit.correlations[row] + overlap * released) / v
            weights[at] = 0
            for j in range(size):
                change = column[j] * released + b[j] * weight
                weights[j] -= change
                put(deltas, j, change, single)
            self.fit.energies[row] = self.atoms.passes.combine(
                &self.fit.gradients[row, 0], &self.fit.gradients[row, 0],
                self.rows.data(), deltas, self.n_moved, self.atoms.length,
            )
            self.fit.losses[row] = self.fit.energies[row] / 2

        # Dropping a nearly dependent atom cancels large entries of H.
        if swapping and reciprocal < 10 / EASY_TRACE:
            self.invert(block)
