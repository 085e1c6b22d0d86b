// "ormp_screened": ORMP in a short list of the atoms, which is renewed at ever longer intervals
// from the residual's correlations with all of them.
//
// That only proposes atoms. They are then offered to a pursuit that has their true inner
// products. So a row works from the 16-bit Gram matrix, if there is one, for as long as that
// can tell good atoms from bad. Otherwise a list comes from a product with the residual itself,
// and its own inner products are true ones.

// A list is stale once its atoms have taken this share of the residual's energy, or once it has
// proposed so many. Each further list costs a product, or a pass over Gram rows. With these and
// the lists' lengths, the error stays within about 2% of OMP's.
constexpr double STALE_SHARE = 0.25;
constexpr Index MOST_PROPOSED = 10;
// So is a list whose next atom has only this share of its first one's squared correlation, as
// soon happens if all are neighbours. From 0.003 to 0.1, the results hardly differ.
constexpr double FADED_SHARE = 0.01;

// Rough inner products are off by about 1e-5. They stay good to 1% while the residual has this
// share of the row's energy, and while atoms have a TRUSTED_PIVOT outside the support's span.
constexpr double ROUGH_SHARE = 1e-4;

// The atoms in a list.
inline Index screened_length(Index n_atoms) { return n_atoms >= 16384 ? 256 : 128; }

// The true inner products among the row, which is column 0, and the atoms that are in use.
template <class R>
class Proposals final : public Field<R> {
public:
    Buffer<int> names;

    Proposals(const Dictionary<R>& atoms, Index capacity)
        : names(pitch_for(capacity)),
          atoms(atoms),
          pitch(pitch_for(capacity)),
          length(padded(atoms.n_features, LENGTH_STEP)),
          vectors(pitch * length, false),
          gram(pitch * pitch, false),
          ones(pitch, false),
          taken(pitch) {
        this->correlations = gram;
        this->width = this->stride = pitch;
        std::fill_n(&ones[0], pitch, 1.0);
    }

    void turn_to(const Block<R>& block) {
        std::copy_n(block.rows, atoms.n_features, &vectors[0]);
        this->energy = block.energy;
        n_columns = 1;
    }

    // Gives n atoms `columns` that the support does not hold.
    void enter(const int* proposed, Index n, const Support<R>& fit, Index* columns) {
        std::fill_n(&taken[0], pitch, false);
        for (Index j = 0; j < fit.size; j++) taken[fit.columns[j]] = true;
        R *sources[MOST_PROPOSED], *out[MOST_PROPOSED];
        for (Index i = 0, column = 1; i < n; i++, column++) {
            while (taken[column]) column++;
            names[columns[i] = column] = proposed[i];
            atoms.copy_atom(proposed[i], sources[i] = vectors + column * length);
            out[i] = gram + column * pitch;
            n_columns = larger(n_columns, column + 1);
        }
        cross<R>([this](Index j) { return vectors + j * length; }, ones, 0, n_columns, sources,
                 out, n, atoms.n_features);
        for (Index i = 0; i < n; i++)
            for (Index j = 0; j < n_columns; j++) gram[j * pitch + columns[i]] = out[i][j];
    }

    const R* gram_row(Index column) override { return gram + column * pitch; }

private:
    const Dictionary<R>& atoms;
    const Index pitch, length;
    Buffer<R> vectors, gram;
    Buffer<double> ones;
    Buffer<bool> taken;
    Index n_columns = 0;

    static Index pitch_for(Index capacity) {
        return padded(1 + capacity + MOST_PROPOSED, LENGTH_STEP);
    }
};

template <class R>
class Screened final : public Solver<R> {
    using Solver<R>::setting, Solver<R>::atoms, Solver<R>::block;

public:
    explicit Screened(Setting<R>& setting)
        : Solver<R>(setting),
          request(setting.request),
          proposals(atoms, request.codes.capacity),
          pursuit(request.codes.capacity, 0, 1, true, request.positive),
          guesser(atoms, screened_length(atoms.count), screened_length(atoms.count),
                  pursuit.fit, 1),
          residual(atoms.n_features, false),
          product(atoms.stride, false),
          coefs(request.codes.capacity),
          terms(request.codes.capacity),
          named(request.codes.capacity) {}

private:
    const Request& request;
    Proposals<R> proposals;
    Pursuit<R> pursuit;
    Guesser<R> guesser;
    Buffer<R> residual, product, coefs;
    Buffer<const Rough*> terms;
    Buffer<int> named;  // the atoms of the support

    void start(const Head<R>&) override {
        proposals.turn_to(*block);
        guesser.list.is_rough = atoms.n_stored;
        pursuit.begin(proposals, block->stops(request));
    }

    State advance(int member, Index) override {
        const Support<R>& fit = pursuit.fit;
        for (State state = pursuit.advance(pursuit.n_moves);;) {
            if (state != PAUSED) return state;
            if (fit.size >= MOVES_A_LOOK && setting.crew.interrupted(member)) return PAUSED;
            choose_list();
            state = take_from_list();
            for (Index j = 0; j < fit.size; j++) named[j] = proposals.names[fit.columns[j]];
            if (state != PAUSED || guesser.list.is_rough) continue;
            R *vector = residual, *out = product;
            std::copy_n(block->rows, atoms.n_features, vector);
            for (Index j = 0; j < fit.size; j++)
                atoms.add_atom(named[j], -fit.weights[j], vector);
            if (!atoms.n_stored) return this->orders.add(vector, out), WAITING;
            atoms.multiply(&vector, &out, 1, 0, atoms.width);
        }
    }

    void choose_list() {
        constexpr int L = LANES<R>;
        const Support<R>& fit = pursuit.fit;
        const Index n_terms = guesser.list.is_rough ? fit.size : 0;
        const R* from = n_terms == fit.size ? this->correlations : product;
        for (Index j = 0; j < n_terms; j++)
            terms[j] = atoms.rough_row(named[j]), coefs[j] = R(fit.weights[j] / ROUGH_ONE);
        const Vec<R> least = splat(request.positive ? R(0) : -R(INFINITY));
        guesser.list.choose([&](Index at, Vec<R>(&c)[4]) {
            UNROLLED_FOR (int u = 0; u < 4; u++) c[u] = load(from + at + u * L);
            for (Index j = 0; j < n_terms; j++)
                UNROLLED_FOR (int u = 0; u < 4; u++)
                    c[u] -= coefs[j] * load_rough<R>(terms[j] + at + u * L);
            UNROLLED_FOR (int u = 0; u < 4; u++) c[u] *= larger(least, c[u]);
        });
    }

    State take_from_list() {
        const Index n_moves = pursuit.n_moves;
        const double enough = STALE_SHARE * pursuit.fit.left;
        double faded = 0;
        int proposed[MOST_PROPOSED];
        Index columns[MOST_PROPOSED], n_proposed = 0;
        const auto next = [&]() -> Index {
            if (!n_proposed++) {
                const Index first = guesser.begin(*this, block->rows, pursuit.fit, named);
                return faded = FADED_SHARE * guesser.strength(), first;
            }
            if (n_proposed > MOST_PROPOSED || guesser.gain > enough) return -1;
            const Index atom = guesser.next();
            return atom < 0 || guesser.strength() < faded ? -1 : atom;
        };
        // The limit must change no proposal. They are made as there is room, but before any
        // drop.
        for (Index atom = 0; atom >= 0;) {
            const Index room = pursuit.stops.limit - pursuit.fit.size;
            Index n = 0;
            while ((n < room || request.positive) && (atom = next()) >= 0) {
                proposed[n++] = int(atom);
                if (atoms.in_rows())
                    this->await(atoms.atom(atom), atoms.n_features * sizeof(R));
            }
            if (n) proposals.enter(proposed, n, pursuit.fit, columns);
            for (Index i = 0; i < n; i++) {
                State state = pursuit.offer(columns[i]);
                const bool is_alike = pursuit.fit.pivot < TRUSTED_PIVOT;
                if (state == PAUSED) state = pursuit.advance(pursuit.n_moves);
                if (state == DONE || state == DOUBTFUL) return state;
                if (guesser.list.is_rough && (state == STUCK || is_alike ||
                                              pursuit.fit.left < ROUGH_SHARE * block->energy))
                    return guesser.list.is_rough = false, PAUSED;
            }
        }
        return pursuit.n_moves > n_moves ? PAUSED : STUCK;
    }

    void write() override { block->write(request.codes, pursuit, named, atoms.n_features); }
};
