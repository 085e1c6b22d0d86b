"""Learns atoms, for many steps without the GIL. The loop itself is in ``learning/``."""

import numpy as np

from libcpp cimport bool
from libcpp.memory cimport unique_ptr
from libcpp.vector cimport vector

from .coding.codes cimport Codes
from .coding.moving cimport MovingCoder, Question
from .engine cimport Engine, Method
from .passes cimport Byte, Index, Passes, build_over, memory_of, start_of
from .team cimport Crew, Team

from .passes import aligned, length_of

cdef extern from "learning/learner.hpp" nogil:
    cdef struct Step:
        Index level
        Method method
        double heat, shrinkage, caution, row_share, stretch, portion, settling, pace
        double averaged
        bool grows, prunes

    cdef struct Draws:
        const void* rows
        bool single
        const Index* indices
        const Index* bounds
        const double* weights
        const Byte* heads
        double* losses

    cdef struct Learnt:
        void* atoms
        void* average
        const void* anchors
        double* ages
        double* masses
        double* priors
        Index n_atoms, n_spares, n_kept, n_features, length
        double unit

    cdef struct Rates:
        double least_news, firm_weight, past_share
        bool positive_code, positive_dict

    cdef struct Totals:
        double loss, energy

    ctypedef void (*Ask)(void*, Question*) noexcept nogil

    cdef cppclass AnyLearner:
        Index turn
        void step(const Draws&, Index, const Step&, Crew&) except +
        Totals measure(const Draws&, Index, const Step&, Crew&) except +

    cdef cppclass Coder[R]:
        pass

    Coder[R]* coder_of[R](const Engine**, bool, double, Ask, void*, Index) except +

    cdef cppclass TypedLearner[R](AnyLearner):
        TypedLearner(const Learnt&, const Rates&, const Passes*, Coder[R]*) except +


cdef void ask_kernel(void* coder, Question* question) noexcept nogil:
    (<MovingCoder>coder).answer(question)


cdef void ask_python(void* learner, Question* question) noexcept nogil:
    with gil:
        try:
            (<Learner>learner).answer(question)
        except BaseException as error:
            (<Learner>learner).team.fail(error)


cdef object array_at(const void* start, Index n_rows, Index n_columns, dtype):
    cdef Index n_bytes = n_rows * n_columns * dtype.itemsize
    return np.asarray(<Byte[:n_bytes]><Byte*>start).view(dtype).reshape(n_rows, n_columns)


cdef Index largest_block(heads) except -1:
    return 1 if heads is None else np.diff(np.flatnonzero(heads), append=len(heads)).max()


cdef Step step_of(step) except *:
    cdef int method = step[1]
    return Step(
        step[0], <Method>method, step[2], step[3], step[4], step[5], step[6], step[7],
        step[8], step[9], step[10], step[11], step[12],
    )


cdef class Learner:
    """Works on copies of the atoms and their statistics, which have room for spare atoms.

    Rows are divided by `unit`, and masses and losses are in that unit. The `coder` is a
    `MovingCoder`, or a function that finds single rows by their origins. Without one the engine
    codes, with at most `gram_bytes` for its Gram matrix. With a `shared_capacity`, a row may
    have so many atoms out of its batch's budget. After an error the learner is void.
    """

    cdef unique_ptr[AnyLearner] loop
    cdef Team team
    cdef object coder, batches, answered, anchors
    cdef Learnt learnt
    cdef readonly object atoms, average, ages, masses, priors, losses

    def __init__(
        self, places, statistics, dtype, Team team, coder, *, double unit,
        Index n_spares, Index n_kept, bint positive_code, bint positive_dict, double gram_bytes,
        double least_news, double firm_weight, double past_share, Index turn,
        Index shared_capacity=0,
    ):
        atoms, average, anchors = places
        k, d = average.shape
        if not atoms.shape == anchors.shape == (k, d) or not 0 <= n_kept <= k:
            raise ValueError("The atoms, their average and the kept ones do not agree.")
        length, size = length_of(d), k + n_spares
        rows, numbers = aligned(3 * size, length, dtype), np.zeros((3, size))
        rows = rows.reshape(3, size, length)
        self.atoms, self.average, self.anchors = rows[:, :k, :d]
        self.atoms[:], self.average[:], self.anchors[:] = atoms, average, anchors
        self.ages, self.masses, self.priors = numbers[:, :k]
        self.ages[:], self.masses[:], self.priors[:] = statistics
        self.team, self.coder = team, coder
        self.learnt = Learnt(
            start_of(rows[0]), start_of(rows[1]), start_of(rows[2]),
            <double*>start_of(numbers[0]), <double*>start_of(numbers[1]),
            <double*>start_of(numbers[2]), k, n_spares, n_kept, d, length, unit,
        )
        cdef Rates rates = Rates(
            least_news, firm_weight, past_share, positive_code, positive_dict
        )
        cdef bint single = rows.itemsize == 4
        cdef const Passes** build = build_over(size, single)
        cdef const Engine* engines[2]
        engines[0], engines[1] = <const Engine*>build[0].engine, <const Engine*>build[1].engine
        cdef Ask ask = NULL
        cdef void* asked = <void*>coder
        if isinstance(coder, MovingCoder):
            ask = ask_kernel
        elif coder is not None:
            ask, asked = ask_python, <void*>self
        cdef Coder[float]* narrow
        cdef Coder[double]* wide
        if single:
            narrow = coder_of[float](
                engines, positive_code, gram_bytes, ask, asked, shared_capacity
            )
            self.loop.reset(new TypedLearner[float](self.learnt, rates, build[1], narrow))
        else:
            wide = coder_of[double](
                engines, positive_code, gram_bytes, ask, asked, shared_capacity
            )
            self.loop.reset(new TypedLearner[double](self.learnt, rates, build[0], wide))
        self.loop.get().turn = turn

    def run(self, batches, list steps, Index first=0):
        """Take a step on each batch from `first` on. `losses` then has each draw's."""
        cdef Draws draws = self.read(batches, first + len(steps))
        self.losses = np.zeros(len(batches.indices))
        draws.losses = <double*>start_of(self.losses)
        cdef vector[Step] plan
        cdef size_t i
        for step in steps:
            plan.push_back(step_of(step))
        with nogil:
            for i in range(plan.size()):
                if not self.team.crew.cancelled:
                    self.loop.get().step(draws, first + i, plan[i], self.team.crew)
        self.team.conclude()

    def measure(self, batches, step):
        """Code the first batch on the averaged atoms. Give a row's mean loss and energy."""
        cdef Draws draws = self.read(batches, 1)
        cdef Step orders = step_of(step)
        cdef Totals totals
        with nogil:
            totals = self.loop.get().measure(draws, 0, orders, self.team.crew)
        self.team.conclude()
        return totals.loss, totals.energy

    cdef Draws read(self, batches, Index n_batches) except *:
        rows = batches.rows
        if rows.shape[1] != self.learnt.n_features or len(batches.bounds) <= n_batches:
            raise ValueError("The batches do not suit the atoms or the steps.")
        if not batches.indices.dtype == batches.bounds.dtype == np.intp:
            raise TypeError("The batches' indices and bounds must be of type intp.")
        self.batches = batches
        if isinstance(self.coder, MovingCoder):
            (<MovingCoder>self.coder).reserve(
                np.diff(batches.bounds).max(), largest_block(batches.heads)
            )
        return Draws(
            memory_of(rows), rows.itemsize == 4, <const Index*>memory_of(batches.indices),
            <const Index*>memory_of(batches.bounds), <const double*>memory_of(batches.weights),
            <const Byte*>memory_of(batches.heads), NULL,
        )

    cdef int answer(self, Question* q) except -1:
        cdef Index d = self.learnt.n_features
        dtype = self.atoms.dtype
        self.answered = None  # Its memory may serve the next answer.
        self.answered = found, penalties, smoothness = self.coder(
            array_at(q.atoms, q.n_atoms, self.learnt.length, dtype)[:, :d],
            self.batches.origins[q.first_draw : q.first_draw + q.n_rows],
            q.stops.capacity,
            <int>q.method,
            q.heat,
        )
        cdef Codes codes = found
        if codes.single != (dtype.itemsize == 4) or codes.values.shape[0] != q.n_rows:
            raise ValueError("The codes must be sparse ones of these rows, in their type.")
        q.codes, q.smoothness = codes.rows, smoothness
        q.penalties = <const double*>memory_of(penalties)
        q.gradients = &codes.gradients[0, 0] if codes.gradients.shape[1] else NULL
        return 0
