"""The search over supports. It is itself in ``engine/search.hpp``."""

import numpy as np

from ..atoms cimport Atoms
from ..engine cimport Engine, PairRequest, SearchRequest, SearchSpace
from ..passes cimport Index, build_over, memory_of
from ..team cimport Team
from .codes cimport Codes


cdef class Search:
    """Searches among float64 `Atoms`, for C-contiguous rows of either type.

    `gram` has the Gram row of an atom at its entry of `slots`, unless that is -1. Under
    fractions, `centre` has been taken off the atoms, and is taken off the samples.
    """

    cdef SearchSpace space
    cdef tuple held

    def __init__(self, Atoms atoms, gram, slots, *, centre, bint positive):
        precise = np.asarray(atoms.precise)
        squares = np.einsum("ij,ij->i", precise, precise)
        self.held = atoms, gram, slots, centre, squares
        cdef SearchSpace* s = &self.space
        s.atoms, s.packed = &atoms.precise[0, 0], <const double*>&atoms.packed[0, 0]
        s.centre = <const double*>memory_of(centre)
        s.squares = <const double*>memory_of(squares)
        s.gram, s.slots = <const double*>memory_of(gram), <const int*>memory_of(slots)
        s.count, s.n_features, s.length = atoms.count, atoms.n_features, atoms.length
        s.width, s.stride, s.positive = atoms.width, atoms.stride, positive
        if atoms.masked:
            s.packed_squares = <const double*>&atoms.packed_squares[0, 0]
        if atoms.grouped:
            s.groups, s.caps = &atoms.groups[0], &atoms.caps[0]

    cdef Engine* engine(self, X) except NULL:
        return <Engine*>build_over(self.space.count, False)[<bint>(X.itemsize == 4)].engine

    def code(
        self, X, Codes codes, Team team, *, bint swaps, double max_error,
        supports, bint afresh, Codes opening,
    ):
        """Code the rows as a ``SearchRequest`` says, and tell whether they are finite."""
        cdef Engine* engine = self.engine(X)
        cdef SearchRequest request
        cdef bint finite
        request.X, request.n_rows, request.max_error = memory_of(X), len(X), max_error
        request.swaps, request.afresh, request.codes = swaps, afresh, codes.rows
        request.supports = <const int*>memory_of(supports)
        request.opening = NULL
        if opening is not None:
            request.opening = &opening.rows
        with nogil:
            finite = engine.search(self.space, request, team.crew)
        team.conclude()
        return finite

    def price_pairs(
        self, X, Team team, const double[::1] counts, const int[:, ::1] supports,
        const Index[::1] chosen, const Index[::1] chunks, double[:, :, ::1] tables,
        double[:, ::1] costs,
    ):
        """Add to each chunk's `tables` and `costs`, as a ``PairRequest`` says."""
        cdef Engine* engine = self.engine(X)
        cdef PairRequest request = PairRequest(
            memory_of(X), &counts[0], &supports[0, 0], &chosen[0], &chunks[0],
            supports.shape[1], chosen.shape[0], tables.shape[0], &tables[0, 0, 0], &costs[0, 0],
        )
        with nogil:
            engine.price_pairs(self.space, request, team.crew)
        team.conclude()
