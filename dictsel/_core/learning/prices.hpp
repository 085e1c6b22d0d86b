// An atom's price: what its rows lose, in squared error, when each swaps it for the better of
// its two nearest neighbours. One would not do for an atom that lies between two others.
//
// Let H be the inverse Gram matrix of a row's support, and w its weights. Dropping atom j adds
// a u to the residual r, where a = w_j / sqrt(H_jj) and u is the unit direction that j alone
// spans. A neighbour b then gains (b.r + a b.u)^2 / (v + (b.u)^2), where v is its squared
// norm outside the support's span. Under a lasso, its correlation first loses the penalty.
#pragma once
#include "span.hpp"

// Each atom's nearest other atom and the next nearest, with its squared norm outside each.
template <class R>
class Neighbours {
public:
    std::vector<int> of, next;
    std::vector<double> apart, apart_from_next;

    void find(const AtomRows<R>& atoms, bool positive, Crew& crew) {
        const Engine& engine = *atoms.passes->engine;
        const Index k = atoms.count, width = padded(k, WIDTH_STEP), d = atoms.n_features;
        Tables tables{atoms.rows, k, d, atoms.length, 1, width, width};
        std::vector<double> ones(width, 1.0);
        tables.scales = ones.data(), tables.packed = packed.reserve(width * d);
        engine.pack(tables, crew);
        of.resize(k), next.resize(k), apart.resize(k), apart_from_next.resize(k),
            bands.resize(crew.size);
        in_runs(crew, k, PRODUCT_ROWS, [&](Index first, Index stop, int member) {
            R* band = bands[member].reserve(PRODUCT_ROWS * width);
            void *rows[PRODUCT_ROWS], *out[PRODUCT_ROWS];
            for (Index j = first; j < stop; j++)
                rows[j - first] = atoms[j], out[j - first] = band + (j - first) * width;
            atoms.passes->product(rows, out, stop - first, tables.packed, d, width);
            for (Index j = first; j < stop; j++, band += width) {
                for (Index i = 0; !positive && i < k; i++) band[i] = std::fabs(band[i]);
                std::fill(band + k, band + width, R(-2));
                band[j] = -2;
                // Where no atom is left to find, it is its own neighbour.
                const auto nearest = [&] {
                    const Index i = atoms.passes->argmax(band, width);
                    return int(i < k ? i : j);
                };
                of[j] = nearest();
                apart[j] = outside(band[of[j]]);
                band[of[j]] = -2;
                next[j] = nearest();
                apart_from_next[j] = outside(band[next[j]]);
            }
        });
    }

    // Gives an atom's squared norm outside what both neighbours together can make.
    double apart_from_both(const AtomRows<R>& atoms, Index j, bool positive) const {
        const void* pair[] = {atoms[j], atoms[of[j]]};
        double with_next[2], with_nearest;
        atoms.passes->dots(pair, 2, atoms[next[j]], atoms.length, with_next);
        atoms.passes->dots(pair, 1, pair[1], atoms.length, &with_nearest);
        const double left = with_next[0] - with_nearest * with_next[1];
        if (next[j] == j || (positive && left < 0)) return apart[j];
        const double room = std::max(1 - with_next[1] * with_next[1], Precision<R>::TOLERANCE);
        return std::max(apart[j] - left * left / room, 0.0);
    }

private:
    Aligned<R> packed;
    std::vector<Aligned<R>> bands;

    static double outside(double cosine) {
        return 1 - std::pow(std::clamp(cosine, 0.0, 1.0), 2);
    }
};

// One thread's scratch for the prices of a row's atoms.
template <class R>
class Appraiser {
public:
    void appraise(const AtomRows<R>& atoms, const Batch<R>& batch, Index row,
                  const Neighbours<R>& near, bool positive, double* prices) {
        const Index size = batch.codes.counts[row], length = atoms.length;
        const int* support = batch.support(row);
        list.resize(size), coefs.resize(size);
        R* left = residual.reserve(length);
        batch.residual(row, atoms, left, list.data(), coefs.data());
        span.take(atoms, batch, row);
        for (Index j = 0; j < size; j++) {
            double inverse = 0;
            for (Index i = j; i < size; i++) inverse += square(span.weight(i, j));
            const double released = batch.values(row)[j] / std::sqrt(inverse);
            double gain = 0;
            for (const int other : {near.of[support[j]], near.next[support[j]]}) {
                if (std::count(support, support + size, other)) continue;
                const double outside = span.project(atoms[other]);
                double shared = 0, correlation;
                for (Index i = j; i < size; i++) shared += span.weight(i, j) * span.along[i];
                shared /= std::sqrt(inverse);
                const void* rest = left;
                atoms.passes->dots(&rest, 1, atoms[other], length, &correlation);
                correlation += released * shared;
                const double excess =
                    (positive ? correlation : std::fabs(correlation)) - batch.penalty(row);
                if (excess > 0)
                    gain = std::max(gain, square(excess) / (outside + square(shared)));
            }
            prices[j] = std::max(square(released) - gain, 0.0);
        }
    }

private:
    Aligned<R> residual;
    std::vector<const void*> list;
    std::vector<R> coefs;
    CodeSpan<R> span;

    static double square(double x) { return x * x; }
};

// Adds each atom's price on a batch to `prices`, in an order that no thread changes.
template <class R>
class Appraisal {
public:
    Neighbours<R> neighbours;

    void add(const AtomRows<R>& atoms, const Batch<R>& batch, bool positive, double* prices,
             Crew& crew) {
        const Index capacity = batch.codes.capacity;
        neighbours.find(atoms, positive, crew);
        if (crew.cancelled) return;
        double* each = by_use.reserve(batch.n_rows * capacity);
        appraisers.resize(crew.size);
        in_runs(crew, batch.n_rows, PRODUCT_ROWS, [&](Index first, Index stop, int member) {
            for (Index row = first; row < stop && !crew.interrupted(member); row++)
                appraisers[member].appraise(atoms, batch, row, neighbours, positive,
                                            each + row * capacity);
        });
        for (Index row = 0; row < batch.n_rows && !crew.cancelled; row++)
            for (Index i = 0; i < batch.codes.counts[row]; i++)
                prices[batch.support(row)[i]] += batch.weights[row] * each[row * capacity + i];
    }

private:
    Aligned<double> by_use;
    std::vector<Appraiser<R>> appraisers;
};
