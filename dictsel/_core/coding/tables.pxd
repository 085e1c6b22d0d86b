from ..engine cimport Engine, Groups, Request, Tables
from ..passes cimport Index
from ..team cimport Team


cdef class AtomTables:
    cdef const Engine* engine
    cdef Tables tables
    cdef Groups groups
    cdef object atoms, packed, gram, own_scales, bounds
    cdef readonly object scales
    cdef readonly Index itemsize
    cdef readonly bint in_range

    cdef void lay_out(self, Index count, Index itemsize) noexcept
    cdef bint run(self, const Request* request, Team team) except -1
