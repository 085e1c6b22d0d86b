// Gains in which c^2 is divided by the candidate's squared norm outside the support's span.
//
// Row i of the lower-triangular `factor` turns the Gram rows 0 to i into the candidates'
// coordinates along the i-th vector of an orthonormal basis of that span.

// Four vectors of `Rows` coordinates, from the first `n_terms` Gram rows.
template <class R, int Rows>
INLINE void coordinates(Vec<R> (&t)[Rows][4], RowList gram, const R* factor, Index pitch,
                        Index n_terms, Index at) {
    UNROLLED_FOR (int r = 0; r < Rows; r++)
        UNROLLED_FOR (int u = 0; u < 4; u++) t[r][u] = Vec<R>{};
    for (Index j = 0; j < n_terms; j++) {
        Vec<R> coefs[Rows];
        UNROLLED_FOR (int r = 0; r < Rows; r++) coefs[r] = splat(factor[r * pitch + j]);
        UNROLLED_FOR (int u = 0; u < 4; u++) {
            Vec<R> g = load((const R*)gram[j] + at + u * LANES<R>);
            keep_in_register(g);
            UNROLLED_FOR (int r = 0; r < Rows; r++) t[r][u] += coefs[r] * g;
        }
    }
}

template <class R>
INLINE void norms_outside(Vec<R> (&v)[4], RowList gram, const R* factor, Index pitch,
                          Index size, Index at) {
    UNROLLED_FOR (int u = 0; u < 4; u++) v[u] = splat(R(1));
    if (size % 2) {
        UNROLLED_FOR (int u = 0; u < 4; u++) {
            const Vec<R> t = factor[0] * load((const R*)gram[0] + at + u * LANES<R>);
            v[u] -= t * t;
        }
    }
    for (Index i = size % 2; i < size; i += 2) {
        Vec<R> t[2][4];
        coordinates<R, 2>(t, gram, factor + i * pitch, pitch, i + 2, at);
        UNROLLED_FOR (int r = 0; r < 2; r++)
            UNROLLED_FOR (int u = 0; u < 4; u++) v[u] -= t[r][u] * t[r][u];
    }
}

// Writes the norms outside the span of `size` atoms, raised to `tolerance`.
template <class R>
void outside(void* out, RowList gram, const void* factor, Index pitch, Index size,
             double tolerance, Index width) {
    for (Index at = 0; at < width; at += 4 * LANES<R>) {
        Vec<R> v[4];
        norms_outside<R>(v, gram, (const R*)factor, pitch, size, at);
        UNROLLED_FOR (int u = 0; u < 4; u++)
            store((R*)out + at + u * LANES<R>, larger(v[u], splat(R(tolerance))));
    }
}

// What `shift` does, for these gains. The sample keeps `n_kept` atoms. The two rows after
// theirs, in `gram` and `factor`, are for the atom that leaves and the one that enters; the
// residual gains `released` of the first's direction and loses `taken` of the second's.
template <class R>
void exchange(void* correlations, RowList gram, const void* factor, Index pitch, Index n_kept,
              double released, double taken, Threshold before, Threshold after,
              double tolerance, double count, void* totals, const void* next, Index width) {
    constexpr int STEP = 4 * LANES<R>;
    const R scalars[4] = {R(released), R(taken), R(tolerance), R(count)};
    const Thresholds<R> old_cost(before), new_cost(after);
    const Vec<R> zero{};
    for (Index at = 0; at < width; at += STEP) {
        UNROLLED_FOR (int byte = 0; byte < STEP * int(sizeof(R)); byte += CACHE_LINE)
            prefetch((const char*)((const R*)next + at) + byte);
        Vec<R> v[4], t[2][4];
        norms_outside<R>(v, gram, (const R*)factor, pitch, n_kept, at);
        coordinates<R, 2>(t, gram, (const R*)factor + n_kept * pitch, pitch, n_kept + 2, at);
        UNROLLED_FOR (int u = 0; u < 4; u++) {
            R* c = (R*)correlations + at + u * LANES<R>;
            R* total = (R*)totals + at + u * LANES<R>;
            const Vec<R> old = load(c),
                         moved = old + scalars[0] * t[0][u] - scalars[1] * t[1][u];
            const Vec<R> least = splat(scalars[2]);
            const Vec<R> lost = old * old / larger(v[u] - t[0][u] * t[0][u], least) -
                                old_cost.at(at + u * LANES<R>);
            const Vec<R> won = moved * moved / larger(v[u] - t[1][u] * t[1][u], least) -
                               new_cost.at(at + u * LANES<R>);
            store(c, moved);
            store(total, load(total) + scalars[3] * (larger(won, zero) - larger(lost, zero)));
        }
    }
}
