// Takes one block of rows from its correlations to its code, exactly or screened.
//
// Where the Gram matrix lacks what a solver needs, it orders products with the atoms and waits.
// So whoever runs it can serve many solvers with one reading of the atoms.

// The rows of one block, rescaled if their squares would be out of range.
template <class R>
class Block {
public:
    Index number = 0, first = 0, n_rows = 0;
    double energy = 0, scale = 1;
    const R* rows = nullptr;

    // Returns whether the rows are finite.
    INLINE bool load(const Request& request, Index new_number, Index n_features) {
        number = new_number;
        first = request.starts ? request.starts[number] : number;
        n_rows = request.starts ? request.starts[number + 1] - first : 1;
        rows = (const R*)request.X + first * n_features;
        scale = 1, products = request.products;
        energy = sum_of_squares(n_features);
        return Precision<R>::in_range(energy) || rescale(n_features);
    }

    Stops stops(const Request& request) const {
        return {request.limits ? request.limits[number] : request.codes.capacity,
                request.max_error / scale / scale * double(n_rows),
                request.price / scale / scale, !request.products};
    }

    // Writes a pursuit's result, on these atoms.
    void write(const CodeRows& codes, const Pursuit<R>& pursuit, const int* atoms,
               Index n_features) const {
        write(codes, pursuit.fit, atoms, n_features);
        if (!codes.gains) return;
        const FloatMode usual(false);
        for (Index j = 0; j < pursuit.n_bids; j++)
            codes.gains[first * codes.capacity + j] = pursuit.bids[j] * scale * scale;
    }

    void write(const CodeRows& codes, const Support<R>& fit, const int* atoms,
               Index n_features) const {
        const FloatMode usual(false);
        for (Index r = 0; r < n_rows; r++) {
            double left = n_rows == 1 ? fit.left : energy_of(r, n_features);
            for (Index j = 0; n_rows > 1 && j < fit.size; j++)
                left -= std::pow(fit.steps[r * fit.pitch + j], 2) / fit.reciprocals[j];
            write_code<R>(codes, first + r, atoms, fit.weights + r * fit.pitch, fit.size,
                          scale);
            codes.losses[first + r] = larger(left, 0.0) * scale * scale / 2;
        }
    }

    // Writes one level of the path, if that is wanted.
    INLINE void record(const CodeRows& codes, const Support<R>& fit, Index level) const {
        if (level >= codes.n_levels) return;
        const FloatMode usual(false);
        for (Index r = 0; r < n_rows; r++) {
            R* out = (R*)codes.path + ((first + r) * codes.n_levels + level) * codes.n_atoms;
            for (Index j = 0; j < fit.size; j++)
                out[fit.columns[j]] =
                    R(fit.weights[r * fit.pitch + j] * scale * codes.scales[fit.columns[j]]);
        }
    }

    void leave_out(const CodeRows& codes) const {
        std::fill_n(codes.counts + first, n_rows, LEFT_OUT);
    }

private:
    std::unique_ptr<Buffer<R>> rescaled;

    bool products = false;

    INLINE double energy_of(Index r, Index n_features) const {
        const R* row = rows + r * n_features;
        return products ? std::pow(row[n_features - 1], 2) : ::energy<R>(row, n_features);
    }

    INLINE double sum_of_squares(Index n_features) const {
        double total = 0;
        for (Index r = 0; r < n_rows; r++) total += energy_of(r, n_features);
        return total;
    }

    bool rescale(Index n_features) {
        const FloatMode usual(false);
        const Index n = n_rows * n_features;
        R largest = 0;
        for (Index i = 0; i < n; i++) {
            if (!std::isfinite(rows[i])) return false;
            largest = larger(largest, std::fabs(rows[i]));
        }
        if (largest == 0) return true;
        const int exponent = std::ilogb(largest);
        rescaled = std::make_unique<Buffer<R>>(n, false);
        for (Index i = 0; i < n; i++) (*rescaled)[i] = std::ldexp(rows[i], -exponent);
        rows = *rescaled;
        scale = std::ldexp(1.0, exponent);
        energy = sum_of_squares(n_features);
        return true;
    }
};

// What all solvers of one call share.
template <class R>
struct Setting {
    const Dictionary<R> atoms;
    const Request& request;
    Crew& crew;
    Index n_rows;  // in the largest block
    std::atomic<bool> complete{true};

    bool is_stored() const { return atoms.n_stored == atoms.count; }
    void leave_out(const Block<R>& block) {
        block.leave_out(request.codes);
        complete = false;
    }
    void leave_unfinished(const Block<R>& block) {
        int* counts = request.codes.counts + block.first;
        for (Index r = 0; r < block.n_rows; r++) counts[r] = ~counts[r];
        complete = false;
    }
};

// Under RAW_OMP, what divides each unit atom's squared correlation: 1 for the longest atom.
template <class R>
struct Handicaps {
    Buffer<R> values;

    explicit Handicaps(const Setting<R>& setting)
        : values(setting.request.method == RAW_OMP ? setting.atoms.stride : 0, false) {
        if (setting.request.method != RAW_OMP) return;
        // Beyond this, a score could vanish.
        const double most = Precision<R>::SINGLE ? 1e12 : 1e60;
        const double* scales = setting.request.codes.scales;
        double least = INFINITY;
        for (Index j = 0; j < setting.atoms.count; j++)
            if (scales[j] > 0) least = smaller(least, scales[j]);
        std::fill_n(&values[0], setting.atoms.stride, R(1));
        for (Index j = 0; j < setting.atoms.count; j++)
            if (scales[j] > 0) values[j] = R(smaller(std::pow(scales[j] / least, 2), most));
    }
};

// Vectors to multiply by the atoms, and where the results go.
template <class R>
struct Orders {
    std::vector<const R*> vectors;
    std::vector<R*> out;

    void add(const R* vector, R* result) { vectors.push_back(vector), out.push_back(result); }
    void clear() { vectors.clear(), out.clear(); }
    Index size() const { return Index(out.size()); }
};

constexpr Index MOVES_A_LOOK = 32;  // for Ctrl-C: one long code can take seconds
// So many products cost little more than one, when the atoms come from main memory.
constexpr Index MOST_ORDERS = 12;

// The moves that another pursuit has made on a row, and any c and v that lack only the last.
template <class R>
struct Head {
    const int* moves = nullptr;
    Index n_moves = 0;
    const R *c = nullptr, *v = nullptr;
};

// The field of all atoms.
template <class R>
class Solver : public Field<R> {
public:
    Orders<R> orders;
    Overlap<R>* overlap = nullptr;  // work for the waits on memory, if any

    explicit Solver(Setting<R>& setting)
        : setting(setting),
          atoms(setting.atoms),
          computed(atoms.stride),
          vectors(setting.is_stored() ? 0 : MOST_ORDERS * atoms.n_features, false) {
        this->width = atoms.pursued();
        this->stride = atoms.stride;
    }
    virtual ~Solver() {}

    void begin(const Block<R>& new_block, const R* correlations, const Head<R>& head = {}) {
        block = &new_block;
        this->correlations = correlations;
        this->energy = block->energy;
        this->n_rows = block->n_rows;
        computed.clear();
        start(head);
    }

    // Goes on, and returns whether it waits for its `orders`, of which it makes up to
    // `n_orders`.
    bool resume(int member, Index n_orders = 1) {
        orders.clear();
        const State state = advance(member, n_orders);
        if (state == DONE || state == STUCK || state == DOUBTFUL) write();
        if (state == DOUBTFUL) setting.leave_unfinished(*block);
        return state == WAITING;
    }

    const R* gram_row(Index atom) final {
        if (const R* stored = atoms.gram_row(atom)) return stored;
        R* row = computed.find(atom);
        if (row) row[atom] = 1;  // As in the stored rows.
        return row;
    }

    void await(const void* start, Index n_bytes) final {
        overlap ? overlap->await(start, n_bytes) : fetch(start, n_bytes);
    }

protected:
    Setting<R>& setting;
    const Dictionary<R>& atoms;
    const Block<R>* block = nullptr;
    RowCache<R> computed;
    Buffer<R> vectors;

    // Orders an atom's Gram row, as one of at most MOST_ORDERS.
    void order_row(Index atom) {
        R* vector = vectors + orders.size() * atoms.n_features;
        atoms.copy_atom(atom, vector);
        orders.add(vector, computed.add(atom));
    }

    // Orders the rows of the atoms that lack theirs and `score` highest, up to `n_orders` in
    // all.
    template <class Score>
    void order_strongest(Index n_orders, Score score) {
        std::vector<std::pair<R, Index>> ranked;
        for (Index j = 0; j < atoms.count; j += 1 + atoms.paired)
            if (const R value = score(j); value > 0) ranked.push_back({value, -j});
        std::make_heap(ranked.begin(), ranked.end());
        for (; orders.size() < n_orders && !ranked.empty(); ranked.pop_back()) {
            std::pop_heap(ranked.begin(), ranked.end());
            if (const Index j = -ranked.back().second; !gram_row(j)) order_row(j);
        }
    }

    virtual void start(const Head<R>& head) = 0;
    virtual State advance(int member, Index n_orders) = 0;  // PAUSED if it is interrupted
    virtual void write() = 0;
};
