// OMP and ORMP, signed or not, for one block of rows in any field.
//
// Each atom has a correlation c with a row's residual, and a squared norm v outside the span of
// the support. An atom that joins adds one direction to that span, whose inner products q with
// all atoms are a sum of Gram rows. Then c falls by a multiple of q, and v by one of q^2. These
// only nominate: the `Support` decides, from inner products that never change.

// Where c and v are, and how they rank the atoms. NaN in c bars an atom.
template <class R>
struct Scores {
    R *c, *v;  // v is null under OMP
    R* joint;  // the sum of c^2 over the rows of a block, or null for one row
    R least;   // a lower c counts as this,
    R least_outside = R(Precision<R>::TOLERANCE);  // and so does a lower v
    bool fixed = false;                            // whether v holds handicaps, which stay

    template <bool Normalised>
    INLINE Vec<R> from(Vec<R> square, Vec<R> outside) const {
        if (Normalised) square /= larger(outside, splat(least_outside));
        return larger(square, Vec<R>{});
    }
    INLINE Vec<R> square(Vec<R> value) const { return larger(splat(least), value) * value; }
    INLINE Vec<R> at(Index i) const {
        const Vec<R> squares = joint ? load(joint + i) : square(load(c + i));
        return v ? from<true>(squares, load(v + i)) : from<false>(squares, squares);
    }
    // An atom's squared correlation.
    INLINE R of(Index i) const { return joint ? joint[i] : larger(least, c[i]) * c[i]; }
};

// One such update, which reads `old_c` and `old_v`.
template <class R>
struct Update {
    const R *old_c, *old_v;  // the last is null for ones
    Scores<R> out;
    const R* const* terms;   // q is the sum of these, times `coefs`
    const R *coefs, *steps;  // a step for each row
    Index n_terms, n_rows, width, stride;
    R reciprocal;
    bool ranks = true;  // or else another update follows at once
};

// With so many atoms a new Gram row comes from main memory, and is asked for this far ahead.
constexpr Index FAR_GRAM_WIDTH = 2048, GRAM_AHEAD_BYTES = 32 * CACHE_LINE;

template <int Count, class R>
INLINE void prefetch_span(const R* start) {
    UNROLLED_FOR (int at = 0; at < Count; at += CACHE_LINE / sizeof(R)) prefetch(start + at);
}

template <class R, bool Normalised, bool Joint, bool Ranks, int U>
INLINE void update_tile(const Update<R>& p, R step, Index at, Leader<R>& leader) {
    constexpr int L = LANES<R>;
    Vec<R> q[U] = {}, joint[U] = {};
    if (p.width >= FAR_GRAM_WIDTH && p.n_terms)
        prefetch_span<U * L>(p.terms[p.n_terms - 1] + at + GRAM_AHEAD_BYTES / sizeof(R));
    add_rows<R, U>(q, (RowList)p.terms, p.coefs, p.n_terms, at);
    for (Index r = 0; Joint && r < p.n_rows; r++) {
        UNROLLED_FOR (int u = 0; u < U; u++) {
            const Index place = r * p.stride + at + u * L;
            const Vec<R> c = load(p.old_c + place) - p.steps[r] * q[u];
            store(p.out.c + place, c);
            joint[u] += c * c;
        }
    }
    UNROLLED_FOR (int first = 0; first < U; first += 4) {
        Vec<R> scores[4];
        UNROLLED_FOR (int u = 0; u < 4; u++) {
            const Index place = at + (first + u) * L;
            Vec<R> square = joint[first + u], v{};
            if (Joint) {
                store(p.out.joint + place, square);
            } else {
                const Vec<R> c = load(p.old_c + place) - step * q[first + u];
                store(p.out.c + place, c);
                square = p.out.square(c);
            }
            if (Normalised) {
                v = (p.old_v ? load(p.old_v + place) : splat(R(1))) -
                    (p.out.fixed ? 0 : p.reciprocal) * q[first + u] * q[first + u];
                store(p.out.v + place, v);
            }
            scores[u] = p.out.template from<Normalised>(square, v);
        }
        if (Ranks) leader.see(scores);
    }
}

template <class R, bool Normalised, bool Joint, bool Ranks = true>
Index update_as(const Update<R> p) {
    constexpr int L = LANES<R>;
    Leader<R> leader;
    const R step = p.steps[0];
    Index at = 0;
    for (; !Joint && at + 8 * L <= p.width; at += 8 * L)
        update_tile<R, Normalised, Joint, Ranks, 8>(p, step, at, leader);
    for (; at < p.width; at += 4 * L)
        update_tile<R, Normalised, Joint, Ranks, 4>(p, step, at, leader);
    return Ranks ? leader.find(p.out, p.width) : 0;
}

// Returns the lowest column of the highest score.
template <class R>
INLINE Index update(const Update<R>& p) {
    if (p.n_rows > 1)
        return p.out.v ? update_as<R, true, true>(p) : update_as<R, false, true>(p);
    if (p.out.v && !p.ranks) return update_as<R, true, false, false>(p);
    return p.out.v ? update_as<R, true, false>(p) : update_as<R, false, false>(p);
}

// The same update, with the threads over runs of columns. It changes no bit.
template <class R>
struct SharedUpdate {
    // A thread must have so many bytes of Gram rows to read, to repay handing them over.
    static constexpr Index LEAST_BYTES = 1 << 17;
    const Update<R>& whole;
    const Index part;
    std::vector<Index> picks;

    NOT_INLINE static Index by(Crew& crew, const Update<R>& p) {
        const Index n_bytes = p.n_terms * p.width * sizeof(R);
        const Index n_parts = smaller(Index(crew.size), n_bytes / LEAST_BYTES);
        if (n_parts < 2 || !p.ranks) return update(p);
        const Index part = padded(1 + (p.width - 1) / n_parts, WIDTH_STEP);
        SharedUpdate job{p, part, std::vector<Index>(1 + (p.width - 1) / part)};
        crew.spread(job, Index(job.picks.size()));
        const auto score = [&](Index j) { return fold<R, Max>(p.out.at(j - j % LANES<R>)); };
        Index best = job.picks[0];
        for (const Index pick : job.picks) best = score(pick) > score(best) ? pick : best;
        return best;
    }

    void run(Index which, int) {
        const FloatMode flush;
        const Index first = which * part;
        const auto shift = [=](auto*& row) { row += row ? first : 0; };
        Update<R> p = whole;
        std::vector<const R*> terms(p.terms, p.terms + p.n_terms);
        for (const R*& row : terms) shift(row);
        shift(p.old_c), shift(p.old_v), shift(p.out.c), shift(p.out.v), shift(p.out.joint);
        p.terms = terms.data(), p.width = smaller(part, p.width - first);
        picks[which] = first + update(p);
    }
};

// When a block stops.
struct Stops {
    Index limit;
    double max_error = -INFINITY, price = 0;
    bool may_doubt = false;  // whether it can be coded again in float64
};

// The least squared norm outside the span at which float32 still tells similar atoms apart.
// Below it, float32 would refuse atoms that gain much, or take them for the gain of rounding.
constexpr double TRUSTED_PIVOT = 1e-3;
// A sign rule can push atoms out again, so a pursuit may take this many for each that it keeps.
constexpr Index MOVES_AN_ATOM = 5;

enum State {
    DONE,
    STUCK,     // no atom of the field is worth taking
    PAUSED,    // it has made the moves that it was asked for
    WAITING,   // the field lacks the newest atom's Gram row
    DOUBTFUL,  // the row needs float64
};

template <class R>
class Pursuit {
public:
    Support<R> fit;
    Stops stops{};
    Index n_moves = 0, n_bids = 0;
    Buffer<double> bids;  // the highest price at which it has more than j atoms
    // Where `n_reduced` is not 0, these stand in for the Gram rows of the atoms from there on.
    // They have lost their parts in the span of the atoms before.
    Buffer<const R*> reduced;
    Index n_reduced = 0;
    // Caps on the groups of the field's columns, or null.
    const Index *groups = nullptr, *caps = nullptr;
    Index n_grouped = 0;
    Crew* crew = nullptr;          // threads that are free to help
    const R* handicaps = nullptr;  // With `ormp`, these stand in for v, and make it OMP again.

    Pursuit(Index capacity, Index stride, Index n_rows, bool ormp, bool positive)
        : fit(capacity, n_rows, positive),
          bids(capacity),
          reduced(capacity),
          ormp(ormp),
          c(n_rows * stride, false),
          v(ormp * stride, false),
          joint(n_rows > 1 ? stride : 0, false),
          coefs(capacity + n_rows),
          listed(capacity),
          start(capacity) {}

    void begin(Field<R>& field, Stops new_stops) {
        fit.begin(field);
        stops = new_stops;
        n_moves = n_bids = 0;
        least_gain = INFINITY;
        restart();
    }

    // Has c and v computed afresh, as they must be when the support or its field has changed.
    void restart() { n_absorbed = -1, n_reduced = 0; }

    // Makes moves, each of which takes an atom, until it has made `horizon` in all.
    State advance(Index horizon) {
        while (true) {
            if (!fit.is_feasible()) {
                if (!fit.gram_row(fit.size - 1)) return WAITING;
                if (!retreat()) return DONE;
            }
            if (fit.size >= stops.limit || fit.left <= stops.max_error ||
                n_moves >= MOVES_AN_ATOM * stops.limit)
                return DONE;
            if (n_moves >= horizon) return PAUSED;
            if (fit.size && !fit.gram_row(fit.size - 1)) return WAITING;
            for (Index pick = catch_up();; pick = refuse(pick)) {
                if (!(scores().of(pick) > floor())) return STUCK;
                if (is_capped(pick)) continue;
                const bool independent = fit.probe(pick);
                if (doubts()) return DOUBTFUL;
                if (independent) break;
            }
            if (take() != PAUSED) return STUCK;
        }
    }

    // Makes a move that another has chosen. Gives PAUSED if so, and STUCK if it is of no use.
    State offer(Index column) {
        const bool independent = fit.probe(column);
        return doubts() ? DOUBTFUL : independent ? take() : STUCK;
    }

    // Takes the other's c and v, which lack only the newest atom.
    void inherit(const R* other_c, const R* other_v) {
        std::copy_n(other_c, fit.field->width, &c[0]);
        std::copy_n(other_v, fit.field->width, &v[0]);
        n_absorbed = fit.size - 1;
    }

    // Those of the field's columns, when it made its last move.
    INLINE Scores<R> scores() const {
        return {c,
                ormp ? &v[0] : nullptr,
                fit.field->n_rows > 1 ? &joint[0] : nullptr,
                fit.positive ? R(0) : -R(INFINITY),
                R(Precision<R>::TOLERANCE),
                !!handicaps};
    }

    // Whether c and v lack only the newest atom.
    bool is_one_behind() const { return n_absorbed == fit.size - 1; }

    // Whether the support holds as many atoms of a column's group as it may.
    INLINE bool is_capped(Index column) const {
        if (!groups) return false;
        Index used = 0;
        for (Index j = 0; j < fit.size; j++) used += groups[fit.columns[j]] == groups[column];
        return used >= caps[groups[column]];
    }

private:
    const bool ormp;
    Buffer<R> c, v, joint, coefs;
    Buffer<int> listed;    // the support after the last move,
    Buffer<double> start;  // and its weights before
    Index n_absorbed = -1;
    double before = 0, least_gain = 0;

    INLINE double floor() const { return Precision<R>::NOISE * fit.field->energy; }
    INLINE bool gains() const {
        return fit.strength > floor() && !(fit.positive && fit.correlations[0] < 0);
    }
    INLINE bool doubts() const {
        return Precision<R>::SINGLE && fit.pivot < TRUSTED_PIVOT && stops.may_doubt && gains();
    }

    // Accepts the atom last probed, if it is worth its price.
    INLINE State take() {
        const double gain = fit.strength / fit.pivot;
        if (!gains()) return STUCK;
        if (gain < stops.price) return DONE;
        if (fit.positive) std::copy_n(&fit.weights[0], fit.size + 1, &start[0]);
        before = fit.left;
        fit.accept();
        n_moves++;
        if (fit.is_feasible()) bid(gain);
        return PAUSED;
    }

    INLINE void bid(double gain) {
        least_gain = smaller(least_gain, gain);
        if (fit.size > n_bids) bids[n_bids++] = least_gain;
    }

    // Drops atoms until the weights are the best non-negative ones. If the move then falls
    // short of its price, undoes it and returns false.
    bool retreat() {
        const Index count = fit.size;
        std::copy_n(&fit.columns[0], count, &listed[0]);
        fit.fit(listed, start, count);
        restart();
        const double gain = before - fit.left;
        if (gain > 0 && gain >= stops.price) return bid(gain), true;
        fit.fit(listed, start, count - 1);
        return false;
    }

    // Brings c and v in line with the support, and gives the atom that scores highest.
    INLINE Index catch_up() {
        const Field<R>& field = *fit.field;
        R* steps = coefs + fit.capacity;
        const R* const* gram = fit.gram_rows();
        Update<R> p{
            c, v, scores(), gram, coefs, steps, 0, field.n_rows, field.width, field.stride, 0};
        if (n_absorbed < 0)
            p.old_c = field.correlations, p.old_v = handicaps ? handicaps : field.norms,
            n_absorbed = 0;
        // Without v, all steps from the start are one: by the weights.
        const bool at_once = !ormp && field.n_rows == 1 && p.old_c != c;
        if (at_once || n_absorbed == fit.size) {
            p.n_terms = at_once ? fit.size : 0;
            std::copy_n(&fit.weights[0], p.n_terms, &coefs[0]);
            std::fill_n(steps, field.n_rows, R(1));
            n_absorbed = fit.size;
            return update(p);
        }
        if (n_reduced) p.terms = reduced + n_reduced;
        Index pick = 0;
        for (; n_absorbed < fit.size; n_absorbed++, p.old_c = c, p.old_v = v) {
            p.n_terms = n_absorbed + 1 - n_reduced;
            std::copy_n(fit.duals + n_absorbed * fit.pitch + n_reduced, p.n_terms, &coefs[0]);
            for (Index r = 0; r < field.n_rows; r++)
                steps[r] = R(fit.steps[r * fit.pitch + n_absorbed]);
            p.reciprocal = R(fit.reciprocals[n_absorbed]);
            p.ranks = n_absorbed + 1 == fit.size;
            pick = crew ? SharedUpdate<R>::by(*crew, p) : update(p);
        }
        return pick;
    }

    // Bars an atom, or its whole group if that is full, until a restart. NaN outlasts every
    // update. Gives the next best atom.
    Index refuse(Index column) {
        for (Index j = 0, n = is_capped(column) ? n_grouped : 0; j < n; j++)
            if (groups[j] == groups[column]) c[j] = NAN;
        c[column] = NAN;
        return catch_up();
    }
};
