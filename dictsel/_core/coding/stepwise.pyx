"""Greedy coding for any loss, mask, sign rule, block or matroid, in float64."""

import numpy as np

from libc.math cimport INFINITY, sqrt
from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

from ..atoms cimport Atoms
from ..losses cimport LossKernel
from ..newton cimport Newton, drop_zeros
from ..passes cimport Byte, Index, Threshold, fill, is_independent
from ..team cimport Task, Team
from .codes cimport Codes
from .moving cimport MovingCoder, Question

from ..passes import BATCH_ROWS, aligned, doubles

# The share of a squared size that rounding to float32 can put in doubt.
cdef double FLOAT32_NOISE = 4e-14


cdef class StepwiseCoder(Task):
    """Takes a batch of blocks through the pursuit side by side.

    Each step correlates all their gradients in one product, and then each block picks an
    atom and is refitted. A block is a run of rows that share a support. ``oracle``, if
    given, takes a row number and a list of atoms and says whether they may go together.

    ``norms`` holds each atom's squared norm on a row's observed entries: under ORMP, that
    of its part outside the support's span, of which ``basis`` is an orthonormal basis.
    """

    cdef Atoms atoms
    cdef Newton newton
    cdef Codes codes
    cdef const Byte[:, ::1] X
    cdef const Index[::1] starts, chunks
    cdef const int[::1] limits
    cdef object oracle
    cdef bint single, ormp, masked, has_oracle
    cdef double max_error, price
    cdef Index batch, first_block, first_row

    # By block of the batch.
    cdef int[:, ::1] support
    cdef int[::1] sizes, n_steps, n_absorbed
    cdef double[::1] floors, least_gains
    cdef vector[Index] active
    # By row of the batch.
    cdef double[:, ::1] weights, gradients, masks, c, norms, basis
    cdef double[:, ::1] trial_weights, trial_gradients
    cdef double[::1] trial_losses
    cdef vector[void*] sources, targets, spanning
    cdef double[::1] scores, overlaps

    def __init__(
        self, Atoms atoms, LossKernel loss, X, Codes codes, starts, chunks, *,
        bint ormp, double max_error, double price, limits, bint masked, bint positive,
        oracle,
    ):
        cdef Index capacity = codes.capacity
        self.atoms = atoms
        self.newton = Newton(atoms, loss, capacity, masked, positive)
        self.codes = codes
        self.X = X.view(np.uint8)
        self.single = X.dtype == np.float32
        self.starts, self.chunks, self.limits = starts, chunks, limits
        self.oracle, self.has_oracle = oracle, oracle is not None
        self.ormp, self.masked = ormp, masked
        self.max_error, self.price = max_error, price
        self.batch = batch = max(24, np.diff(starts).max())

        self.support = aligned(batch, capacity, np.intc)
        self.sizes, self.n_steps, self.n_absorbed = aligned(3, batch, np.intc)
        self.floors, self.least_gains, self.trial_losses = aligned(3, batch, np.float64)
        self.weights = aligned(batch, capacity, np.float64)
        self.trial_weights = aligned(batch, capacity, np.float64)
        self.gradients = aligned(batch, atoms.length, np.float64)
        self.trial_gradients = aligned(batch, atoms.length, np.float64)
        self.masks = aligned(batch, atoms.length, np.float64)
        self.c = aligned(batch, atoms.stride, np.float64)
        self.norms = aligned(batch * (ormp or masked), atoms.stride, np.float64)
        self.basis = aligned(batch * capacity * ormp, atoms.length, np.float64)
        self.active.resize(batch)
        self.sources.resize(batch)
        self.targets.resize(batch)
        self.spanning.resize(capacity)
        self.scores = doubles(atoms.width)
        self.overlaps = doubles(capacity)

    cdef inline Index begin(self, Index i) noexcept nogil:
        """Return the first row of the batch's i-th block, counted within the batch."""
        return self.starts[self.first_block + i] - self.first_row

    cdef void run(self, Index chunk) noexcept nogil:
        cdef Index n_blocks, stop = self.chunks[chunk + 1]
        self.first_block = self.chunks[chunk]
        while self.first_block < stop and not self.interrupted():
            self.first_row = self.starts[self.first_block]
            n_blocks = 1
            while self.first_block + n_blocks < stop and self.begin(n_blocks + 1) <= self.batch:
                n_blocks += 1
            self.code(n_blocks)
            self.first_block += n_blocks

    cdef void code(self, Index n_blocks) noexcept nogil:
        cdef Index i, a, r, n_rows, n_active = 0, n_before
        for i in range(n_blocks):
            self.start(i)
            if self.unfinished(i):
                self.active[n_active] = i
                n_active += 1
        while n_active and not self.interrupted():
            if self.norms.shape[0]:
                self.reset_norms(n_active)
            while self.ormp and self.absorb(n_active):
                pass
            n_rows = 0
            for a in range(n_active):
                for r in range(self.begin(self.active[a]), self.begin(self.active[a] + 1)):
                    self.sources[n_rows] = &self.gradients[r, 0]
                    self.targets[n_rows] = &self.c[r, 0]
                    n_rows += 1
            self.atoms.correlate(self.sources.data(), self.targets.data(), n_rows)
            n_before, n_active = n_active, 0
            for a in range(n_before):
                i = self.active[a]
                if self.advance(i) and self.unfinished(i):
                    self.active[n_active] = i
                    n_active += 1
        for i in range(n_blocks):
            for r in range(self.begin(i), self.begin(i + 1)):
                self.codes.write(
                    self.first_row + r, &self.support[i, 0], &self.weights[r, 0],
                    self.sizes[i], 1,
                )
                if self.codes.gradients.shape[1]:
                    memcpy(
                        &self.codes.gradients[self.first_row + r, 0], &self.gradients[r, 0],
                        self.atoms.n_features * sizeof(double),
                    )

    cdef void start(self, Index i) noexcept nogil:
        cdef Index r, length = self.atoms.length
        self.sizes[i] = self.n_steps[i] = 0
        self.n_absorbed[i] = -1
        self.floors[i] = 0
        self.least_gains[i] = INFINITY
        for r in range(self.begin(i), self.begin(i + 1)):
            self.newton.load(&self.X[self.first_row + r, 0], self.single)
            self.codes.losses[self.first_row + r] = self.newton.evaluate(NULL, NULL, 0, 1)
            memcpy(&self.gradients[r, 0], &self.newton.gradient[0], length * sizeof(double))
            memcpy(&self.masks[r, 0], &self.newton.mask[0], length * sizeof(double))
            self.floors[i] += self.atoms.passes.energy(&self.gradients[r, 0], length)
        self.floors[i] *= FLOAT32_NOISE if self.single else self.atoms.noise

    cdef bint unfinished(self, Index i) noexcept nogil:
        cdef Index r, limit = self.codes.capacity
        cdef double error = 0
        if self.limits is not None:
            limit = self.limits[self.first_block + i]
        for r in range(self.begin(i), self.begin(i + 1)):
            error += 2 * self.codes.losses[self.first_row + r]
        error /= self.begin(i + 1) - self.begin(i)
        # A sign rule can push atoms out again, so steps may outnumber them.
        return (
            self.sizes[i] < limit and error > self.max_error
            and self.n_steps[i] < 4 * self.codes.capacity
        )

    cdef void reset_norms(self, Index n_active) noexcept nogil:
        """Give the norms of an empty support to the blocks that are new or have shrunk."""
        cdef Index a, i, r, n_rows = 0
        for a in range(n_active):
            i = self.active[a]
            if self.n_absorbed[i] >= 0:
                continue
            self.n_absorbed[i] = 0
            for r in range(self.begin(i), self.begin(i + 1)):
                fill(&self.norms[r, 0], self.atoms.width, 1, False)
                self.sources[n_rows] = &self.masks[r, 0]
                self.targets[n_rows] = &self.norms[r, 0]
                n_rows += 1
        if self.masked:
            self.atoms.masked_norms(self.sources.data(), self.targets.data(), n_rows)

    cdef bint absorb(self, Index n_active) noexcept nogil:
        """Take one more atom of each support out of the norms. False if none is left."""
        cdef Index a, i, r, n_rows = 0, width = self.atoms.width
        for a in range(n_active):
            i = self.active[a]
            if self.n_absorbed[i] == self.sizes[i]:
                continue
            for r in range(self.begin(i), self.begin(i + 1)):
                self.sources[n_rows] = self.orthonormalise(
                    r, self.support[i, self.n_absorbed[i]], self.n_absorbed[i]
                )
                self.targets[n_rows] = &self.c[r, 0]
                n_rows += 1
        self.atoms.correlate(self.sources.data(), self.targets.data(), n_rows)
        for a in range(n_active):
            i = self.active[a]
            if self.n_absorbed[i] == self.sizes[i]:
                continue
            self.n_absorbed[i] += 1
            for r in range(self.begin(i), self.begin(i + 1)):
                self.atoms.passes.multiply(&self.c[r, 0], &self.c[r, 0], &self.c[r, 0], width)
                self.atoms.passes.credit(
                    &self.norms[r, 0], &self.c[r, 0], Threshold(0, NULL), -1, width
                )
        return n_rows > 0

    cdef double* orthonormalise(self, Index r, Index atom, Index position) noexcept nogil:
        cdef Index j, length = self.atoms.length, first = r * self.codes.capacity
        cdef double* out = &self.basis[first + position, 0]
        cdef double norm
        self.atoms.passes.multiply(out, &self.masks[r, 0], &self.atoms.precise[atom, 0], length)
        for j in range(position):
            self.spanning[j] = &self.basis[first + j, 0]
        self.atoms.passes.dots(self.spanning.data(), position, out, length, &self.overlaps[0])
        for j in range(position):
            self.overlaps[j] = -self.overlaps[j]
        norm = self.atoms.passes.combine(
            out, out, self.spanning.data(), &self.overlaps[0], position, length
        )
        norm = 1 / sqrt(norm) if norm > self.atoms.tolerance else 0
        for j in range(length):
            out[j] *= norm
        return out

    cdef bint advance(self, Index i) noexcept nogil:
        """Give a block its best atom. False if none is worth its price."""
        cdef Index j, r, atom, group, size = self.sizes[i], first = self.begin(i)
        cdef int* support = &self.support[i, 0]
        cdef double* scores = &self.scores[0]
        cdef double gain
        for r in range(first, self.begin(i + 1)):
            self.atoms.passes.squares(
                scores, &self.c[r, 0], &self.norms[r, 0] if self.norms.shape[0] else NULL,
                self.atoms.tolerance, self.newton.positive, r > first, self.atoms.width,
            )
        for j in range(size):
            scores[support[j]] = 0
            if self.atoms.grouped:
                group = self.atoms.groups[support[j]]
                if self.atoms.capped(group, support, size):
                    self.atoms.mark(scores, group, 0)
        while not self.team.crew.cancelled:
            atom = self.atoms.passes.argmax(scores, self.atoms.width)
            if not scores[atom] > self.floors[i]:
                break
            scores[atom] = 0
            support[size] = atom
            if self.has_oracle and not self.independent(i, size + 1):
                continue
            gain = self.attempt(i)
            if gain > 0:
                if gain < self.price:
                    break
                self.accept(i, gain)
                return True
        return False

    cdef bint independent(self, Index i, Index size) noexcept with gil:
        try:
            return self.oracle(
                self.first_row + self.begin(i), np.array(self.support[i, :size])
            )
        except BaseException as error:
            self.team.fail(error)
        return False

    cdef double attempt(self, Index i) noexcept nogil:
        """Refit a block with one more atom. Return the gain: zero if it goes unused."""
        cdef Index j, r, size = self.sizes[i]
        cdef double before, gain = 0, spread = 0, step = 0
        for r in range(self.begin(i), self.begin(i + 1)):
            memcpy(&self.trial_weights[r, 0], &self.weights[r, 0], size * sizeof(double))
            self.trial_weights[r, size] = 0
            self.newton.load(&self.X[self.first_row + r, 0], self.single)
            self.trial_losses[r] = self.newton.refit(
                &self.support[i, 0], &self.trial_weights[r, 0], size + 1, False
            )
            memcpy(
                &self.trial_gradients[r, 0], &self.newton.gradient[0],
                self.atoms.length * sizeof(double),
            )
            gain += self.codes.losses[self.first_row + r] - self.trial_losses[r]
            for j in range(size + 1):
                before = self.weights[r, j] if j < size else 0
                spread += (self.trial_weights[r, j] - before) ** 2
            step += self.trial_weights[r, size] ** 2
        # Under the squared error, the gain is v times the new atom's squared weight.
        if step == 0 or self.newton.loss.quadratic and not (
            is_independent(2 * gain / step, spread / step, self.atoms.tolerance)
        ):
            return 0
        return 2 * gain

    cdef void accept(self, Index i, double gain) noexcept nogil:
        cdef Index r, size = self.sizes[i] + 1, first = self.begin(i)
        for r in range(first, self.begin(i + 1)):
            memcpy(&self.weights[r, 0], &self.trial_weights[r, 0], size * sizeof(double))
            memcpy(
                &self.gradients[r, 0], &self.trial_gradients[r, 0],
                self.atoms.length * sizeof(double),
            )
            self.codes.losses[self.first_row + r] = self.trial_losses[r]
        self.sizes[i] = drop_zeros(
            &self.support[i, 0], &self.weights[first, 0], size, self.begin(i + 1) - first,
            self.codes.capacity,
        )
        self.n_steps[i] += 1
        if self.ormp and self.sizes[i] < size:
            self.n_absorbed[i] = -1
        self.least_gains[i] = min(self.least_gains[i], gain)
        if self.codes.gains.shape[0] and self.sizes[i]:
            if self.codes.gains[self.first_row + first, self.sizes[i] - 1] == 0:
                self.codes.gains[self.first_row + first, self.sizes[i] - 1] = (
                    self.least_gains[i]
                )


cdef class MovingStepwise(MovingCoder):
    """That pursuit, as OMP, for the learner's loop.

    The loss's curvature is at most `smoothness`. `oracle_for` takes the array that will hold
    the rows, and gives their oracle or None.
    """

    cdef LossKernel loss
    cdef object oracle_for
    cdef double smoothness
    cdef Index capacity, chunk_rows
    cdef bint masked, positive
    cdef Index[::1] starts, chunks
    cdef int[::1] limits

    def __init__(
        self, Atoms atoms, dtype, Team team, *, LossKernel loss, double smoothness,
        Index capacity, bint masked, bint positive, oracle_for,
    ):
        super().__init__(atoms, dtype, team)
        self.loss, self.smoothness, self.oracle_for = loss, smoothness, oracle_for
        self.capacity, self.chunk_rows = capacity, BATCH_ROWS
        self.masked, self.positive = masked, positive

    cdef int allocate(self) except -1:
        cdef bint beyond_squares = self.masked or not self.loss.quadratic
        self.codes = Codes(
            self.room, self.capacity, self.dtype, self.ones, with_gains=True,
            n_gradient_features=beyond_squares * self.atoms.n_features,
        )
        self.starts, self.chunks = np.zeros((2, self.room + 1), np.intp)
        self.starts[1] = self.largest_block  # By which the tasks size their batches.
        self.limits = np.zeros(self.room, np.intc)
        self.tasks = [
            StepwiseCoder(
                self.atoms, self.loss, self.rows, self.codes, self.starts, self.chunks,
                ormp=False, max_error=-INFINITY, price=0, limits=self.limits,
                masked=self.masked, positive=self.positive, oracle=self.oracle_for(self.rows),
            )
            for _ in range(self.team.size)
        ]
        return 0

    cdef void code(self, Question* question) noexcept nogil:
        cdef bint in_blocks = question.n_blocks > 0
        cdef Index i, n_chunks = 0, level = min(question.stops.capacity, self.capacity)
        cdef Index n_blocks = question.n_blocks if in_blocks else question.n_rows
        cdef const int* limits = question.stops.limits
        for i in range(n_blocks):
            self.starts[i + 1] = question.starts[i + 1] if in_blocks else i + 1
            self.limits[i] = limits[i] if limits else level
            if i + 1 == n_blocks or (
                self.starts[i + 1] - self.starts[self.chunks[n_chunks]] >= self.chunk_rows
            ):
                n_chunks += 1
                self.chunks[n_chunks] = i + 1
        if question.stops.with_gains:
            memset(&self.codes.gains[0, 0], 0, question.n_rows * self.capacity * sizeof(double))
        for i in range(self.team.crew.size):
            (<StepwiseCoder>self.team.tasks[i]).price = question.stops.price
        self.team.deal(n_chunks)
        question.smoothness = self.smoothness
