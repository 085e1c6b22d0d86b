"""The lasso for chunks of rows. The solver itself is in ``vector/lasso.hpp``."""

import numpy as np

from cython cimport floating
from libc.math cimport INFINITY, fabs, frexp, ldexp, sqrt
from libcpp cimport bool
from libcpp.vector cimport vector

from ..atoms cimport Atoms
from ..passes cimport (
    PITCH_STEP, PRODUCT_ROWS, Byte, Index, LassoProblem, get, padded, passes_for, start_of,
)
from ..team cimport Task, Team
from .codes cimport Codes
from .moving cimport MovingCoder, Question

from ..passes import aligned, byte_rows

cdef enum:
    # Rows correlated at a time: few enough to stay in the first-level cache, unless the
    # atoms have so many entries that reading them costs more.
    CACHED_ROWS = 12
    CACHED_ENTRIES = 65536

# A row whose energy is within this factor of 1 is safe in float32 as it is.
cdef double SAFE_ENERGY = 1e18
# What divides penalties that are all zero. Its reciprocal is finite.
cdef double SMALLEST_LEVEL = 1e-300


cdef bool task_interrupted(void* task) noexcept nogil:
    return (<Task>task).interrupted()


cdef inline void copy_row(
    const floating* row, double* precise, float* rounded, Index n
) noexcept nogil:
    cdef Index f
    for f in range(n):
        precise[f] = row[f]
        rounded[f] = <float>row[f]


def all_overlaps(Atoms atoms, double[:, ::1] out):
    """Write the Gram matrix in float64, with the bits that the solver itself would find."""
    with nogil:
        write_overlaps(atoms, &out[0, 0])


cdef void write_overlaps(Atoms atoms, double* out) noexcept nogil:
    cdef Index i, j, k = atoms.count, length = atoms.length
    cdef double* rows = &atoms.precise[0, 0]
    for i in range(k):
        atoms.double_passes.scan(rows, i + 1, rows + i * length, length, out + i * k)
        for j in range(i):
            out[j * k + i] = out[i * k + j]


cdef class LassoCoder(Task):
    """Codes rows of either float type on float32 `Atoms`.

    Their Gram matrix and `all_overlaps` save time, and either may be None.
    Row t pays ``levels[t] * penalties[j]`` for a unit of atom j. `penalties` are padded
    with infinity, and the finite ones are at most 1. Any `ridges` weigh half the squares of
    the weights. A loss includes both. ``finite`` turns False at a row with infinity, or with
    NaN unless `masked`, and ``cramped`` turns True at one that needs more than the capacity.
    """

    cdef Atoms atoms
    cdef Codes codes
    cdef LassoProblem problem
    cdef const Byte[:, ::1] X
    cdef const double[:] levels
    cdef const double[:, ::1] init, alphas
    cdef double* own_penalties
    cdef bint single, masked
    cdef Index chunk_size, batch, n_rows
    cdef double[:, ::1] precise, masks
    cdef float[:, ::1] rounded, correlations
    cdef vector[void*] rows, out, atom_rows, gram_rows
    cdef const double* shared_penalties
    cdef list held
    cdef readonly bint finite, cramped
    cdef readonly Index n_unfinished

    def __init__(
        self, Atoms atoms, gram, const double[:, ::1] overlaps, const double[::1] penalties,
        const double[::1] ridges, Codes codes, Index chunk_size, *, bint positive, bint masked,
    ):
        cdef LassoProblem* p = &self.problem
        cdef Index i, n_own, capacity = codes.capacity
        cdef const Byte[:, ::1] gram_bytes = gram
        self.atoms, self.codes, self.held = atoms, codes, [gram, overlaps, penalties, ridges]
        self.single, self.masked, self.chunk_size = codes.single, masked, chunk_size
        self.finite = True
        self.batch = PRODUCT_ROWS
        if atoms.width * atoms.n_features <= CACHED_ENTRIES:
            self.batch = CACHED_ROWS
        self.precise = aligned(self.batch, atoms.length, np.float64)
        if masked:
            self.masks = aligned(self.batch, atoms.length, np.float64)
        self.rounded = aligned(self.batch, atoms.length, np.float32)
        self.correlations = aligned(self.batch, atoms.stride, np.float32)
        for i in range(self.batch):
            self.rows.push_back(&self.rounded[i, 0])
            self.out.push_back(&self.correlations[i, 0])
        self.atom_rows.resize(capacity + PITCH_STEP)
        self.gram_rows.resize(capacity + PITCH_STEP)

        p.atoms, p.packed = &atoms.precise[0, 0], <const float*>&atoms.packed[0, 0]
        if gram is not None:
            p.gram = <const float*>&gram_bytes[0, 0]
        if overlaps is not None:
            p.overlaps = &overlaps[0, 0]
        if ridges is not None:
            p.ridges = &ridges[0]
        self.shared_penalties, p.positive = &penalties[0], positive
        p.n_atoms, p.n_features, p.capacity = atoms.count, atoms.n_features, capacity
        p.length, p.width, p.stride = atoms.length, atoms.width, atoms.stride
        p.pitch = padded(capacity, PITCH_STEP) + PITCH_STEP
        # Any weights survive their rounding beyond this pivot, and it errs by this share.
        p.tolerance = 1e-9 if self.single else 1e-14
        p.noise = 3e-8 if self.single else 1e-16
        p.task, p.interrupted = <void*>self, task_interrupted

        # Few allocations, since a stream makes new coders for each batch.
        p.factor = <double*>self.scratch((capacity + 7) * p.pitch + 2 * p.length + p.width, 8)
        p.small = p.factor + capacity * p.pitch
        p.weights = p.small + 6 * p.pitch
        p.residual = p.weights + p.pitch
        p.masked = p.residual + p.length
        p.penalties = self.own_penalties = p.masked + p.length
        n_own = capacity * p.stride * (gram is None)
        p.own_gram = <float*>self.scratch(n_own + 2 * p.width + p.length + p.pitch, 4)
        p.scores = p.own_gram + n_own
        p.bars = p.scores + p.width
        p.rounded = p.bars + p.width
        p.coefs = p.rounded + p.length
        p.support = <int*>self.scratch(p.pitch + p.width, sizeof(int))
        p.refused = p.support + p.pitch
        p.atom_rows = <const void**>self.atom_rows.data()
        p.gram_rows = <const void**>self.gram_rows.data()

    cdef void* scratch(self, Index count, Index itemsize) except NULL:
        cdef Byte[:, ::1] memory = aligned(1, count * itemsize, np.uint8)
        self.held.append(memory)
        return &memory[0, 0]

    def take(self, X, Codes codes, levels, init, alphas):
        """Set the rows to code next, and where their codes go.

        Any `alphas` give each row its own factor on each penalty.
        """
        self.follow(len(X))
        self.alphas, self.n_unfinished = alphas, 0
        self.X, self.codes, self.levels, self.init = X.view(np.uint8), codes, levels, init
        self.problem.wants_residual = codes.gradients.shape[1] > 0

    cdef void follow(self, Index n_rows) noexcept nogil:
        """Read the atoms' number and their penalties again, for so many of the rows."""
        cdef Index i
        self.problem.n_atoms, self.problem.width = self.atoms.count, self.atoms.width
        self.n_rows = n_rows
        for i in range(self.problem.width):
            self.own_penalties[i] = self.shared_penalties[i]
            self.problem.bars[i] = <float>self.shared_penalties[i]

    cdef void run(self, Index chunk) noexcept nogil:
        cdef Index i, n_rows, first = chunk * self.chunk_size
        cdef Index stop = min(first + self.chunk_size, self.n_rows)
        cdef double energies[PRODUCT_ROWS]
        cdef double scales[PRODUCT_ROWS]
        while first < stop and self.finite and not (self.cramped or self.interrupted()):
            n_rows = min(self.batch, stop - first)
            for i in range(n_rows):
                scales[i] = self.read(first + i, i, &energies[i])
            if not self.finite:
                return
            self.atoms.correlate(self.rows.data(), self.out.data(), n_rows)
            for i in range(n_rows):
                self.code(first + i, i, energies[i], scales[i])
            first += n_rows

    cdef double read(self, Index row, Index i, double* energy) noexcept nogil:
        """Copy a row in both float types. Return the scale that it was divided by."""
        cdef Index f, n = self.atoms.n_features
        cdef int exponent = 0
        cdef double largest = 0
        cdef double* x = &self.precise[i, 0]
        cdef float* rounded = &self.rounded[i, 0]
        if self.single:
            copy_row(<const float*>&self.X[row, 0], x, rounded, n)
        else:
            copy_row(<const double*>&self.X[row, 0], x, rounded, n)
        for f in range(n if self.masked else 0):
            self.masks[i, f] = x[f] == x[f]
            if x[f] != x[f]:
                x[f] = rounded[f] = 0
        energy[0] = self.atoms.double_passes.energy(x, n)
        if 1 / SAFE_ENERGY < energy[0] < SAFE_ENERGY:
            return 1
        for f in range(n):
            self.finite &= fabs(x[f]) < INFINITY
            largest = max(largest, fabs(x[f]))
        if largest == 0 or not self.finite:
            return 1
        frexp(largest, &exponent)
        for f in range(n):
            x[f] = ldexp(x[f], 1 - exponent)
            rounded[f] = <float>x[f]
        energy[0] = self.atoms.double_passes.energy(x, n)
        return ldexp(1, exponent - 1)

    cdef double weigh(self, Index row) noexcept nogil:
        """Set a row's own penalties, and return what they were divided by."""
        cdef Index j, k = self.problem.n_atoms
        cdef const double* alphas = &self.alphas[row, 0]
        cdef const double* shared = self.shared_penalties
        cdef double* own = self.own_penalties
        cdef float* bars = self.problem.bars
        cdef double most[4]
        cdef double level, share
        most[0] = most[1] = most[2] = most[3] = SMALLEST_LEVEL
        for j in range(k):
            share = alphas[j] * shared[j]
            # Zero times infinity bars the atom, too.
            own[j] = share if share < INFINITY else INFINITY
        for j in range(k):
            most[j & 3] = max(most[j & 3], own[j] if own[j] < INFINITY else 0)
        level = max(most[0], most[1], most[2], most[3])
        share = 1 / level
        for j in range(k):
            own[j] *= share
            bars[j] = <float>own[j]
        return level

    cdef void code(self, Index row, Index i, double energy, double scale) noexcept nogil:
        cdef LassoProblem* p = &self.problem
        cdef Index f
        p.x, p.correlations = &self.precise[i, 0], &self.correlations[i, 0]
        p.mask = &self.masks[i, 0] if self.masked else NULL
        p.init = NULL
        if self.init is not None:
            p.init = &self.init[row, 0]
        p.level = self.levels[row] * (1 if self.alphas is None else self.weigh(row))
        # Finite, so that an atom without a penalty keeps none.
        p.energy, p.level = energy, min(p.level / scale, 1e300)
        self.n_unfinished += not self.atoms.passes.lasso(p)
        self.cramped |= p.cramped
        self.codes.write(row, p.support, p.weights, p.size, scale)
        self.codes.losses[row] = p.objective * scale * scale
        for f in range(self.codes.gradients.shape[1]):
            self.codes.gradients[row, f] = p.residual[f] * scale


cdef class MovingLasso(MovingCoder):
    """The lasso of the learner's loop. Its losses are those under `alpha`.

    But a row pays at least `first_penalty` of its norm, times the fourth power of the heat:
    such codes cost less, and pull harder on the atoms.
    """

    cdef double alpha, first_penalty, ridge
    cdef Index capacity, chunk_size
    cdef bint positive, masked
    cdef object gram
    cdef void* gram_start
    cdef double[:, ::1] overlaps
    cdef double[::1] penalties, levels

    def __init__(
        self, Atoms atoms, dtype, Team team, *, double alpha, double first_penalty,
        double ridge, Index capacity, Index chunk_size, bint with_gram, bint with_overlaps,
        bint positive, bint masked,
    ):
        super().__init__(atoms, dtype, team)
        self.alpha, self.first_penalty, self.ridge = alpha, first_penalty, ridge
        self.capacity, self.chunk_size = capacity, chunk_size
        self.positive, self.masked = positive, masked
        self.penalties = np.ones(atoms.width)
        self.overlaps = np.empty((atoms.count, atoms.count)) if with_overlaps else None
        if with_gram:
            self.gram = byte_rows(atoms.count, atoms.stride, np.float32)
            self.gram_start = start_of(self.gram)

    cdef int allocate(self) except -1:
        ridges = self.ridge * self.ones if self.ridge else None
        self.levels = np.empty(self.room)
        self.codes = Codes(
            self.room, self.capacity, self.dtype, self.ones,
            n_gradient_features=self.masked * self.atoms.n_features,
        )
        self.tasks = self.tasks or [
            LassoCoder(
                self.atoms, self.gram, self.overlaps, self.penalties, ridges, self.codes,
                self.chunk_size, positive=self.positive, masked=self.masked,
            )
            for _ in range(self.team.size)
        ]
        for task in self.tasks:
            task.take(self.rows, self.codes, self.levels, None, None)
        return 0

    cdef void code(self, Question* question) noexcept nogil:
        cdef Index j, row, n_rows = question.n_rows, k = self.atoms.count
        cdef double share = self.first_penalty * question.heat**4
        for j in range(self.penalties.shape[0]):
            self.penalties[j] = 1 if j < k else INFINITY
        if self.gram_start:
            self.atoms.fill_gram(self.gram_start, k, self.team)
        if self.overlaps is not None:
            write_overlaps(self.atoms, &self.overlaps[0, 0])
        for row in range(n_rows):
            self.levels[row] = max(self.alpha, share * self.norm(row)) if share else self.alpha
        for j in range(self.team.crew.size):
            (<LassoCoder>self.team.tasks[j]).follow(n_rows)
        self.team.deal((n_rows + self.chunk_size - 1) // self.chunk_size)
        for row in range(0 if self.team.crew.cancelled else n_rows):
            self.settle(row)
        question.penalties, question.smoothness = &self.levels[0], 1

    cdef double norm(self, Index row) noexcept nogil:
        """Give that of a row's known entries."""
        cdef Index f
        cdef double entry, total = 0
        cdef const void* x = &self.X[row, 0]
        if not self.masked:
            return sqrt(passes_for(self.codes.single).energy(x, self.atoms.n_features))
        for f in range(self.atoms.n_features):
            entry = get(x, f, self.codes.single)
            total += entry * entry if entry == entry else 0
        return sqrt(total)

    cdef void settle(self, Index row) noexcept nogil:
        """Take the raised penalty out of a row's loss, and put the ridge into its level."""
        cdef Index i
        cdef double size, total = 0, squares = 0
        for i in range(self.codes.counts[row]):
            size = fabs(get(&self.codes.values[row, 0], i, self.codes.single))
            total += size
            squares += size * size
        if total:
            self.codes.losses[row] -= (self.levels[row] - self.alpha) * total
            # A ridge takes more off a larger weight. The step is told the row's mean.
            self.levels[row] += self.ridge * squares / total
