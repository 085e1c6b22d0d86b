// Among a few hundred atoms, a step's small algebra takes as long as its pass over the atoms.
// So as many rows as a vector has lanes go in step, and that algebra runs across the lanes.
//
// It makes only plain moves. A row whose next atom is nearly dependent, or turns a weight
// negative, is handed on to a `Pursuit` with the atoms that it has. So is a long code, whose
// Gram rows stay in the cache only if it goes alone.

constexpr Index IN_STEP_WIDTH = 1024, IN_STEP_MOVES = 32;
// Its algebra is in the rows' own type, so it takes atoms only this far above the tolerance.
constexpr double IN_STEP_MARGIN = TRUSTED_PIVOT / Precision<float>::TOLERANCE;

template <class R>
bool can_go_in_step(const Setting<R>& setting) {
    const Request& request = setting.request;
    if (!HAS_VECTORS || setting.atoms.width > IN_STEP_WIDTH || request.starts ||
        (request.method != OMP && request.method != ORMP) || request.groups.bounds ||
        request.products || request.codes.path)
        return false;
    // Its weights are written while subnormal numbers are flushed.
    const double *scales = request.codes.scales, least = std::sqrt(1 / Precision<R>::RANGE);
    bool safe = true;
    for (Index j = 0; j < setting.atoms.count; j++)
        safe &= scales[j] == 0 || scales[j] >= least;
    return safe;
}

#if HAS_VECTORS
template <class R>
class InStep {
    static constexpr int L = LANES<R>, DEPTH = IN_STEP_MOVES;
    typedef Vec<R> V;
    typedef Whole<R> W;
    typedef Vec<W> Wholes;

public:
    alignas(CACHE_LINE) W handed_on[L];

    explicit InStep(const Setting<R>& setting)
        : atoms(setting.atoms),
          request(setting.request),
          ormp(request.method != OMP),
          width(padded(atoms.count, atoms.count < WIDTH_STEP ? LENGTH_STEP : WIDTH_STEP)),
          c(ormp * L * atoms.stride),
          v(ormp * (L + 1) * atoms.stride) {
        if (ormp) std::fill_n(v + L * atoms.stride, width, R(1));
    }

    // Pursues the n rows from `first` on, and writes the codes that it finishes. A row whose
    // squares are out of range is handed on as it is.
    void run(Index first, Index n, const R* correlations) {
        alignas(CACHE_LINE) R energies[L];
        alignas(CACHE_LINE) W limits[L];
        const Index d = atoms.n_features;
        sums_of_squares<R, L>((const R*)request.X + first * d, n, d, energies);
        store(limits, ramp<W>() < W(n) ? splat(W(request.codes.capacity)) : Wholes{});
        if (request.limits) std::copy_n(request.limits + first, n, limits);
        const V energy = load(energies), most = splat(R(Precision<R>::RANGE));
        const Wholes in_range = (energy < most) & (energy > R(1) / most);
        store(energies, in_range ? energy : V{});
        store(handed_on, ~in_range);
        if (ormp)
            request.positive ? pursue<true, true>(correlations, energies, limits)
                             : pursue<true, false>(correlations, energies, limits);
        else
            request.positive ? pursue<false, true>(correlations, energies, limits)
                             : pursue<false, false>(correlations, energies, limits);
        write(first, n);
    }

    // What a lane that is handed on has done.
    Head<R> head(Index lane) {
        for (Index j = 0; j < sizes[lane]; j++) moves[j] = int(picks[j][lane]);
        if (!ormp || sizes[lane] < DEPTH) return {moves, sizes[lane]};
        return {moves, DEPTH, c + lane * atoms.stride, v + lane * atoms.stride};
    }

private:
    alignas(CACHE_LINE) W sizes[L], picks[DEPTH][L];
    int moves[DEPTH];
    const Dictionary<R>& atoms;
    const Request& request;
    const bool ormp;
    const Index width;
    Buffer<R> c, v;  // The last row of v holds ones.
    Index n_steps = 0;
    // These hold what a `Support` does, with a lane for each row.
    alignas(CACHE_LINE) R duals[DEPTH][DEPTH][L], reciprocals[DEPTH][L], weights[DEPTH][L];
    alignas(CACHE_LINE) R overlaps[DEPTH][L], bids[DEPTH][L], left[L];
    // The weights of the newest direction, at unit norm, and how much of it each row takes.
    alignas(CACHE_LINE) R direction[DEPTH][L], steps[L];
    const R* gram[L][DEPTH];

    // Scores are not negative, so they rank as their bits do, and more units compare integers.
    // Before AVX-512, there is no maximum of 64-bit ones.
    typedef std::conditional_t<sizeof(R) == 4, Wholes, V> Ranks;

    // What `update` does, for each active lane. Under OMP it stores nothing, and starts from
    // the first correlations.
    template <bool Ormp, bool Positive, int U>
    NOT_INLINE void nominate(Index size, const R* correlations, const W* is_active) {
        const Index stride = atoms.stride, stop = width;
        R *const all_c = c, *const all_v = v;
        const R(*coefs)[L] = Ormp ? direction : weights;
        V bests[L], places[L];
        for (Index turn = 0; turn < L; turn++) {
            // To and fro, so that the last lanes' rows are still in the first-level cache.
            const Index lane = size % 2 ? L - 1 - turn : turn;
            Ranks best{};
            V tile = ramp<R>(), where{};
            const R* first = correlations + lane * stride;
            R *own_c = all_c + lane * stride, *own_v = all_v + lane * stride;
            const R* old_c = size > 1 ? own_c : first;
            const R* old_v = size > 1 ? own_v : all_v + L * stride;
            const V step = splat(Ormp ? steps[lane] : R(0));
            for (Index at = is_active[lane] ? 0 : stop; at < stop; at += U * L) {
                V sum[U] = {};
                UNROLLED_FOR (int u = 0; !Ormp && u < U; u++) sum[u] = load(first + at + u * L);
                for (Index i = 0; i < size; i++) {
                    const V coef = splat(coefs[i][lane]);
                    const R* row = gram[lane][i] + at;
                    keep_in_pointer(row);
                    UNROLLED_FOR (int u = 0; u < U; u++) sum[u] -= coef * load(row + u * L);
                }
                Ranks top{};
                V inner{};
                UNROLLED_FOR (int u = 0; u < U; u++) {
                    const Index place = at + u * L;
                    V value = sum[u];
                    if (Ormp) store(own_c + place, value = load(old_c + place) + step * sum[u]);
                    V score = (Positive ? larger(value, V{}) : value) * value;
                    if (Ormp) {
                        const V outside = load(old_v + place) - sum[u] * sum[u];
                        store(own_v + place, outside);
                        score /= larger(outside, splat(R(Precision<R>::TOLERANCE)));
                    }
                    if (u) inner = (Ranks)score > top ? splat(R(u * L)) : inner;
                    top = u ? larger((Ranks)score, top) : (Ranks)score;
                }
                where = top > best ? tile + inner : where;
                best = larger(top, best);
                tile += R(U * L);
            }
            bests[lane] = (V)best, places[lane] = where;
        }
        alignas(CACHE_LINE) R found[L];
        fold_each<R, Max>(bests, found);
        UNROLLED_FOR (int lane = 0; lane < L; lane++)
            places[lane] = bests[lane] == found[lane] ? places[lane] : splat(R(INFINITY));
        fold_each<R, Min>(places, found);
        store(picks[size], __builtin_convertvector(load(found), Wholes));
    }

    template <bool Ormp, bool Positive>
    INLINE void nominate(Index size, const R* correlations, const W* is_active) {
        if (width >= WIDTH_STEP)
            nominate<Ormp, Positive, vectors_in<R>(WIDTH_STEP, 8)>(size, correlations,
                                                                   is_active);
        else
            nominate<Ormp, Positive, vectors_in<R>(LENGTH_STEP, 8)>(size, correlations,
                                                                    is_active);
    }

    template <bool Ormp, bool Positive>
    void pursue(const R* correlations, const R* energies, const W* limits) {
        const Index stride = atoms.stride;
        const R* matrix = (const R*)atoms.gram;
        const V floor = R(Precision<R>::NOISE) * load(energies), zero{};
        const R max_error = R(smaller(request.max_error, Precision<R>::RANGE));
        const R price = R(smaller(request.price, Precision<R>::RANGE));
        V remainder = load(energies), least_gain = splat(R(INFINITY));
        Wholes size{}, handed = load(handed_on), active = ~handed;
        for (Index n = 0;; n++) {
            active &= (size < load(limits)) & (remainder > max_error);
            if (n == DEPTH) handed |= active, active = Wholes{};
            if (!fold<W, Min>(active)) {
                n_steps = n;
                break;
            }
            alignas(CACHE_LINE) R first[L];
            alignas(CACHE_LINE) W is_active[L];
            store(is_active, active);
            if (Ormp && n)
                nominate<true, Positive>(n, correlations, is_active);
            else
                nominate<false, Positive>(n, correlations, is_active);
            for (Index lane = 0; lane < L; lane++) {
                const Index pick = picks[n][lane];
                first[lane] = is_active[lane] ? correlations[lane * stride + pick] : 0;
                for (Index i = 0; i < n; i++) overlaps[i][lane] = gram[lane][i][pick];
                gram[lane][n] = matrix + pick * stride;
            }

            V pivot = splat(R(1)), spread = pivot, correlation = load(first);
            R(*dual)[L] = duals[n];
            for (Index j = 0; j < n; j++) {
                V along = load(overlaps[j]);
                correlation -= load(weights[j]) * along;
                for (Index i = 0; i < j; i++) along += load(duals[j][i]) * load(overlaps[i]);
                const V share = along * load(reciprocals[j]);
                pivot -= share * along;
                for (Index i = 0; i < j; i++)
                    store(dual[i], load(dual[i]) - share * load(duals[j][i]));
                store(dual[j], -share);
            }
            store(dual[n], splat(R(1)));
            for (Index i = 0; i < n; i++) spread += load(dual[i]) * load(dual[i]);

            active &=
                (Positive ? larger(correlation, zero) : correlation) * correlation > floor;
            const Wholes sound = pivot > R(IN_STEP_MARGIN * Precision<R>::TOLERANCE) *
                                             larger(spread * R(1 / FREE_SPREAD), splat(R(1)));
            handed |= active & ~sound;
            const V reciprocal = R(1) / (sound ? pivot : splat(R(1)));
            const V gain = correlation * reciprocal * correlation;
            active &= sound & (gain >= price);
            const V step = active ? correlation * reciprocal : zero;
            Wholes feasible = active;
            for (Index i = 0; i < n; i++) {
                const V weight = load(weights[i]) + step * load(dual[i]);
                store(weights[i], weight);
                if (Positive) feasible &= weight > zero;
            }
            store(weights[n], step);
            if (Ormp) {
                const V root = square_root<R>(active ? reciprocal : zero);
                for (Index i = 0; i <= n; i++) store(direction[i], root * load(dual[i]));
                store(steps, root * correlation);
            }
            store(reciprocals[n], active ? reciprocal : zero);
            store(bids[n], least_gain = smaller(gain, least_gain));
            remainder -= step * correlation;
            size -= active;
            handed |= active & ~feasible;
            active = feasible;
        }
        store(handed_on, handed);
        store(sizes, size);
        store(left, larger(remainder, zero));
    }

    void write(Index first, Index n) const {
        const CodeRows codes = request.codes;
        alignas(CACHE_LINE) W places[DEPTH][L];
        for (Index j = 0; j < n_steps; j++) {
            Wholes place = load(picks[j]);
            if (!codes.dense) {
                place = Wholes{};
                for (Index i = 0; i < n_steps; i++)
                    place -= (load(picks[i]) < load(picks[j])) & (load(weights[i]) != V{});
            }
            store(places[j], place);
        }
        for (Index lane = 0; lane < n; lane++) {
            if (handed_on[lane]) continue;
            const Index row = first + lane;
            R* out = open_code<R>(codes, row);
            int count = 0;
            for (Index j = 0, size = sizes[lane]; j < size; j++) {
                const Index atom = picks[j][lane], place = places[j][lane];
                if (codes.gains) codes.gains[row * codes.capacity + j] = bids[j][lane];
                if (weights[j][lane] == 0) continue;
                out[place] = R(weights[j][lane] * codes.scales[atom]);
                if (!codes.dense) codes.indices[row * codes.capacity + place] = int(atom);
                count++;
            }
            codes.counts[row] = count;
            codes.losses[row] = left[lane] / 2;
        }
    }
};
#endif
