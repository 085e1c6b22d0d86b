// OMP and ORMP among all atoms. Guesses of the next picks change the time, but not the picks.

// Each step of a long pursuit reads the Gram rows of its whole support, at the speed of the
// cache. So for the next few guesses, one reading takes the support's span out of their rows.
constexpr int FORESEEN = 6;  // Their sums fill the registers.
// That pays once the support has so many atoms, and so many bytes in its rows.
constexpr Index FORESEEN_SIZE = 12, FORESEEN_BYTES = 1 << 17;

// out[g] = rows[g] + the sum of coefs[i][g] gram[i]
template <class R>
void reduce_rows(const R* const* rows, const R* const* gram, const R* coefs, Index size, R* out,
                 Index stride, Index width) {
    constexpr int L = LANES<R>, U = PANEL_VECTORS;
    for (Index at = 0; at < width; at += U * L) {
        Vec<R> sum[FORESEEN][U];
        UNROLLED_FOR (int g = 0; g < FORESEEN; g++) {
            prefetch_span<U * L>(rows[g] + at + 8 * U * L);
            UNROLLED_FOR (int u = 0; u < U; u++) sum[g][u] = load(rows[g] + at + u * L);
        }
        for (Index i = 0; i < size; i++) {
            Vec<R> entries[U];
            UNROLLED_FOR (int u = 0; u < U; u++) entries[u] = load(gram[i] + at + u * L);
            prefetch_span<U * L>(gram[i] + at + 2 * U * L);
            UNROLLED_FOR (int g = 0; g < FORESEEN; g++) {
                const Vec<R> coef = splat(coefs[i * FORESEEN + g]);
                UNROLLED_FOR (int u = 0; u < U; u++) sum[g][u] += coef * entries[u];
            }
        }
        UNROLLED_FOR (int g = 0; g < FORESEEN; g++)
            UNROLLED_FOR (int u = 0; u < U; u++)
                store(out + g * stride + at + u * L, sum[g][u]);
    }
}

template <class R>
class Exact final : public Solver<R> {
    using Solver<R>::setting, Solver<R>::atoms, Solver<R>::block, Solver<R>::computed;

public:
    explicit Exact(Setting<R>& setting)
        : Solver<R>(setting),
          request(setting.request),
          pursuit(request.codes.capacity, atoms.stride, setting.n_rows, request.method != OMP,
                  request.positive),
          first_foreseen(
              setting.is_stored() && atoms.count >= LIST_SHARE * WIDTH_STEP
                  ? larger(FORESEEN_SIZE, FORESEEN_BYTES / Index(atoms.width * sizeof(R)))
                  : NEVER),
          handicaps(setting) {
        if (request.method == RAW_OMP) pursuit.handicaps = handicaps.values;
    }

private:
    // A list holds at most one in so many atoms, or it would cost what it is to save.
    static constexpr Index LIST_SHARE = 16, LONGEST_LIST = 768, GROUPS_AN_ENTRY = 8,
                           NEVER = PTRDIFF_MAX;
    // Atoms in columns are copied into it, at a cache line for each entry.
    static constexpr Index LONGEST_COPIED = 256;
    const Request& request;
    Pursuit<R> pursuit;
    Lazy<Guesser<R>> guesser;
    Lazy<Buffer<R>> foreseen;
    const Index first_foreseen;
    const Handicaps<R> handicaps;
    Index guesses[FORESEEN], last_order = 0, n_recorded = 0;

    void start(const Head<R>& head) override {
        pursuit.begin(*this, block->stops(request));
        Index j = last_order = n_recorded = 0;
        while (j < head.n_moves && pursuit.offer(head.moves[j]) == PAUSED) j++;
        if (head.c && j == head.n_moves) pursuit.inherit(head.c, head.v);
    }

    State advance(int member, Index n_orders) override {
        while (true) {
            const Index every = block->n_rows > MOVES_A_LOOK ? 1 : MOVES_A_LOOK;
            const Index look = (pursuit.n_moves / every + 1) * every;
            const Index pause =
                larger(pursuit.n_moves + 1, request.codes.path ? 0 : first_foreseen);
            const State state = pursuit.advance(smaller(look, pause));
            if (request.codes.path && pursuit.n_bids > n_recorded)
                block->record(request.codes, pursuit.fit, n_recorded++);
            if (state == WAITING) order(n_orders);
            if (state != PAUSED) return state;
            if (pursuit.n_moves == look && setting.crew.interrupted(member)) return PAUSED;
            if (pursuit.n_moves >= first_foreseen && pursuit.is_one_behind()) foresee();
        }
    }

    void write() override {
        block->write(request.codes, pursuit, pursuit.fit.columns, atoms.n_features);
    }

    // Orders the Gram row of the newest atom, and of likely next ones that lack theirs.
    void order(Index n_orders) {
        const Support<R>& fit = pursuit.fit;
        if (request.n_blocks == 1) pursuit.crew = &setting.crew;
        const Index length = smaller(atoms.count / LIST_SHARE / WIDTH_STEP * WIDTH_STEP,
                                     atoms.in_rows() ? LONGEST_LIST : LONGEST_COPIED);
        // Half as many cost no more than one, and are enough until that many come true.
        if (pursuit.n_moves - last_order < MOST_ORDERS / 2)
            n_orders = smaller(n_orders, MOST_ORDERS / 2);
        last_order = pursuit.n_moves;
        // Guesses that have not come true yet often do so later.
        computed.trim(fit.size + (n_orders > 1) * 2 * MOST_ORDERS, fit.columns, fit.size);
        Index wanted[MOST_ORDERS] = {fit.columns[fit.size - 1]}, n = 1;
        if (n_orders > 1 && length) {
            Guesser<R>& guess =
                guesser.get(atoms, length, GROUPS_AN_ENTRY * length, fit, setting.n_rows);
            guess.list.crew = pursuit.crew;
            guess.begin(pursuit);
            for (Index atom; n < n_orders && (atom = guess.next()) >= 0;)
                if (!this->gram_row(atom) && !std::count(wanted, wanted + n, atom))
                    wanted[n++] = atom;
        }
        for (Index g = 0; g < n; g++) this->order_row(wanted[g]);
        if (n_orders == 1 || length || !atoms.is_large()) return;
        // The atoms are too few for a list, but long. The last move's runners-up must do.
        this->order_strongest(n_orders, [all = pursuit.scores()](Index j) {
            return all.of(j) / (all.v ? larger(all.v[j], all.least_outside) : 1);
        });
    }

    // Gives the pursuit a reduced row for its newest atom, if that pays.
    void foresee() {
        Support<R>& fit = pursuit.fit;
        const Index last = fit.size - 1, stride = atoms.stride;
        const bool near_end = pursuit.stops.limit - fit.size < FORESEEN / 2;
        if (!pursuit.n_reduced && near_end) return;
        Guesser<R>& guess = guesser.get(atoms, WIDTH_STEP, WIDTH_STEP, fit, setting.n_rows);
        R *rows = foreseen.get(2 * FORESEEN * stride + FORESEEN * fit.capacity),
          *coefs = rows + 2 * FORESEEN * stride;
        const Index n_used = last - pursuit.n_reduced;
        Index g = std::find(guesses, guesses + FORESEEN, fit.columns[last]) - guesses;
        if (pursuit.n_reduced && g < FORESEEN) {
            pursuit.reduced[last] = rows + g * stride;
        } else if (pursuit.n_reduced && n_used <= (near_end ? FORESEEN : FORESEEN / 2)) {
            // After an early surprise the other guesses stand, and one row alone is cheaper.
            R* row = rows + (FORESEEN + n_used - 1) * stride;
            fit.cancel(fit.gram_rows(), fit.columns[last], pursuit.n_reduced, guess.cancelling);
            std::copy_n(&guess.cancelling[0], pursuit.n_reduced, coefs);
            combine<R>(row, fit.gram_row(last), (RowList)fit.gram_rows(), coefs,
                       pursuit.n_reduced, atoms.width);
            pursuit.reduced[last] = row;
        } else {
            const R* gram[FORESEEN];
            Index atom = guess.begin(pursuit), found = 0;
            for (g = 0; g < FORESEEN; g++) {
                if (g && atom >= 0 && (atom = guess.next()) >= 0) found = g;
                guesses[g] = found == g ? atom : guesses[found];  // The last one fills up.
                gram[g] = atoms.gram_row(guesses[g]);
                for (Index i = 0; i < last; i++)
                    coefs[i * FORESEEN + g] = R(guess.cancelling[found * fit.pitch + i]);
            }
            reduce_rows(gram, fit.gram_rows(), coefs, last, rows, stride, atoms.width);
            pursuit.n_reduced = last, pursuit.reduced[last] = rows;
        }
    }
};
