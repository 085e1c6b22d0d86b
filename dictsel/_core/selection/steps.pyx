"""The steps of a round of selection, each of which runs over all chunks of a shard."""

import numpy as np

from libc.math cimport INFINITY
from libc.string cimport memset

from ..passes cimport Byte, Index, fetch
from ..team cimport Team
from .gains cimport Gain, Step, strength
from .supports cimport DRIFT, LOSS, RESULT

cdef enum:
    # How many blocks ahead to ask memory for, so that each arrives before its turn.
    AHEAD = 8


cdef class Steps:
    """Runs the steps on a team. Sums over chunks are taken in a fixed order."""

    cdef Team team
    cdef public list gains
    cdef set committed
    cdef double[:, ::1] sums, chunk_totals

    def __init__(self, list gains, Team team):
        self.team = team
        self.committed = set()
        self.gains = gains
        self.sums = (<Gain>gains[0]).fit.sums
        self.chunk_totals = (<Gain>gains[0]).fit.totals

    cdef double sum(self, Index column) noexcept:
        cdef Index chunk
        cdef double total = 0
        for chunk in range(self.sums.shape[0]):
            total += self.sums[chunk, column]
        return total

    cdef double run(self, Step step, Index atom=-1, bint final=True) except? -1:
        cdef Gain gain
        for gain in self.gains:
            gain.step = step
            gain.atom = atom
            gain.final = final
            gain.repeated = atom in self.committed
        self.team.run(self.gains, self.sums.shape[0])
        return self.sum(RESULT)

    @property
    def loss(self):
        """The loss of all rows."""
        return self.sum(LOSS)

    @property
    def drift(self):
        """The root sum of squares of the energies that have been through the totals."""
        return self.sum(DRIFT) ** 0.5

    def totals(self, Index n_atoms, double scale):
        """Return the totals of all chunks, times `scale`."""
        cdef Index chunk, atom
        cdef double* row
        result = np.zeros(n_atoms)
        cdef double[::1] out = result
        for chunk in range(self.chunk_totals.shape[0]):
            row = &self.chunk_totals[chunk, 0]
            for atom in range(n_atoms):
                out[atom] += row[atom] * scale
        return result

    def start(self):
        """Set up the gradients and losses of empty supports."""
        self.run(start)

    def share(self):
        """Give every block all the atoms chosen so far, without counting any totals."""
        self.run(share)

    def recount(self, bint afresh):
        """Count the totals from zero; with `afresh`, from new correlations."""
        self.run(recount_afresh if afresh else recount_stored)

    def evaluate(self, Index atom):
        """Return the atom's total gain, computed afresh."""
        return self.run(evaluate, atom, False)

    def commit(self, Index atom):
        """Let each block make its best replacement with the atom."""
        self.run(commit, atom)
        self.committed.add(atom)

    def offer(self, Index atom, bint final):
        """Write each block's gain for adding the atom, for a constraint to plan from.

        They are the gains that rank the atom, or if `final` those that decide swaps.
        """
        self.run(offer, atom, final)

    def attempt(self, Index atom):
        """Return the true gain of the plan."""
        return self.run(attempt, atom)

    def apply(self, Index atom):
        """Carry out the plan that was attempted."""
        self.run(apply, atom)
        self.committed.add(atom)


cdef void sum_losses(Gain self, Index chunk) noexcept nogil:
    cdef Index block, row, first = self.fit.chunks[chunk], stop = self.fit.chunks[chunk + 1]
    cdef double total = 0
    cdef double* counts = &self.fit.counts[0]
    cdef double* losses = &self.fit.losses[0]
    if self.fit.largest_block == 1:
        for row in range(first, stop):
            total += counts[row] * losses[row]
    else:
        for block in range(first, stop):
            for row in range(self.fit.starts[block], self.fit.starts[block + 1]):
                total += counts[block] * losses[row]
    self.fit.sums[chunk, LOSS] = total


cdef void start(Gain self, Index chunk) noexcept nogil:
    cdef Index block, row
    for block in range(self.fit.chunks[chunk], self.fit.chunks[chunk + 1]):
        for row in range(self.fit.starts[block], self.fit.starts[block + 1]):
            self.fitter.start(row)
            self.fit.floors[block] += self.atoms.noise * self.fit.energies[row]
    sum_losses(self, chunk)


cdef void share(Gain self, Index chunk) noexcept nogil:
    cdef Index block
    for block in range(self.fit.chunks[chunk], self.fit.chunks[chunk + 1]):
        self.fitter.share(block, self.fit.chunks[chunk])
        self.note_weakest(block)
    sum_losses(self, chunk)


cdef void recount(Gain self, Index chunk, bint afresh) noexcept nogil:
    cdef Index block = self.fit.chunks[chunk], stop = self.fit.chunks[chunk + 1]
    memset(&self.fit.totals[chunk, 0], 0, self.atoms.width * sizeof(double))
    if afresh:
        self.fit.sums[chunk, DRIFT] = 0
    while block < stop and not self.interrupted():
        while block < stop and self.enqueue(block):
            block += 1
        self.recount(chunk, afresh)


cdef void recount_afresh(Gain self, Index chunk) noexcept nogil:
    recount(self, chunk, True)


cdef void recount_stored(Gain self, Index chunk) noexcept nogil:
    recount(self, chunk, False)


cdef void scan(Gain self, Index chunk) noexcept nogil:
    """Correlate the chunk's gradients with the atom.

    Stored correlations are quicker to read than the gradients are, but have drifted a
    little, so an evaluation does not use them.
    """
    cdef Index first = self.fit.starts[self.fit.chunks[chunk]], length = self.atoms.length
    cdef Index n_rows = self.fit.starts[self.fit.chunks[chunk + 1]] - first
    cdef void* atom = &self.atoms.rows[self.atom, 0]
    if self.final and first + n_rows <= self.fit.stored_correlations.shape[0]:
        self.ranked.passes.column(
            &self.fit.stored_correlations[first, self.atom * (4 if self.ranked.single else 8)],
            self.ranked.stride, n_rows, &self.fit.correlations[first],
        )
    else:
        self.atoms.passes.scan(
            &self.fit.gradients[first, 0], n_rows, atom, length,
            &self.fit.correlations[first],
        )
    if self.rule.masked:
        self.atoms.passes.multiply(&self.squared_atom[0], atom, atom, length)
        self.atoms.passes.scan(
            &self.fit.masks[first, 0], n_rows, &self.squared_atom[0], length,
            &self.fit.norms[first],
        )


cdef inline bint holds(Gain self, Index block) noexcept nogil:
    cdef Index j
    cdef bint found = False
    for j in range(self.fit.sizes[block] if self.repeated else 0):
        found |= self.fit.support[block, j] == self.atom
    return found


cdef void offer(Gain self, Index chunk) noexcept nogil:
    cdef Index j, block
    cdef double energy
    scan(self, chunk)
    for block in range(self.fit.chunks[chunk], self.fit.chunks[chunk + 1]):
        energy = strength(self, block)
        self.fit.gains[block] = energy / self.rule.smoothness
        if self.fit.offered_costs.shape[0]:
            self.fit.gains[block] = self.options(block, &self.fit.offered_costs[block, 0])
            for j in range(self.fit.sizes[block], self.fit.capacity):
                self.fit.offered_costs[block, j] = INFINITY
        if energy <= self.fit.floors[block] or holds(self, block) or self.declines(block):
            self.fit.gains[block] = 0


cdef inline void fetch_block(Gain self, Index block) noexcept nogil:
    fetch(&self.fit.support[block, 0], self.fit.capacity * sizeof(int))
    fetch(&self.fit.weights[self.fit.starts[block], 0], self.fit.capacity * sizeof(double))
    if self.fit.inverses.shape[0]:
        fetch(&self.fit.inverses[block, 0], self.fit.inverses.shape[1] * sizeof(double))


cdef Index plan(Gain self, Index chunk) noexcept nogil:
    """Plan the changes. Return the number of ``takers``, among which they are."""
    cdef Index i, count, first = self.fit.chunks[chunk], stop = self.fit.chunks[chunk + 1]
    cdef double total = 0
    scan(self, chunk)
    memset(&self.fit.adds[first], 0, stop - first)
    memset(&self.fit.drops[first], -1, (stop - first) * sizeof(int))
    count = self.screen(first, stop)
    for i in range(min(<Index>AHEAD, count)):
        fetch_block(self, self.takers[i])
    for i in range(count):
        fetch_block(self, self.takers[min(i + AHEAD, count - 1)])
        total += self.fit.counts[self.takers[i]] * plan_block(self, self.takers[i])
    self.fit.sums[chunk, RESULT] = total
    return count


cdef double plan_block(Gain self, Index block) noexcept nogil:
    cdef Index j, group = -1, drop = -1, size = self.fit.sizes[block]
    cdef int* support = &self.fit.support[block, 0]
    cdef double* costs = &self.costs[0]
    cdef double least = INFINITY, gain = self.options(block, costs)
    if gain == 0 and size == self.fit.capacity:
        return 0
    if self.atoms.grouped and self.atoms.capped(self.atoms.groups[self.atom], support, size):
        group = self.atoms.groups[self.atom]
    if group >= 0 or size == self.fit.capacity:
        for j in range(size):
            if costs[j] < least and (group < 0 or self.atoms.groups[support[j]] == group):
                least, drop = costs[j], j
        gain -= least
    if not (gain > 0 or (self.rule.eager and size < self.fit.capacity)) or holds(self, block):
        return 0
    fetch(&self.fit.gradients[self.fit.starts[block], 0], self.fit.gradients.shape[1])
    self.fit.adds[block] = True
    self.fit.drops[block] = drop
    return gain


cdef Index list_planned(Gain self, Index chunk) noexcept nogil:
    """List in ``takers`` the blocks that are to change. Return their number."""
    cdef Index block, count = 0
    cdef Index* takers = self.takers.data()
    cdef const Byte* adds = &self.fit.adds[0]
    cdef const int* drops = &self.fit.drops[0]
    for block in range(self.fit.chunks[chunk], self.fit.chunks[chunk + 1]):
        takers[count] = block
        count += (adds[block] != 0) | (drops[block] >= 0)
    return count


cdef inline bint planned(Gain self, Index block) noexcept nogil:
    return self.fit.adds[block] or self.fit.drops[block] >= 0


cdef void attempt_takers(Gain self, Index chunk, Index count) noexcept nogil:
    cdef Index i, block, first
    cdef double gain, total = 0
    for i in range(count):
        block = self.takers[i]
        if not planned(self, block):
            continue
        first = self.fit.starts[block]
        self.atoms.passes.scan(
            &self.fit.gradients[first, 0], self.fit.starts[block + 1] - first,
            &self.atoms.rows[self.atom, 0], self.atoms.length, &self.fit.correlations[first],
        )
        gain = self.fitter.attempt(block, self.atom)
        if self.rule.guarded and not (gain >= 0 if self.fit.drops[block] < 0 else gain > 0):
            self.fitter.cancel(block)
        else:
            total += self.fit.counts[block] * gain
    self.fit.sums[chunk, RESULT] = total


cdef void apply_takers(Gain self, Index chunk, Index count) noexcept nogil:
    cdef Index i = 0
    while i < count and not self.interrupted():
        while i < count and (not planned(self, self.takers[i]) or self.enqueue(self.takers[i])):
            i += 1
        if self.n_queued:
            self.commit(chunk, self.atom)
    sum_losses(self, chunk)


cdef void evaluate(Gain self, Index chunk) noexcept nogil:
    plan(self, chunk)


cdef void attempt(Gain self, Index chunk) noexcept nogil:
    attempt_takers(self, chunk, list_planned(self, chunk))


cdef void apply(Gain self, Index chunk) noexcept nogil:
    apply_takers(self, chunk, list_planned(self, chunk))


cdef void commit(Gain self, Index chunk) noexcept nogil:
    cdef Index count = plan(self, chunk)
    attempt_takers(self, chunk, count)
    apply_takers(self, chunk, count)
