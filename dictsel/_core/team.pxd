from libcpp.vector cimport vector

from .passes cimport Index


cdef extern from "team.hpp" nogil:
    cdef cppclass Queue:
        bint cancelled

        void post(Index)
        Index claim()
        void finish()
        void close()
        bint await_job()
        bint await_end()
        bint signals_due()


cdef class Team:
    cdef Queue queue
    cdef vector[void*] tasks
    cdef readonly int size
    cdef object error

    cdef void work(self, int member) noexcept nogil
    cdef void check_signals(self) noexcept nogil
    cdef void fail(self, error) noexcept


cdef class Task:
    cdef Team team
    cdef bint leads

    cdef void run(self, Index chunk) noexcept nogil
    cdef bint interrupted(self) noexcept nogil
