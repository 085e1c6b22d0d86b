// The default rule's gains, in which c^2 is divided by the candidate's squared norm outside the
// support's span.

// Row i of the lower-triangular `factor` turns the Gram rows 0 to i into the candidates'
// coordinates along the i-th vector of an orthonormal basis of that span.
template <class R>
class TypedSpan final : public Span {
    typedef Vec<R> V;
    static constexpr int L = LANES<R>, U = 4, STEP = U * L;
    // A dependent atom keeps this squared norm, so that its direction stays finite.
    static constexpr double LEAST_PIVOT = 1e-14;

public:
    TypedSpan(const ChosenAtoms& atoms, Index capacity, double least_norm)
        : atoms(atoms),
          least_norm(R(least_norm)),
          basis(capacity + 1, 0, false),
          pitch(padded(capacity + 2, LENGTH_STEP)),
          factor(pitch * pitch),
          norms(atoms.width),
          gram(pitch),
          cached(capacity) {
        overlaps.gram = atoms.overlaps, overlaps.stride = atoms.overlap_stride;
        overlaps.n_rows = 0, overlaps.energy = 0;
    }

    const void* norms_outside(const int* support, Index size) override {
        if (size == n_cached && std::equal(support, support + size, &cached[0])) return norms;
        std::copy_n(support, n_cached = size, &cached[0]);
        span(support, size, -1);
        for (Index at = 0; at < atoms.width; at += STEP) {
            V v[U];
            outside(v, size, at);
            UNROLLED_FOR (int u = 0; u < U; u++)
                store(norms + at + u * L, larger(v[u], splat(least_norm)));
        }
        return norms;
    }

    // The two rows after those of the atoms that stay are for the one that leaves and the one
    // that enters. The residual gains some of the first's direction, and loses of the second's.
    void replace(const Replacement& change, void* correlations, void* totals,
                 const void* next) override {
        const FloatMode flush;
        const Index n = change.size - 1, width = atoms.width;
        span(change.support, change.size, change.place);
        const R taken = R(change.weight * direction(n + 1, change.support[change.place]));
        R released = 0;
        if (change.dropped >= 0)
            released = R(change.dropped_weight * direction(n, change.dropped));
        else
            gram[n] = gram[n + 1], std::fill_n(factor + n * pitch, n + 2, R(0));

        const Thresholds<R> old_cost(change.before), new_cost(change.after);
        const V zero{}, least = splat(least_norm), count = splat(R(change.count));
        for (Index at = 0; at < width; at += STEP) {
            UNROLLED_FOR (int byte = 0; byte < STEP * int(sizeof(R)); byte += CACHE_LINE)
                prefetch((const char*)((const R*)next + at) + byte);
            V v[U], t[2][U];
            outside(v, n, at);
            coordinates(t, n, at);
            UNROLLED_FOR (int u = 0; u < U; u++) {
                const Index i = at + u * L;
                R *c = (R*)correlations + i, *total = (R*)totals + i;
                const V old = load(c), moved = old + released * t[0][u] - taken * t[1][u];
                const V lost = old * old / larger(v[u] - t[0][u] * t[0][u], least);
                const V won = moved * moved / larger(v[u] - t[1][u] * t[1][u], least);
                store(c, moved);
                store(total, load(total) + count * (larger(won - new_cost.at(i), zero) -
                                                    larger(lost - old_cost.at(i), zero)));
            }
        }
    }

private:
    const ChosenAtoms atoms;
    const R least_norm;
    StoredField<double> overlaps;
    Support<double> basis;
    const Index pitch;
    Buffer<R> factor, norms;
    Buffer<const R*> gram;
    Buffer<int> cached;  // The support that `norms` are for.
    Index n_cached = -1;

    // Makes the basis that of a support, less the atom at one place.
    void span(const int* support, Index size, Index without) {
        basis.begin(overlaps);
        for (Index j = 0; j < size; j++) {
            if (j == without) continue;
            direction(basis.size, support[j]);
            basis.accept();
        }
    }

    // Fills a row for an atom's part outside the basis, and returns that part's length.
    double direction(Index row, int atom) {
        const Index slot = atoms.slots[atom], n = basis.size;
        basis.probe(slot);
        const double norm = std::sqrt(basis.pivot = larger(basis.pivot, LEAST_PIVOT));
        const double scale = 1 / norm, *dual = basis.duals + n * basis.pitch;
        R* out = factor + row * pitch;
        for (Index j = 0; j < n; j++) out[j] = R(dual[j] * scale);
        // Rows are taken in pairs, and so are read one entry past the diagonal.
        out[n] = out[n + 1] = 0;
        out[row] = R(scale);
        gram[row] = (const R*)atoms.gram + slot * atoms.stride;
        return norm;
    }

    // The coordinates of some candidates along the vectors `row` and `row + 1`.
    INLINE void coordinates(V (&t)[2][U], Index row, Index at) const {
        const R* first = factor + row * pitch;
        UNROLLED_FOR (int u = 0; u < U; u++) t[0][u] = t[1][u] = V{};
        for (Index j = 0; j < row + 2; j++) {
            const V coefs[2] = {splat(first[j]), splat(first[pitch + j])};
            const R* entries = gram[j] + at;
            UNROLLED_FOR (int u = 0; u < U; u++) {
                V g = load(entries + u * L);
                keep_in_register(g);
                t[0][u] += coefs[0] * g, t[1][u] += coefs[1] * g;
            }
        }
    }

    // Their squared norms outside the first n vectors.
    INLINE void outside(V (&v)[U], Index n, Index at) const {
        UNROLLED_FOR (int u = 0; u < U; u++) v[u] = splat(R(1));
        if (n % 2) {
            UNROLLED_FOR (int u = 0; u < U; u++) {
                const V t = factor[0] * load(gram[0] + at + u * L);
                v[u] -= t * t;
            }
        }
        for (Index i = n % 2; i < n; i += 2) {
            V t[2][U];
            coordinates(t, i, at);
            UNROLLED_FOR (int u = 0; u < U; u++) v[u] -= t[0][u] * t[0][u] + t[1][u] * t[1][u];
        }
    }
};
