// The ways to code a batch: by the engine or by another coder, and perhaps within a budget.
#pragma once
#include <numeric>

#include "../question.hpp"
#include "batch.hpp"

template <class R>
struct Coder {
    virtual ~Coder() {}
    // Sets the batch's codes. If it fails, it cancels the crew's work.
    virtual void code(const AtomRows<R>& atoms, Batch<R>& batch, const Step& step,
                      const Stops& stops, Crew& crew) = 0;
};

// The engine of each float type: float64, then float32.
typedef const Engine* const* Engines;

// The engine's tables for atoms that keep moving, and room for codes.
template <class R>
class Pursuer {
public:
    // Gives codes that last until the next call, and tells whether no row was left out.
    bool code(const Engine& engine, const AtomRows<R>& atoms, Request& request, Index n_rows,
              const Stops& stops, double gram_bytes, Crew& crew) {
        const Index capacity = stops.capacity;
        const Index k = atoms.count, width = padded(k, WIDTH_STEP);
        const Index stride = width + CACHE_LINE / sizeof(R);
        Tables tables{atoms.rows, k, atoms.n_features, atoms.length, 1, width, stride};
        tables.scales = scales.reserve(width);
        engine.measure(tables, crew);
        const TableSizes sizes =
            table_sizes(k, sizeof(R), request.method, double(n_rows), capacity, gram_bytes);
        if (sizes.packed) {
            tables.rough = request.method == SCREENED, tables.n_stored = sizes.n_stored;
            tables.packed = packed.reserve(width * padded(atoms.n_features, 2));
            tables.gram = gram.reserve(sizes.n_stored * stride / (1 + tables.rough) + 1);
            engine.pack(tables, crew);
            engine.fill_gram(tables, crew);
        }
        request.codes = {capacity,
                         k,
                         scales,
                         indices.reserve(n_rows * capacity),
                         values.reserve(n_rows * capacity),
                         nullptr,
                         counts.reserve(n_rows),
                         losses.reserve(n_rows),
                         stops.with_gains ? gains.reserve(n_rows * capacity) : nullptr};
        if (stops.with_gains) std::fill_n(request.codes.gains, n_rows * capacity, 0.0);
        return crew.cancelled || engine.code(tables, request, crew);
    }

private:
    Aligned<R> packed, gram, values;
    Aligned<double> scales, losses, gains;
    Aligned<int> indices, counts;
};

// Least squares on any s atoms, signed or not, for single rows or blocks.
template <class R>
class EngineCoder final : public Coder<R> {
public:
    EngineCoder(Engines engines, bool positive, double gram_bytes)
        : engines{engines[0], engines[1]}, positive(positive), gram_bytes(gram_bytes) {}

    void code(const AtomRows<R>& atoms, Batch<R>& batch, const Step& step, const Stops& stops,
              Crew& crew) override {
        const bool in_blocks = !batch.starts.empty();
        Request request{(R*)batch.rows,
                        in_blocks ? Index(batch.starts.size()) - 1 : batch.n_rows,
                        in_blocks ? batch.starts.data() : nullptr,
                        stops.limits,
                        -INFINITY,
                        stops.price,
                        step.method,
                        positive};
        const bool complete = own.code(*engines[sizeof(R) == 4], atoms, request, batch.n_rows,
                                       stops, gram_bytes, crew);
        batch.codes = request.codes;
        if (!complete && !crew.cancelled) code_the_rest(atoms, batch, request, stops, crew);
    }

private:
    const Engine* engines[2];
    const bool positive;
    const double gram_bytes;
    Pursuer<R> own;
    Pursuer<double> precise;

    // Codes in float64 the rows whose atoms are too alike for float32.
    void code_the_rest(const AtomRows<R>& atoms, Batch<R>& batch, Request request,
                       const Stops& stops, Crew& crew) {
        const Index d = atoms.n_features, capacity = batch.codes.capacity;
        std::vector<double> rows, wide(atoms[0], atoms[atoms.count]);
        std::vector<Index> places, starts{0};
        std::vector<int> limits;
        for (Index block = 0; block < request.n_blocks; block++) {
            const Index first = request.starts ? request.starts[block] : block;
            const Index stop = request.starts ? request.starts[block + 1] : block + 1;
            if (batch.codes.counts[first] >= 0) continue;
            for (Index row = first; row < stop; row++) places.push_back(row);
            starts.push_back(places.size());
            if (stops.limits) limits.push_back(stops.limits[block]);
            rows.insert(rows.end(), batch.rows + first * d, batch.rows + stop * d);
        }
        const Index n = places.size();
        request.X = rows.data(), request.n_blocks = starts.size() - 1;
        if (request.starts) request.starts = starts.data();
        if (stops.limits) request.limits = limits.data();
        precise.code(*engines[0], {wide.data(), atoms.count, d, atoms.length, nullptr}, request,
                     n, stops, gram_bytes, crew);
        const CodeRows& found = request.codes;
        for (Index i = 0; i < n && !crew.cancelled; i++) {
            const Index row = places[i], count = std::max(found.counts[i], 0);
            batch.codes.counts[row] = int(count);
            batch.codes.losses[row] = found.counts[i] < 0 ? 0 : found.losses[i];
            std::copy_n(found.indices + i * capacity, count,
                        batch.codes.indices + row * capacity);
            std::copy_n((double*)found.values + i * capacity, count, batch.values(row));
            if (stops.with_gains)
                std::copy_n(found.gains + i * capacity, capacity,
                            batch.codes.gains + row * capacity);
        }
    }
};

typedef void (*Ask)(void* objective, Question* question);

// Any other loss, mask, constraint or penalty. Where the answer has gradients, the rows give
// way to targets whose squared error lies above the loss, and touches it at these codes.
template <class R>
class AskingCoder final : public Coder<R> {
public:
    AskingCoder(Ask ask, void* objective) : ask(ask), objective(objective) {}

    void code(const AtomRows<R>& atoms, Batch<R>& batch, const Step& step, const Stops& stops,
              Crew& crew) override {
        Question question{atoms.rows,          (R*)batch.rows,
                          batch.starts.data(), atoms.count,
                          batch.n_rows,        Index(batch.starts.size()) - 1,
                          batch.first_draw,    step.method,
                          step.heat,           stops};
        ask(objective, &question);
        batch.codes = question.codes, batch.penalties = question.penalties;
        if (crew.cancelled || stops.with_gains || !question.gradients) return;
        const Index d = atoms.n_features;
        in_runs(crew, batch.n_rows, rows_in_run(d), [&](Index first, Index stop, int) {
            for (Index row = first; row < stop; row++) {
                R* __restrict target = batch.rows + row * d;
                for (Index f = 0; f < d; f++)
                    target[f] = R(question.gradients[row * d + f] / question.smoothness);
                for (Index i = 0; i < batch.codes.counts[row]; i++) {
                    const R *atom = atoms[batch.support(row)[i]], weight = batch.values(row)[i];
                    for (Index f = 0; f < d; f++) target[f] += weight * atom[f];
                }
            }
        });
    }

private:
    const Ask ask;
    void* const objective;
};

// Average sparsity. The rows of a batch share `step.level` atoms for each, and one may have
// `capacity`. An atom's bid is the highest price at which its row would still take it, and the
// budget goes to the highest bids.
template <class R>
class BudgetCoder final : public Coder<R> {
public:
    BudgetCoder(Coder<R>* pursuit, Index capacity) : pursuit(pursuit), capacity(capacity) {}

    void code(const AtomRows<R>& atoms, Batch<R>& batch, const Step& step, const Stops&,
              Crew& crew) override {
        const std::size_t budget = step.level * batch.n_rows;
        // Coding every row to its end is slow, so bids are gathered down to a low estimate.
        double least = price / 2;
        for (int n_falls = 0;; least = ++n_falls < MOST_FALLS ? least / FALL : 0) {
            pursuit->code(atoms, batch, step, {capacity, least, nullptr, true}, crew);
            if (crew.cancelled) return;
            if (gather(batch) > budget || least == 0) break;
            // Without an estimate, the codes are empty, and no atom gains more than their loss.
            if (least == INFINITY) {
                const double* losses = batch.codes.losses;
                least = 2 * std::fabs(std::accumulate(losses, losses + batch.n_rows, 0.0)) /
                        batch.n_rows;
            }
        }
        const auto refused = bids.begin() + std::min(budget, bids.size());
        std::nth_element(bids.begin(), refused, bids.end());
        price = refused == bids.end() ? 0 : -refused->first;
        limits.assign(batch.n_rows, 0);
        for (auto bid = bids.begin(); bid < refused; ++bid) limits[bid->second]++;
        pursuit->code(atoms, batch, step, {capacity, 0, limits.data()}, crew);
    }

private:
    // An estimate that is too high falls by this factor, over as many digits as float32 has.
    static constexpr double FALL = 4;
    static constexpr int MOST_FALLS = 12;

    const std::unique_ptr<Coder<R>> pursuit;
    const Index capacity;
    double price = INFINITY;                     // of the last batch
    std::vector<std::pair<double, Index>> bids;  // negated, each with its row
    std::vector<int> limits;

    std::size_t gather(const Batch<R>& batch) {
        bids.clear();
        const double* gains = batch.codes.gains;
        for (Index row = 0; row < batch.n_rows; row++, gains += batch.codes.capacity)
            for (Index i = 0; i < batch.codes.capacity && gains[i] > 0; i++)
                bids.emplace_back(-gains[i], row);
        return bids.size();
    }
};

// Gives the engine unless there is a way to `ask`, within a budget if that has a `capacity`.
template <class R>
Coder<R>* coder_of(Engines engines, bool positive, double gram_bytes, Ask ask, void* objective,
                   Index capacity) {
    Coder<R>* pursuit = ask ? (Coder<R>*)new AskingCoder<R>(ask, objective)
                            : new EngineCoder<R>(engines, positive, gram_bytes);
    return capacity ? new BudgetCoder<R>(pursuit, capacity) : pursuit;
}
