"""Changes the support of one block, and its weights with it.

A change is planned in ``adds`` and ``drops``, attempted, and then applied.
"""

import numpy as np

from libc.string cimport memcpy, memset

from ..losses cimport LossKernel
from ..newton cimport System
from ..passes cimport put

from ..passes import aligned, byte_rows, doubles

# An atom with less than this squared norm outside the others has large entries in H.
cdef double NEARLY_DEPENDENT = 1e-4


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
                if v > self.atoms.tolerance and size < self.fit.capacity:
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
        self, Index block, Index atom, double least, double* costs
    ) noexcept nogil:
        """Return the gain of adding an atom, and write the cost of each drop after it.

        With c the correlation and b and v as in `outside`, they are c^2 / v and
        (w_j - b_j c / v)^2 / (H_jj + b_j^2 / v). A gain of no more than `least` may be
        given as zero.
        """
        cdef Index j, row, size = self.fit.sizes[block], pitch = self.fit.pitch
        cdef double c, energy = 0, v = self.outside(block, atom, size)
        cdef double* b = &self.b[0]
        cdef double* inverse = &self.fit.inverses[block, 0]
        cdef double* weights
        memset(costs, 0, size * sizeof(double))
        for row in range(self.fit.starts[block], self.fit.starts[block + 1]):
            energy += self.fit.correlations[row] * self.fit.correlations[row]
        if v <= self.atoms.tolerance or energy < least * v:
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

    cdef double crossing(self, Index block, Index atom, Index size) noexcept nogil:
        """Put an atom's overlaps with the support in `cross`. Return its squared norm."""
        cdef Index j
        cdef double* overlaps = &self.atoms.overlaps[self.atoms.slots[atom], 0]
        cdef int* support = &self.fit.support[block, 0]
        for j in range(size):
            self.cross[j] = overlaps[self.atoms.slots[support[j]]]
        return overlaps[self.atoms.slots[atom]]

    cdef double outside(self, Index block, Index atom, Index size) noexcept nogil:
        """Return v, an atom's squared norm outside the span of the first atoms.

        `b` receives H times its overlaps: the weights of its part inside the span.
        """
        cdef double norm = self.crossing(block, atom, size)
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

    cdef void invert(self, Index block) noexcept nogil:
        """Compute H afresh."""
        cdef Index j
        cdef double v
        memset(&self.fit.inverses[block, 0], 0, self.fit.inverses.shape[1] * sizeof(double))
        for j in range(self.fit.sizes[block]):
            v = self.outside(block, self.fit.support[block, j], j)
            self.border(block, j, j + 1, max(v, 1e-14))


cdef class LeastSquaresFitter(Fitter):
    """The squared error, with H updated by rank-one steps. It adds or swaps."""

    cdef double[::1] column, scratch

    def __init__(self, Supports fit, Chosen atoms, Rule rule, LossKernel loss):
        super().__init__(fit, atoms, rule, loss)
        self.column = doubles(fit.pitch)
        self.scratch = doubles(fit.pitch)

    cdef double attempt(self, Index block, Index atom) noexcept nogil:
        cdef Index drop = self.fit.drops[block]
        cdef double gain = self.exact(block, atom, 0, &self.scratch[0])
        if gain == 0 and (
            self.outside(block, atom, self.fit.sizes[block]) <= self.atoms.tolerance
        ):
            self.fit.adds[block] = False
            self.fit.drops[block] = -1
        return gain - self.scratch[drop] if drop >= 0 else gain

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
        if swapping and reciprocal < NEARLY_DEPENDENT:
            self.invert(block)


cdef class ModularFitter(Fitter):
    """SDS_MA, which takes the atoms to be orthogonal: weights are correlations.

    The gradients stay the samples themselves. Only the loss uses least squares.
    """

    cdef System system

    def __init__(self, Supports fit, Chosen atoms, Rule rule, LossKernel loss):
        super().__init__(fit, atoms, rule, loss)
        self.system = System(fit.capacity)

    cdef void apply(self, Index block, Index atom) noexcept nogil:
        cdef Index i, j, row, at = self.fit.drops[block], size = self.fit.sizes[block]
        cdef int* support = &self.fit.support[block, 0]
        cdef double* weights
        cdef bint adding = self.fit.adds[block]
        if at < 0:
            at = size
            size += 1
        elif not adding:
            size -= 1
        self.fit.sizes[block] = size
        support[at] = atom if adding else support[size]
        for i in range(size):
            self.system.matrix[i, i] = self.crossing(block, support[i], i)
            for j in range(i):
                self.system.matrix[j, i] = self.cross[j]
        for row in range(self.fit.starts[block], self.fit.starts[block + 1]):
            weights = &self.fit.weights[row, 0]
            weights[at] = self.fit.correlations[row] if adding else weights[size]
            self.fit.losses[row] = max(
                0.0,
                self.fit.energies[row]
                - self.system.solve(weights, &self.b[0], size, self.atoms.tolerance),
            ) / 2
