// Matrix products and linear combinations.

// Vectors across one panel: a tile of TILE_ROWS then fills the registers.
constexpr int PANEL_VECTORS = VECTOR_BYTES == 64 ? 4 : 2;
template <class R>
constexpr int PANEL = PANEL_VECTORS * LANES<R>;

// Memory that a tile asks for while it works, `pace` bytes on with each step.
struct Stream {
    const char* ahead;
    Index pace;
    INLINE void step() { prefetch(ahead), ahead += pace; }
};

// Of each panel it reads only the first `Vectors`, and gives zeros for the rest.
template <class R, int Rows, int Vectors = PANEL_VECTORS, class... Streams>
void product_tile(RowList rows, void* const* out, const R* packed, Index n_features,
                  Index start, Index stop, Streams... streams) {
    const R* x[Rows];
    UNROLLED_FOR (int r = 0; r < Rows; r++) x[r] = (const R*)rows[r];
    for (Index column = start; column < stop; column += PANEL<R>) {
        const R* panel = packed + column * n_features;
        Vec<R> sum[Rows][PANEL_VECTORS];
        UNROLLED_FOR (int r = 0; r < Rows; r++)
            UNROLLED_FOR (int u = 0; u < PANEL_VECTORS; u++) sum[r][u] = Vec<R>{};
        for (Index f = 0; f < n_features; f++, panel += PANEL<R>) {
            (streams.step(), ...);
            Vec<R> atoms[Vectors];
            UNROLLED_FOR (int u = 0; u < Vectors; u++) atoms[u] = load(panel + u * LANES<R>);
            UNROLLED_FOR (int r = 0; r < Rows; r++) {
                const Vec<R> entry = splat(x[r][f]);
                UNROLLED_FOR (int u = 0; u < Vectors; u++) sum[r][u] += entry * atoms[u];
            }
        }
        UNROLLED_FOR (int r = 0; r < Rows; r++)
            UNROLLED_FOR (int u = 0; u < PANEL_VECTORS; u++)
                store((R*)out[r] + column + u * LANES<R>, sum[r][u]);
    }
}

// A single row takes several panels at once, to have enough sums in flight.
template <class R>
void product_row(const R* x, R* out, const R* packed, Index n_features, Index start,
                 Index stop) {
    constexpr int U = vectors_in<R>(WIDTH_STEP, 8);
    for (Index column = start; column < stop; column += U * LANES<R>) {
        Vec<R> sum[U];
        UNROLLED_FOR (int u = 0; u < U; u++) sum[u] = Vec<R>{};
        for (Index f = 0; f < n_features; f++) {
            const R* atoms = packed + column * n_features + f * PANEL<R>;
            UNROLLED_FOR (int u = 0; u < U; u++)
                sum[u] += x[f] * load(atoms + u / PANEL_VECTORS * PANEL<R> * n_features +
                                      u % PANEL_VECTORS * LANES<R>);
        }
        UNROLLED_FOR (int u = 0; u < U; u++) store(out + column + u * LANES<R>, sum[u]);
    }
}

// For atoms that come from far: all rows pass over one panel while the next one arrives.
template <class R>
void product_by_panels(RowList rows, void* const* out, Index n_rows, const R* atoms,
                       Index n_features, Index first, Index width) {
    const Index n_tiles = n_rows / TILE_ROWS,
                pace = (PANEL<R> * sizeof(R) + n_tiles - 1) / n_tiles;
    for (Index start = first; start < width; start += PANEL<R>) {
        const Index stop = start + PANEL<R>;
        const char* ahead = (const char*)(atoms + stop * n_features);
        Index r = 0;
        for (; r + TILE_ROWS <= n_rows; r += TILE_ROWS, ahead += pace * n_features)
            product_tile<R, TILE_ROWS>(rows + r, out + r, atoms, n_features, start, stop,
                                       Stream{ahead, pace});
        for (; r + 3 <= n_rows; r += 3)
            product_tile<R, 3>(rows + r, out + r, atoms, n_features, start, stop);
        if (n_rows - r == 2)
            product_tile<R, 2>(rows + r, out + r, atoms, n_features, start, stop);
        if (n_rows - r == 1)
            product_tile<R, 1>(rows + r, out + r, atoms, n_features, start, stop);
    }
}

// The columns from `first` to `width` of a `product`. The atoms may be `far` from the cache.
// If not, it asks meanwhile for any rows that are `next`.
template <class R>
void product_band(RowList rows, void* const* out, Index n_rows, const R* atoms,
                  Index n_features, Index first, Index width, bool far,
                  const R* next = nullptr) {
    if (n_rows >= TILE_ROWS && far)
        return product_by_panels(rows, out, n_rows, atoms, n_features, first, width);
    // A band of atoms stays in the second-level cache while the rows pass over it.
    const Index band = (2048 / (n_features * Index(sizeof(R))) + 1) * WIDTH_STEP;
    for (Index start = first; start < width; start += band) {
        const Index stop = smaller(start + band, width);
        Index r = 0;
        for (; r + TILE_ROWS <= n_rows; r += TILE_ROWS) {
            const bool fetches = next && start == first;
            if (fetches)
                product_tile<R, TILE_ROWS>(
                    rows + r, out + r, atoms, n_features, start, start + PANEL<R>,
                    Stream{(const char*)(next + r * n_features), TILE_ROWS * sizeof(R)});
            product_tile<R, TILE_ROWS>(rows + r, out + r, atoms, n_features,
                                       start + fetches * PANEL<R>, stop);
        }
        if (r + 4 <= n_rows) {
            product_tile<R, 4>(rows + r, out + r, atoms, n_features, start, stop);
            r += 4;
        }
        if (n_rows - r == 3)
            product_tile<R, 3>(rows + r, out + r, atoms, n_features, start, stop);
        if (n_rows - r == 2)
            product_tile<R, 2>(rows + r, out + r, atoms, n_features, start, stop);
        if (n_rows - r == 1)
            product_row((const R*)rows[r], (R*)out[r], atoms, n_features, start, stop);
    }
}

// The same for the panel at `start`, of which only `n_atoms` are not padding.
template <class R, int Vectors = 1>
void product_edge(RowList rows, void* const* out, Index n_rows, const R* atoms,
                  Index n_features, Index start, Index n_atoms, const R* next) {
    if constexpr (Vectors < PANEL_VECTORS)
        if (n_atoms > Vectors * LANES<R>)
            return product_edge<R, Vectors + 1>(rows, out, n_rows, atoms, n_features, start,
                                                n_atoms, next);
    const Index stop = start + PANEL<R>;
    Index r = 0;
    for (; r + TILE_ROWS <= n_rows; r += TILE_ROWS)
        product_tile<R, TILE_ROWS, Vectors>(
            rows + r, out + r, atoms, n_features, start, stop,
            next ? Stream{(const char*)(next + r * n_features), TILE_ROWS * sizeof(R)}
                 : Stream{(const char*)atoms, 0});
    for (; r + 2 <= n_rows; r += 2)
        product_tile<R, 2, Vectors>(rows + r, out + r, atoms, n_features, start, stop);
    if (r < n_rows)
        product_tile<R, 1, Vectors>(rows + r, out + r, atoms, n_features, start, stop);
}

constexpr Index FAR_BYTES = 1 << 21;  // more than a second-level cache holds

// out[r] = rows[r] times the atoms, which `packed` holds as (panels, features, PANEL).
//
// This stands in for BLAS because the atoms are packed once and not on every call, the
// rows may lie anywhere, and a row's result does not depend on the rows beside it.
template <class R>
void product(RowList rows, void* const* out, Index n_rows, const void* packed, Index n_features,
             Index width) {
    const FloatMode flush;
    product_band(rows, out, n_rows, (const R*)packed, n_features, 0, width,
                 width * n_features * Index(sizeof(R)) > FAR_BYTES);
}

template <class R, int Rows>
INLINE void dots_tile(RowList rows, const R* x, Index length, double* out) {
    constexpr int U = vectors_in<R>(LENGTH_STEP, 2);
    Vec<R> sum[Rows][U];
    UNROLLED_FOR (int r = 0; r < Rows; r++)
        UNROLLED_FOR (int u = 0; u < U; u++) sum[r][u] = Vec<R>{};
    for (Index f = 0; f < length; f += U * LANES<R>) {
        UNROLLED_FOR (int u = 0; u < U; u++) {
            const Vec<R> entries = load(x + f + u * LANES<R>);
            UNROLLED_FOR (int r = 0; r < Rows; r++)
                sum[r][u] += entries * load((const R*)rows[r] + f + u * LANES<R>);
        }
    }
    UNROLLED_FOR (int r = 0; r < Rows; r++)
        out[r] = fold<R, Sum>(U == 2 ? sum[r][0] + sum[r][U - 1] : sum[r][0]);
}

// out[r] = rows[r] . x
template <class R>
void dots(RowList rows, Index n_rows, const void* x, Index length, double* out) {
    Index r = 0;
    for (; r + 4 <= n_rows; r += 4) dots_tile<R, 4>(rows + r, (const R*)x, length, out + r);
    for (; r < n_rows; r++) dots_tile<R, 1>(rows + r, (const R*)x, length, out + r);
}

// The same for adjacent rows, one at a time so that memory is read as a single stream.
template <class R>
void scan(const void* rows, Index n_rows, const void* x, Index length, double* out) {
    for (Index r = 0; r < n_rows; r++) {
        const void* row = (const R*)rows + r * length;
        dots_tile<R, 1>(&row, (const R*)x, length, out + r);
    }
}

// One column of a matrix that is too large for the cache. It reads one line of each row.
template <class R>
void column(const void* top, Index stride, Index n_rows, double* out) {
    constexpr Index AHEAD = 64;
    const R* x = (const R*)top;
    for (Index r = 0; r < n_rows; r++) {
        prefetch(x + smaller(r + AHEAD, n_rows - 1) * stride);
        out[r] = x[r * stride];
    }
}

// The squared norm of a row that has no padding.
template <class R>
double energy(const void* row, Index n_features) {
    const R* x = (const R*)row;
    Vec<R> sum{};
    Index f = 0;
    for (; f + LANES<R> <= n_features; f += LANES<R>) sum += load(x + f) * load(x + f);
    R total = fold<R, Sum>(sum);
    for (; f < n_features; f++) total += x[f] * x[f];
    return total;
}

// The same for up to N adjacent rows, where N is the number of lanes. The last one fills up.
template <class R, int N>
INLINE void sums_of_squares(const R* rows, Index n_rows, Index n_features, R* out) {
    const R* x[N];
    Vec<R> sums[N] = {};
    UNROLLED_FOR (int r = 0; r < N; r++)
        x[r] = rows + smaller(Index(r), n_rows - 1) * n_features;
    Index f = 0;
    for (; f + N <= n_features; f += N)
        UNROLLED_FOR (int r = 0; r < N; r++) sums[r] += load(x[r] + f) * load(x[r] + f);
    fold_each<R, Sum>(sums, out);
    for (; f < n_features; f++)
        UNROLLED_FOR (int r = 0; r < N; r++) out[r] += x[r][f] * x[r][f];
}

template <class R, int U>
INLINE void add_rows(Vec<R> (&sum)[U], RowList rows, const R* coefs, Index n_rows, Index at) {
    for (Index r = 0; r < n_rows; r++) {
        const R* row = (const R*)rows[r] + at;
        keep_in_pointer(row);
        const Vec<R> coef = splat(coefs[r]);
        UNROLLED_FOR (int u = 0; u < U; u++) sum[u] += coef * load(row + u * LANES<R>);
    }
}

template <class R, int U>
INLINE Vec<R> combine_tile(R* out, const R* base, RowList rows, const R* coefs, Index n_rows,
                           Index at) {
    Vec<R> sum[U], squares{};
    UNROLLED_FOR (int u = 0; u < U; u++)
        sum[u] = base ? load(base + at + u * LANES<R>) : Vec<R>{};
    add_rows<R, U>(sum, rows, coefs, n_rows, at);
    UNROLLED_FOR (int u = 0; u < U; u++) {
        store(out + at + u * LANES<R>, sum[u]);
        squares += sum[u] * sum[u];
    }
    return squares;
}

// out = base + sum of coefs[r] rows[r], where a null base is zero. Returns |out|^2.
template <class R>
double combine(void* out, const void* base, RowList rows, const void* coefs, Index n_rows,
               Index length) {
    constexpr int WIDE = vectors_in<R>(WIDTH_STEP, 8), NARROW = vectors_in<R>(LENGTH_STEP, 4);
    Vec<R> squares{};
    Index at = 0;
    for (; at + WIDE * LANES<R> <= length; at += WIDE * LANES<R>)
        squares +=
            combine_tile<R, WIDE>((R*)out, (const R*)base, rows, (const R*)coefs, n_rows, at);
    for (; at < length; at += NARROW * LANES<R>)
        squares +=
            combine_tile<R, NARROW>((R*)out, (const R*)base, rows, (const R*)coefs, n_rows, at);
    return fold<R, Sum>(squares);
}

// rows[r] += coefs[r] x
template <class R>
void scatter(void* const* rows, const void* coefs, Index n_rows, const void* x, Index length) {
    for (Index r = 0; r < n_rows; r++) {
        R* row = (R*)rows[r];
        const Vec<R> coef = splat(((const R*)coefs)[r]);
        for (Index at = 0; at < length; at += LENGTH_STEP) {
            UNROLLED_FOR (int f = 0; f < LENGTH_STEP; f += LANES<R>)
                store(row + at + f, load(row + at + f) + coef * load((const R*)x + at + f));
        }
    }
}

// out = matrix x for a small symmetric matrix, whose rows are padded with zeros to a
// `pitch`. x and out are as long. Returns x . out.
double quadratic_form(const double* matrix, Index pitch, const double* x, Index size,
                      double* out) {
    Vec<double> total{};
    for (Index j = 0; j < size; j += LANES<double>) {
        Vec<double> sum{};
        for (Index i = 0; i < size; i++) sum += x[i] * load(matrix + i * pitch + j);
        store(out + j, sum);
        total += sum * load(x + j);
    }
    return fold<double, Sum>(total);
}

// out = x y, entry by entry.
template <class R>
void multiply(void* out, const void* x, const void* y, Index length) {
    for (Index f = 0; f < length; f += LANES<R>)
        store((R*)out + f, load((const R*)x + f) * load((const R*)y + f));
}
