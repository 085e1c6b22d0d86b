// Least squares, signed or non-negative, on one small support. The algebra is in float64.

// What a pursuit knows of a block of rows: inner products, with a column for each atom.
template <class R>
struct Field {
    const R* correlations;     // a row for each sample, `stride` apart
    const R* norms = nullptr;  // squared, or null for ones
    Index width, stride;
    Index n_rows = 1;
    double energy;  // of all the rows

    // A column's inner products with all others, or null if they are yet to be computed.
    virtual const R* gram_row(Index column) = 0;
    // Has memory fetched that is needed next, and may do other work meanwhile.
    virtual void await(const void* start, Index n_bytes) { fetch(start, n_bytes); }
};

// A field whose Gram rows are all in one matrix.
template <class R>
struct StoredField final : Field<R> {
    const R* gram;
    const R* gram_row(Index column) override { return gram + column * this->stride; }
};

// The `weights` of each row on the `columns` of a field, and the energy that is `left`.
//
// Row j of `duals` holds the weights that give the part of the j-th atom outside the span of
// those before it. That part's squared norm is 1 / reciprocals[j], and a sample takes steps[j]
// of it. Rows are zero past `size`, and are read in whole tiles.
template <class R>
class Support {
    typedef Vec<double> V;
    static constexpr int TILE = LENGTH_STEP, L = LANES<double>, U = TILE / L;

public:
    Field<R>* field = nullptr;
    const Index capacity, pitch;
    const bool positive;
    Index size = 0;
    double left = 0;
    Buffer<int> columns;
    Buffer<double> duals, reciprocals, steps, weights;
    // Of the atom last probed: its squared norm outside the span, the sum over the rows of its
    // squared correlation with their residuals, and that correlation in each row.
    double pivot = 0, strength = 0;
    Buffer<double> correlations;

    Support(Index capacity, Index n_rows, bool positive)
        : capacity(capacity),
          pitch(padded(capacity + 1, TILE)),
          positive(positive),
          columns(3 * pitch),
          duals(pitch * (capacity + 1)),
          reciprocals(pitch),
          steps(n_rows * pitch),
          weights(n_rows * pitch),
          correlations(n_rows),
          transposed(pitch * capacity),
          scratch(4 * pitch),
          gram(pitch) {}

    void begin(Field<R>& new_field) {
        truncate(0);
        field = &new_field;
        n_rows = field->n_rows;
        left = field->energy;
    }

    void copy(const Support& other) {
        begin(*other.field);
        size = other.size;
        left = other.left;
        for (Index j = 0; j < size; j++) {
            std::copy_n(other.duals + j * other.pitch, padded(j + 1, TILE), duals + j * pitch);
            std::copy_n(other.transposed + j * other.pitch + j, size - j,
                        transposed + j * pitch + j);
        }
        std::copy_n(&other.columns[0], size, &columns[0]);
        std::copy_n(&other.gram[0], size, &gram[0]);
        std::copy_n(&other.reciprocals[0], size, &reciprocals[0]);
        for (Index r = 0; r < n_rows; r++) {
            std::copy_n(other.steps + r * other.pitch, size, steps + r * pitch);
            std::copy_n(other.weights + r * other.pitch, size, weights + r * pitch);
        }
    }

    // The Gram row of the j-th atom, or null if the field lacks it.
    INLINE const R* gram_row(Index j) {
        return gram[j] ? gram[j] : gram[j] = field->gram_row(columns[j]);
    }
    INLINE const R* const* gram_rows() {
        if (size) gram_row(size - 1);  // The others were needed to accept it.
        return gram;
    }

    // Writes the weights on the first n atoms that cancel a column's part in their span.
    // `rows` are their Gram rows. Returns that part's squared norm.
    INLINE double cancel(const R* const* rows, Index column, Index n, double* out) {
        double *along = scratch, *shares = scratch + pitch, *overlaps = scratch + 2 * pitch;
        for (Index i = 0; i < n; i++) overlaps[i] = rows[i][column];
        V inside{};
        for (Index at = 0; at < n; at += TILE) {
            V sum[U] = {};
            add_tiles(sum, transposed + at, overlaps, 0, smaller(n, at + TILE));
            UNROLLED_FOR (int u = 0; u < U; u++) {
                const V share = sum[u] * load(reciprocals + at + u * L);
                store(along + at + u * L, sum[u]);
                store(shares + at + u * L, -share);
                inside += share * sum[u];
            }
        }
        for (Index at = 0; at <= n; at += TILE) {
            V sum[U] = {};
            add_tiles(sum, duals + at, shares, at, n);
            UNROLLED_FOR (int u = 0; u < U; u++) store(out + at + u * L, sum[u]);
        }
        return fold<double, Sum>(inside);
    }

    // Looks at one more atom. Tells whether it is independent enough to be accepted.
    INLINE bool probe(Index column) {
        double* dual = duals + size * pitch;
        pivot =
            (field->norms ? field->norms[column] : 1) - cancel(gram_rows(), column, size, dual);
        const double spread = 1 + dot(dual, dual);
        strength = 0;
        for (Index r = 0; r < n_rows; r++) {
            correlations[r] = field->correlations[r * field->stride + column] -
                              dot(steps + r * pitch, scratch);
            strength += correlations[r] * correlations[r];
        }
        columns[size] = int(column);
        return is_independent(pivot, spread, Precision<R>::TOLERANCE);
    }

    // Adds the atom last probed, whatever the signs.
    INLINE void accept() {
        double* dual = duals + size * pitch;
        const double reciprocal = reciprocals[size] = 1 / pivot;
        for (Index r = 0; r < n_rows; r++) {
            double* w = weights + r * pitch;
            const double step = steps[r * pitch + size] = correlations[r] * reciprocal;
            for (Index i = 0; i < size; i += L)
                store(w + i, load(w + i) + step * load(dual + i));
            w[size] = step;
        }
        dual[size] = 1;
        for (Index i = 0; i <= size; i++) transposed[i * pitch + size] = dual[i];
        left -= strength * reciprocal;
        gram[size++] = nullptr;
    }

    INLINE bool is_feasible() const {
        bool feasible = true;
        for (Index j = 0; positive && j < size; j++) feasible &= weights[j] > 0;
        return feasible;
    }

    // Finds the best weights on some columns, from non-negative ones to `start` with. Under the
    // sign rule, this is the active-set method of Lawson and Hanson. Dependent atoms stay out.
    void fit(const int* listed, const double* start, Index count) {
        double* x = scratch + 3 * pitch;
        int* states = columns + pitch;
        std::copy_n(start, count, x);
        std::fill_n(states, count, FREE);
        for (Index round = 0; round <= ROUNDS_AN_ATOM * count; round++) {
            solve(listed, states, count);
            if (!positive) return;
            if (step_toward_weights(x, states, count)) continue;
            const Index freed = steepest(listed, states, count);
            if (freed < 0) return;
            states[freed] = FREE;
        }
        // Rounding has made it cycle. Give up atoms until the rest are feasible.
        for (int* kept = columns + 2 * pitch; !is_feasible(); solve(kept, states, size))
            for (Index j = 0; j < size; j++)
                kept[j] = columns[j], states[j] = weights[j] > 0 ? FREE : HELD;
    }

private:
    enum { FREE, HELD, DEPENDENT };             // A held weight is zero.
    static constexpr Index ROUNDS_AN_ATOM = 4;  // Only rounding can need more.
    Buffer<double> transposed, scratch;         // The first holds `duals` by column.
    Buffer<const R*> gram;
    Index n_rows = 0;

    INLINE void add_tiles(V (&sum)[U], const double* top, const double* coefs, Index first,
                          Index stop) const {
        for (Index i = first; i < stop; i++)
            UNROLLED_FOR (int u = 0; u < U; u++)
                sum[u] += coefs[i] * load(top + i * pitch + u * L);
    }

    INLINE double dot(const double* a, const double* b) const {
        V sum{};
        for (Index i = 0; i < size; i += L) sum += load(a + i) * load(b + i);
        return fold<double, Sum>(sum);
    }

    // Keeps the first n atoms.
    void truncate(Index n) {
        for (Index at = 0; at < size; at += TILE) {
            for (Index r = 0; r < n_rows; r++) {
                V sum[U] = {};
                add_tiles(sum, duals + at, steps + r * pitch, at, n);
                UNROLLED_FOR (int u = 0; u < U; u++)
                    store(weights + r * pitch + at + u * L, sum[u]);
            }
        }
        for (Index j = n; j < size; j++) {
            reciprocals[j] = 0;
            for (Index r = 0; r < n_rows; r++) steps[r * pitch + j] = 0;
        }
        size = n;
        if (field) left = field->energy;
        for (Index j = 0; j < n; j++)
            for (Index r = 0; r < n_rows; r++)
                left -= steps[r * pitch + j] * steps[r * pitch + j] / reciprocals[j];
    }

    // Least squares on the free columns. Those that lead the support already stay as they are.
    void solve(const int* listed, int* states, Index count) {
        Index i = 0, n_same = 0;
        for (; i < count; i++) {
            if (states[i] != FREE) continue;
            if (n_same == size || columns[n_same] != listed[i]) break;
            n_same++;
        }
        if (n_same < size) truncate(n_same);
        for (; i < count; i++) {
            if (states[i] != FREE) continue;
            if (probe(listed[i]))
                accept();
            else
                states[i] = DEPENDENT;
        }
    }

    // Moves x toward the weights, until one of its entries is zero. Tells whether one is.
    bool step_toward_weights(double* x, int* states, Index count) const {
        double rate = INFINITY;
        Index blocked = -1;
        for (Index i = 0, j = 0; i < count; i++) {
            if (states[i] != FREE) continue;
            const double weight = weights[j++], share = x[i] > 0 ? x[i] / (x[i] - weight) : 0;
            if (!(weight > 0) && share < rate) rate = share, blocked = i;
        }
        for (Index i = 0, j = 0; i < count; i++)
            x[i] = states[i] == FREE ? x[i] + smaller(rate, 1.0) * (weights[j++] - x[i]) : 0;
        if (blocked >= 0) x[blocked] = 0, states[blocked] = HELD;
        return blocked >= 0;
    }

    // The held atom that would gain most steeply, or -1.
    Index steepest(const int* listed, const int* states, Index count) {
        double most = Precision<R>::NOISE * field->energy;
        Index best = -1;
        for (Index i = 0; i < count; i++) {
            if (states[i] != HELD) continue;
            double slope = field->correlations[listed[i]];
            for (Index j = 0; j < size; j++) slope -= weights[j] * gram_row(j)[listed[i]];
            if (slope > 0 && slope * slope > most) most = slope * slope, best = i;
        }
        return best;
    }
};
