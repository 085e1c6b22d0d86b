"""The fitter of SDS_MA."""

import numpy as np

from libc.math cimport sqrt
from libc.string cimport memcpy

from ..atoms cimport Chosen
from ..losses cimport LossKernel
from ..passes cimport Index, get
from .fitters cimport Fitter
from .supports cimport Rule, Supports

from ..passes import aligned, doubles

cdef double LEAST_NORM = 1e-24  # What Gram-Schmidt leaves below this is mostly rounding.


cdef class ModularFitter(Fitter):
    """SDS_MA, which takes the atoms to be orthogonal: weights are correlations.

    The gradients stay the samples themselves. Only the loss uses least squares.
    """

    cdef double[:, ::1] basis
    cdef double[::1] residual

    def __init__(self, Supports fit, Chosen atoms, Rule rule, LossKernel loss):
        super().__init__(fit, atoms, rule, loss)
        self.basis = aligned(fit.capacity, atoms.length, np.float64)
        self.residual = doubles(atoms.length)
        for j in range(fit.capacity):
            self.rows[j] = &self.basis[j, 0]

    cdef void apply(self, Index block, Index atom) noexcept nogil:
        cdef Index i, j, row, at = self.fit.drops[block], size = self.fit.sizes[block]
        cdef int* support = &self.fit.support[block, 0]
        cdef double* weights
        cdef double explained
        cdef bint adding = self.fit.adds[block]
        if at < 0:
            at = size
            size += 1
        elif not adding:
            size -= 1
        self.fit.sizes[block] = size
        support[at] = atom if adding else support[size]
        for i in range(size):
            self.system.matrix[i, i] = self.crossing(block, support, support[i], i)
            for j in range(i):
                self.system.matrix[j, i] = self.cross[j]
        for row in range(self.fit.starts[block], self.fit.starts[block + 1]):
            weights = &self.fit.weights[row, 0]
            weights[at] = self.fit.correlations[row] if adding else weights[size]
            explained = self.system.solve(weights, &self.b[0], size, self.atoms.tolerance)
            if self.is_accurate(size):
                self.fit.losses[row] = max(0.0, self.fit.energies[row] - explained) / 2
            else:
                self.fit.losses[row] = self.project(row, support, size) / 2

    cdef bint is_accurate(self, Index size) noexcept nogil:
        """Tell whether the system just solved kept most digits of the correlations."""
        cdef Index j
        cdef double product = 1, most = 0.1 / self.atoms.tolerance
        for j in range(size):
            product *= self.system.reciprocals[j]
        return product > 0 and (product < most or self.system.invert(NULL, 0, size) < most)

    cdef double project(self, Index row, const int* support, Index size) noexcept nogil:
        """Return a row's energy outside a support's span, by Gram-Schmidt in float64."""
        cdef Index j, f, length = self.atoms.length
        cdef double norm
        for j in range(size):
            memcpy(self.rows[j], &self.atoms.precise[support[j], 0], length * sizeof(double))
            norm = self.orthogonalise(&self.basis[j, 0], j)
            norm = 1 / sqrt(norm) if norm > LEAST_NORM else 0
            for f in range(length):
                self.basis[j, f] *= norm
        for f in range(length):
            self.residual[f] = get(&self.fit.gradients[row, 0], f, self.atoms.single)
        return self.orthogonalise(&self.residual[0], size)

    cdef double orthogonalise(self, double* x, Index size) noexcept nogil:
        """Take the first rows of the basis out of x, twice. Return its squared norm."""
        cdef Index j, _, length = self.atoms.length
        cdef double norm = 0
        for _ in range(2):
            self.atoms.double_passes.dots(self.rows.data(), size, x, length, &self.b[0])
            for j in range(size):
                self.b[j] = -self.b[j]
            norm = self.atoms.double_passes.combine(
                x, x, self.rows.data(), &self.b[0], size, length
            )
        return norm
