// Renewal: spare atoms join, learn beside the others, and then the cheapest atoms leave.
#pragma once
#include "batch.hpp"

// Gives a row the sign rule of the atoms. A signed code may take its negative part instead.
template <class R>
void hold_to_signs(R* row, Index n_features, bool positive_code) {
    double balance = 0;
    for (Index f = 0; f < n_features; f++) balance += double(row[f]) * std::fabs(row[f]);
    const R sign = balance < 0 && !positive_code ? -1 : 1;
    for (Index f = 0; f < n_features; f++) row[f] = std::max(sign * row[f], R(0));
}

// Writes up to `most` unit atoms after the others, and gives their number. They come from the
// rows that add most to the loss. The first is the worst row itself, in case that dwarfs the
// others. Half of the rest are residuals, which find an atom that is missing. Half add one of
// the row's atoms back to its residual, which splits an atom that stands for two. A seed stays
// a residual if that would be under the share `least_news` of its energy: near copies of an
// offset would share out its rows, and never leave.
template <class R>
Index seed_spares(const AtomRows<R>& atoms, const Batch<R>& batch, Index most,
                  bool positive_code, bool positive_dict, double least_news, Index turn) {
    std::vector<std::pair<double, Index>> order(batch.n_rows);
    for (Index row = 0; row < batch.n_rows; row++)
        order[row] = {-batch.weights[row] * batch.codes.losses[row], row};
    most = std::min(most, batch.n_rows);
    std::partial_sort(order.begin(), order.begin() + most, order.end());
    std::vector<const void*> list(batch.codes.capacity);
    std::vector<R> coefs(batch.codes.capacity);
    const Index d = atoms.n_features;
    Index n_seeded = 0;
    for (Index i = 0; i < most; i++, turn++) {
        const Index row = order[i].second, count = batch.codes.counts[row];
        R* seed = atoms[atoms.count + n_seeded];
        batch.residual(row, atoms, seed, list.data(), coefs.data());
        const R *x = batch.rows + row * d, *added = x;
        R weight = 0;
        if (i && count && turn % 2) {
            const Index place = turn / 2 % count;
            added = atoms[batch.support(row)[place]], weight = batch.values(row)[place];
        }
        const double left = atoms.passes->energy(seed, d);
        if (i == 0 && left > least_news * atoms.passes->energy(x, d)) std::copy_n(x, d, seed);
        if (left > least_news * weight * weight)
            for (Index f = 0; f < d; f++) seed[f] += weight * added[f];
        if (positive_dict) hold_to_signs(seed, atoms.n_features, positive_code);
        n_seeded += atoms.normalise(atoms.count + n_seeded);
    }
    return n_seeded;
}

// Each atom's price counts on a neighbour. So once either has left, the other costs more.
struct Stakes {
    const std::vector<int>& neighbours;
    std::vector<double> amounts;
};

// Marks the `n_leaving` cheapest atoms from `first` on, one by one, and of equals the newest.
inline std::vector<char> cheapest(std::vector<double> prices, const Stakes (&stakes)[2],
                                  Index first, Index n_leaving) {
    const Index count = prices.size();
    std::vector<char> leaves(count);
    for (; n_leaving > 0; n_leaving--) {
        Index j = -1;
        for (Index i = count - 1; i >= first; i--)
            if (!leaves[i] && (j < 0 || prices[i] < prices[j])) j = i;
        leaves[j] = true;
        for (const auto& [neighbours, amounts] : stakes) {
            prices[neighbours[j]] += amounts[j];
            for (Index i = first; i < count; i++)
                prices[i] += neighbours[i] == j ? amounts[i] : 0;
        }
    }
    return leaves;
}
