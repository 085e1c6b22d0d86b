// One sample's gains for all candidates, and their running totals.

// Reads a threshold a vector at a time, without a branch: a common one repeats.
template <class R>
struct Thresholds {
    R common[LANES<R>];
    const R* values;
    Index mask;

    INLINE explicit Thresholds(Threshold threshold) {
        store(common, splat(R(threshold.common)));
        values = threshold.each ? (const R*)threshold.each : common;
        mask = threshold.each ? -1 : 0;
    }
    INLINE Vec<R> at(Index i) const { return load(values + (i & mask)); }
};

// The inner loop of Replacement OMP, for a sample whose support has changed. It moves the
// correlations, c += sum of coefs[r] gram[r], and trades the old gains max(0, c^2 - before)
// for the new ones, `count` times, in `totals`. Meanwhile it fetches the row `next` from
// memory.
template <class R>
void shift(void* correlations, RowList gram, const void* coefs, Index n_rows, Threshold before,
           Threshold after, double count, void* totals, const void* next, Index width) {
    constexpr int U = vectors_in<R>(WIDTH_STEP, 8), STEP = U * LANES<R>;
    // So it is for SDS_MA while a support has room.
    if (!n_rows && !before.each && !after.each && before.common == after.common) return;
    const Vec<R> zero{};
    const Thresholds<R> old_cost(before), new_cost(after);
    R* c = (R*)correlations;
    for (Index at = 0; at < width; at += STEP) {
        UNROLLED_FOR (int byte = 0; byte < STEP * int(sizeof(R)); byte += CACHE_LINE)
            prefetch((const char*)((const R*)next + at) + byte);
        Vec<R> moved[U];
        UNROLLED_FOR (int u = 0; u < U; u++) moved[u] = load(c + at + u * LANES<R>);
        add_rows<R, U>(moved, gram, (const R*)coefs, n_rows, at);
        UNROLLED_FOR (int u = 0; u < U; u++) {
            const Index i = at + u * LANES<R>;
            const Vec<R> old = load(c + i);
            const Vec<R> change = larger(moved[u] * moved[u] - new_cost.at(i), zero) -
                                  larger(old * old - old_cost.at(i), zero);
            R* total = (R*)totals + i;
            store(total, load(total) + R(count) * change);
        }
        if (n_rows) {
            UNROLLED_FOR (int u = 0; u < U; u++) store(c + at + u * LANES<R>, moved[u]);
        }
    }
}

// out = or += c^2 / norms. Null norms are ones; norms up to `tolerance` give zero, as do
// negative correlations under `positive`.
template <class R>
void squares(void* out, const void* c, const void* norms, double tolerance, bool positive,
             bool accumulate, Index width) {
    const Vec<R> zero{}, least = splat(R(tolerance));
    for (Index at = 0; at < width; at += LANES<R>) {
        Vec<R> value = load((const R*)c + at);
        if (positive) value = larger(value, zero);
        value *= value;
        if (norms) {
            const Vec<R> norm = load((const R*)norms + at);
            value = norm > least ? value / larger(norm, least) : zero;
        }
        if (accumulate) value += load((R*)out + at);
        store((R*)out + at, value);
    }
}

// totals += sign max(0, gains - threshold).
template <class R>
void credit(void* totals, const void* gains, Threshold threshold, double sign, Index width) {
    const Vec<R> zero{}, factor = splat(R(sign));
    const Thresholds<R> cost(threshold);
    for (Index at = 0; at < width; at += LANES<R>) {
        const Vec<R> gain = larger(load((const R*)gains + at) - cost.at(at), zero);
        store((R*)totals + at, load((R*)totals + at) + factor * gain);
    }
}

// Moves a short run of sums into the float64 totals.
template <class R>
void flush(double* totals, void* partial, Index width) {
    R* sums = (R*)partial;
    for (Index at = 0; at < width; at++) {
        totals[at] += sums[at];
        sums[at] = 0;
    }
}

// The exact gains of Replacement Greedy. With g a candidate's Gram entries on the support,
// b = H g and v = norm - g . b, adding it gains c^2 / v, and swapping it for atom j gains
// (c + b_j w_j / H_jj)^2 / (v + b_j^2 / H_jj) - w_j^2 / H_jj, summed over the samples.
template <class R, bool Plain>
void swaps_of(const SwapProblem& p, R* out, Index width) {
    constexpr int L = LANES<R>;
    const Index size = p.size, pitch = p.pitch, n_rows = Plain ? 1 : p.n_rows;
    const RowList gram = p.gram;
    const R* const all_capped = Plain ? nullptr : (const R*)p.capped;
    R* const b = (R*)p.scratch;
    R* const inverse = b + SWAP_TILE * pitch;
    R* const reciprocals = inverse + pitch * pitch;
    R* const costs = reciprocals + pitch;
    R* const weights = costs + pitch;
    for (Index j = 0; j < size; j++) {
        for (Index i = 0; i < pitch; i++) inverse[j * pitch + i] = R(p.inverse[j * pitch + i]);
        const double diagonal = p.inverse[j * pitch + j];
        const double reciprocal = diagonal > 0 ? 1 / diagonal : 0;
        double cost = 0;
        for (Index r = 0; r < n_rows; r++) {
            const double weight = p.weights[r * p.capacity + j];
            weights[r * pitch + j] = R(weight);
            cost += weight * weight * reciprocal;
        }
        reciprocals[j] = R(reciprocal);
        costs[j] = R(cost);
    }
    const Vec<R> zero{}, tolerance = splat(R(p.tolerance)), floor = splat(R(p.floor));
    const bool room = p.room;
    for (Index at = 0; at < width; at += 2 * L) {
        UNROLLED_FOR (int byte = 0; byte < 2 * L * int(sizeof(R)); byte += CACHE_LINE) {
            prefetch((const char*)((const R*)p.next[0] + at) + byte);
            prefetch((const char*)((const R*)p.next[1] + at) + byte);
        }
        for (Index j = 0; j < size; j += 4) {
            Vec<R> sum[4][2];
            UNROLLED_FOR (int q = 0; q < 4; q++) sum[q][0] = sum[q][1] = zero;
            for (Index i = 0; i < size; i++) {
                const R* g = (const R*)gram[i] + at;
                const Vec<R> g0 = load(g), g1 = load(g + L);
                UNROLLED_FOR (int q = 0; q < 4; q++) {
                    const Vec<R> h = splat(inverse[i * pitch + j + q]);
                    sum[q][0] += h * g0;
                    sum[q][1] += h * g1;
                }
            }
            UNROLLED_FOR (int q = 0; q < 4; q++)
                UNROLLED_FOR (int u = 0; u < 2; u++)
                    store(b + (2 * (j + q) + u) * L, sum[q][u]);
        }
        Vec<R> v[2], c[2], energy[2], best[2], capped[2];
        UNROLLED_FOR (int u = 0; u < 2; u++)
            v[u] = !Plain && p.norms ? load((const R*)p.norms + at + u * L) : splat(R(1));
        for (Index j = 0; j < size; j++) {
            UNROLLED_FOR (int u = 0; u < 2; u++)
                v[u] -= load(b + (2 * j + u) * L) * load((const R*)gram[j] + at + u * L);
        }
        UNROLLED_FOR (int u = 0; u < 2; u++) {
            c[u] = load((const R*)p.correlations[0] + at + u * L);
            energy[u] = c[u] * c[u];
            for (Index r = 1; r < n_rows; r++) {
                const Vec<R> more = load((const R*)p.correlations[r] + at + u * L);
                energy[u] += more * more;
            }
            if (!Plain && p.positive) energy[u] = c[u] > zero ? energy[u] : zero;
            energy[u] = v[u] > tolerance ? energy[u] : zero;
            v[u] = larger(v[u], tolerance);
            capped[u] = all_capped ? load(all_capped + at + u * L) : splat(R(-1));
            best[u] = zero;
            if (room) best[u] = capped[u] < zero ? energy[u] / v[u] : zero;
        }
        for (Index j = room && !all_capped ? size : 0; j < size; j++) {
            UNROLLED_FOR (int u = 0; u < 2; u++) {
                const Vec<R> bj = load(b + (2 * j + u) * L), ratio = bj * reciprocals[j];
                Vec<R> freed = c[u] + ratio * weights[j], top = freed * freed;
                for (Index r = 1; r < n_rows; r++) {
                    freed = load((const R*)p.correlations[r] + at + u * L) +
                            ratio * weights[r * pitch + j];
                    top += freed * freed;
                }
                Vec<R> gain = top / (v[u] + ratio * bj) - costs[j];
                if (all_capped)
                    gain = capped[u] < zero
                               ? gain
                               : (capped[u] == splat(R(p.groups[j])) ? gain : zero);
                best[u] = larger(best[u], gain);
            }
        }
        UNROLLED_FOR (int u = 0; u < 2; u++)
            store(out + at + u * L, energy[u] > floor ? best[u] : zero);
    }
}

template <class R>
void swaps(const SwapProblem* p, void* out, Index width) {
    if (p->n_rows == 1 && !p->norms && !p->capped && !p->positive)
        swaps_of<R, true>(*p, (R*)out, width);
    else
        swaps_of<R, false>(*p, (R*)out, width);
}
