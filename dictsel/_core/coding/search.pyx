"""Looks for one row's best support: by adding atoms, by dropping them, and by swaps."""

import numpy as np

from libc.math cimport INFINITY
from libc.string cimport memcpy

from ..passes cimport MoveProblem, swap_scratch_size

from ..passes import aligned, doubles

cdef enum:
    # Among similar atoms, a pursuit's first picks are averages of the right ones, which no
    # single swap undoes. Once it has this many more atoms, those have become cheap.
    OVERSHOOT = 12
    # A sign rule can push atoms out again, so a pursuit may take this many steps for each.
    STEPS_AN_ATOM = 4
    SWAPS_AN_ATOM = 4  # Swaps end far sooner than this, but for rounding.
    # Gains are bounds under a sign rule. This many are tried before the search ends.
    MAX_TRIES = 8

# A change must gain this share of the error, and this share of the energy, which is rounding.
cdef double LEAST_GAIN = 1e-9, ROUNDING = 1e-14


def gram_rows_needed(Index n_atoms, Index capacity):
    """Give the most Gram rows that a search asks its view for."""
    n_swaps = (SWAPS_AN_ATOM + 1) * capacity
    return min(n_atoms, (STEPS_AN_ATOM + 1) * (2 * capacity + OVERSHOOT) + n_swaps)


cdef class Search:
    """Keeps in ``fit`` the best support so far, of at most `capacity` atoms."""

    def __init__(self, RowView view, Index capacity, bint positive):
        cdef Atoms atoms = view.atoms
        self.view, self.atoms, self.capacity, self.positive = view, atoms, capacity, positive
        self.most = max(capacity, min(capacity + OVERSHOOT, atoms.count, atoms.n_features))
        self.fit = SmallFit(view, self.most + 1, positive)
        self.trial = SmallFit(view, self.most + 1, positive)
        self.listed, self.saved = aligned(2, self.most + 1, np.intc)
        self.start, self.zeros = aligned(2, self.most + 1, np.float64)
        self.c, self.outside, self.scores, self.best = aligned(4, atoms.stride, np.float64)
        self.basis = aligned(self.most + 1, atoms.stride, np.float64)
        self.gains = aligned(capacity + 1, atoms.stride, np.float64)
        self.scratch = doubles(swap_scratch_size(self.fit.pitch, 0))
        self.gram.resize(capacity)

    cdef Index grow(self, Index limit, double enough, Index pick) noexcept nogil:
        """Carry on ORMP from its next `pick`, to `limit` atoms or until `enough` is left.

        Returns the pick after that, or -1 if there is none.
        """
        cdef Index j, size, n_steps = 0
        cdef double floor = self.atoms.noise * self.view.energy, left
        while pick >= 0 and self.fit.size < limit and self.fit.left > enough:
            size, left = self.fit.size, self.fit.left
            if not self.c[pick] * self.c[pick] > floor * self.outside[pick]:
                return -1
            for j in range(size):
                self.listed[j], self.start[j] = self.fit.support[j], self.fit.weights[j]
            if left <= ROUNDING * self.view.energy or n_steps == STEPS_AN_ATOM * limit:
                return -1
            if not self.fit.push(pick):
                self.outside[pick] = INFINITY  # It scores zero until a restart.
                pick = self.strongest()
            elif self.fit.is_feasible():
                pick = self.project(size)
            else:
                self.listed[size], self.start[size] = pick, 0
                self.fit.fit(&self.listed[0], &self.start[0], size + 1)
                n_steps += 1
                pick = self.restart() if self.fit.left < left else -1
        return pick

    cdef Index restart(self) noexcept nogil:
        """Bring ``c`` and ``outside`` in line with the fit, and return ORMP's next pick."""
        cdef Index j, pick = -1, size = self.fit.size
        cdef Index n_bytes = self.atoms.pursued * sizeof(double)
        memcpy(&self.c[0], self.view.correlations, n_bytes)
        memcpy(&self.outside[0], self.view.norms, n_bytes)
        if size == 0:
            return self.strongest()
        memcpy(&self.listed[0], &self.fit.support[0], size * sizeof(int))
        self.fit.clear()
        for j in range(size):
            self.fit.push(self.listed[j])
            pick = self.project(j)
        return pick

    cdef Index project(self, Index step) noexcept nogil:
        """Take the atom just pushed out of ``c`` and ``outside``. Return the next pick."""
        cdef const double* row = self.view.gram_row(self.fit.support[step])
        cdef Index pick
        if row == NULL:
            return -1
        pick = self.atoms.passes.project(
            &self.c[0], &self.outside[0], row, &self.basis[0, 0], self.atoms.stride,
            &self.fit.lower[0], step, self.fit.steps[step], self.fit.reciprocals[step],
            self.atoms.tolerance, self.atoms.pursued,
        )
        if self.atoms.grouped or (self.positive and self.c[pick] < 0) or (
            not self.outside[pick] > self.atoms.tolerance
        ):
            return self.strongest()
        return pick

    cdef Index strongest(self) noexcept nogil:
        """Return the allowed atom with the largest c^2 / v, or -1."""
        cdef Index j, group, pick, size = self.fit.size
        cdef int* support = &self.fit.support[0]
        self.atoms.passes.squares(
            &self.scores[0], &self.c[0], &self.outside[0], self.atoms.tolerance, self.positive,
            False, self.atoms.pursued,
        )
        for j in range(size if self.atoms.grouped else 0):
            group = self.atoms.groups[support[j]]
            if self.atoms.capped(group, support, size):
                self.atoms.mark(&self.scores[0], group, 0)
        pick = self.atoms.passes.argmax(&self.scores[0], self.atoms.pursued)
        return pick if self.scores[pick] > 0 else -1

    cdef void adopt(self, const int* support, Index size) noexcept nogil:
        """Fit on these atoms, whatever came before."""
        self.fit.fit(support, &self.zeros[0], size)

    cdef bint improves(
        self, const int* support, const double* start, Index size
    ) noexcept nogil:
        """Fit on these atoms if that leaves less, and tell whether it does."""
        self.trial.fit(support, start, size)
        if not self.fit.left - self.trial.left > (
            LEAST_GAIN * self.fit.left + ROUNDING * self.view.energy
        ):
            return False
        self.fit.copy(self.trial)
        return True

    cdef void overshoot(self, Index pick) noexcept nogil:
        """Grow far past the capacity and drop back to it, if that leaves less."""
        cdef Index size
        self.trial.copy(self.fit)
        self.grow(self.most, -INFINITY, pick)
        size = self.fit.prune(self.capacity, &self.listed[0])
        self.fit.copy(self.trial)
        self.improves(&self.listed[0], &self.zeros[0], size)

    cdef bint price_moves(self) noexcept nogil:
        """Fill ``gains`` and ``best`` for the fit's support, if the view has its rows."""
        cdef Index j
        cdef double trace = 0
        cdef MoveProblem problem
        self.fit.invert()
        for j in range(self.fit.size):
            self.gram[j] = <void*>self.view.gram_row(self.fit.support[j])
            trace += self.fit.inverse[j, j]
            if self.gram[j] == NULL:
                return False
        problem.correlations, problem.norms = self.view.correlations, self.view.norms
        problem.gram, problem.size = self.gram.data(), self.fit.size
        problem.inverse, problem.pitch = &self.fit.inverse[0, 0], self.fit.pitch
        problem.weights = &self.fit.weights[0]
        problem.room, problem.positive = self.fit.size < self.capacity, self.positive
        # The rounding of v grows with the entries of H.
        problem.tolerance = max(self.atoms.tolerance, ROUNDING * trace)
        problem.scratch, problem.best = &self.scratch[0], &self.best[0]
        problem.gains, problem.stride = &self.gains[0, 0], self.atoms.stride
        self.view.passes.moves(&problem, self.atoms.width)
        for j in range(self.fit.size):
            self.best[self.fit.support[j]] = 0
        return True

    cdef bint swap(self) noexcept nogil:
        """Make the best move, if one gains."""
        cdef Index i, j, atom, drop, count, group = -1, n_tries = 0, size = self.fit.size
        cdef int* support = &self.fit.support[0]
        cdef double gain, least = LEAST_GAIN * self.fit.left + ROUNDING * self.view.energy
        cdef bint capped = False
        if not self.price_moves():
            return False
        while n_tries < MAX_TRIES:
            atom = self.view.passes.argmax(&self.best[0], self.atoms.width)
            if not self.best[atom] > least:
                break
            if self.atoms.grouped:
                group = self.atoms.groups[atom]
                capped = self.atoms.capped(group, support, size)
            gain, drop = 0, -1
            for j in range(size + (size < self.capacity)):
                if capped and (j == size or self.atoms.groups[support[j]] != group):
                    continue
                if self.gains[j, atom] > gain:
                    gain, drop = self.gains[j, atom], j
            if gain < self.best[atom]:
                self.best[atom] = gain
                continue
            count = 0
            for i in range(size):
                self.listed[count], self.start[count] = support[i], self.fit.weights[i]
                count += i != drop
            self.listed[count], self.start[count] = atom, 0
            if self.improves(&self.listed[0], &self.start[0], count + 1):
                return True
            self.gains[drop, atom] = 0
            n_tries += 1
        return False

    cdef void descend(self) noexcept nogil:
        """Swap until no swap gains."""
        cdef Index _
        for _ in range(SWAPS_AN_ATOM * self.capacity):
            if not self.swap():
                break
