"""OMP and ORMP for the squared error, by Gram-Schmidt in correlation space."""

import numpy as np

from libc.math cimport INFINITY
from libc.string cimport memcpy, memset

from ..passes cimport GUESSES, SHORTLIST, fill, get, is_independent, put
from ..team cimport Task

from ..passes import aligned, byte_rows

cdef enum:
    # Steps between looks for Ctrl-C: one long code can take seconds.
    STEPS_A_LOOK = 32
    # Guessing the next picks pays from this many atoms, and this many rows of the basis.
    FORESEEN_WIDTH = 1024
    FORESEEN_SIZE = 16
    # A sign rule can push atoms out again, so a pursuit may drop this many for each.
    STEPS_AN_ATOM = 4

# The least squared norm outside the span at which float32 still tells similar atoms apart.
cdef double TRUSTED_PIVOT = 1e-3


cdef class Pursuit:
    """Codes one sample from its correlations with the atoms.

    Row j of ``basis`` holds every atom's inner product with the part of the j-th pick
    that is orthogonal to the earlier picks. Its entries at the picks are the factors
    L D L' of their Gram matrix. `gram` has the Gram rows of the first atoms, or of all.
    The pursuit pauses where it needs another, so that many can share one product.
    """

    def __init__(self, Atoms atoms, Index width, Index capacity, bint ormp, gram):
        self.atoms = atoms
        self.width = width
        self.stride = width + atoms.stride - atoms.width
        self.max_error = -INFINITY
        self.strongest, self.project = atoms.passes.strongest, atoms.passes.project
        self.gram = byte_rows(0, 1, atoms.dtype) if gram is None else gram
        self.basis = byte_rows(capacity + 1, self.stride, atoms.dtype)
        self.norm_row = self.basis[capacity]
        self.norms = &self.norm_row[0] if ormp else NULL
        self.coefs = byte_rows(1, capacity, atoms.dtype)[0]
        self.support = aligned(1, capacity, np.intc)[0]
        self.refused = aligned(1, width, np.uint8)[0]
        self.lower = aligned(capacity, capacity, np.float64)
        self.steps, self.reciprocals, self.gains, self.weights, self.bids = aligned(
            5, capacity, np.float64
        )
        self.first_foreseen = capacity
        if (
            width == atoms.width >= FORESEEN_WIDTH and self.gram.shape[0] == atoms.count
            and self.gram.shape[1] == self.basis.shape[1] and capacity > FORESEEN_SIZE + GUESSES
        ):
            self.first_foreseen = FORESEEN_SIZE
            self.foreseen = byte_rows(GUESSES, self.stride, atoms.dtype)
            self.scratch = byte_rows(
                1, (capacity + GUESSES) * (SHORTLIST + GUESSES), atoms.dtype
            )[0]
            self.foresight.gram, self.foresight.basis = &self.gram[0, 0], &self.basis[0, 0]
            self.foresight.rows, self.foresight.scratch = &self.foreseen[0, 0], &self.scratch[0]
            self.foresight.norms, self.foresight.tolerance = self.norms, atoms.tolerance
            self.foresight.reciprocals = &self.reciprocals[0]
            self.foresight.stride, self.foresight.width = self.stride, width

    cdef Index run(self, void* c, double energy, Index limit) noexcept nogil:
        """Pick up to `limit` atoms whose Gram rows are stored. Return how many."""
        self.begin(c, energy, limit)
        self.advance()
        return self.size

    cdef void begin(self, void* c, double energy, Index limit) noexcept nogil:
        """Turn to a sample, whose correlations `c` will be used up."""
        self.c, self.remainder, self.limit = c, energy, limit
        self.floor, self.volume = self.atoms.noise * energy, 1
        self.size = self.n_absorbed = self.foresight.size = 0
        self.abandoned = self.doubtful = False
        memset(&self.refused[0], False, self.width)
        if self.norms != NULL:
            fill(self.norms, self.width, 1, self.atoms.single)
        self.pick = self.strongest(c, NULL, self.atoms.tolerance, self.width)

    cdef Index advance(self) noexcept nogil:
        """Go on to the end and return -1, or to an atom whose row `supply` must be given."""
        cdef Index atom
        while self.choose():
            atom = self.support[self.size - 1]
            if self.size % STEPS_A_LOOK == 0 and self.task != NULL:
                self.abandoned = (<Task>self.task).interrupted()
                if self.abandoned:
                    break
            if atom >= self.gram.shape[0]:
                return atom
            if self.n_absorbed < self.first_foreseen:
                self.absorb(&self.gram[atom, 0], 0)
            else:
                self.absorb_foreseen(atom)
        self.remainder = max(self.remainder, 0.0)
        return -1

    cdef void supply(self, const void* gram) noexcept nogil:
        """Take the Gram row that `advance` paused for."""
        self.absorb(gram, 0)

    cdef bint choose(self) noexcept nogil:
        """Add an atom, and tell whether to absorb it and go on."""
        return (
            self.size < self.limit and self.remainder > self.max_error and self.take_strongest()
            and self.size < self.limit and self.remainder > self.max_error
        )

    cdef void finish(self) noexcept nogil:
        """Set ``weights``, and ``bids``: the highest price at which each atom is taken."""
        cdef double least = INFINITY
        cdef Index j
        self.solve()
        self.n_bids = self.size
        for j in range(self.size):
            self.bids[j] = least = min(least, self.gains[j])

    cdef inline bint take_strongest(self) noexcept nogil:
        """Add the best atom that is independent of the others, if it is worth its price."""
        cdef double correlation, pivot
        while True:
            correlation = get(self.c, self.pick, self.atoms.single)
            if not correlation * correlation > self.floor or (
                self.foresight.positive and correlation < 0
            ):
                return False
            # A refused atom's entry of c is no longer its correlation.
            pivot = 0.0 if self.refused[self.pick] else self.outside(self.pick)
            if pivot < self.least_trusted:
                self.doubtful = True
                return False
            if pivot > 0:
                break
            self.refused[self.pick] = True
            put(self.c, self.pick, 0, self.atoms.single)
            self.pick = self.strongest(self.c, self.norms, self.atoms.tolerance, self.width)
        if correlation * (1 / pivot) * correlation < self.price:
            return False
        self.push(self.pick, pivot)
        return True

    cdef inline double outside(self, Index atom) noexcept nogil:
        """Factor an atom in. Give its squared norm outside the span, or 0 if too little."""
        cdef Index i, size = self.size, stride = self.stride
        cdef bint single = self.atoms.single, repeated = False
        cdef double entry, pivot = 1, tolerance = self.atoms.tolerance
        cdef double* lower = &self.lower[size, 0]
        cdef void* basis = &self.basis[0, 0]
        cdef void* coefs = &self.coefs[0]
        for i in range(size):
            entry = get(basis, i * stride + atom, single)
            lower[i] = entry * self.reciprocals[i]
            pivot -= entry * lower[i]
            put(coefs, i, lower[i], single)
            repeated |= self.support[i] == atom
        # The product of the pivots bounds the spread, and most often spares its sum.
        if not repeated and (
            self.volume * pivot > tolerance
            or is_independent(pivot, self.spread(size), tolerance)
        ):
            return pivot
        return 0

    cdef inline void push(self, Index atom, double pivot) noexcept nogil:
        """Add the atom that was factored in last."""
        cdef Index size = self.size
        cdef double correlation = get(self.c, atom, self.atoms.single), reciprocal = 1 / pivot
        cdef double step = correlation * reciprocal
        self.volume *= pivot
        self.support[size] = atom
        self.reciprocals[size] = reciprocal
        self.steps[size] = step
        self.gains[size] = step * correlation
        self.remainder -= step * correlation
        self.size += 1

    cdef inline void absorb(self, const void* gram, Index first) noexcept nogil:
        """Take the newest atom out of the correlations, and find the next pick.

        `gram` is its Gram row, less its parts along the `first` rows of the basis.
        """
        cdef Index last = self.n_absorbed
        self.pick = self.project(
            self.c, self.norms, gram, &self.basis[first, 0], self.stride,
            &self.coefs[0] + first * (4 if self.atoms.single else 8), last - first,
            self.steps[last], self.reciprocals[last], self.atoms.tolerance, self.width,
        )
        self.n_absorbed += 1

    cdef void absorb_foreseen(self, Index atom) noexcept nogil:
        """Do that from a row that is ready, or first make ready those of the next picks."""
        cdef Index g
        for g in range(GUESSES if self.foresight.size else 0):
            if self.foresight.guesses[g] == atom:
                self.n_spare -= 1
                self.absorb(&self.foreseen[g, 0], self.foresight.size)
                return
        # A lone step is cheaper near the end, and after one surprise the other guesses stand.
        if self.limit - self.size < GUESSES // 2 or (
            self.foresight.size and self.n_spare >= GUESSES // 2
        ):
            self.n_spare -= 1
            self.absorb(&self.gram[atom, 0], 0)
            return
        self.foresight.c, self.foresight.size = self.c, self.n_absorbed
        self.foresight.guesses[0], self.n_spare = atom, GUESSES - 1
        self.atoms.passes.foresee(&self.foresight)
        self.absorb(&self.foreseen[0, 0], self.foresight.size)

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

    cdef inline void solve(self) noexcept nogil:
        """Turn the steps into least-squares weights, by back-substitution."""
        cdef Index i, j
        cdef double weight
        for j in range(self.size - 1, -1, -1):
            weight = self.steps[j]
            for i in range(self.size - 1, j, -1):
                weight -= self.lower[i, j] * self.weights[i]
            self.weights[j] = weight


cdef class PositivePursuit(Pursuit):
    """The same for non-negative weights: the plain pursuit, until a weight turns negative.

    A *move* adds an atom and finds the best non-negative weights, as Lawson and Hanson do.
    The ``feasible`` weights go toward those of least squares until one is zero. Its atom is
    dropped, and the atoms that came after it wait in ``queue`` to be added again.

    Among similar atoms, such moves are how a code gets from rough picks to the right ones,
    and float32 would refuse them. So there it gives the sample up as ``doubtful``.
    """

    def __init__(self, Atoms atoms, Index width, Index capacity, bint ormp, gram):
        Pursuit.__init__(self, atoms, width, capacity, ormp, gram)
        self.strongest = atoms.passes.strongest_positive
        self.project = atoms.passes.project_positive
        self.foresight.positive = True
        self.least_trusted = TRUSTED_PIVOT if atoms.single else 0
        self.start = byte_rows(1, width, atoms.dtype)[0]
        self.queue, self.dropped, self.earlier = aligned(3, capacity, np.intc)
        self.feasible, self.earlier_weights = aligned(2, capacity, np.float64)

    cdef void begin(self, void* c, double energy, Index limit) noexcept nogil:
        memcpy(&self.start[0], c, self.start.shape[0])
        self.energy, self.least_gain, self.moving = energy, INFINITY, False
        self.next = self.n_queued = self.n_dropped = self.n_moves = self.n_bids = 0
        Pursuit.begin(self, c, energy, limit)

    cdef bint choose(self) noexcept nogil:
        cdef Index atom
        cdef double pivot
        while True:
            if not self.moving:
                if not (
                    self.size < self.limit and self.remainder > self.max_error
                    and self.n_moves < STEPS_AN_ATOM * self.support.shape[0]
                ):
                    return False
                if self.n_absorbed < self.size:
                    return True
                self.before = self.remainder
                if not self.take_strongest():
                    return False
                self.feasible[self.size - 1] = 0
                self.moving, self.solved, self.shrunk = True, False, False
            elif self.next < self.n_queued:
                if self.n_absorbed < self.size:
                    return True
                atom = self.queue[self.next]
                pivot = self.outside(atom)
                if pivot > 0:
                    self.feasible[self.size] = self.feasible[self.next]
                    self.push(atom, pivot)
                self.next += 1
            elif not self.solved:
                self.solved = not self.step_back()
            elif self.n_dropped:
                if self.n_absorbed < self.size:
                    return True
                self.solved = not self.take_back()
            elif not self.end_move():
                return False

    cdef void finish(self) noexcept nogil:
        memcpy(&self.weights[0], &self.feasible[0], self.size * sizeof(double))

    cdef bint step_back(self) noexcept nogil:
        """Move toward the weights of least squares. Tell whether an atom had to go."""
        cdef Index j, blocked = -1, size = self.size
        cdef double share, least = INFINITY
        cdef double* x = &self.feasible[0]
        cdef double* weights = &self.weights[0]
        self.solve()
        for j in range(size):
            if not weights[j] > 0:
                share = x[j] / (x[j] - weights[j]) if x[j] > 0 else 0
                if share < least:
                    least, blocked = share, j
        if blocked < 0:
            for j in range(size):
                x[j] = weights[j]
            return False
        if not self.shrunk:
            self.shrunk, self.n_earlier, self.n_returns = True, size - 1, 0
            memcpy(&self.earlier[0], &self.support[0], size * sizeof(int))
            memcpy(&self.earlier_weights[0], x, size * sizeof(double))
        for j in range(size):
            x[j] += least * (weights[j] - x[j])
            self.queue[j] = self.support[j]
        self.dropped[self.n_dropped] = self.support[blocked]
        self.n_dropped += 1
        self.next, self.n_queued = blocked + 1, size
        self.size = self.n_absorbed = blocked
        self.remainder, self.volume, self.foresight.size = self.energy, 1, 0
        for j in range(blocked):
            self.remainder -= self.gains[j]
            self.volume /= self.reciprocals[j]
        memset(&self.refused[0], False, self.width)
        self.atoms.passes.rewind(
            self.c, self.norms, &self.start[0], &self.basis[0, 0], self.stride, &self.steps[0],
            &self.reciprocals[0], blocked, self.width,
        )
        if self.next == size:
            self.pick = self.strongest(self.c, self.norms, self.atoms.tolerance, self.width)
        return True

    cdef bint take_back(self) noexcept nogil:
        """Add again the dropped atom that would gain most steeply, or else forget them all."""
        cdef Index j, atom, best = -1
        cdef double correlation, pivot, steepest = 0
        for j in range(self.n_dropped):
            correlation = get(self.c, self.dropped[j], self.atoms.single)
            if correlation > steepest:
                steepest, best = correlation, j
        # Only rounding can make atoms come and go for longer than that.
        if not steepest * steepest > self.floor or self.n_returns > self.n_earlier:
            self.n_dropped = 0
            return False
        atom = self.dropped[best]
        self.n_dropped -= 1
        self.n_returns += 1
        self.dropped[best] = self.dropped[self.n_dropped]
        pivot = self.outside(atom)
        if pivot > 0:
            self.feasible[self.size] = 0
            self.push(atom, pivot)
        return True

    cdef bint end_move(self) noexcept nogil:
        """Keep the move, unless its drops have left it short of the price."""
        cdef double gain = self.before - self.remainder
        self.moving = False
        self.n_moves += self.shrunk
        if not self.shrunk:
            gain = self.gains[self.size - 1]
        elif not gain > 0 or gain < self.price:
            self.size, self.remainder = self.n_earlier, self.before
            memcpy(&self.support[0], &self.earlier[0], self.size * sizeof(int))
            memcpy(&self.feasible[0], &self.earlier_weights[0], self.size * sizeof(double))
            return False
        self.least_gain = min(self.least_gain, gain)
        if self.size > self.n_bids:
            self.bids[self.n_bids] = self.least_gain
            self.n_bids += 1
        return True
