"""Refits one sample on a support, for any loss, mask and sign rule."""

import numpy as np

from libc.math cimport fabs, isnan

from .passes cimport LENGTH_STEP, get, padded, passes_for

from .passes import aligned, doubles

# The least share of a diagonal entry that elimination can leave, but for rounding.
cdef double LEAST_PIVOT = 1e-14


cdef class System:
    """A small symmetric system, of which `matrix` holds the upper triangle."""

    def __init__(self, Index capacity):
        self.passes = passes_for(False)
        self.matrix = aligned(capacity, padded(capacity + 1, LENGTH_STEP), np.float64)
        self.upper = aligned(capacity, padded(capacity + 1, LENGTH_STEP), np.float64)
        self.reciprocals = doubles(capacity)
        self.coefs = doubles(capacity)
        self.rows.resize(capacity)
        self.free = aligned(1, capacity, np.uint8)[0]
        self.free[:] = True

    cdef double solve(
        self, const double* rhs, double* out, Index size, double tolerance
    ) noexcept nogil:
        """Solve for the free variables, by elimination, and return rhs . out.

        The others stay zero, as do those that depend on earlier ones. The right-hand side
        rides along as one more column. Rows are eliminated in whole vectors, so entries
        outside the triangle are junk.
        """
        cdef Index i, j, start, pitch = self.upper.shape[1]
        cdef Index stop = padded(size + 1, LENGTH_STEP)
        cdef double total, decrement = 0
        cdef double* upper = &self.upper[0, 0]
        cdef double* reciprocals = &self.reciprocals[0]
        cdef double* coefs = &self.coefs[0]
        cdef void** rows = self.rows.data()
        cdef double* row
        for j in range(size):
            self.matrix[j, size] = rhs[j]
        for j in range(size):
            row, start = &self.upper[j, 0], j // LENGTH_STEP * LENGTH_STEP
            for i in range(j):
                coefs[i] = -upper[i * pitch + j] * reciprocals[i]
                rows[i] = &upper[i * pitch + start]
            self.passes.combine(
                row + start, &self.matrix[j, start], rows, coefs, j, stop - start
            )
            if self.free[j] and row[j] > max(tolerance * self.matrix[j, j], 0.0):
                reciprocals[j] = 1 / row[j]
            else:
                reciprocals[j] = 0
            decrement += row[size] * row[size] * reciprocals[j]
        for j in range(size - 1, -1, -1):
            row = &self.upper[j, 0]
            total = row[size]
            for i in range(size - 1, j, -1):
                total -= row[i] * out[i]
            out[j] = total * reciprocals[j]
        return decrement

    cdef double invert(self, double* out, Index pitch, Index size) noexcept nogil:
        """After `solve`, return the trace of the inverse, and add it to `out` unless null."""
        cdef Index i, j, m
        cdef double total, reciprocal, trace = 0
        cdef double* dual = &self.coefs[0]
        for m in range(size):
            reciprocal = self.reciprocals[m] if self.reciprocals[m] > 0 else 1 / LEAST_PIVOT
            dual[m] = 1
            for j in range(m - 1, -1, -1):
                total = 0
                for i in range(j + 1, m + 1):
                    total -= self.upper[j, i] * dual[i]
                dual[j] = total * self.reciprocals[j]
            for i in range(m + 1):
                total = dual[i] * reciprocal
                trace += total * dual[i]
                for j in range(m + 1 if out != NULL else 0):
                    out[i * pitch + j] += total * dual[j]
        return trace


cdef class Newton:
    """Newton's method on the weights of a support, in float64.

    Under ``positive`` it keeps an active set, as Lawson and Hanson's method does.
    """

    def __init__(
        self, Atoms atoms, LossKernel loss, Index capacity, bint masked, bint positive
    ):
        self.atoms = atoms
        self.loss = loss
        self.masked = masked
        self.positive = positive
        self.system = System(capacity)
        self.rows.resize(capacity)
        self.y, self.mask, self.z, self.gradient, self.curvature, self.weighted = (
            aligned(6, atoms.length, np.float64)
        )
        self.mask[:atoms.n_features] = 1
        self.slope, self.step, self.origin = aligned(3, capacity, np.float64)

    cdef void load(self, const void* sample, bint single) noexcept nogil:
        """Turn to another sample, in which NaN marks a missing entry."""
        cdef Index f, n_features = self.atoms.n_features
        cdef double value
        cdef double* y = &self.y[0]
        cdef double* mask = &self.mask[0]
        for f in range(n_features):
            y[f] = get(sample, f, single)
        for f in range(n_features if self.masked else 0):
            value = y[f]
            y[f] = 0.0 if isnan(value) else value
            mask[f] = 0.0 if isnan(value) else 1.0

    cdef double evaluate(
        self, const int* support, const double* weights, Index size, double damping
    ) noexcept nogil:
        """Return the objective, and leave its `gradient` and `curvature` by entry."""
        cdef Index j
        cdef double penalty = 0
        for j in range(size):
            self.rows[j] = &self.atoms.precise[support[j], 0]
            penalty += weights[j] * weights[j]
        self.atoms.double_passes.combine(
            &self.z[0], NULL, self.rows.data(), weights, size, self.atoms.length
        )
        return self.loss.ridge * penalty / 2 + self.loss.evaluate(
            &self.y[0], &self.mask[0], &self.z[0], damping, &self.gradient[0],
            &self.curvature[0], self.atoms.length,
        )

    cdef void overlaps(
        self, Index atom, const double* metric, const int* support, Index size,
        double* out,
    ) noexcept nogil:
        """Write an atom's inner products with a support, weighted by entry."""
        cdef Index j, length = self.atoms.length
        for j in range(size):
            self.rows[j] = &self.atoms.precise[support[j], 0]
        self.atoms.double_passes.multiply(
            &self.weighted[0], metric, &self.atoms.precise[atom, 0], length
        )
        self.atoms.double_passes.dots(
            self.rows.data(), size, &self.weighted[0], length, out
        )

    cdef double refit(
        self, const int* support, double* weights, Index size, bint given
    ) noexcept nogil:
        """Move the weights to the optimum, and return the objective there.

        ``given`` says that the system already holds the Hessian of a quadratic loss.
        """
        cdef Index j, iteration, blocked, _
        cdef double decrement, rate, reached = 0, damping = 1
        cdef double objective = self.evaluate(support, weights, size, damping)
        cdef double initial = objective, floor = 1e-24 * fabs(objective)
        cdef bint settled = False, quadratic = self.loss.quadratic
        cdef double* step = &self.step[0]
        for j in range(size):
            self.system.free[j] = not self.positive or weights[j] > 0

        for iteration in range(200 + 10 * size):
            self.atoms.double_passes.dots(
                self.rows.data(), size, &self.gradient[0], self.atoms.length,
                &self.slope[0],
            )
            for j in range(size):
                self.slope[j] -= self.loss.ridge * weights[j]
            if self.positive and (settled or iteration == 0):
                if self.release(size, floor) < 0 and settled:
                    break
            if not given:
                for j in range(size):
                    self.overlaps(
                        support[j], &self.curvature[0], support + j, size - j,
                        &self.system.matrix[j, j],
                    )
                    self.system.matrix[j, j] += self.loss.ridge
                given = quadratic
            decrement = self.system.solve(
                &self.slope[0], step, size, self.atoms.tolerance if quadratic else LEAST_PIVOT
            )
            if isnan(decrement + objective):
                break

            rate, blocked = 1, -1
            for j in range(size):
                self.origin[j] = weights[j]
                if self.positive and weights[j] + rate * step[j] < 0:
                    rate, blocked = -weights[j] / step[j], j
            damping *= 0.1
            for _ in range(50):
                for j in range(size):
                    weights[j] = self.origin[j] + rate * step[j]
                    if j == blocked or (self.positive and weights[j] < 0):
                        weights[j] = 0
                reached = self.evaluate(support, weights, size, damping)
                if quadratic or not (
                    reached - objective
                    > 1e-13 * fabs(objective) - 1e-2 * rate * decrement
                ):
                    break
                rate, blocked = rate / 4, -1
                damping = min(1.0, damping * 10)

            # A step that gains nothing has met the rounding of the loss's value.
            # An undamped step that is small beside the earlier ones, and beside the loss
            # that is left, leaves its square.
            settled = blocked < 0 and (
                quadratic or decrement <= 1e-9 * fabs(reached) or reached >= objective
                or (
                    not self.loss.damped
                    and decrement <= 1e-5 * min(initial - reached, fabs(reached))
                )
            )
            objective = reached
            if blocked >= 0:
                self.system.free[blocked] = False
            if settled and not self.positive:
                break
        return objective

    cdef Index release(self, Index size, double floor) noexcept nogil:
        """Free the weight held at zero that most wants to grow. Return it, or -1."""
        cdef Index j, best = -1
        for j in range(size):
            if not self.system.free[j] and self.slope[j] * fabs(self.slope[j]) > floor:
                floor, best = self.slope[j] * self.slope[j], j
        if best >= 0:
            self.system.free[best] = True
        return best


cdef Index drop_zeros(
    int* support, double* weights, Index size, Index n_rows, Index pitch
) noexcept nogil:
    """Remove the atoms that no row weighs, keeping the order. Return the new size."""
    cdef Index j, r, kept = 0
    cdef bint used
    for j in range(size):
        used = False
        for r in range(n_rows):
            used |= weights[r * pitch + j] != 0
            weights[r * pitch + kept] = weights[r * pitch + j]
        support[kept] = support[j]
        kept += used
    return kept
