"""OMP and ORMP under the squared error. The engine itself is in ``engine/``."""

import numpy as np

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libcpp.vector cimport vector

from ..engine cimport (
    FEWEST_SCREENED, OMP, ORMP, RAW_OMP, SCREENED, CodeRows, Method, TableSizes,
    rows_to_store, table_sizes,
)
from ..passes cimport CACHE_LINE, WIDTH_STEP, Index, build_over, memory_of, padded, start_of
from .codes cimport Codes, compressed

from ..passes import aligned

cdef object empty = np.empty, INT = np.dtype(np.intc)


def method_of(bint ormp, bint screened, Index n_atoms, bint raw=False):
    """Give the engine's number for a pursuit among so many atoms."""
    if screened and n_atoms >= FEWEST_SCREENED:
        return SCREENED
    return ORMP if ormp else RAW_OMP if raw else OMP


def n_gram_rows(Index n_atoms, Index itemsize, double n_products, double n_bytes):
    """Give how many Gram rows repay their cost in so many lone ones, and fit in `n_bytes`."""
    return rows_to_store(n_atoms, itemsize, n_products, n_bytes)


cdef class AtomTables:
    """Reads aligned atoms in place, in rows or in columns, and measures them.

    ``scales`` has the reciprocals of their norms. Unless they are ``in_range``, nothing can
    be coded on them. If `paired`, each row holds the parts of a complex atom a, and stands
    for the two atoms a and ia.
    """

    def __init__(self, atoms, Team team, bint paired=False):
        cdef Py_buffer view
        cdef Tables* t = &self.tables
        PyObject_GetBuffer(atoms, &view, PyBUF_STRIDES)
        cdef Index itemsize = view.itemsize
        t.atoms, t.n_features = view.buf, view.shape[1]
        t.paired = paired
        self.lay_out(view.shape[0] << paired, itemsize)
        t.atom_step, t.feature_step = view.strides[0] // itemsize, view.strides[1] // itemsize
        PyBuffer_Release(&view)
        self.atoms, self.own_scales = atoms, empty(t.width)
        self.scales, t.scales = self.own_scales[:t.count], <double*>start_of(self.own_scales)
        with nogil:
            self.in_range = self.engine.measure(self.tables, team.crew)
        team.conclude()

    cdef void lay_out(self, Index count, Index itemsize) noexcept:
        cdef Tables* t = &self.tables
        t.count, t.width, self.itemsize = count, padded(count, WIDTH_STEP), itemsize
        t.stride = t.width + CACHE_LINE // itemsize
        self.engine = <const Engine*>build_over(count, itemsize == 4)[itemsize == 4].engine

    @staticmethod
    def of_gram(gram, scales, dtype):
        """Give the tables of atoms that are known only by their Gram matrix.

        `scales` bring them to unit norm, with any ridge. A row to code then holds its inner
        products with the atoms, times `scales`, and after those its own norm.
        """
        cdef AtomTables self = AtomTables.__new__(AtomTables)
        cdef Tables* t = &self.tables
        self.lay_out(len(gram), np.dtype(dtype).itemsize)
        t.n_features, t.feature_step, t.n_stored, t.gram_only = t.count + 1, 1, t.count, True
        self.gram = aligned(t.count, t.stride, dtype)
        unit = np.multiply(gram, scales, out=self.gram[:, :t.count])
        unit *= scales[:, None]
        np.fill_diagonal(unit, 1)
        t.gram, self.scales, self.in_range = start_of(self.gram), scales, True
        return self

    def add_ridge(self, double ridge):
        """Add that times a code's squared norm to its squared error, before `tabulate`."""
        factors = 1 / np.hypot(1, ridge**0.5 * self.scales)
        self.rescale(factors)
        self.own_scales[:self.tables.count] *= factors

    def group(self, const Index[::1] bounds, Index limit, bint paired):
        """Have codes take up to `limit` runs of atoms, as the engine's ``Groups`` says."""
        self.bounds = bounds
        self.groups = Groups(&bounds[0], bounds.shape[0] - 1, limit, paired)

    def rescale(self, factors):
        """Have weights multiplied by these too, where the atoms stand for others."""
        self.scales = self.scales * factors

    def tabulate(self, Team team, int method, double n_rows, Index capacity, double n_bytes):
        """Add the tables for the `method` that so many rows repay, within `n_bytes`."""
        cdef Tables* t = &self.tables
        cdef TableSizes sizes = table_sizes(
            t.count, self.itemsize, <Method>method, n_rows, capacity, n_bytes
        )
        if not sizes.packed:
            return
        t.rough, n_stored = method == SCREENED, sizes.n_stored
        dtype = np.int16 if t.rough else self.atoms.dtype
        self.packed = aligned(t.width, padded(t.n_features, 2), dtype, False)
        self.gram = aligned(n_stored, t.stride, dtype, False)
        t.packed, t.gram, t.n_stored = start_of(self.packed), start_of(self.gram), n_stored
        with nogil:
            self.engine.pack(self.tables, team.crew)
            self.engine.fill_gram(self.tables, team.crew)
        team.conclude()

    def code(
        self, X, Codes codes, const Index[::1] starts, Team team, int method, bint positive,
        *, double max_error, double price, const int[::1] limits,
    ):
        """Code C-contiguous rows of the atoms' type, and tell whether none is left out.

        A row that is not finite, or needs float64, gets a negative count.
        """
        cdef Request request = Request(
            memory_of(X), len(X), NULL, NULL, max_error, price, <Method>method, positive,
            codes.rows, self.groups, self.tables.gram_only,
        )
        if starts is not None and starts.shape[0] - 1 < request.n_blocks:
            request.starts, request.n_blocks = &starts[0], starts.shape[0] - 1
        if limits is not None:
            request.limits = &limits[0]
        return self.run(&request, team)

    def encode(
        self, X, Team team, int method, bint positive, Index capacity, double max_error,
        bint sparse_output,
    ):
        """Do that at the least cost for a call. Give an array, CSR's three, or else None."""
        cdef Index n_rows = len(X), k = self.tables.count
        cdef vector[int] counts = vector[int](n_rows)
        cdef vector[double] losses = vector[double](n_rows)
        cdef CodeRows rows = CodeRows(
            capacity, k, <const double*>memory_of(self.scales), NULL, NULL, NULL,
            counts.data(), losses.data(), NULL, NULL, 0,
        )
        if sparse_output:
            values, indices = empty(n_rows * capacity, X.dtype), empty(n_rows * capacity, INT)
            rows.values, rows.indices = start_of(values), <int*>start_of(indices)
        else:
            values = empty((n_rows, k), X.dtype)
            rows.dense = start_of(values)
        cdef Request request = Request(
            memory_of(X), n_rows, NULL, NULL, max_error, 0, <Method>method, positive, rows,
            self.groups, False,
        )
        if not self.run(&request, team):
            return None
        return compressed(&rows, n_rows, values, indices) if sparse_output else values

    cdef bint run(self, const Request* request, Team team) except -1:
        cdef bint complete
        with nogil:
            complete = (<Engine*>self.engine).code(self.tables, request[0], team.crew)
        team.conclude()
        return complete
