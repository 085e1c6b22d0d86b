"""Where the coders put their results."""

import numpy as np

from libc.string cimport memmove

from ..engine cimport write_code
from ..passes cimport start_of

cdef object empty = np.empty, INT = np.dtype(np.intc)


cdef class Codes:
    """The codes of some rows, each with at most ``capacity`` non-zeros.

    They overwrite ``dense`` if that is given, and otherwise go into rows of ``indices`` and
    `weights`, sorted by index and padded with zeros. Each weight is multiplied by its
    atom's entry in ``scales``. On request, ``gains[t, j]`` is the highest price at which
    row t takes more than j atoms, and ``gradients`` is minus the loss's last gradient.
    ``path[t, j]`` is row t's dense code when it first has j + 1 atoms, or else zero.
    """

    def __init__(
        self, Index n_rows, Index capacity, dtype, scales, *,
        dense=None, bint with_gains=False, Index n_gradient_features=0, Index n_levels=0,
    ):
        cdef Index n_sparse = n_rows if dense is None else 0
        self.single = dtype == np.float32
        self.capacity = capacity
        self.scales = scales
        self.indices = np.zeros((n_sparse, capacity), np.intc)
        self.values = np.zeros((n_sparse, capacity), dtype).view(np.uint8)
        self.dense = dense
        self.counts = np.zeros(n_rows, np.intc)
        self.losses = np.zeros(n_rows)
        self.gains = np.zeros((n_rows * with_gains, capacity))
        self.gradients = np.zeros((n_rows, n_gradient_features))
        self.rows = CodeRows(
            capacity, self.scales.shape[0], &self.scales[0], <int*>start_of(self.indices),
            start_of(self.values), NULL, <int*>start_of(self.counts),
            <double*>start_of(self.losses), NULL, NULL, n_levels,
        )
        if n_levels:
            self.path = np.zeros((n_rows, n_levels, self.scales.shape[0]), dtype)
            self.rows.path = start_of(self.path)
        if with_gains:
            self.rows.gains = <double*>start_of(self.gains)
        if dense is not None:
            self.rows.dense = start_of(dense)

    @property
    def weights(self):
        """The weights that go with ``indices``."""
        return np.asarray(self.values).view(np.float32 if self.single else np.float64)

    cdef void write(
        self, Index row, const int* support, const double* weights, Index size,
        double scale,
    ) noexcept nogil:
        if self.single:
            write_code[float](self.rows, row, support, weights, size, scale)
        else:
            write_code[double](self.rows, row, support, weights, size, scale)

    def adopt(self, places, Codes other, taken=slice(None)):
        """Take the rows `taken` from codes of this capacity and form.

        All rows take the gains that they lack. Those that an unfinished row has are the ones
        of its shorter codes, which never come here.
        """
        if self.gains.shape[0]:
            own = np.asarray(self.gains)[places]
            gains = np.where(own > 0, own, other.gains)
            np.asarray(self.gains)[places] = np.minimum.accumulate(gains, axis=1)
        places = places[taken]
        if self.dense is None:
            np.asarray(self.indices)[places] = np.asarray(other.indices)[taken]
            self.weights[places] = other.weights[taken]
        else:
            self.dense[places] = other.dense[taken]
        np.asarray(self.counts)[places] = np.asarray(other.counts)[taken]
        np.asarray(self.losses)[places] = np.asarray(other.losses)[taken]

    def clear(self, places):
        """Give some rows the zero code."""
        if self.dense is None:
            np.asarray(self.indices)[places] = self.weights[places] = 0
        else:
            self.dense[places] = 0
        np.asarray(self.counts)[places] = 0

    def compress(self):
        """Close the gaps between rows, in place. Return CSR's data, indices and indptr."""
        return compressed(
            &self.rows, self.counts.shape[0], self.weights.reshape(-1),
            np.asarray(self.indices).reshape(-1),
        )


cdef tuple compressed(const CodeRows* rows, Index n_rows, values, indices):
    """Do that for sparse codes in these flat arrays."""
    cdef Index row, size, start, moved = 0, end = 0, itemsize = values.itemsize
    cdef Index capacity = rows.capacity
    cdef const int* counts = rows.counts
    cdef char* weights = <char*>rows.values
    indptr = empty(n_rows + 1, INT)
    cdef int* ends = <int*>start_of(indptr)
    ends[0] = start = 0
    for row in range(n_rows):
        end += counts[row]
        ends[row + 1] = <int>end
        if counts[row] < capacity or row == n_rows - 1:  # A run of entries ends.
            size = end - moved
            if moved < start:
                memmove(rows.indices + moved, rows.indices + start, size * sizeof(int))
                memmove(weights + moved * itemsize, weights + start * itemsize, size * itemsize)
            moved, start = end, (row + 1) * capacity
    return values[:end], indices[:end], indptr
