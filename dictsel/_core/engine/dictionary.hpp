// Products with atoms that stay where their owner has them, and the tables made from those.
//
// A few rows against many atoms are bound by memory, and a copy of the atoms would cost more
// than the coding. In each kernel, an entry's sum does not depend on the tile that holds it.

// out[v][at + a] = atoms[a] . vectors[v], for four atoms that have no padding. Meanwhile it
// asks for the memory at `ahead`, at `pace` bytes for each vector of features.
template <class R, int N>
INLINE void cross_tile(const R* const (&atoms)[4], const R* const* vectors, Index n_features,
                       const double* scales, R* const* out, Index at, const char* ahead,
                       Index pace) {
    constexpr int L = LANES<R>;
    Vec<R> sum[N][4] = {};
    const auto add = [&](Index f, Vec<R>(&x)[N]) {
        UNROLLED_FOR (int a = 0; a < 4; a++) {
            Vec<R> entries = load(atoms[a] + f);
            keep_in_register(entries);
            UNROLLED_FOR (int v = 0; v < N; v++) sum[v][a] += entries * x[v];
        }
    };
    Vec<R> x[N];
    Index f = 0;
    for (; f + L <= n_features; f += L, ahead += pace) {
        prefetch(ahead);
        if (N == 1) prefetch(ahead + pace / 2);
        UNROLLED_FOR (int v = 0; v < N; v++) x[v] = load(vectors[v] + f);
        add(f, x);
    }
    if (f && f < n_features) {  // The last vector overlaps the one before.
        const Index last = n_features - L;
        UNROLLED_FOR (int v = 0; v < N; v++)
            x[v] = ramp<R>() >= R(f - last) ? load(vectors[v] + last) : Vec<R>{};
        add(last, x);
    }
    UNROLLED_FOR (int v = 0; v < N; v++) {
        R totals[4];
        fold_four<R, Sum>(sum[v], totals);
        for (Index g = 0; !f && g < n_features; g++)
            UNROLLED_FOR (int a = 0; a < 4; a++) totals[a] += atoms[a][g] * vectors[v][g];
        UNROLLED_FOR (int a = 0; a < 4; a++) out[v][at + a] = totals[a] * R(scales[a]);
    }
}

// The same for any number of vectors, and the atoms `atom(start)` to `atom(stop - 1)`.
template <class R, class Locate>
void cross(Locate atom, const double* scales, Index start, Index stop, const R* const* vectors,
           R* const* out, Index n_vectors, Index n_features) {
    const Index n_tiles = (n_vectors + 2) / 3, pace = 4 * sizeof(Vec<R>) / n_tiles;
    for (Index at = start; at < stop; at += 4) {
        const R* four[4];
        UNROLLED_FOR (int a = 0; a < 4; a++) four[a] = atom(smaller(at + a, stop - 1));
        const char* ahead = (const char*)atom(smaller(at + 4, stop - 1));
        const Index share = 4 * n_features * sizeof(R) / n_tiles;
        Index v = 0;
        // Short atoms take a scalar sum, which the compiler may fuse differently in each tile.
        for (; n_features < LANES<R> && v < n_vectors; v++)
            cross_tile<R, 1>(four, vectors + v, n_features, scales + at, out + v, at, ahead,
                             pace);
        for (; v + 3 <= n_vectors; v += 3, ahead += share)
            cross_tile<R, 3>(four, vectors + v, n_features, scales + at, out + v, at, ahead,
                             pace);
        if (n_vectors - v == 2)
            cross_tile<R, 2>(four, vectors + v, n_features, scales + at, out + v, at, ahead,
                             pace);
        if (n_vectors - v == 1)
            cross_tile<R, 1>(four, vectors + v, n_features, scales + at, out + v, at, ahead,
                             pace);
    }
}

// Features of atoms in columns that are read side by side: each is a stream from memory.
constexpr Index COLUMN_DEPTH = 16;

// For atoms in columns: adds the share of `depth` features, from `first` on, to n <= N
// products. Meanwhile it asks for the next features.
template <class R, int N>
void add_features(const R* top, Index step, Index first, Index depth, Index start, Index stop,
                  const R* const* vectors, R* const* out, Index n) {
    constexpr int L = LANES<R>;
    R coefs[COLUMN_DEPTH][N], *targets[N];
    for (Index v = 0; v < N; v++) {
        const Index which = smaller(v, n - 1);  // The last one fills up.
        targets[v] = out[which];
        for (Index f = 0; f < depth; f++) coefs[f][v] = vectors[which][first + f];
    }
    for (Index at = start; at < stop; at += 2 * L) {
        Vec<R> sum[N][2];
        UNROLLED_FOR (int v = 0; v < N; v++)
            UNROLLED_FOR (int u = 0; u < 2; u++) sum[v][u] = load(targets[v] + at + u * L);
        const R* row = top + first * step + at;
        for (Index f = 0; f < depth; f++, row += step) {
            keep_in_pointer(row);
            prefetch_span<2 * L>(row + COLUMN_DEPTH * step);
            Vec<R> entries[2] = {load(row), load(row + L)};
            UNROLLED_FOR (int u = 0; u < 2; u++) keep_in_register(entries[u]);
            UNROLLED_FOR (int v = 0; v < N; v++)
                UNROLLED_FOR (int u = 0; u < 2; u++) sum[v][u] += coefs[f][v] * entries[u];
        }
        UNROLLED_FOR (int v = 0; v < N; v++)
            UNROLLED_FOR (int u = 0; u < 2; u++) store(targets[v] + at + u * L, sum[v][u]);
    }
}

// out = factor times i times the complex numbers that are `length` interleaved parts
template <class R>
INLINE void turn(const R* parts, R factor, Index length, R* __restrict out) {
    for (Index f = 0; f < length; f += 2)
        out[f] = -factor * parts[f + 1], out[f + 1] = factor * parts[f];
}

template <class R>
struct Dictionary : Tables {
    explicit Dictionary(const Tables& tables) : Tables(tables) {}

    bool in_rows() const { return feature_step == 1; }
    // Whether the atoms exceed a second-level cache.
    bool is_large() const { return width * n_features * Index(sizeof(R)) > FAR_BYTES; }
    // Whether a new row of the whole Gram matrix comes from main memory.
    bool is_far() const { return n_stored == count && width >= FAR_GRAM_WIDTH; }
    const R* atom(Index j) const { return (const R*)atoms + (j >> paired) * atom_step; }
    const R* gram_row(Index j) const {
        return j < n_stored ? (const R*)gram + j * stride : nullptr;
    }
    const Rough* rough_row(Index j) const { return (const Rough*)gram + j * stride; }
    // The width that a pursuit needs: a few atoms leave tiles empty.
    Index pursued() const {
        return count < WIDTH_STEP ? padded(count, Leader<R>::STEP) : width;
    }

    // The atoms that one thread takes at a time. In columns they are whole pages, unless so
    // few that the other threads would have none.
    Index band() const {
        constexpr Index BYTES = 1 << 19, PAGED_COLUMNS = 2048, LEAST_COLUMNS = 256;
        const Index n_bytes = n_features * (rough ? sizeof(Rough) / 2 : sizeof(R));
        const Index n_atoms = padded(1 + BYTES / n_bytes, WIDTH_STEP);
        const Index half = padded(width / 2, WIDTH_STEP);
        const Index n_columns = std::clamp(half, LEAST_COLUMNS, PAGED_COLUMNS);
        return in_rows() || packed ? n_atoms : larger(n_atoms, n_columns);
    }
    Index n_bands() const { return (width + band() - 1) / band(); }

    // out += weight times a unit atom
    void add_atom(Index j, double weight, R* __restrict out) const {
        const R *entries = atom(j), factor = R(weight * scales[j]);
        for (Index f = 0; f < n_features; f++) out[f] += factor * entries[f * feature_step];
    }
    void copy_atom(Index j, R* __restrict out) const {
        const R *entries = atom(j), factor = R(scales[j]);
        if (paired && j % 2)
            turn(entries, factor, n_features, out);
        else if (in_rows())
            for (Index f = 0; f < n_features; f++) out[f] = factor * entries[f];
        else
            for (Index f = 0; f < n_features; f++) out[f] = factor * entries[f * feature_step];
    }

    // Writes some columns of the inner products of up to PRODUCT_ROWS vectors, if it is packed.
    // It may ask meanwhile for as many vectors that are `next`.
    void multiply(const R* const* vectors, R* const* out, Index n, Index start, Index stop,
                  const R* next = nullptr) const {
        for (Index v = 0; gram_only && v < n; v++)
            std::copy(vectors[v] + start, vectors[v] + smaller(stop, count), out[v] + start);
        if (gram_only) return;
        if (rough)
            return rough_product(vectors, out, n, (const RoughPair*)packed, n_features, start,
                                 stop);
        const Index edge =
            n < TILE_ROWS ? stop : std::clamp(count / WIDTH_STEP * WIDTH_STEP, start, stop);
        product_band<R>((RowList)vectors, (void* const*)out, n, (const R*)packed, n_features,
                        start, edge, is_large(), next);
        for (Index at = edge; at < stop; at += PANEL<R>)
            product_edge<R>((RowList)vectors, (void* const*)out, n, (const R*)packed,
                            n_features, at, count - at, at == start ? next : nullptr);
    }

    // Writes one band of the vectors' inner products with the unit atoms.
    void correlate(const R* const* vectors, R* const* out, Index n, Index which) const {
        const Index start = which * band(), end = smaller(start + band(), width);
        const Index stop = smaller(end, count);
        if (packed) return multiply(vectors, out, n, start, end);
        for (Index v = 0; v < n; v++)
            std::fill(out[v] + (in_rows() ? larger(start, stop) : start), out[v] + end, R(0));
        if (!in_rows()) return correlate_columns(vectors, out, n, start, stop);
        if (paired) return correlate_pairs(vectors, out, n, start, stop);
        cross<R>([this](Index j) { return atom(j); }, scales, start, stop, vectors, out, n,
                 n_features);
    }

private:
    // Reads each complex atom once, since ia . x = a . (-ix).
    void correlate_pairs(const R* const* vectors, R* const* out, Index n, Index start,
                         Index stop) const {
        const Index n_pairs = (stop - start) / 2, pitch = padded(n_pairs, 4);
        if (n_pairs <= 0) return;
        const Buffer<R> turned(n * n_features, false), sums(2 * n * pitch, false);
        const std::vector<double> ones(pitch, 1.0);
        const R* sources[2 * PRODUCT_ROWS];
        R* targets[2 * PRODUCT_ROWS];
        for (Index v = 0; v < n; v++) {
            turn<R>(vectors[v], -1, n_features, turned + v * n_features);
            sources[2 * v] = vectors[v], sources[2 * v + 1] = turned + v * n_features;
        }
        for (Index i = 0; i < 2 * n; i++) targets[i] = sums + i * pitch;
        cross<R>([&](Index m) { return atom(start + 2 * m); }, ones.data(), 0, n_pairs, sources,
                 targets, 2 * n, n_features);
        for (Index v = 0; v < n; v++)
            for (Index j = start; j < stop; j++)
                out[v][j] = targets[2 * v + j % 2][(j - start) / 2] * R(scales[j]);
    }

    void correlate_columns(const R* const* vectors, R* const* out, Index n, Index start,
                           Index stop) const {
        constexpr int MOST = 3 * PANEL_VECTORS;  // Their sums fill the registers.
        const Index tiled = stop - (stop - start) % (2 * LANES<R>);
        for (Index f = 0; f < n_features; f += COLUMN_DEPTH) {
            const Index depth = smaller(COLUMN_DEPTH, n_features - f);
            for (Index v = 0; v < n; v += MOST) {
                const Index size = smaller(Index(MOST), n - v);
                const auto add = size > MOST / 2 ? add_features<R, MOST>
                                 : size > 1      ? add_features<R, MOST / 2>
                                                 : add_features<R, 1>;
                add(atom(0), feature_step, f, depth, start, tiled, vectors + v, out + v, size);
            }
            for (Index j = tiled; j < stop; j++)
                for (Index v = 0; v < n; v++) {
                    R sum = out[v][j];
                    for (Index g = f; g < f + depth; g++)
                        sum += vectors[v][g] * atom(j)[g * feature_step];
                    out[v][j] = sum;
                }
        }
        for (Index v = 0; v < n; v++)
            for (Index j = start; j < stop; j++) out[v][j] *= R(scales[j]);
    }
};

// out[j][i] = in[i][j], by squares that stay in the first-level cache.
template <class T>
void transpose(const T* in, Index in_step, T* out, Index out_step, Index n_rows,
               Index n_columns) {
    constexpr Index SIDE = CACHE_LINE / sizeof(T);
    for (Index left = 0; left < n_columns; left += SIDE)
        for (Index top = 0; top < n_rows; top += SIDE) {
            const Index right = smaller(left + SIDE, n_columns);
            const Index bottom = smaller(top + SIDE, n_rows);
            if (sizeof(T) == 4 && right - left == SIDE && bottom - top == SIDE) {
                for (Index j = left; j < right; j += 4)
                    for (Index i = top; i < bottom; i += 4)
                        transpose_four(in + i * in_step + j, in_step, out + j * out_step + i,
                                       out_step);
                continue;
            }
            for (Index j = left; j < right; j++)
                for (Index i = top; i < bottom; i++)
                    out[j * out_step + i] = in[i * in_step + j];
        }
}

// Fills the scales of a band.
template <class R>
struct Measuring {
    const Dictionary<R> atoms;
    std::atomic<bool> safe{true};

    void run(Index which, int) {
        const Index start = which * atoms.band(), d = atoms.n_features;
        const Index stop = smaller(start + atoms.band(), atoms.count);
        double* __restrict squares = atoms.scales;
        std::fill(squares + start, squares + smaller(start + atoms.band(), atoms.width), 0.0);
        {
            const FloatMode flush;
            for (Index j = start; atoms.in_rows() && j < stop; j++)
                squares[j] =
                    atoms.paired && j % 2 ? squares[j - 1] : energy<R>(atoms.atom(j), d);
            for (Index f = 0; !atoms.in_rows() && f < d; f++) {
                const R* row = atoms.atom(0) + f * atoms.feature_step;
                for (Index j = start; j < stop; j++) squares[j] += double(row[j]) * row[j];
            }
        }
        for (Index j = start; j < stop; j++) {
            const bool in_range = Precision<R>::in_range(squares[j]);
            for (Index f = 0; !in_range && f < d; f++)
                if (atoms.atom(j)[f * atoms.feature_step] != 0) safe = false;
            squares[j] = in_range ? R(1 / std::sqrt(squares[j])) : 0;
        }
    }
};

// Lays out a run of the unit atoms, for `product` or `rough_product`.
template <class R>
struct Packing {
    const Dictionary<R> atoms;

    // A run has whole tiles, and enough entries to be worth handing to another thread.
    Index size() const { return padded(1 + (1 << 12) / atoms.n_features, WIDTH_STEP); }
    Index n_runs() const { return (atoms.width + size() - 1) / size(); }

    void run(Index which, int) const {
        const FloatMode flush;
        const Index start = which * size(), stop = smaller(start + size(), atoms.width);
        if (atoms.rough)
            lay_out<RoughPair, ROUGH_PANEL>(start, stop, (atoms.n_features + 1) / 2);
        else
            lay_out<R, PANEL<R>>(start, stop, atoms.n_features);
    }

    // As (panels, length, Panel).
    template <class Entry, int Panel>
    void lay_out(Index start, Index stop, Index length) const {
        const Buffer<Entry> rows(Panel * length, false);
        const Buffer<R> unit(atoms.n_features, false);
        const Buffer<Rough> rough(2 * length, false);
        for (Index first = start; first < stop; first += Panel) {
            for (Index i = 0; i < Panel; i++) {
                Entry* row = rows + i * length;
                if (first + i >= atoms.count) {
                    std::fill_n(row, length, Entry(0));
                } else if constexpr (std::is_same_v<Entry, R>) {
                    atoms.copy_atom(first + i, row);
                } else {
                    atoms.copy_atom(first + i, unit);
                    to_rough<R>(unit, ROUGH_ONE, atoms.n_features, rough);
                    std::memcpy(row, rough, length * sizeof(Entry));
                }
            }
            transpose<Entry>(rows, length, (Entry*)atoms.packed + first * length, Panel, Panel,
                             length);
        }
    }
};

// Fills some Gram rows: if the matrix is whole, up to the diagonal, and mirrored. An entry is
// the same sum either way.
template <class R>
struct GramFilling {
    const Dictionary<R> atoms;
    Crew& crew;

    // The rows of a chunk are whole tiles of columns. They are whole products too, unless that
    // would leave too few chunks to share.
    Index size() const {
        constexpr Index BOTH = std::lcm(Index(WIDTH_STEP), PRODUCT_ROWS);
        return atoms.n_stored > 8 * BOTH ? BOTH : WIDTH_STEP;
    }
    Index n_chunks() const { return (atoms.n_stored + size() - 1) / size(); }

    void run(Index chunk, int member) const {
        const FloatMode flush;
        // The longest rows come first, so that the threads end together.
        const Index first = (n_chunks() - 1 - chunk) * size();
        const Index stop = smaller(first + size(), atoms.n_stored), d = atoms.n_features;
        const bool whole = atoms.n_stored == atoms.count;
        const Buffer<R> unit(PRODUCT_ROWS * d, false);
        const Buffer<R> results(atoms.rough * PRODUCT_ROWS * atoms.stride, false);
        for (Index top = first; top < stop && !crew.interrupted(member); top += PRODUCT_ROWS) {
            const Index n = smaller(PRODUCT_ROWS, stop - top);
            const Index reach = whole ? padded(stop, WIDTH_STEP) : atoms.width;
            R *rows[PRODUCT_ROWS], *out[PRODUCT_ROWS];
            for (Index i = 0; i < n; i++) {
                atoms.copy_atom(top + i, rows[i] = unit + i * d);
                out[i] = atoms.rough ? results + i * atoms.stride : row<R>(top + i);
            }
            atoms.multiply(rows, out, n, 0, reach);
            // A long sum in float32 falls short, and a support could then take an atom twice.
            for (Index i = 0; !atoms.any_norm && i < n; i++) out[i][top + i] = 1;
            for (Index i = 0; atoms.rough && i < n; i++)
                to_rough<R>(out[i], ROUGH_ONE, reach, row<Rough>(top + i));
        }
        atoms.rough ? finish<Rough>(first, stop, whole) : finish<R>(first, stop, whole);
    }

    template <class Entry>
    Entry* row(Index j) const {
        return (Entry*)atoms.gram + j * atoms.stride;
    }

    template <class Entry>
    void finish(Index first, Index stop, bool whole) const {
        for (Index j = first; j < stop; j++)
            std::fill(row<Entry>(j) + atoms.count, row<Entry>(j + 1), Entry(0));
        if (whole)
            transpose(row<Entry>(first), atoms.stride, row<Entry>(0) + first, atoms.stride,
                      stop - first, first);
    }
};
