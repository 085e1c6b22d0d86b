"""Unit atoms in the layouts that the passes read, and their Gram rows."""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from cython cimport floating
from libc.math cimport sqrt
from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

from .engine cimport Engine, Tables
from .passes cimport PRODUCT_ROWS, WIDTH_STEP, build_over, padded, passes_for, put, start_of
from .team cimport Team

from .passes import aligned, byte_rows, length_of, stride_of, tolerance_of

# Within this factor of 1, a sum of squares has lost nothing to overflow or underflow.
cdef double SAFE_SQUARE = 1e280
SAFE_SQUARES = 1 / SAFE_SQUARE, SAFE_SQUARE


cdef class Atoms:
    """Atoms, as padded rows and as the packed right-hand side of a product.

    ``tolerance`` is the least squared norm that an atom must have outside a support's
    span to join it. ``noise`` times a sample's energy is a squared correlation that
    rounding alone could give.
    """

    def __init__(self, atoms, dtype, *, bint masked=False, groups=None, caps=None):
        self.dtype = np.dtype(dtype)
        self.single = self.dtype == np.float32
        cdef const Passes** build = build_over(atoms.shape[0], self.single)
        self.passes, self.double_passes = build[1 if self.single else 0], build[0]
        self.tolerance = tolerance_of(dtype)
        self.noise = 4e-12 if self.single else 1e-26
        self.count, self.n_features = atoms.shape
        self.width = padded(self.count, WIDTH_STEP)
        self.stride = stride_of(self.count, dtype)
        self.length, self.ones = length_of(self.n_features), np.ones(self.width)

        self.precise = rows = aligned(self.width, self.length, np.float64)
        rows[:self.count, :self.n_features] = atoms
        if self.single:
            rows = aligned(self.width, self.length, self.dtype)
        self.rows = rows.view(np.uint8)
        shape = self.width // self.passes.panel, self.n_features * self.passes.panel
        self.packed = byte_rows(*shape, self.dtype)
        self.masked = masked
        if masked:
            self.packed_squares = byte_rows(*shape, self.dtype)
        with nogil:
            lay_out(self)

        self.grouped = groups is not None
        if self.grouped:
            self.groups = groups
            self.caps = caps
            self.members = members = np.argsort(groups, kind="stable")
            self.member_starts = np.searchsorted(groups[members], np.arange(len(caps) + 1))

    cdef void follow(self, const void* rows, Index count, bint single) noexcept nogil:
        """Hold other atoms of about unit norm, in padded rows: no more than at first."""
        cdef Index j, f
        cdef double* row
        self.count, self.width = count, padded(count, WIDTH_STEP)
        for j in range(count):
            row = &self.precise[j, 0]
            if single:
                for f in range(self.length):
                    row[f] = (<const float*>rows)[j * self.length + f]
            else:
                memcpy(row, <const double*>rows + j * self.length, self.length * sizeof(double))
            divide_by_root(row, self.n_features, self.double_passes.energy(row, self.length))
        for j in range(count, self.width):
            memset(&self.precise[j, 0], 0, self.length * sizeof(double))
        lay_out(self)

    def full_gram(self, Team team, n_rows=None):
        """Compute the Gram matrix, or its first `n_rows`, as rows of bytes."""
        cdef Index count = self.count if n_rows is None else n_rows
        gram = byte_rows(count, self.stride, self.dtype)
        cdef void* out = start_of(gram)
        with nogil:
            self.fill_gram(out, count, team)
        team.conclude()
        return gram

    cdef void fill_gram(self, void* gram, Index n_rows, Team team) noexcept nogil:
        cdef Tables tables = Tables(
            &self.rows[0, 0], self.count, self.n_features, self.length, 1, self.width,
            self.stride, &self.ones[0], &self.packed[0, 0], gram, n_rows, False, True,
            False, False,
        )
        (<const Engine*>self.passes.engine).fill_gram(tables, team.crew)

    cdef void correlate(self, void** rows, void** out, Index n_rows) noexcept nogil:
        """Write each row's inner products with all atoms."""
        self.passes.product(
            rows, out, n_rows, &self.packed[0, 0], self.n_features, self.width
        )

    cdef void masked_norms(self, void** masks, void** out, Index n_rows) noexcept nogil:
        """Write the squared norms of all atoms on the entries that each mask keeps."""
        self.passes.product(
            masks, out, n_rows, &self.packed_squares[0, 0], self.n_features, self.width
        )

    cdef bint capped(self, Index group, const int* support, Index size) noexcept nogil:
        """Tell whether a support holds as many atoms of a group as it may."""
        cdef Index j, used = 0
        for j in range(size):
            used += self.groups[support[j]] == group
        return used >= self.caps[group]

    cdef void mark(self, void* row, Index group, double value) noexcept nogil:
        """Set the entries of a group's atoms."""
        cdef Index i
        cdef bint single = self.single
        for i in range(self.member_starts[group], self.member_starts[group + 1]):
            put(row, self.members[i], value, single)


cdef void lay_out(Atoms atoms) noexcept nogil:
    """Fill the rows and the panels from ``precise``."""
    cdef Index i
    cdef double* precise = &atoms.precise[0, 0]
    cdef float* rounded = <float*>&atoms.rows[0, 0]
    for i in range(atoms.width * atoms.length if atoms.single else 0):
        rounded[i] = <float>precise[i]
    if atoms.single:
        into_panels(atoms, rounded, <float*>&atoms.packed[0, 0])
    else:
        into_panels(atoms, precise, <double*>&atoms.packed[0, 0])


cdef void into_panels(Atoms atoms, const floating* rows, floating* packed) noexcept nogil:
    """Transpose each panel's rows, and under a mask square them too."""
    cdef Index f, i, first = 0, panel = atoms.passes.panel, length = atoms.length
    cdef Index n_features = atoms.n_features
    cdef floating* out = packed
    while first < atoms.width:
        for f in range(n_features):
            for i in range(panel):
                out[i] = rows[(first + i) * length + f]
            out += panel
        first += panel
    if atoms.masked:
        out = <floating*>&atoms.packed_squares[0, 0]
        for i in range(atoms.width * n_features):
            out[i] = packed[i] * packed[i]


cdef inline bint is_safe(double square) noexcept nogil:
    return 1 / SAFE_SQUARE <= square <= SAFE_SQUARE


cdef inline double divide_by_root(double* row, Index n, double square) noexcept nogil:
    cdef Index f
    cdef double root = sqrt(square)
    for f in range(n):
        row[f] /= root
    return root


def normalise(double[:, ::1] rows):
    """Divide rows by their norms, in place, and give those.

    If any sum of squares may have overflowed or underflowed, change nothing and give None.
    """
    cdef const Passes* passes = passes_for(False)
    cdef Index j
    result = np.empty(rows.shape[0])
    cdef double* norms = <double*>start_of(result)
    cdef bint safe = True
    with nogil:
        for j in range(rows.shape[0]):
            norms[j] = passes.energy(&rows[j, 0], rows.shape[1])
            safe &= is_safe(norms[j])
        for j in range(rows.shape[0] if safe else 0):
            norms[j] = divide_by_root(&rows[j, 0], rows.shape[1], norms[j])
    return result if safe else None


cdef class Chosen(Atoms):
    """Candidates, with Gram entries for those chosen so far.

    Each chosen atom has a slot, which indexes ``overlaps`` (float64, among the chosen)
    and ``gram`` (with all candidates). An atom on trial borrows the next free slot.
    """

    def __init__(self, atoms, dtype, Index n_slots, **options):
        super().__init__(atoms, dtype, **options)
        self.slots = np.full(self.count, -1, np.intc)
        self.order = np.zeros(n_slots + 1, np.intc)
        self.overlaps = aligned(n_slots + 1, n_slots + 1, np.float64)
        self.gram = byte_rows(n_slots, self.stride, self.dtype)

    def try_out(self, Index atom):
        """Give an atom its overlaps with the chosen ones, unless it is one of them."""
        cdef Index j, slot = self.slots[atom]
        cdef vector[void*] rows
        if 0 <= slot < self.n_chosen and self.order[slot] == atom:
            return False
        slot = self.slots[atom] = self.n_chosen
        self.order[slot] = atom
        for j in range(slot + 1):
            rows.push_back(&self.precise[self.order[j], 0])
        self.double_passes.dots(
            rows.data(), slot + 1, rows[slot], self.length, &self.overlaps[slot, 0]
        )
        for j in range(slot):
            self.overlaps[j, slot] = self.overlaps[slot, j]
        return True

    def choose(self, atoms, bint with_gram=True):
        """Give slots for good to those of the atoms that have none.

        Their rows of ``gram`` wait for the next call that is `with_gram`.
        """
        cdef vector[void*] rows, out
        cdef Index atom, slot
        for atom in atoms:
            PyErr_CheckSignals()
            if self.try_out(atom):
                if self.n_chosen == self.gram.shape[0]:
                    raise IndexError("Every slot is taken.")
                self.n_chosen += 1
        # In parts, so that Ctrl-C need not wait.
        while with_gram and self.n_correlated < self.n_chosen:
            PyErr_CheckSignals()
            rows.clear()
            out.clear()
            for slot in range(
                self.n_correlated, min(self.n_correlated + PRODUCT_ROWS, self.n_chosen)
            ):
                rows.push_back(&self.rows[self.order[slot], 0])
                out.push_back(&self.gram[slot, 0])
            self.correlate(rows.data(), out.data(), rows.size())
            self.n_correlated += rows.size()
