// How rows that are no longer held draw an atom back to its anchor.
//
// A row loses nothing when an atom moves within the span of its code, since the weights follow.
// So only the part of the way that leaves the span counts. The spans of those rows are unknown,
// and at each step a row that uses the atom now stands in for them.
#pragma once
#include "span.hpp"

template <class R>
class Anchoring {
public:
    // Gives those ways in padded rows. `stand_ins` has each atom's row, or -1 if it needs none.
    const R* ways(const AtomRows<R>& atoms, const R* anchors, const Batch<R>& batch,
                  const std::vector<Index>& stand_ins, Crew& crew) {
        const Index length = atoms.length;
        R* all = memory.reserve(atoms.count * length);
        spans.resize(crew.size);
        in_runs(crew, batch.n_rows, RUN, [&](Index first, Index stop, int member) {
            for (Index row = first; row < stop && !crew.interrupted(member); row++)
                for (Index i = 0, n_served = 0; i < batch.codes.counts[row]; i++) {
                    const Index j = batch.support(row)[i];
                    if (stand_ins[j] != row) continue;
                    if (!n_served++) spans[member].take(atoms, batch, row);
                    R* way = all + j * length;
                    for (Index f = 0; f < length; f++)
                        way[f] = anchors[j * length + f] - atoms[j][f];
                    spans[member].remove_from(way);
                }
        });
        return all;
    }

private:
    static constexpr Index RUN = 64;  // rows for a thread, of which most stand in for no atom
    Aligned<R> memory;
    std::vector<CodeSpan<R>> spans;
};
