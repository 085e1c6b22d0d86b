// The vector passes that the Cython kernels call, as one table of functions for each
// instruction set and float type.
//
// A `void*` points to floats of the table's type. A `width` counts atoms, a `length` counts
// features, and a `pitch` counts the atoms of a support. Padding is zero.
#pragma once
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "../compiler.hpp"

typedef std::ptrdiff_t Index;
typedef const void* const* RowList;

constexpr int CACHE_LINE = 64;              // bytes, and also the widest vector
constexpr int LENGTH_STEP = 16;             // a length is whole vectors of float32,
constexpr int WIDTH_STEP = 64;              // a width whole tiles of four such vectors,
constexpr int PITCH_STEP = 8;               // and a pitch whole vectors of float64
constexpr int SWAP_TILE = 2 * LENGTH_STEP;  // the most candidates that `swaps` takes at once

// The rows of a tile, whose sums a product keeps in registers.
constexpr int TILE_ROWS = 6;
// The rows that go into one product with the atoms: enough to pay for reading the atoms.
constexpr Index PRODUCT_ROWS = 8 * TILE_ROWS;

inline Index padded(Index count, Index multiple) {
    return (count + multiple - 1) / multiple * multiple;
}

// The rounding of an atom's squared norm outside a span grows with its spread: the sum of the
// squared weights that make that part of it. Beyond this spread the tolerance grows too, or
// each nearly dependent atom would make way for a worse one.
constexpr double FREE_SPREAD = 10;

inline bool is_independent(double outside, double spread, double tolerance) {
    return outside > tolerance * (spread > FREE_SPREAD ? spread / FREE_SPREAD : 1);
}

// What a squared correlation must exceed to gain: a row with one for each candidate, or
// where that is null a common one.
struct Threshold {
    double common;
    void* each;
};

// The samples that share one support, for the exact gains of Replacement Greedy.
struct SwapProblem {
    RowList correlations;  // of each sample's residual with the candidates
    Index n_rows;
    RowList gram;  // of each atom of the support with the candidates
    Index size;
    const double* inverse;  // H, in rows of `pitch`
    Index pitch;
    const double* weights;  // in rows of `capacity`
    Index capacity;
    const void* norms;     // squared norms of the candidates, or null for ones
    void* capped;          // a candidate's group if that is at its cap, else -1; or null
    const double* groups;  // of the atoms of the support
    bool room;             // whether an atom can join without another leaving
    bool positive;
    double tolerance;     // smallest share of an atom outside the support's span
    double floor;         // squared correlations up to this are rounding noise
    const void* next[2];  // rows to fetch from memory meanwhile
    void* scratch;        // swap_scratch_size(pitch, n_rows) floats
};

// For each atom of the support: a tile of b, a row of H, 1 / H_jj, its cost and its weights.
inline Index swap_scratch_size(Index pitch, Index n_rows) {
    return pitch * (SWAP_TILE + pitch + 2 + n_rows);
}

// The lasso for one row after another, on unit atoms.
struct LassoProblem {
    const double* atoms;      // in rows of `length`
    const float* packed;      // the same, for a product
    const float* gram;        // in rows of `stride`; or null, as it must be under a mask
    const double* overlaps;   // what `dots` gives, in rows of `n_atoms`; or null, as above
    const double* penalties;  // for a unit of each atom, at a `level` of 1
    const double* ridges;     // what each atom adds to its squared norm; or null
    Index n_atoms, n_features, length, width, stride, capacity;
    Index pitch;  // at least a vector more than `capacity`
    bool positive, wants_residual;
    double tolerance;  // smallest share of an atom outside the support's span
    double noise;      // correlations up to this share of the row and weights are rounding
    bool (*interrupted)(void* task);
    void* task;

    // The row.
    const double *x, *mask, *init;  // the last two may be null
    const float* correlations;
    double energy, level;

    // The result.
    int* support;
    double *weights, *residual;
    Index size;
    double objective;
    bool
        cramped;  // whether a ridge has led it to more atoms than `capacity`, so that it failed

    // Scratch. `bars` holds the penalties between rows.
    double *factor, *small, *masked;  // capacity x pitch, 6 x pitch, length
    float *bars, *scores;             // width
    float *coefs, *rounded;           // pitch, length
    float* own_gram;                  // capacity x stride, without `gram`
    int* refused;                     // width
    const void **atom_rows, **gram_rows;
};

// Rows of an image are followed by this many finite values, which the pass over its patches
// may read and add zeros to.
constexpr Index ROW_MARGIN = 16;

// A pass over groups of similar patches. It knows no axes: a place is an offset into a plane.
struct SimilarPatches {
    // Images of n_planes planes, one for each channel. Patches are matched in the first
    // n_guides planes of `guide`.
    Index n_planes, n_guides, plane;
    const void *guide, *pilot, *noisy;
    void* total;   // The weighted estimates are added to it,
    void* weight;  // and each patch's weight to this, where the patch starts.

    // A patch's noise is its plane's variance, times the share where it starts, if given.
    const double* variances;
    const void* shares;

    // A patch is some runs of consecutive values, and a window some rows of consecutive starts.
    const Index *runs, *rows;
    Index n_runs, run_length, n_rows, row_length;
    Index group_size;  // at most the starts in a window

    // Each group has a patch to match and a window. Tile i has the groups from bounds[i] on.
    const Index *references, *corners, *bounds;
    Index n_tiles;  // No two of them may touch the same value.
};

typedef double (*LossPass)(const double* y, const double* mask, const double* z,
                           double threshold, double damping, double* gradient,
                           double* curvature, Index length);

class Crew;
struct Engine;

struct Passes {
    const Engine* engine;
    Index panel;  // atoms in one panel of a packed matrix
    Index tile;   // atoms that a pursuit's passes take at a time: whole panels

    // products.hpp
    void (*product)(RowList rows, void* const* out, Index n_rows, const void* packed,
                    Index n_features, Index width);
    void (*scan)(const void* rows, Index n_rows, const void* x, Index length, double* out);
    void (*dots)(RowList rows, Index n_rows, const void* x, Index length, double* out);
    void (*column)(const void* top, Index stride, Index n_rows, double* out);
    double (*energy)(const void* x, Index n_features);
    double (*combine)(void* out, const void* base, RowList rows, const void* coefs,
                      Index n_rows, Index length);
    void (*scatter)(void* const* rows, const void* coefs, Index n_rows, const void* x,
                    Index length);
    double (*quadratic_form)(const double* matrix, Index pitch, const double* x, Index size,
                             double* out);
    void (*multiply)(void* out, const void* x, const void* y, Index length);

    // gains.hpp
    void (*shift)(void* c, RowList gram, const void* coefs, Index n_rows, Threshold before,
                  Threshold after, double count, void* totals, const void* next, Index width);
    void (*squares)(void* out, const void* c, const void* norms, double tolerance,
                    bool positive, bool accumulate, Index width);
    void (*credit)(void* totals, const void* gains, Threshold threshold, double sign,
                   Index width);
    void (*flush)(double* totals, void* partial, Index width);
    void (*swaps)(const SwapProblem* problem, void* out, Index width);

    // maxima.hpp
    Index (*argmax)(const void* x, Index width);

    // lasso.hpp, the same whatever the table's type
    bool (*lasso)(LassoProblem* problem);

    // losses.hpp, in float64 whatever the table's type
    LossPass squared_error;
    LossPass huber;
    LossPass logistic;

    // mixing.hpp
    void (*mix_groups)(const SimilarPatches& job, Crew& crew);
};

// Asks for memory that will be needed soon.
inline void fetch(const void* start, Index n_bytes) {
#if HAS_VECTORS
    for (Index byte = 0; byte < n_bytes; byte += CACHE_LINE) {
        __builtin_prefetch((const char*)start + byte);
        asm volatile("");  // Or GCC finds that the function has no effect, and drops its calls.
    }
#endif
}

// Each gives null where this build or this processor lacks the instruction set.
const Passes* baseline_passes(bool single);
const Passes* avx2_passes(bool single);
const Passes* avx512_passes(bool single);
