"""Codes rows by a search over their supports."""

from ..passes cimport PRODUCT_ROWS, Byte, Index
from ..team cimport Task
from .codes cimport Codes
from .search cimport Search
from .view cimport VIEW_ROWS, RowView


cdef class SwapCoder(Task):
    """Codes chunks of rows by ORMP, and under `swaps` goes on to improve the supports.

    A row of `supports`, padded with -1, is where that row's swaps start. Unless `afresh`,
    they start nowhere else. ``finite`` turns False at a row with NaN or infinity.
    """

    cdef Search search
    cdef RowView view
    cdef Codes codes
    cdef const Byte[:, ::1] X
    cdef const int[:, ::1] supports
    cdef bint single, swaps, afresh
    cdef double max_error
    cdef readonly bint finite

    def __init__(
        self, Search search, X, Codes codes, *, bint swaps, double max_error,
        supports=None, bint afresh=True,
    ):
        self.search, self.view, self.codes = search, search.view, codes
        self.X, self.single = X.view("u1"), X.itemsize == 4
        self.supports, self.swaps, self.afresh = supports, swaps, afresh
        self.max_error, self.finite = max_error, True

    cdef void run(self, Index chunk) noexcept nogil:
        cdef Index i, n_rows, first = chunk * PRODUCT_ROWS
        cdef Index stop = min(first + PRODUCT_ROWS, self.X.shape[0])
        while first < stop:
            n_rows = min(<Index>VIEW_ROWS, stop - first)
            if not self.view.load(&self.X[first, 0], self.X.shape[1], n_rows, self.single):
                self.finite = False
                return
            for i in range(n_rows):
                if self.swaps and self.interrupted():
                    return
                self.view.turn_to(i)
                self.code(first + i)
            first += n_rows

    cdef void code(self, Index row) noexcept nogil:
        cdef Index j, pick, size = 0
        cdef double enough = self.view.from_error(self.max_error)
        cdef int* support = &self.search.fit.support[0]
        cdef double* weights = &self.search.fit.weights[0]
        cdef int* given = &self.search.saved[0]
        self.search.fit.clear()
        if self.afresh:
            pick = self.search.grow(self.search.capacity, enough, self.search.restart())
            if self.swaps and pick >= 0 and self.search.fit.left > enough:
                self.search.overshoot(pick)
        if self.supports is not None:
            for j in range(self.supports.shape[1]):
                given[size] = self.supports[row, j]
                size += given[size] >= 0
            self.search.improves(given, &self.search.zeros[0], size)
        if self.swaps and self.search.fit.left > enough:
            self.search.descend()
        size = self.search.fit.size
        self.codes.losses[row] = self.view.finish(support, weights, size) / 2
        self.codes.write(row, support, weights, size, 1)
