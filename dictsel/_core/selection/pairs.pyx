"""The gain of exchanging each chosen atom j for each candidate a, in one pass over the rows.

A row that does not use j gains what its best move to a gains, if anything. One that uses j
must give it up: for a, or for the best of the other chosen atoms, or for none.
"""

from libc.math cimport INFINITY

from ..coding.search cimport Search
from ..coding.view cimport VIEW_ROWS, RowView
from ..passes cimport Byte, Index, Threshold
from ..team cimport Task


cdef class PairTable(Task):
    """Adds to each chunk's `tables` and `costs`, for the `search`'s view of all candidates.

    The last row of a table is what all rows gain by a, and row j is what j's users change in
    that. `costs` is what they lose if j goes and nothing comes. `supports` hold candidates.
    """

    cdef Search search
    cdef RowView view
    cdef const Byte[:, ::1] X
    cdef const double[::1] counts
    cdef const int[:, ::1] supports
    cdef const Index[::1] chosen, chunks
    cdef double[:, :, ::1] tables
    cdef double[:, ::1] costs
    cdef bint single

    def __init__(self, Search search, X, counts, supports, chosen, chunks, tables, costs):
        self.search, self.view = search, search.view
        self.X, self.single = X.view("u1"), X.itemsize == 4
        self.counts, self.supports, self.chosen = counts, supports, chosen
        self.chunks, self.tables, self.costs = chunks, tables, costs

    cdef void run(self, Index chunk) noexcept nogil:
        cdef Index i, n_rows, first = self.chunks[chunk]
        while first < self.chunks[chunk + 1] and not self.interrupted():
            n_rows = min(<Index>VIEW_ROWS, self.chunks[chunk + 1] - first)
            self.view.load(&self.X[first, 0], self.X.shape[1], n_rows, self.single)
            for i in range(n_rows):
                self.view.turn_to(i)
                self.enter(chunk, first + i)
            first += n_rows

    cdef void enter(self, Index chunk, Index row) noexcept nogil:
        cdef Index i, j, slot, size = 0, width = self.view.atoms.width
        cdef Index n_chosen = self.chosen.shape[0]
        cdef int* given = &self.search.saved[0]
        cdef int* support = &self.search.fit.support[0]
        cdef double* gains
        cdef double fallback, count = self.counts[row]
        for j in range(self.supports.shape[1]):
            given[size] = self.supports[row, j]
            size += given[size] >= 0
        self.search.adopt(given, size)
        if not self.search.price_moves():
            return
        if self.view.fractions and self.search.fit.left < 1:
            # The slope of the row's error in what the posed problem leaves.
            count *= self.view.spread / (1 - self.search.fit.left) ** 2
        self.view.passes.credit(
            &self.tables[chunk, n_chosen, 0], &self.search.best[0], Threshold(0, NULL), count,
            width,
        )
        for j in range(self.search.fit.size):
            gains, slot = &self.search.gains[j, 0], self.view.slots[support[j]]
            for i in range(self.search.fit.size):
                gains[support[i]] = -INFINITY
            fallback = -self.search.fit.weights[j] ** 2 / self.search.fit.inverse[j, j]
            for i in range(n_chosen):
                fallback = max(fallback, gains[self.chosen[i]])
            self.costs[chunk, slot] -= count * fallback
            self.view.passes.tally(
                &self.tables[chunk, slot, 0], gains, fallback, &self.search.best[0], count,
                width,
            )
