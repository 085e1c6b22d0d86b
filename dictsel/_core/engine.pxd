from .passes cimport Index, Threshold
from .team cimport Crew


cdef extern from "engine/engine.hpp" nogil:
    enum:
        FEWEST_SCREENED

    cdef enum Method:
        OMP, ORMP, SCREENED, RAW_OMP

    cdef struct Tables:
        const void* atoms
        Index count, n_features, atom_step, feature_step, width, stride
        double* scales
        void* packed
        void* gram
        Index n_stored
        bint rough, any_norm, gram_only, paired

    cdef struct TableSizes:
        bint packed
        Index n_stored

    Index rows_to_store(Index, Index, double, double)
    TableSizes table_sizes(Index, Index, Method, double, Index, double)

    cdef struct CodeRows:
        Index capacity, n_atoms
        const double* scales
        int* indices
        void* values
        void* dense
        int* counts
        double* losses
        double* gains
        void* path
        Index n_levels

    cdef struct Groups:
        const Index* bounds
        Index count, limit
        bint paired

    cdef struct Request:
        const void* X
        Index n_blocks
        const Index* starts
        const int* limits
        double max_error, price
        Method method
        bint positive
        CodeRows codes
        Groups groups
        bint products

    cdef struct SearchSpace:
        const double* atoms
        const double* packed
        const double* packed_squares
        const double* centre
        const double* squares
        const double* gram
        const int* slots
        const Index* groups
        const Index* caps
        Index count, n_features, length, width, stride
        bint positive

    cdef struct SearchRequest:
        const void* X
        Index n_rows
        double max_error
        bint swaps, afresh
        const int* supports
        const CodeRows* opening
        CodeRows codes

    cdef struct PairRequest:
        const void* X
        const double* counts
        const int* supports
        const Index* chosen
        const Index* chunks
        Index capacity, n_chosen, n_chunks
        double* tables
        double* costs

    cdef cppclass LonePursuit:
        Index size
        const int* support
        const double* weights
        double run(const void*, double, Index, Index, const int*, Index)

    cdef struct ChosenAtoms:
        const int* slots
        const double* overlaps
        const void* gram
        Index overlap_stride, width, stride

    cdef struct Replacement:
        const int* support
        Index size, place
        int dropped
        double weight, dropped_weight
        Threshold before, after
        double count

    cdef cppclass Span:
        const void* norms_outside(const int*, Index)
        void replace(const Replacement&, void*, void*, const void*)

    cdef cppclass Engine:
        bint measure(const Tables&, Crew&) const
        void pack(const Tables&, Crew&) const
        void fill_gram(const Tables&, Crew&) const
        bint code(const Tables&, const Request&, Crew&) except +
        bint search(const SearchSpace&, const SearchRequest&, Crew&) except +
        void price_pairs(const SearchSpace&, const PairRequest&, Crew&) except +
        LonePursuit* lone_pursuit(const void*, Index, Index) except +
        Span* span(const ChosenAtoms&, Index, double) except +

    void write_code[R](const CodeRows&, Index, const int*, const double*, Index, double)
