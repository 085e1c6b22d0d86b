"""Runs the chunks of a job on several threads, none of which holds the GIL."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals


cdef class Task:
    """One thread's part in a job: its scratch space, and what it does to a chunk."""

    cdef void run(self, Index chunk) noexcept nogil:
        pass

    cdef bint interrupted(self) noexcept nogil:
        """Tell a long chunk whether to give up."""
        return self.team.crew.interrupted(self.member)


cdef void run_task(void* tasks, Index chunk, int member) noexcept nogil:
    (<Task>(<void**>tasks)[member]).run(chunk)


cdef void check_signals(void* team) noexcept nogil:
    with gil:
        try:
            PyErr_CheckSignals()
        except BaseException as error:
            (<Team>team).fail(error)


cdef class Team:
    """The calling thread, and up to ``size - 1`` helpers that call `serve`."""

    def __init__(self, int size=1):
        self.crew.size, self.crew.owner = size, <void*>self
        self.crew.check_signals = check_signals

    @property
    def size(self):
        """The most threads that may work."""
        return self.crew.size

    def serve(self, int member):
        """Help with every job until the team is closed."""
        with nogil:
            self.crew.serve(member)

    def close(self):
        """Let the helpers go."""
        self.crew.close()

    def run(self, list tasks, Index n_chunks):
        """Run each chunk on one of the tasks, of which each member has its own."""
        self.enlist(tasks)
        with nogil:
            self.deal(n_chunks)
        self.conclude()

    cdef int enlist(self, list tasks) except -1:
        """Give each member its task, which the caller keeps alive."""
        cdef Task task
        cdef int member
        self.tasks.resize(self.crew.size)
        for member in range(self.crew.size):
            task = tasks[member]
            task.team, task.member = self, member
            self.tasks[member] = <void*>task
        return 0

    cdef void deal(self, Index n_chunks) noexcept nogil:
        self.crew.run(run_task, self.tasks.data(), n_chunks)

    cdef int conclude(self) except -1:
        """Raise what has cancelled the crew's work, if anything, and let it work again."""
        if not self.crew.cancelled:
            return 0
        error, self.error = self.error, None
        if self.crew.out_of_memory:
            error = MemoryError("A kernel ran out of memory. Lower the number of non-zeros.")
        self.crew.cancelled = self.crew.out_of_memory = False
        raise error

    cdef void fail(self, error) noexcept:
        """Stop the job, and have `conclude` raise the first error."""
        with cython.critical_section(self):  # Without a GIL, threads may fail at once.
            if self.error is None:
                self.error = error
        self.crew.cancelled = True
