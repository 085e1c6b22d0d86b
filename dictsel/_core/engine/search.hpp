// Looks for one row's best support: by adding atoms, by dropping them, and by swaps.

// Among similar atoms, a pursuit's first picks are averages of the right ones, which no single
// swap undoes. Once it has this many more atoms, those have become cheap.
constexpr Index OVERSHOOT = 12;
constexpr Index SWAPS_AN_ATOM = 4;  // Swaps end far sooner than this, but for rounding.
// Gains are bounds under a sign rule. This many are tried before the search ends.
constexpr Index MAX_TRIES = 8;
// A change must gain this share of the error, and this share of the energy, which is rounding.
constexpr double LEAST_GAIN = 1e-9, ROUNDING = 1e-14;
constexpr Index WORK_A_LOOK = 1 << 22;  // The multiply-adds between looks for Ctrl-C.

// Keeps in `fit` the best support so far, of at most `capacity` atoms.
class Search {
    const SearchSpace& space;
    const Index capacity, most;

public:
    Posed posed;
    Pursuit<double> pursuit;
    Support<double>& fit;
    // After `price_moves`: H, a row of gains for each drop and one for none, and their maxima.
    Buffer<double> inverse, gains, best;

    // The weights will be written with a relative error of up to `roundoff`.
    Search(const SearchSpace& space, Index capacity, bool swaps, double roundoff, Crew& crew,
           int member)
        : space(space),
          capacity(capacity),
          most(larger(capacity, smaller(capacity + swaps * OVERSHOOT,
                                        smaller(space.count, space.n_features)))),
          posed(space, most),
          pursuit(most + 1, space.stride, 1, true, space.positive),
          fit(pursuit.fit),
          inverse(swaps * most * fit.pitch),
          gains(swaps * (capacity + 1) * space.stride),
          best(space.stride),
          trial(swaps * (most + 1), 1, space.positive),
          listed(most + 1),
          start(most + 1),
          scratch(swaps * swap_scratch_size(fit.pitch, 0)),
          roundoff(roundoff),
          crew(crew),
          member(member) {
        pursuit.groups = space.groups, pursuit.caps = space.caps,
        pursuit.n_grouped = space.count;
    }

    // Turns to the i-th row that was taken in, with an empty support.
    void turn_to(Index i) {
        posed.turn_to(i);
        pursuit.begin(posed, {0});
        trial.begin(posed);
    }

    // Carries on ORMP to `limit` atoms, or until `enough` is left. Tells whether more would
    // gain.
    bool grow(Index limit, double enough) {
        pursuit.stops = {limit, larger(enough, ROUNDING * posed.energy)};
        const Index work = space.count * space.n_features, n = 1 + WORK_A_LOOK / work;
        State state = PAUSED;
        while (state == PAUSED && !interrupted(smaller(n, limit) * work))
            state = pursuit.advance(pursuit.n_moves + n);
        return state == DONE && fit.left > pursuit.stops.max_error;
    }

    // Grows far past the capacity and drops back to it, if that leaves less.
    void overshoot() {
        trial.copy(fit);
        grow(most, 0);
        const Index size = prune();
        fit.copy(trial);
        std::fill_n(&start[0], size, 0.0);
        improves(size);
    }

    // Takes a support that is padded with -1: whatever came before, or only if it leaves less.
    void adopt(const int* support) { fit.fit(listed, start, list(support)); }
    void consider(const int* support) { improves(list(support)); }

    // Swaps until no swap gains.
    void descend() {
        const Index work = space.count * (capacity * capacity + space.n_features);
        for (Index n = 0; n < SWAPS_AN_ATOM * capacity && !interrupted(work) && swap();) n++;
    }

    // Fills `gains` and `best` for the fit's support.
    void price_moves() {
        double trace = 0;
        invert();
        for (Index j = 0; j < fit.size; j++) trace += inverse[j * fit.pitch + j];
        // The rounding of v grows with the entries of H.
        const double tolerance = larger(Precision<double>::TOLERANCE, ROUNDING * trace);
        moves({posed.correlations, posed.norms, fit.gram_rows(), fit.size, inverse, fit.pitch,
               fit.weights, fit.size < capacity, tolerance, scratch, gains, space.stride, best},
              space.positive, posed.width);
        for (Index j = 0; j < fit.size; j++) best[fit.columns[j]] = 0;
    }

private:
    Support<double> trial;
    Buffer<int> listed;
    Buffer<double> start, scratch;
    const double roundoff;
    Crew& crew;
    const int member;
    Index unheard = 0;

    bool interrupted(Index work) {
        if ((unheard += work) < WORK_A_LOOK) return crew.cancelled;
        unheard = 0;
        return crew.interrupted(member);
    }

    double least_gain() const { return LEAST_GAIN * fit.left + ROUNDING * posed.energy; }

    Index list(const int* support) {
        Index size = 0;
        for (Index j = 0; j < capacity; j++)
            if (support[j] >= 0) start[size] = 0, listed[size++] = support[j];
        return size;
    }

    // What a support leaves once its weights are rounded. Huge ones that cancel lose much by
    // it.
    double written(const Support<double>& support) const {
        double energy = 0;
        for (Index j = 0; j < support.size; j++)
            energy += support.weights[j] * support.weights[j] *
                      (posed.norms ? posed.norms[support.columns[j]] : 1);
        return support.left + roundoff * roundoff * energy;
    }

    // Fits on the listed atoms if that leaves less, and tells whether it does.
    bool improves(Index size) {
        trial.fit(listed, start, size);
        if (!(written(fit) - written(trial) > least_gain())) return false;
        fit.copy(trial);
        return true;
    }

    // Fills `inverse` with H, the inverse of the support's Gram matrix.
    void invert() {
        constexpr int L = LANES<double>;
        const Index size = fit.size, pitch = fit.pitch;
        for (Index i = 0; i < size; i++) {
            for (Index at = 0; at < size; at += L) {
                Vec<double> sum{};
                for (Index m = larger(i, at); m < size; m++) {
                    const double* dual = fit.duals + m * pitch;
                    sum += dual[i] * fit.reciprocals[m] * load(dual + at);
                }
                store(inverse + i * pitch + at, sum);
            }
        }
    }

    // Drops the cheapest atom until `capacity` are left, and any that break the sign rule.
    // Lists those left, and returns their number.
    Index prune() {
        constexpr int L = LANES<double>;
        const Index pitch = fit.pitch;
        double *H = inverse, *w = start, *column = scratch;
        Index size = fit.size;
        invert();
        std::copy_n(&fit.columns[0], size, &listed[0]);
        std::copy_n(&fit.weights[0], size, w);
        while (size) {
            double least = INFINITY;
            Index drop = 0;
            for (Index j = 0; j < size; j++) {
                const double cost =
                    w[j] * (space.positive ? std::fabs(w[j]) : w[j]) / H[j * pitch + j];
                if (cost < least) least = cost, drop = j;
            }
            if (size <= capacity && !(least < 0)) break;
            // The last atom moves into the gap.
            std::copy_n(H + drop * pitch, size, column);
            const double reciprocal = 1 / column[drop], weight = w[drop];
            size--;
            std::copy_n(H + size * pitch, size + 1, H + drop * pitch);
            for (Index i = 0; i < size; i++) H[i * pitch + drop] = H[i * pitch + size];
            column[drop] = column[size], w[drop] = w[size], listed[drop] = listed[size];
            for (Index i = 0; i < size; i++) {
                const double factor = column[i] * reciprocal;
                w[i] -= factor * weight;
                for (Index at = 0; at < size; at += L)
                    store(H + i * pitch + at,
                          load(H + i * pitch + at) - factor * load(column + at));
            }
        }
        return size;
    }

    // Makes the best move, if one gains.
    bool swap() {
        const Index size = fit.size;
        price_moves();
        for (Index n_tries = 0; n_tries < MAX_TRIES;) {
            const Index atom = argmax<double>(&best[0], posed.width);
            if (!(best[atom] > least_gain())) break;
            const bool capped = pursuit.is_capped(atom);
            double gain = 0;
            Index drop = -1, count = 0;
            for (Index j = 0; j < size + (size < capacity); j++) {
                if (capped && (j == size || space.groups[fit.columns[j]] != space.groups[atom]))
                    continue;
                if (gains[j * space.stride + atom] > gain)
                    gain = gains[j * space.stride + atom], drop = j;
            }
            if (gain < best[atom]) {
                best[atom] = gain;
                continue;
            }
            for (Index i = 0; i < size; i++)
                if (i != drop) listed[count] = fit.columns[i], start[count++] = fit.weights[i];
            listed[count] = int(atom), start[count] = 0;
            if (improves(count + 1)) return true;
            gains[drop * space.stride + atom] = 0;
            n_tries++;
        }
        return false;
    }
};
