// What compiled code sees of the engine that codes rows under the squared error. It needs
// neither Python nor the GIL, and keeps nothing between calls.
//
// The other headers of this folder are templates over the number type, built once for each
// instruction set. Only here does a `void*` stand for numbers, of the engine's own type.
#pragma once
#include <algorithm>
#include <cstdlib>
#include <limits>
#include <memory>
#include <type_traits>
#include <numeric>
#include <vector>

#include "../team.hpp"
#include "../vector/passes.hpp"

#ifdef DICTSEL_X86
#include <immintrin.h>
#endif

// Atoms of any norm, where their owner has them, and the tables that may be made of them.
struct Tables {
    const void* atoms;
    Index count, n_features;
    Index atom_step, feature_step;  // in numbers; one of them is 1
    Index width, stride;            // of a row of correlations, and from one to the next
    double* scales;                 // `width` reciprocals of norms, or zeros
    void* packed;                   // the unit atoms, for `product`; or null
    void* gram;                     // the Gram rows of the first `n_stored` unit atoms
    Index n_stored;
    bool rough;  // whether those two hold 16-bit integers, as a screened pursuit needs
    // Unless the atoms are meant to have any norm, the Gram matrix's diagonal is 1. Where
    // `scales` leave them short of that, a ridge makes up the rest, as if in a feature of each
    // one's own.
    bool any_norm = false;
    bool gram_only = false;  // whether there are no atoms, and rows come as their `products`
    // Whether each row of `atoms` is complex, with its parts interleaved. It then stands for
    // two atoms, a and ia, and `count` counts both.
    bool paired = false;
};

// With fewer atoms, a list would save nothing, and a screened pursuit is ORMP.
constexpr Index FEWEST_SCREENED = 1024;

// Where codes go: into `dense` unless that is null, and else into rows of `capacity`.
struct CodeRows {
    Index capacity, n_atoms;
    const double* scales;  // multiply the weights of unit atoms
    int* indices;
    void *values, *dense;
    int* counts;
    double* losses;
    double* gains;  // the highest price at which a row takes each further atom; or null
    // For each row, its dense codes with 1 to `n_levels` atoms or groups; or null. It starts as
    // zeros, and needs a pursuit that is not screened.
    void* path = nullptr;
    Index n_levels = 0;
};

// A row that is not finite, or that needs float64, is left unfinished. Its count is then
// negative: the complement ~n of the n atoms that it has so far.
constexpr int LEFT_OUT = ~0;

// SCREENED takes single rows, and rough tables or none. RAW_OMP ranks the atoms by their
// correlations at the norms that they were given.
enum Method { OMP, ORMP, SCREENED, RAW_OMP };

// A Gram row computed alone costs about this many times its share of the whole matrix.
constexpr double LONE_ROW_COST = 3;
// Packing the atoms costs about what it saves in this many products with one vector.
constexpr double PACKING_PRODUCTS = 200;

// How many Gram rows to store, where the whole matrix saves so many lone ones: none unless they
// repay it, and no more than there is room for.
inline Index rows_to_store(Index n_atoms, Index itemsize, double n_products, double n_bytes) {
    if (LONE_ROW_COST * n_products <= n_atoms) return 0;
    return Index(std::min(double(n_atoms), n_bytes / (n_atoms * itemsize)));
}

// The tables that so many rows will repay.
struct TableSizes {
    bool packed;
    Index n_stored;
};

inline TableSizes table_sizes(Index n_atoms, Index itemsize, Method method, double n_rows,
                              Index capacity, double n_bytes) {
    const bool screened = method == SCREENED;
    // Without a Gram matrix, each list or each atom but the last costs a product.
    const double n_products =
        capacity == 1 ? 0 : n_rows * (screened ? std::sqrt(capacity) : capacity - 1.0);
    Index n_stored = rows_to_store(n_atoms, screened ? 2 : itemsize, n_products, n_bytes);
    if (screened && n_stored < n_atoms) n_stored = 0;  // A list needs the whole support's rows.
    return {n_stored || n_rows + n_products >= PACKING_PRODUCTS, n_stored};
}

// Runs of adjacent atoms, orthogonal within each, that a code takes whole. They go with no sign
// rule, price, limits or screening, and unless they are complex atoms, with no blocks.
struct Groups {
    const Index* bounds = nullptr;  // null if there are none
    Index count = 0, limit = 0;     // of all groups, and of those in a code
    bool paired = false;            // whether each is the pair of one complex atom
};

// Rows to code. Those of a block share their atoms, and then have no sign rule.
struct Request {
    const void* X;
    Index n_blocks;
    const Index* starts;  // the bounds of the blocks, or null for single rows
    const int* limits;    // the most atoms for each block, or null
    double max_error;     // a block stops once its mean squared error is no larger,
    double price;         // or once an atom would gain less
    Method method;
    bool positive;
    CodeRows codes;
    Groups groups = {};
    // Whether a row of X holds a sample's inner products with the unit atoms, and then its
    // norm.
    bool products = false;
};

// Atoms in float64 for a search over supports, and what it must honour.
struct SearchSpace {
    const double *atoms, *packed;  // in rows of `length`, and for `product`
    const double* packed_squares;  // null unless NaN marks a missing entry
    const double* centre;          // under fractions, what was taken off the atoms; else null
    const double* squares;         // the atoms' squared norms, padded
    const double* gram;            // an atom's Gram row is at its entry of `slots`, unless -1
    const int* slots;
    const Index *groups, *caps;  // null without caps
    Index count, n_features, length, width, stride;
    bool positive;
};

// Rows to code by a search. Without `swaps` it is ORMP.
struct SearchRequest {
    const void* X;
    Index n_rows;
    double max_error;
    bool swaps;
    const int* supports;  // where swaps start, in rows of `capacity` padded with -1; or null
    bool afresh;          // whether they also start from ORMP's support
    const CodeRows* opening;  // sparse codes that a row keeps if they leave less; or null
    CodeRows codes;
};

// For the gain of exchanging each chosen atom j for each candidate. A chunk's table has a row
// for each j, with what its users gain beyond a last row, which all rows gain. `costs` is what
// they lose if j goes and nothing comes.
struct PairRequest {
    const void* X;
    const double* counts;  // the weights of the rows
    const int* supports;   // in rows of `capacity`, padded with -1
    const Index *chosen, *chunks;
    Index capacity, n_chosen, n_chunks;
    double *tables, *costs;
};

// A row that uses an atom with some weight. Its residual, times `pull`, moves the atom.
template <class R>
struct Use {
    int row;
    R weight, pull;
};

// Atoms to fit to the sparse codes of some rows. Each takes its pulls, loses the share `decays`
// of itself and goes the share `holds` of its way. One without uses stays.
struct RefitRequest {
    const void* X;
    CodeRows codes;
    void* atoms;  // in rows of `length`, as the ways are
    const void *ways, *uses;
    const Index* starts;  // the bounds of each atom's uses
    const double *decays, *holds;
    Index n_rows, n_atoms, n_features, length;
    bool positive;  // whether atoms stay non-negative
};

// OMP for one row at a time, on a Gram matrix that may change between rows.
struct LonePursuit {
    virtual ~LonePursuit() {}
    // Returns the energy that is left. Its first `n_known` picks are taken from `known`.
    virtual double run(const void* correlations, double energy, Index width, Index limit,
                       const int* known, Index n_known) = 0;
    Index size = 0;
    const int* support = nullptr;
    const double* weights = nullptr;
};

// The candidates that a selection has chosen. Each has a slot, which indexes both matrices.
struct ChosenAtoms {
    const int* slots;
    const double* overlaps;  // among the chosen
    const void* gram;        // with all candidates
    Index overlap_stride, width, stride;
};

// A least-squares support that has just taken an atom.
struct Replacement {
    const int* support;
    Index size, place;
    int dropped;                    // the atom that was at that place, or -1
    double weight, dropped_weight;  // of the new atom now, and of the old one before
    Threshold before, after;
    double count;  // how many times the row counts
};

// The candidates' squared norms v outside the span of one support at a time.
struct Span {
    virtual ~Span() {}
    virtual const void* norms_outside(const int* support, Index size) = 0;
    // Moves a row's correlations c, and trades its old gains max(0, c^2 / v - threshold) for
    // the new ones in `totals`. Meanwhile it fetches the row `next` from memory.
    virtual void replace(const Replacement& change, void* correlations, void* totals,
                         const void* next) = 0;
};

struct Engine {
    // Fills `scales`. False if an atom is not finite, or its squares leave the type's range.
    virtual bool measure(const Tables& tables, Crew& crew) const = 0;
    // Then fills `packed`, and after that `gram`.
    virtual void pack(const Tables& tables, Crew& crew) const = 0;
    virtual void fill_gram(const Tables& tables, Crew& crew) const = 0;
    // Returns whether it left no row out.
    virtual bool code(const Tables& tables, const Request& request, Crew& crew) const = 0;
    // Returns whether the rows are finite.
    virtual bool search(const SearchSpace& space, const SearchRequest& request,
                        Crew& crew) const = 0;
    virtual void price_pairs(const SearchSpace& space, const PairRequest& request,
                             Crew& crew) const = 0;
    virtual void refit(const RefitRequest& request, Crew& crew) const = 0;
    virtual LonePursuit* lone_pursuit(const void* gram, Index stride, Index capacity) const = 0;
    virtual Span* span(const ChosenAtoms& atoms, Index capacity, double least_norm) const = 0;

protected:
    ~Engine() = default;
};

// The limits of each type's arithmetic, for unit atoms.
template <class R>
struct Precision {
    static constexpr bool SINGLE = sizeof(R) == 4;
    // The least squared norm that an atom must have outside a span to join it.
    static constexpr double TOLERANCE = SINGLE ? 1e-4 : 1e-10;
    // This share of a row's energy is a squared correlation that rounding alone could give.
    static constexpr double NOISE = SINGLE ? 4e-12 : 1e-26;
    // Within this factor of 1, a squared norm is safe from overflow and underflow.
    static constexpr double RANGE = SINGLE ? 1e18 : 1e200;
    static bool in_range(double square) { return 1 / RANGE < square && square < RANGE; }
};

// Empties a row's dense code, and gives where its weights go.
template <class R>
inline R* open_code(const CodeRows& codes, Index row) {
    if (!codes.dense) return (R*)codes.values + row * codes.capacity;
    R* out = (R*)codes.dense + row * codes.n_atoms;
    std::memset(out, 0, codes.n_atoms * sizeof(R));
    return out;
}

// Writes the weights of unit atoms, times `scale`, in the order of the atoms and without zeros.
template <class R>
inline void write_code(const CodeRows& codes, Index row, const int* atoms,
                       const double* weights, Index size, double scale) {
    R* out = open_code<R>(codes, row);
    int count = 0;
    for (Index j = 0; j < size; j++) count += weights[j] != 0;
    for (Index j = 0; j < size; j++) {
        if (weights[j] == 0) continue;
        int place = atoms[j];
        if (!codes.dense) {
            place = 0;
            for (Index i = 0; i < size; i++) place += atoms[i] < atoms[j];
            for (Index i = 0; count < size && i < size; i++)
                place -= atoms[i] < atoms[j] && weights[i] == 0;
            codes.indices[row * codes.capacity + place] = atoms[j];
        }
        out[place] = R(weights[j] * scale * codes.scales[atoms[j]]);
    }
    codes.counts[row] = count;
}
