// Finds the group of atoms that a pursuit should take next. As in pursuit.hpp, this only
// nominates. Each class follows a `Support` from `begin` on, and `best` gives -1 if no group
// has a correlation beyond rounding.

// For one row, and groups whose atoms are orthonormal. A group holds |c|^2 of the residual, and
// would gain c' V^-1 c, where V is its Gram matrix outside the span of the support.
template <class R>
class GroupRanking {
public:
    explicit GroupRanking(const Setting<R>& setting)
        : groups(setting.request.groups),
          ormp(setting.request.method == ORMP),
          length(padded(setting.atoms.count, LENGTH_STEP)),
          c(length),
          q(length),
          zeros(length),
          coefs(setting.request.codes.capacity),
          barred(groups.count),
          corners(groups.count + 1) {
        Index most = 0;
        for (Index g = 0; ormp && g < groups.count; g++) {
            corners[g + 1] = corners[g] + triangle(size_of(g));
            most = larger(most, size_of(g));
        }
        outside.resize(corners[groups.count]), scratch.resize(triangle(most) + 3 * most);
    }

    void begin() {
        n_absorbed = 0;
        std::fill_n(&barred[0], groups.count, false);
        std::fill(outside.begin(), outside.end(), 0.0);
        for (Index g = 0; ormp && g < groups.count; g++)
            for (Index i = 0; i < size_of(g); i++) outside[corners[g] + triangle(i) + i] = 1;
    }

    void bar(Index g) { barred[g] = true; }

    Index best(Support<R>& fit, double floor) {
        const RowList gram = (RowList)fit.gram_rows();
        for (Index j = 0; j < fit.size; j++) coefs[j] = R(-fit.weights[j]);
        combine<R>(c, fit.field->correlations, gram, coefs, fit.size, length);
        for (; ormp && n_absorbed < fit.size; n_absorbed++) {
            std::copy_n(fit.duals + n_absorbed * fit.pitch, n_absorbed + 1, &coefs[0]);
            combine<R>(q, zeros, gram, coefs, n_absorbed + 1, length);
            absorb(fit.reciprocals[n_absorbed]);
        }
        Index pick = -1;
        double most = 0;
        for (Index g = 0; g < groups.count; g++) {
            R held = 0;
            for (Index j = groups.bounds[g]; j < groups.bounds[g + 1]; j++) held += c[j] * c[j];
            if (barred[g] || !(held > floor * double(size_of(g)))) continue;
            if (const double score = ormp ? gain(g) : held; score > most)
                most = score, pick = g;
        }
        return pick;
    }

private:
    const Groups groups;
    const bool ormp;
    const Index length;
    Buffer<R> c, q, zeros, coefs;
    Buffer<bool> barred;
    Buffer<Index> corners;                 // where each group's V starts
    std::vector<double> outside, scratch;  // The first has the lower triangles of those.
    Index n_absorbed = 0;

    static INLINE Index triangle(Index side) { return side * (side + 1) / 2; }
    INLINE Index size_of(Index g) const { return groups.bounds[g + 1] - groups.bounds[g]; }

    // Takes the direction of q out of each V.
    void absorb(double reciprocal) {
        double* V = outside.data();
        for (Index g = 0; g < groups.count; g++) {
            const R* own = q + groups.bounds[g];
            for (Index i = 0, n = size_of(g); i < n; V += ++i)
                for (Index j = 0; j <= i; j++) V[j] -= reciprocal * own[i] * own[j];
        }
    }

    // By elimination, which leaves out the atoms that depend on those before.
    double gain(Index g) {
        const Index n = size_of(g);
        const double* V = &outside[corners[g]];
        double *reciprocals = scratch.data(), *freed = reciprocals + n, *along = freed + n;
        double *shares = along + n, total = 0;
        for (Index i = 0; i < n; V += ++i) {
            double pivot = V[i], correlation = c[groups.bounds[g] + i];
            for (Index j = 0; j < i; j++) {
                double sum = V[j];
                for (Index l = 0; l < j; l++) sum -= along[l] * shares[triangle(j) + l];
                const double share = shares[triangle(i) + j] = sum * reciprocals[j];
                along[j] = sum, pivot -= share * sum, correlation -= share * freed[j];
            }
            reciprocals[i] = pivot > Precision<R>::TOLERANCE ? 1 / pivot : 0;
            freed[i] = correlation;
            total += correlation * correlation * reciprocals[i];
        }
        return total;
    }
};

// For a block of complex rows. The atom a is the real pair (a, ia), so two adjacent entries of
// c or of a Gram row are one complex number, and the Gram row of ia is i times that of a. That
// halves what a step reads. V is a multiple of the identity.
template <class R>
class ComplexRanking {
    static constexpr int L = LANES<R>, U = 4;
    typedef Vec<R> Tile[U];

public:
    explicit ComplexRanking(const Setting<R>& setting)
        : method(setting.request.method),
          handicaps(setting),
          c(setting.n_rows * setting.atoms.stride, false),
          v(setting.atoms.stride, false),
          scores(setting.atoms.stride, false),
          coefs(setting.request.codes.capacity + 1),
          steps(2 * setting.n_rows) {}

    void begin() { n_absorbed = -1; }

    void bar(Index g) { c[2 * g] = c[2 * g + 1] = NAN; }

    // That of a column, when it was last asked.
    R score(Index column) const { return scores[column]; }

    // It must be asked after each atom.
    Index best(Support<R>& fit, double floor) {
        const Field<R>& field = *fit.field;
        const bool fresh = n_absorbed < 0, moved = !fresh && n_absorbed < fit.size;
        const Index last = fit.size - 2, n_terms = moved ? fit.size : 0;
        n_absorbed = fit.size;
        if (fresh && method == ORMP) std::fill_n(&v[0], field.width, R(1));
        if (moved) std::copy_n(fit.duals + last * fit.pitch, n_terms, &coefs[0]);
        for (Index i = 0; i < 2 * field.n_rows; i++)
            steps[i] = moved ? R(fit.steps[i / 2 * fit.pitch + last + i % 2]) : 0;
        const R *from = fresh ? field.correlations : c, *const *gram = fit.gram_rows();
        const R reciprocal = moved ? R(fit.reciprocals[last]) : 0;
        const Index column = method == OMP ? pass<OMP>(field, from, gram, n_terms, 0)
                             : method == ORMP
                                 ? pass<ORMP>(field, from, gram, n_terms, reciprocal)
                                 : pass<RAW_OMP>(field, from, gram, n_terms, 0);
        double held = 0;
        for (Index i = 0; i < 2 * field.n_rows; i++)
            held += std::pow(c[i / 2 * field.stride + column / 2 * 2 + i % 2], 2);
        return held > 2 * floor ? column / 2 : -1;
    }

private:
    const Method method;
    const Handicaps<R> handicaps;
    Buffer<R> c, v, scores, coefs, steps;
    Index n_absorbed = -1;

    // The u-th vector of a tile, with the parts of each number exchanged.
    static INLINE Vec<R> swapped(const Tile& tile, int u) {
#if HAS_VECTORS
        Vec<R> out;
        UNROLLED_FOR (int i = 0; i < L; i++) out[i] = tile[u][i ^ 1];
        return out;
#else
        return tile[u ^ 1];
#endif
    }
    static INLINE Vec<R> times_i(const Tile& tile, int u) {
        static constexpr R SIGNS[] = {-1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1};
        return load(SIGNS + u * L % 2) * swapped(tile, u);
    }

    // What `update` does. Gives a column of the best atom.
    template <Method Rule>
    Index pass(const Field<R>& field, const R* from, const R* const* gram, Index n_terms,
               R reciprocal) {
        const Index width = field.width, stride = field.stride, n_rows = field.n_rows;
        R *const to = c, *const outside = v, *const ranks = scores;
        const R *const weights = coefs, *const step = steps, *const fixed = handicaps.values;
        Leader<R> leader;
        for (Index at = 0; at < width; at += U * L) {
            Tile q = {}, turned = {}, squares = {}, top;
            for (Index j = 0; j < n_terms; j += 2) {
                const R* row = gram[j] + at;
                keep_in_pointer(row);
                UNROLLED_FOR (int u = 0; u < U; u++) {
                    Vec<R> entries = load(row + u * L);
                    keep_in_register(entries);
                    q[u] += weights[j] * entries;
                    turned[u] += weights[j + 1] * entries;
                }
            }
            UNROLLED_FOR (int u = 0; u < U; u++) q[u] += times_i(turned, u);
            UNROLLED_FOR (int u = 0; u < U; u++) turned[u] = times_i(q, u);
            for (Index r = 0; r < n_rows; r++) {
                UNROLLED_FOR (int u = 0; u < U; u++) {
                    const Index place = r * stride + at + u * L;
                    const Vec<R> value =
                        load(from + place) - step[2 * r] * q[u] - step[2 * r + 1] * turned[u];
                    store(to + place, value);
                    squares[u] += value * value;
                }
            }
            UNROLLED_FOR (int u = 0; u < U; u++) {
                const Index place = at + u * L;
                Vec<R> score = squares[u] + swapped(squares, u);
                if (Rule == RAW_OMP) score /= load(fixed + place);
                if (Rule == ORMP) {
                    const Vec<R> left = load(outside + place) -
                                        reciprocal * (q[u] * q[u] + turned[u] * turned[u]);
                    store(outside + place, left);
                    score /= larger(left, splat(R(Precision<R>::TOLERANCE)));
                }
                store(ranks + place, top[u] = larger(score, Vec<R>{}));
            }
            leader.see(top);
        }
        return leader.find(Entry<R>{ranks}, width);
    }
};
