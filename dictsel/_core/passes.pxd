from libcpp cimport bool

ctypedef unsigned char Byte

cdef extern from "vector/passes.hpp" nogil:
    ctypedef Py_ssize_t Index

    enum:
        CACHE_LINE, LENGTH_STEP, WIDTH_STEP, PITCH_STEP, PRODUCT_ROWS

    Index padded(Index, Index)
    bint is_independent(double, double, double)
    void fetch(const void*, Index)
    Index swap_scratch_size(Index, Index)

    cdef struct Threshold:
        double common
        void* each

    cdef struct SwapProblem:
        void** correlations
        Index n_rows
        void** gram
        Index size
        double* inverse
        Index pitch
        double* weights
        Index capacity
        void* norms
        void* capped
        double* groups
        bint room
        bint positive
        double tolerance
        double floor
        void* next[2]
        void* scratch

    cdef struct LassoProblem:
        const double* atoms
        const double* overlaps
        const double* penalties
        const double* ridges
        const double* x
        const double* mask
        const double* init
        const float* packed
        const float* gram
        const float* correlations
        Index n_atoms, n_features, length, width, stride, capacity, pitch, size
        bint positive, wants_residual, cramped
        double tolerance, noise, energy, level, objective
        bool (*interrupted)(void*) noexcept
        void* task
        int* support
        int* refused
        double* weights
        double* residual
        double* factor
        double* small
        double* masked
        float* bars
        float* scores
        float* coefs
        float* rounded
        float* own_gram
        const void** atom_rows
        const void** gram_rows

    ctypedef double (*LossPass)(
        const double*, const double*, const double*, double, double, double*, double*,
        Index) noexcept

    cdef cppclass Passes:
        const void* engine
        Index panel, tile
        LossPass squared_error
        LossPass huber
        LossPass logistic

        void product(void**, void**, Index, const void*, Index, Index) const
        void scan(const void*, Index, const void*, Index, double*) const
        void dots(void**, Index, const void*, Index, double*) const
        void column(const void*, Index, Index, double*) const
        double energy(const void*, Index) const
        double combine(void*, const void*, void**, const void*, Index, Index) const
        void scatter(void**, const void*, Index, const void*, Index) const
        double quadratic_form(const double*, Index, const double*, Index, double*) const
        void multiply(void*, const void*, const void*, Index) const
        void shift(
            void*, void**, const void*, Index, Threshold, Threshold, double, void*,
            const void*, Index) const
        void squares(void*, const void*, const void*, double, bint, bint, Index) const
        void credit(void*, const void*, Threshold, double, Index) const
        void flush(double*, void*, Index) const
        void swaps(const SwapProblem*, void*, Index) const
        bint lasso(LassoProblem*) const
        Index argmax(const void*, Index) const


cdef const Passes* passes_for(bint single) noexcept nogil
cdef const Passes** build_over(Index n_atoms, bint single) noexcept nogil
cdef void* start_of(array) except? NULL
cdef const void* memory_of(array) except? NULL


cdef inline double get(const void* row, Index i, bint single) noexcept nogil:
    return (<const float*>row)[i] if single else (<const double*>row)[i]


cdef inline void put(void* row, Index i, double value, bint single) noexcept nogil:
    if single:
        (<float*>row)[i] = <float>value
    else:
        (<double*>row)[i] = value


cdef inline void fill(void* row, Index n, double value, bint single) noexcept nogil:
    cdef Index i
    for i in range(n):
        put(row, i, value, single)
