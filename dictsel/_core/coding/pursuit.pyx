"""OMP and ORMP for the squared error, by Gram-Schmidt in correlation space."""

import numpy as np

from libc.math cimport INFINITY, fabs, frexp, isfinite, ldexp
from libcpp.vector cimport vector

from .codes cimport Codes
from ..passes cimport fetch, fill, get, is_independent, put
from ..team cimport Task

from ..passes import aligned, byte_rows

cdef enum:
    # Rows correlated at a time: few enough to stay in the first-level cache.
    BATCH = 12
    # Steps between looks for Ctrl-C: one long code can take seconds.
    STEPS_A_LOOK = 32
    # With more entries in the atoms, even a batch of short codes is worth a look.
    HEAVY_ENTRIES = 1 << 20


cdef class Pursuit:
    """Codes one sample from its correlations with the atoms.

    Row j of ``basis`` holds every atom's inner product with the part of the j-th pick
    that is orthogonal to the earlier picks. Its entries at the picks are the factors
    L D L' of their Gram matrix. Without ``gram``, each step computes its Gram row.
    """

    def __init__(self, Atoms atoms, Index width, Index capacity, bint ormp, gram):
        self.atoms = atoms
        self.width = width
        self.stride = width + atoms.stride - atoms.width
        self.ormp = ormp
        self.max_error = -INFINITY
        self.gram = byte_rows(0, 1, atoms.dtype) if gram is None else gram
        self.basis = byte_rows(capacity, self.stride, atoms.dtype)
        self.norms, self.gram_row = byte_rows(2, self.stride, atoms.dtype)
        self.coefs = byte_rows(1, capacity, atoms.dtype)[0]
        self.support = aligned(1, capacity, np.intc)[0]
        self.lower = aligned(capacity, capacity, np.float64)
        self.steps, self.reciprocals, self.gains, self.weights = aligned(
            4, capacity, np.float64
        )

    cdef Index run(self, void* c, double energy, Index limit) noexcept nogil:
        """Pick up to `limit` atoms, using up `c`. Return how many."""
        cdef Index i, pick, size = 0, width = self.width, stride = self.stride
        cdef bint single = self.atoms.single, repeated
        cdef double entry, pivot, reciprocal, step, correlation, volume = 1
        cdef double tolerance = self.atoms.tolerance, floor = self.atoms.noise * energy
        cdef double* lower
        cdef void* basis = &self.basis[0, 0]
        cdef void* coefs = &self.coefs[0]
        cdef void* norms = NULL
        cdef void* atom
        cdef void* gram
        if self.ormp:
            norms = &self.norms[0]
            fill(norms, width, 1, single)

        pick = self.atoms.passes.strongest(c, NULL, tolerance, width)
        while size < limit and energy > self.max_error:
            correlation = get(c, pick, single)
            if not correlation * correlation > floor:
                break
            pivot, repeated, lower = 1, False, &self.lower[size, 0]
            for i in range(size):
                entry = get(basis, i * stride + pick, single)
                lower[i] = entry * self.reciprocals[i]
                pivot -= entry * lower[i]
                put(coefs, i, lower[i], single)
                repeated |= self.support[i] == pick
            # The product of the pivots bounds the spread, and most often spares its sum.
            if repeated or not (
                volume * pivot > tolerance
                or is_independent(pivot, self.spread(size), tolerance)
            ):
                put(c, pick, 0, single)
                pick = self.atoms.passes.strongest(c, norms, tolerance, width)
                continue
            reciprocal = 1 / pivot
            step = correlation * reciprocal
            if step * correlation < self.price:
                break
            volume *= pivot
            self.support[size] = pick
            self.reciprocals[size] = reciprocal
            self.steps[size] = step
            self.gains[size] = step * correlation
            energy -= step * correlation
            size += 1
            if size == limit or energy <= self.max_error:
                break
            if size % STEPS_A_LOOK == 0 and self.task != NULL:
                self.abandoned = (<Task>self.task).interrupted()
                if self.abandoned:
                    break

            if self.gram.shape[0]:
                gram = &self.gram[pick, 0]
            else:
                atom, gram = &self.atoms.rows[pick, 0], &self.gram_row[0]
                self.atoms.correlate(&atom, &gram, 1)
            pick = self.atoms.passes.project(
                c, norms, gram, basis, stride, coefs, size - 1, step, reciprocal,
                tolerance, width,
            )
        self.remainder = max(energy, 0.0)
        return size

    cdef double spread(self, Index size) noexcept nogil:
        """Sum the squared weights that give the next pick's part outside the span."""
        cdef Index i, j
        cdef double weight, total = 1
        self.weights[size] = 1
        for j in range(size - 1, -1, -1):
            weight = 0
            for i in range(j + 1, size + 1):
                weight -= self.lower[i, j] * self.weights[i]
            self.weights[j] = weight
            total += weight * weight
        return total

    cdef void solve(self, Index size) noexcept nogil:
        """Turn the steps into least-squares weights, by back-substitution."""
        cdef Index i, j
        cdef double weight
        for j in range(size - 1, -1, -1):
            weight = self.steps[j]
            for i in range(size - 1, j, -1):
                weight -= self.lower[i, j] * self.weights[i]
            self.weights[j] = weight


cdef class PursuitCoder(Task):
    """Codes chunks of rows. ``finite`` turns False at a row with NaN or infinity."""

    cdef Atoms atoms
    cdef Pursuit pursuit
    cdef Codes codes
    cdef const Byte[:, ::1] X
    cdef const int[::1] limits
    cdef Index chunk_size
    cdef double max_error, price
    cdef Byte[:, ::1] correlations, rescaled
    cdef vector[void*] rows, out
    cdef bint heavy
    cdef readonly bint finite

    def __init__(
        self, Atoms atoms, gram, X, Codes codes, Index chunk_size, *,
        bint ormp, double max_error, double price, limits,
    ):
        self.atoms = atoms
        self.pursuit = Pursuit(atoms, atoms.width, codes.capacity, ormp, gram)
        self.pursuit.task = <void*>self
        self.codes = codes
        self.X = X.view(np.uint8)
        self.limits = limits
        self.chunk_size = chunk_size
        self.max_error = max_error
        self.price = price
        self.correlations = byte_rows(BATCH, atoms.stride, atoms.dtype)
        self.rescaled = byte_rows(BATCH, atoms.n_features, atoms.dtype)
        self.rows.resize(BATCH)
        for i in range(BATCH):
            self.out.push_back(&self.correlations[i, 0])
        self.heavy = atoms.count * atoms.n_features > HEAVY_ENTRIES
        self.finite = True

    cdef void run(self, Index chunk) noexcept nogil:
        cdef Index i, n_rows, first = chunk * self.chunk_size
        cdef Index stop = min(first + self.chunk_size, self.X.shape[0])
        cdef double energies[BATCH]
        cdef double scales[BATCH]
        cdef double limit = 1e18 if self.atoms.single else 1e200
        while first < stop:
            n_rows = min(<Index>BATCH, stop - first)
            for i in range(n_rows):
                self.rows[i] = <void*>&self.X[first + i, 0]
                energies[i] = self.atoms.passes.energy(self.rows[i], self.atoms.n_features)
                scales[i] = 1
                if not 1 / limit < energies[i] < limit:
                    scales[i] = self.rescale(i)
                    energies[i] = self.atoms.passes.energy(
                        self.rows[i], self.atoms.n_features
                    )
            self.atoms.correlate(self.rows.data(), self.out.data(), n_rows)
            for i in range(n_rows):
                if first + BATCH + i < stop:
                    fetch(&self.X[first + BATCH + i, 0], min(self.X.shape[1], 1024))
                self.code(first + i, self.out[i], energies[i], scales[i])
                if self.pursuit.abandoned:
                    return
            if self.heavy and self.interrupted():
                return
            first += n_rows

    cdef double rescale(self, Index i) noexcept nogil:
        """Swap a row whose squares are out of range for a copy of about unit size."""
        cdef Index f
        cdef int exponent = 0
        cdef double largest = 0
        cdef bint single = self.atoms.single
        for f in range(self.atoms.n_features):
            self.finite &= isfinite(get(self.rows[i], f, single))
            largest = max(largest, fabs(get(self.rows[i], f, single)))
        frexp(largest, &exponent)
        for f in range(self.atoms.n_features):
            put(
                &self.rescaled[i, 0], f,
                ldexp(get(self.rows[i], f, single), 1 - exponent), single,
            )
        self.rows[i] = &self.rescaled[i, 0]
        return ldexp(1, exponent - 1)

    cdef void code(self, Index row, void* c, double energy, double scale) noexcept nogil:
        cdef Index j, size, limit = self.codes.capacity
        cdef double least = INFINITY
        if self.limits is not None:
            limit = self.limits[row]
        self.pursuit.max_error = self.max_error / scale / scale
        self.pursuit.price = self.price / scale / scale
        size = self.pursuit.run(c, energy, limit)
        self.pursuit.solve(size)
        self.codes.write(
            row, &self.pursuit.support[0], &self.pursuit.weights[0], size, scale
        )
        self.codes.losses[row] = self.pursuit.remainder * scale * scale / 2
        if self.codes.gains.shape[0]:
            for j in range(size):
                least = min(least, self.pursuit.gains[j] * scale * scale)
                self.codes.gains[row, j] = least
