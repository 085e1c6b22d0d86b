// What the stages of the learner share: the atoms, a batch of rows, and a step's orders.
#pragma once
#include "../engine/engine.hpp"

// One step of the schedule.
struct Step {
    Index level;       // the most atoms in a code
    Method method;     // the engine's pursuit
    double heat;       // from 1 down to 0, as codes become what the objective asks for
    double shrinkage;  // taken off each weight, in units of its row's residual norm
    double caution;  // how fast a row's say in the moves falls with its loss; 0 for not at all
    double row_share;  // the share of one row in all that the atoms stand for
    double stretch;    // multiplies each move
    double portion;    // the batch's rows, as a share of a full step's
    double settling;   // the age from which moves shorten
    double pace;       // the least share of the way that a full step moves, at any age
    double averaged;   // the average spans about one in so many steps of an atom's life
    bool grows;        // whether spare atoms join after it
    bool prunes;       // whether as many atoms as have joined then leave
};

// The rows of some batches. Batch b has the draws from `bounds[b]` to `bounds[b + 1]`.
struct Draws {
    const void* rows;
    bool single;  // whether those are float32
    const Index *indices, *bounds;
    const double* weights;       // make a batch's sum an estimate of the mean over all rows
    const unsigned char* heads;  // mark the first row of each block; or null
    double* losses;              // out: each draw's loss before its step
};

// Numbers that start on a cache line.
template <class T>
class Aligned {
public:
    // What was held is lost, if it has to grow.
    T* reserve(Index count) {
        if (count > room) memory.reset(new T[(room = count) + CACHE_LINE]);
        return *this;
    }
    operator T*() const {
        const std::uintptr_t at = std::uintptr_t(memory.get());
        return at ? (T*)(at + CACHE_LINE - at % CACHE_LINE) : nullptr;
    }

private:
    std::unique_ptr<T[]> memory;
    Index room = 0;
};

// Calls `work(first, stop, member)` on runs of up to `size` of `count` things.
template <class Work>
void in_runs(Crew& crew, Index count, Index size, Work work) {
    struct {
        Work& work;
        Index count, size;
        void run(Index chunk, int member) {
            const FloatMode flush;
            work(chunk * size, std::min(count, (chunk + 1) * size), member);
        }
    } job{work, count, size};
    if (count > size) return crew.spread(job, (count + size - 1) / size);
    job.run(0, 0);
}

// So many rows of this length are worth handing to another thread.
inline Index rows_in_run(Index length) { return 1 + (1 << 13) / length; }

// Unit atoms, in padded rows.
template <class R>
struct AtomRows {
    R* rows;
    Index count, n_features, length;
    const Passes* passes;

    R* operator[](Index j) const { return rows + j * length; }

    // Tells whether the atom had a direction to keep.
    bool normalise(Index j) const {
        const double square = passes->energy(rows + j * length, length);
        if (!Precision<R>::in_range(square)) return false;
        const R factor = R(1 / std::sqrt(square));
        for (R *entry = (*this)[j], *end = entry + length; entry < end; entry++)
            *entry *= factor;
        return true;
    }
};

// Drawn rows and their codes. A coder may put other targets in the rows' place.
template <class R>
struct Batch {
    Aligned<R> rows;
    Index n_rows = 0, first_draw = 0;
    const double* weights = nullptr;
    std::vector<Index> starts;  // the bounds of the blocks, or none for single rows
    CodeRows codes{};
    const double* penalties = nullptr;  // what a lasso took off each row's weights; or null

    const int* support(Index row) const { return codes.indices + row * codes.capacity; }
    R* values(Index row) const { return (R*)codes.values + row * codes.capacity; }
    double penalty(Index row) const { return penalties ? penalties[row] : 0; }

    // Copies batch b, divided by `unit`.
    void gather(const Draws& draws, Index b, Index d, double unit, Crew& crew) {
        first_draw = draws.bounds[b], n_rows = draws.bounds[b + 1] - first_draw;
        weights = draws.weights + first_draw;
        rows.reserve(n_rows * d);
        starts.clear();
        for (Index row = 0; draws.heads && row <= n_rows; row++)
            if (row == n_rows || draws.heads[first_draw + row]) starts.push_back(row);
        const Index* indices = draws.indices + first_draw;
        in_runs(crew, n_rows, rows_in_run(d), [&](Index first, Index stop, int) {
            if (draws.single && std::isnormal(R(1 / unit)))
                copy((const float*)draws.rows, indices, first, stop, d, R(1 / unit));
            else if (draws.single)
                copy((const float*)draws.rows, indices, first, stop, d, 1 / unit);
            else
                copy((const double*)draws.rows, indices, first, stop, d, 1 / unit);
        });
    }

    // Writes a row's residual, padded. `list` and `coefs` have room for a code.
    void residual(Index row, const AtomRows<R>& atoms, R* out, const void** list,
                  R* coefs) const {
        std::copy_n(rows + row * atoms.n_features, atoms.n_features, out);
        std::fill(out + atoms.n_features, out + atoms.length, R(0));
        for (Index i = 0; i < codes.counts[row]; i++)
            list[i] = atoms[support(row)[i]], coefs[i] = -values(row)[i];
        atoms.passes->combine(out, out, list, coefs, codes.counts[row], atoms.length);
    }

private:
    template <class Source, class Factor>
    void copy(const Source* source, const Index* indices, Index first, Index stop, Index d,
              Factor factor) {
        constexpr Index AHEAD = 4, MOST_BYTES = 512;  // Beyond that, the hardware reads ahead.
        R* __restrict out = rows + first * d;
        for (Index row = first; row < stop; row++, out += d) {
            fetch(source + indices[std::min(row + AHEAD, stop - 1)] * d,
                  std::min(d * Index(sizeof(Source)), MOST_BYTES));
            const Source* __restrict x = source + indices[row] * d;
            for (Index f = 0; f < d; f++) out[f] = R(factor * x[f]);
        }
    }
};
