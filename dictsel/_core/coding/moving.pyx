"""What the coders of the learner's loop share, where its engine will not do."""

import numpy as np

from libc.string cimport memcpy, memset

from ..passes cimport WIDTH_STEP, memory_of, padded, start_of


cdef class MovingCoder:
    """Codes batch after batch on unit atoms that keep moving, without the GIL.

    ``atoms`` has room for the most that there will be. A subclass makes its ``codes`` and
    ``tasks`` in `allocate`, and runs them on ``X`` in `code`. An answer lasts until the next.
    """

    def __init__(self, Atoms atoms, dtype, Team team):
        self.atoms, self.dtype, self.team = atoms, np.dtype(dtype), team
        self.ones = np.ones(atoms.count)

    def ask(self, atoms, rows, Index level, double heat):
        """Code single rows from Python. Give the codes, and any penalties of a lasso."""
        cdef Question question
        memset(<void*>&question, 0, sizeof(question))
        if self.room or atoms.shape != (self.atoms.count, rows.shape[1]):
            raise ValueError("It takes a new coder, with room for exactly these atoms.")
        wide = np.zeros((len(atoms), self.atoms.length), self.dtype)
        wide[:, :self.atoms.n_features] = atoms
        rows = np.ascontiguousarray(rows, self.dtype)
        question.atoms, question.rows = start_of(wide), <void*>memory_of(rows)
        question.n_atoms, question.n_rows = len(atoms), len(rows)
        question.stops.capacity, question.heat = level, heat
        self.reserve(len(rows), 1)
        with nogil:
            self.answer(&question)
        self.team.conclude()
        if not question.penalties:
            return self.codes, None
        return self.codes, np.array(<double[:len(rows)]><double*>question.penalties)

    cdef int reserve(self, Index n_rows, Index largest_block) except -1:
        """Make room for such batches, and have the team run the tasks."""
        if n_rows > self.room or largest_block > self.largest_block:
            self.room = max(n_rows, self.room)
            self.largest_block = max(largest_block, self.largest_block)
            self.rows = np.empty((self.room, self.atoms.n_features), self.dtype)
            self.X = self.rows.view(np.uint8)
            # The tasks size their scratch by the atoms.
            self.atoms.count = len(self.ones)
            self.atoms.width = padded(self.atoms.count, WIDTH_STEP)
            self.allocate()
        return self.team.enlist(self.tasks)

    cdef int allocate(self) except -1:
        raise NotImplementedError

    cdef void answer(self, Question* question) noexcept nogil:
        self.atoms.follow(question.atoms, question.n_atoms, self.codes.single)
        memcpy(&self.X[0, 0], question.rows, question.n_rows * self.X.shape[1])
        self.code(question)
        question.codes = self.codes.rows
        if self.codes.gradients.shape[1]:
            question.gradients = &self.codes.gradients[0, 0]

    cdef void code(self, Question* question) noexcept nogil:
        pass
