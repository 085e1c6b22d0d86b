// The gain of every move that is open to one support.
//
// With g a candidate's Gram entries on the support, b = H g and v = norm - g . b, the move
// that trades atom j for it has r = b_j / H_jj, gives it the weight
// t = (c + r w_j) / (v + r b_j), and gains t (c + r w_j) - w_j^2 / H_jj.
//
// Under a sign rule, a move needs t > 0. If it turns other weights negative, it is charged
// the most that dropping one of them would cost, which leaves a close upper bound.

struct MoveProblem {
    const double* correlations;  // of the sample itself with the candidates
    const double* norms;         // their squared norms
    const double* const* gram;   // of each atom of the support with them
    Index size;
    const double* inverse;  // H, in rows of `pitch`
    Index pitch;
    const double* weights;
    bool room;         // whether an atom can join without another leaving
    double tolerance;  // smallest squared norm of an atom outside the others' span
    double* scratch;   // swap_scratch_size(pitch, 0) floats
    double* gains;     // out: a row for each drop, and under `room` one for none
    Index stride;
    double* best;  // out: each candidate's largest gain, or zero
};

template <bool Positive>
void moves_of(const MoveProblem& p, Index width) {
    typedef Vec<double> V;
    constexpr int L = LANES<double>;
    const Index size = p.size, pitch = p.pitch;
    const double *const H = p.inverse, *const w = p.weights;
    double* const b = p.scratch;
    double* const reciprocals = b + SWAP_TILE * pitch;
    for (Index j = 0; j < size; j++) reciprocals[j] = 1 / H[j * pitch + j];
    const V zero{}, barred = splat(-HUGE_VAL), tolerance = splat(p.tolerance);

    for (Index at = 0; at < width; at += 2 * L) {
        for (Index j = 0; j < size; j += 4) {
            V sum[4][2];
            UNROLLED_FOR (int q = 0; q < 4; q++) sum[q][0] = sum[q][1] = zero;
            for (Index i = 0; i < size; i++) {
                const double* g = p.gram[i] + at;
                const V g0 = load(g), g1 = load(g + L);
                UNROLLED_FOR (int q = 0; q < 4; q++) {
                    const V h = splat(H[i * pitch + j + q]);
                    sum[q][0] += h * g0;
                    sum[q][1] += h * g1;
                }
            }
            UNROLLED_FOR (int q = 0; q < 4; q++)
                UNROLLED_FOR (int u = 0; u < 2; u++)
                    store(b + (2 * (j + q) + u) * L, sum[q][u]);
        }
        UNROLLED_FOR (int u = 0; u < 2; u++) {
            const Index column = at + u * L;
            const double* const bu = b + u * L;
            V v = load(p.norms + column), c = load(p.correlations + column);
            for (Index j = 0; j < size; j++) {
                const V g = load(p.gram[j] + column);
                v -= load(bu + 2 * j * L) * g;
                c -= w[j] * g;
            }
            V best = zero;
            // The last move, where there is room, drops nothing.
            for (Index j = 0; j < size + p.room; j++) {
                const bool drops = j < size;
                const double wj = drops ? w[j] : 0, reciprocal = drops ? reciprocals[j] : 0;
                const V bj = drops ? load(bu + 2 * j * L) : zero, r = bj * reciprocal;
                const V freed = c + r * wj, left = v + r * bj;
                const V share = 1.0 / larger(left, tolerance), t = freed * share;
                V gain = t * freed - wj * wj * reciprocal;
                if (Positive) {
                    V top = zero, bottom = splat(1.0);
                    for (Index i = 0; i < size; i++) {
                        if (i == j) continue;
                        const double h = drops ? H[j * pitch + i] : 0;
                        const V bi = load(bu + 2 * i * L) - h * r;
                        const V debt = smaller(w[i] - h * wj * reciprocal - bi * t, zero);
                        const V spread =
                            H[i * pitch + i] - h * h * reciprocal + bi * bi * share;
                        const auto dearer = debt * debt * bottom > top * spread;
                        top = dearer ? debt * debt : top;
                        bottom = dearer ? spread : bottom;
                    }
                    gain = t > zero ? gain - top / bottom : barred;
                }
                gain = left > tolerance ? gain : barred;
                store(p.gains + j * p.stride + column, gain);
                best = larger(best, gain);
            }
            store(p.best + column, best);
        }
    }
}

void moves(const MoveProblem& p, bool positive, Index width) {
    positive ? moves_of<true>(p, width) : moves_of<false>(p, width);
}

// row += count (max(gains, fallback) - best), entry by entry.
void tally(double* row, const double* gains, double fallback, const double* best, double count,
           Index width) {
    for (Index at = 0; at < width; at += LANES<double>) {
        const Vec<double> own = larger(load(gains + at), splat(fallback)) - load(best + at);
        store(row + at, load(row + at) + count * own);
    }
}
