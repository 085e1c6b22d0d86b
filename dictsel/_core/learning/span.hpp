// The span of a row's atoms, by way of an orthonormal basis.
#pragma once
#include "batch.hpp"

template <class R>
class CodeSpan {
public:
    // The products of the last projected vector with the directions of the basis.
    std::vector<double> along;

    void take(const AtomRows<R>& atoms, const Batch<R>& batch, Index row) {
        passes = atoms.passes, length = atoms.length, size = batch.codes.counts[row];
        list.resize(size), overlaps.resize(size), along.resize(size), coefs.resize(size);
        factor.resize(size * size);
        for (Index j = 0; j < size; j++) {
            list[j] = atoms[batch.support(row)[j]];
            const double root = 1 / std::sqrt(project(list[j], j));
            double* direction = &factor[j * size];
            std::fill_n(direction, j, 0.0);
            for (Index i = 0; i < j; i++)
                for (Index l = 0; l <= i; l++) direction[l] -= root * along[i] * weight(i, l);
            direction[j] = root;
        }
    }

    // The weight of the row's atom l in direction i, where l is at most i.
    double weight(Index i, Index l) const { return factor[i * size + l]; }

    // Fills `along`. For a unit vector, it gives the squared norm outside the span.
    double project(const void* x) { return project(x, size); }

    // Takes from a padded vector its part in the span.
    void remove_from(R* x) {
        project(x);
        for (Index l = 0; l < size; l++) {
            double sum = 0;
            for (Index i = l; i < size; i++) sum += along[i] * weight(i, l);
            coefs[l] = R(-sum);
        }
        passes->combine(x, x, list.data(), coefs.data(), size, length);
    }

private:
    const Passes* passes;
    Index length, size;
    std::vector<const void*> list;
    std::vector<R> coefs;
    std::vector<double> overlaps, factor;

    double project(const void* x, Index n_directions) {
        passes->dots(list.data(), n_directions, x, length, overlaps.data());
        double outside = 1;
        for (Index i = 0; i < n_directions; i++) {
            double sum = 0;
            for (Index l = 0; l <= i; l++) sum += weight(i, l) * overlaps[l];
            along[i] = sum, outside -= sum * sum;
        }
        return std::max(outside, Precision<R>::TOLERANCE);
    }
};
