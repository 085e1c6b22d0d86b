from ..engine cimport Engine, Request, Tables
from ..passes cimport Index
from ..team cimport Team


cdef class AtomTables:
    cdef const Engine* engine
    cdef Tables tables
    cdef object atoms, packed, gram, own_scales
    cdef readonly object scales
    cdef readonly Index itemsize
    cdef readonly bint in_range

    cdef bint run(self, const Request* request, Team team) except -1
