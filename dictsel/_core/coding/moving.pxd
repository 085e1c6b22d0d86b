from libcpp cimport bool

from ..atoms cimport Atoms
from ..engine cimport CodeRows, Method
from ..passes cimport Byte, Index
from ..team cimport Team
from .codes cimport Codes


cdef extern from "question.hpp" nogil:
    cdef struct Stops:
        Index capacity
        double price
        const int* limits
        bool with_gains

    cdef struct Question:
        void* atoms
        void* rows
        const Index* starts
        Index n_atoms, n_rows, n_blocks, first_draw
        Method method
        double heat
        Stops stops
        CodeRows codes
        const double* penalties
        const double* gradients
        double smoothness


cdef class MovingCoder:
    cdef Team team
    cdef Atoms atoms
    cdef Codes codes
    cdef object dtype, rows, ones
    cdef list tasks
    cdef Byte[:, ::1] X
    cdef Index room, largest_block

    cdef int reserve(self, Index n_rows, Index largest_block) except -1
    cdef int allocate(self) except -1
    cdef void answer(self, Question* question) noexcept nogil
    cdef void code(self, Question* question) noexcept nogil
