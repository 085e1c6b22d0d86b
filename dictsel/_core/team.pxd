from libcpp.vector cimport vector

from .passes cimport Index


cdef extern from "team.hpp" nogil:
    cdef cppclass Crew:
        int size
        bint cancelled, out_of_memory
        void (*check_signals)(void*) noexcept nogil
        void* owner

        void run(void (*)(void*, Index, int) noexcept nogil, void*, Index)
        void serve(int)
        void close()
        bint interrupted(int)


cdef class Team:
    cdef Crew crew
    cdef vector[void*] tasks
    cdef object error

    cdef int enlist(self, list tasks) except -1
    cdef void deal(self, Index n_chunks) noexcept nogil
    cdef int conclude(self) except -1
    cdef void fail(self, error) noexcept


cdef class Task:
    cdef Team team
    cdef int member

    cdef void run(self, Index chunk) noexcept nogil
    cdef bint interrupted(self) noexcept nogil
