// "ormp_screened": ORMP in a short list of the atoms, which is renewed at ever longer intervals
// from the residual's correlations with all of them.
//
// All of that may be rough, since it only proposes atoms. They are then offered to a pursuit
// that has their true inner products.

// A list is stale once its atoms have taken this share of the residual's energy, or once it has
// proposed so many. Each further list costs a product, or a pass over Gram rows. With these and
// the lists' lengths, the error stays within about 2% of OMP's.
constexpr double STALE_SHARE = 0.25;
constexpr Index MOST_PROPOSED = 10;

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
        std::fill_n(&taken[0], n_columns + n, false);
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
          product(atoms.n_stored ? 0 : atoms.stride, false),
          coefs(request.codes.capacity),
          terms(request.codes.capacity),
          named(request.codes.capacity) {}

private:
    const Request& request;
    Proposals<R> proposals;
    Pursuit<R> pursuit;
    Guesser<R> guesser;
    Buffer<R> product, coefs;
    Buffer<const Rough*> terms;
    Buffer<int> named;  // the atoms of the support

    void start(const Head<R>&) override {
        proposals.turn_to(*block);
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
            if (state != PAUSED || atoms.n_stored) continue;
            R* residual = this->vectors;
            std::copy_n(block->rows, atoms.n_features, residual);
            for (Index j = 0; j < fit.size; j++)
                atoms.add_atom(named[j], -fit.weights[j], residual);
            this->orders.add(residual, product);
            return WAITING;
        }
    }

    void choose_list() {
        constexpr int L = LANES<R>;
        const Support<R>& fit = pursuit.fit;
        const Index n_terms = atoms.n_stored ? fit.size : 0;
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
        int proposed[MOST_PROPOSED];
        Index columns[MOST_PROPOSED], n_proposed = 0;
        const auto next = [&]() -> Index {
            if (!n_proposed++) return guesser.begin(*this, pursuit.fit, named);
            return n_proposed > MOST_PROPOSED || guesser.gain > enough ? -1 : guesser.next();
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
                if (state == PAUSED) state = pursuit.advance(pursuit.n_moves);
                if (state == DONE || state == DOUBTFUL) return state;
            }
        }
        return pursuit.n_moves > n_moves ? PAUSED : STUCK;
    }

    void write() override { block->write(request.codes, pursuit, named, atoms.n_features); }
};
