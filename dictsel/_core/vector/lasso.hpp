// The lasso for one row: minimise |x - w D|^2 / 2 + sum of penalty_j |w_j|, for unit atoms D.
//
// With c = D (x - w D), w is optimal once c_j = penalty_j sign(w_j) on the support and
// |c_j| <= penalty_j elsewhere. The first condition is kept throughout. Each step takes the
// atom that breaks the second most, and raises its weight until it no longer does, dropping any
// atom whose weight reaches zero on the way. The objective falls at each step, so ties cannot
// cycle.
//
// A ridge adds the sum of ridge_j w_j^2 / 2. That is the same problem, if each atom has one
// more feature of its own, which is zero in x. So no atom depends on others, however many they
// are.
//
// The pass over all atoms only nominates, and runs in float32. All that decides is in float64,
// and atoms that float32 cannot tell from their penalty are looked at again in float64.
//
// The type of the codes has a say in one thing: weights grow as one over a pivot, and must
// survive their rounding. `least_pivot` has that rule.

// A pivot this small costs enough digits that the last weights are worth refining.
constexpr double WEAK_PIVOT = 1e-3;
// A pivot this small has lost half of its digits to cancellation, and is computed again.
constexpr double CANCELLED_PIVOT = 1e-7;
// Steps allowed for each place in the support. Rows seldom need three.
constexpr Index STEPS_PER_PLACE = 200;
constexpr Index STEPS_BETWEEN_LOOKS = 64;  // for Ctrl-C
constexpr double FLOAT_ROUNDING = 0x1p-24;
// A sum in float64 is trusted beyond this share of its terms.
constexpr double DOUBLE_NOISE = 1e-14;
// J loses as many digits as the root of a pivot has zeros, and must keep some to be refined.
constexpr double SMALLEST_PIVOT = 1e-20;
// What is within this many roundings may come from the few operations that made the input.
constexpr double FEW_ROUNDINGS = 4;

// scores = |c - sum of coefs[i] gram[i]| - level bars, without the absolute value under
// `positive`. Returns the lowest index of the largest score.
INLINE Index nominate(float* scores, const float* c, RowList gram, const float* coefs,
                      Index size, const float* bars, float level, bool positive, Index width) {
    constexpr int L = LANES<float>, U = vectors_in<float>(WIDTH_STEP, 8);
    const float flip = positive ? 1 : -1;
    Leader<float> leader;
    leader.best = splat(-float(INFINITY));
    for (Index at = 0; at < width; at += U * L) {
        Vec<float> sum[U];
        UNROLLED_FOR (int u = 0; u < U; u++) sum[u] = load(c + at + u * L);
        add_rows<float, U>(sum, gram, coefs, size, at);
        UNROLLED_FOR (int first = 0; first < U; first += 4) {
            Vec<float> tile[4];
            UNROLLED_FOR (int u = 0; u < 4; u++) {
                const Index place = at + (first + u) * L;
                const Vec<float> value = sum[first + u];
                tile[u] = larger(value, flip * value) - level * load(bars + place);
                store(scores + place, tile[u]);
            }
            leader.see(tile);
        }
    }
    return leader.find(Entry<float>{scores}, width);
}

// u += J J' g over some columns of J. Returns their share of g . u.
template <int Columns>
INLINE double add_columns(const double* J, Index pitch, const double* g, double* u,
                          Index size) {
    Vec<double> sum[Columns];
    double y[Columns], total = 0;
    UNROLLED_FOR (int j = 0; j < Columns; j++) sum[j] = Vec<double>{};
    for (Index i = 0; i < size; i += LANES<double>)
        UNROLLED_FOR (int j = 0; j < Columns; j++)
            sum[j] += load(J + j * pitch + i) * load(g + i);
    UNROLLED_FOR (int j = 0; j < Columns; j++) {
        y[j] = fold<double, Sum>(sum[j]);
        total += y[j] * y[j];
    }
    for (Index i = 0; i < size; i += LANES<double>) {
        Vec<double> part = y[0] * load(J + i);
        UNROLLED_FOR (int j = 1; j < Columns; j++) part += y[j] * load(J + j * pitch + i);
        store(u + i, load(u + i) + part);
    }
    return total;
}

// The support, with a square matrix J such that J J' is the inverse of its Gram matrix. Unlike
// a triangular factor J needs no substitution, and unlike the inverse it loses half the digits.
class ActiveSet {
public:
    explicit ActiveSet(LassoProblem& problem)
        : p(problem),
          J(p.factor),
          w(p.weights),
          signs(p.small),
          targets(p.small + p.pitch),
          g(p.small + 2 * p.pitch),
          u(p.small + 3 * p.pitch),
          norm(std::sqrt(p.energy)) {}

    // Returns whether it reached the optimum.
    bool solve() {
        if (p.init) warm_start();
        bool optimal = false;
        for (Index step = 1; step <= STEPS_PER_PLACE * p.capacity + p.width; step++) {
            if (step % STEPS_BETWEEN_LOOKS == 0 && p.interrupted(p.task)) break;
            const Index atom = norm > 0 ? next() : -1;
            if ((p.cramped = atom >= 0 && p.ridges && size == p.capacity)) break;
            if (atom >= 0 && (enter(atom) || !faint)) continue;
            if ((optimal = !outdated)) break;
            release_refused();
        }
        finish();
        return optimal;
    }

private:
    LassoProblem& p;
    double *J, *w, *signs;
    double* targets;  // D x - penalty sign, on the support
    double *g, *u;    // an atom's overlaps with the support, and its weights on it
    double norm;
    double magnitude = 0;  // |x| + sum of |w|, to which all rounding is proportional
    Index size = 0, n_refused = 0;
    bool weak = false;
    bool faint = false;     // whether no atom breaks its condition by more than codes can show
    bool outdated = false;  // whether the support has grown since an atom was refused

    INLINE const double* row_of(Index atom) const { return p.atoms + atom * p.length; }
    INLINE double penalty(Index atom) const { return p.penalties[atom] * p.level; }
    INLINE double ridge(Index atom) const { return p.ridges ? p.ridges[atom] : 0; }
    // What the i-th atom of the support should have as its c.
    INLINE double due(Index i) const {
        return signs[i] * penalty(p.support[i]) + ridge(p.support[i]) * w[i];
    }
    INLINE double dot(const void* a, const double* b) const {
        double out;
        dots_tile<double, 1>(&a, b, p.length, &out);
        return out;
    }

    // The atom that breaks its condition most, or -1.
    INLINE Index next() {
        magnitude = norm;
        faint = false;
        for (Index i = 0; i < size; i++) {
            p.coefs[i] = float(-w[i]);
            magnitude += std::fabs(w[i]);
        }
        // A lower level only nominates more, and a higher one this small hides in the margin.
        const float level = float(smaller(larger(p.level, 1e-30), 1e30));
        const Index best = nominate(p.scores, p.correlations, p.gram_rows, p.coefs, size,
                                    p.bars, level, p.positive, p.width);
        const double margin = FLOAT_ROUNDING * double(p.n_features + size + 4) * magnitude;
        if (p.scores[best] > margin) return best;
        return p.scores[best] < -margin ? -1 : next_exactly(margin);
    }

    Index next_exactly(double margin) {
        refine();
        Index best = -1;
        double most = DOUBLE_NOISE * magnitude;
        for (Index atom = 0; atom < p.width; atom++) {
            if (!(p.scores[atom] >= -margin)) continue;
            const double c = dot(row_of(atom), p.residual);
            const double excess = (p.positive ? c : std::fabs(c)) - penalty(atom);
            if (excess > most) most = excess, best = atom;
        }
        // Close to the support's span, a faint excess can stand for much of the residual.
        const double rounding = p.noise * magnitude, exact = FEW_ROUNDINGS * rounding;
        faint = most <= rounding;
        return faint && dot(p.residual, p.residual) <= exact * exact ? -1 : best;
    }

    // Fills g. Returns the atom as the row sees it, which is zero where entries are missing.
    INLINE const double* overlap(Index atom) {
        const double* seen = row_of(atom);
        if (p.overlaps) {
            const double* known = p.overlaps + atom * p.n_atoms;
            for (Index i = 0; i < size; i++) g[i] = known[p.support[i]];
            return seen;
        }
        if (p.mask) {
            multiply<double>(p.masked, seen, p.mask, p.length);
            seen = p.masked;
        }
        dots<double>(p.atom_rows, size, seen, p.length, g);
        return seen;
    }

    // u = J J' g. Returns g . u.
    INLINE double apply_inverse() {
        store(g + size, Vec<double>{});
        for (Index i = 0; i < size; i += LANES<double>) store(u + i, Vec<double>{});
        double total = 0;
        Index j = 0;
        for (; j + 4 <= size; j += 4)
            total += add_columns<4>(J + j * p.pitch, p.pitch, g, u, size);
        for (; j < size; j++) total += add_columns<1>(J + j * p.pitch, p.pitch, g, u, size);
        return total;
    }

    // Corrects u by what it leaves of the atom, and returns the energy that is left then.
    double reproject(Index atom, const double* seen, double spread) {
        double *overlaps = g, *first = u, pivot = 0;
        g = p.small + 4 * p.pitch;
        u = p.small + 5 * p.pitch;
        for (int round = 0;; round++) {
            for (Index i = 0; i < size; i++) u[i] = -first[i];
            combine<double>(p.residual, seen, p.atom_rows, u, size, p.length);
            if (p.mask) multiply<double>(p.residual, p.residual, p.mask, p.length);
            pivot = dot(p.residual, p.residual) + ridge(atom);
            for (Index i = 0; i < size; i++) pivot += ridge(p.support[i]) * u[i] * u[i];
            if (round) break;
            dots<double>(p.atom_rows, size, p.residual, p.length, g);
            for (Index i = 0; i < size; i++) g[i] += ridge(p.support[i]) * u[i];
            apply_inverse();
            for (Index i = 0; i < size; i++) first[i] += u[i];
        }
        g = overlaps;
        u = first;
        return larger(pivot, DOUBLE_NOISE * DOUBLE_NOISE * spread);
    }

    // An atom's c once the support meets its conditions exactly. Errors in the weights cancel
    // here, whereas the c that the Gram matrix gives has them times u.
    double settled_correlation(const double* seen) {
        double* spare = p.small + 4 * p.pitch;
        find_residual(spare);
        dots<double>(p.atom_rows, size, p.residual, p.length, spare);
        double c = dot(seen, p.residual);
        for (Index i = 0; i < size; i++) c -= u[i] * (spare[i] - due(i));
        return c;
    }

    // The pivot up to which an atom counts as dependent. Its step moves the fit by
    // excess / sqrt(pivot), and the weights by excess sqrt(spread) / pivot. Rounding that move
    // must cost little beside the first, or less than the excess, or than rounding the row.
    double least_pivot(double excess, double spread) const {
        const double few = FEW_ROUNDINGS * p.noise, root = std::sqrt(spread);
        const double least =
            smaller(p.tolerance * spread, smaller(p.noise, excess / norm) * root);
        return larger(least, larger(few * few, SMALLEST_PIVOT) * spread);
    }

    // Raises an atom's weight by t and lowers the others by t u, which leaves their c as it is.
    // Returns whether the atom joined.
    INLINE bool enter(Index atom) {
        const double* seen = overlap(atom);
        const double own = (p.mask ? dot(seen, seen) : 1) + ridge(atom), first = dot(seen, p.x);
        double c = first;
        for (Index i = 0; i < size; i++) c -= g[i] * w[i];
        const double sign = c < 0 && !p.positive ? -1 : 1;
        double excess = sign * c - penalty(atom), weight = 0;
        for (bool moved = false;; moved = true) {
            double pivot = own - apply_inverse(), spread = own;
            for (Index i = 0; i < size; i++) spread += u[i] * u[i];
            if (size && pivot < CANCELLED_PIVOT * spread) pivot = reproject(atom, seen, spread);
            double least = p.tolerance * spread;
            const double noise = DOUBLE_NOISE * magnitude;
            if (!moved && !(excess > 0 && excess * excess > noise * noise * spread)) {
                excess = sign * settled_correlation(seen) - penalty(atom);
                const double left = noise * std::sqrt(pivot);
                if (!(excess > left + DOUBLE_NOISE * norm * std::sqrt(spread)))
                    return refuse(atom);
            }
            if (!(pivot > least)) least = least_pivot(excess, spread);
            const bool dependent = !moved && (!(pivot > least) || size == p.capacity);
            if (!(own > 0) || (dependent && faint)) return refuse(atom);

            double t = larger(excess, 0.0) / (dependent ? least : pivot);
            Index leaving = -1;
            for (Index i = 0; i < size; i++) {
                const double rate = sign * signs[i] * u[i];
                if (t * rate > signs[i] * w[i]) t = signs[i] * w[i] / rate, leaving = i;
            }
            // An atom in the span of the support can join only in place of another.
            if (leaving < 0 && dependent) return refuse(atom);
            for (Index i = 0; i < size; i++)
                w[i] = signs[i] * larger(signs[i] * (w[i] - sign * t * u[i]), 0.0);
            weight += sign * t;
            if (leaving < 0) {
                weak |= pivot < WEAK_PIVOT * spread;
                outdated = n_refused > 0;
                add(atom, seen, sign, weight, first, pivot);
                return true;
            }
            excess -= t * pivot;
            drop(leaving);
        }
    }

    // J gains the column (-u, 1) / sqrt(pivot).
    INLINE void add(Index atom, const double* seen, double sign, double weight, double first,
                    double pivot) {
        const double root = 1 / std::sqrt(pivot);
        double* column = J + size * p.pitch;
        for (Index i = 0; i < size; i++) {
            column[i] = -root * u[i];
            J[i * p.pitch + size] = 0;
        }
        column[size] = root;
        p.support[size] = int(atom);
        p.atom_rows[size] = row_of(atom);
        p.bars[atom] = INFINITY;
        signs[size] = sign;
        w[size] = weight;
        targets[size] = first - sign * penalty(atom);
        if (p.gram) {
            p.gram_rows[size] = p.gram + atom * p.stride;
        } else {
            float* out = p.own_gram + size * p.stride;
            for (Index f = 0; f < p.n_features; f++) p.rounded[f] = float(seen[f]);
            product_row<float>(p.rounded, out, p.packed, p.n_features, 0, p.width);
            p.gram_rows[size] = out;
        }
        size++;
    }

    // Reflects J so that the atom's row has one entry, in the last column, and deletes both.
    void drop(Index place) {
        const Index last = size - 1, pitch = p.pitch;
        double squares = 0;
        for (Index j = 0; j < size; j++) squares += J[j * pitch + place] * J[j * pitch + place];
        const double end = J[last * pitch + place];
        const double tip = end + std::copysign(std::sqrt(squares), end);
        const double factor = 2 / (squares - end * end + tip * tip);
        for (Index i = 0; i < size; i += LANES<double>) {
            Vec<double> sum = tip * load(J + last * pitch + i);
            for (Index j = 0; j < last; j++)
                sum += J[j * pitch + place] * load(J + j * pitch + i);
            store(u + i, factor * sum);
        }
        for (Index j = 0; j < last; j++) {
            double* column = J + j * pitch;
            const double entry = column[place], moved = column[last] - entry * u[last];
            for (Index i = 0; i < size; i += LANES<double>)
                store(column + i, load(column + i) - entry * load(u + i));
            column[place] = moved;
        }

        release(p.support[place]);
        release_refused();
        p.support[place] = p.support[last];
        p.atom_rows[place] = p.atom_rows[last];
        signs[place] = signs[last];
        w[place] = w[last];
        targets[place] = targets[last];
        g[place] = g[last];
        if (p.gram)
            p.gram_rows[place] = p.gram_rows[last];
        else if (place < last)
            copy_bytes(p.own_gram + place * p.stride, p.gram_rows[last],
                       p.width * Index(sizeof(float)));
        size = last;
    }

    // Keeps an atom from being nominated until another leaves the support, or none is left.
    INLINE bool refuse(Index atom) {
        p.refused[n_refused++] = int(atom);
        p.bars[atom] = INFINITY;
        return false;
    }
    INLINE void release(Index atom) { p.bars[atom] = float(p.penalties[atom]); }
    INLINE void release_refused() {
        while (n_refused) release(p.refused[--n_refused]);
        outdated = false;
    }

    void find_residual(double* scratch) {
        for (Index i = 0; i < size; i++) scratch[i] = -w[i];
        combine<double>(p.residual, p.x, p.atom_rows, scratch, size, p.length);
        if (p.mask) multiply<double>(p.residual, p.residual, p.mask, p.length);
    }

    // One step of iterative refinement, which also brings the residual up to date.
    void refine() {
        find_residual(u);
        dots<double>(p.atom_rows, size, p.residual, p.length, g);
        for (Index i = 0; i < size; i++) g[i] -= due(i);
        apply_inverse();
        // A weight of zero may change sign by rounding. Others mean that J is too inexact.
        bool feasible = true;
        for (Index i = 0; i < size; i++)
            feasible &= signs[i] * (w[i] + u[i]) >= -DOUBLE_NOISE * magnitude;
        for (Index i = 0; feasible && i < size; i++)
            w[i] = signs[i] * larger(signs[i] * (w[i] + u[i]), 0.0);
        find_residual(u);
    }

    // Takes the atoms and signs of `init`, less those that are dependent or would change sign.
    void warm_start() {
        for (Index atom = 0; atom < p.n_atoms && size < p.capacity; atom++) {
            const double guess = p.init[atom];
            if (!(p.positive ? guess > 0 : guess != 0) || !(penalty(atom) < norm)) continue;
            const double* seen = overlap(atom);
            const double own = dot(seen, seen) + ridge(atom), pivot = own - apply_inverse();
            double spread = own;
            for (Index i = 0; i < size; i++) spread += u[i] * u[i];
            if (pivot > WEAK_PIVOT * spread)
                add(atom, seen, guess < 0 ? -1 : 1, 0, dot(seen, p.x), pivot);
        }
        while (size) {
            for (Index i = 0; i < size; i++) g[i] = targets[i];
            apply_inverse();
            Index worst = 0;
            for (Index i = 0; i < size; i++) {
                w[i] = u[i];
                if (signs[i] * w[i] < signs[worst] * w[worst]) worst = i;
            }
            if (signs[worst] * w[worst] > 0) break;
            drop(worst);
        }
    }

    INLINE void finish() {
        if (weak) refine();
        if (p.wants_residual) find_residual(u);
        // On the support G w = targets, so the objective is (|x|^2 - w . targets) / 2.
        double left = p.energy;
        for (Index i = 0; i < size; i++) {
            left -= w[i] * targets[i];
            if (std::fabs(w[i]) * (1 + ridge(p.support[i])) <=
                larger(p.noise, DOUBLE_NOISE) * norm)
                w[i] = 0;
            release(p.support[i]);
        }
        release_refused();
        p.size = size;
        p.objective = larger(left, 0.0) / 2;
    }
};

bool lasso(LassoProblem* problem) {
    const FloatMode flush;
    return ActiveSet(*problem).solve();
}
