// Spreads a call's blocks over the threads: by rows where the whole Gram matrix is stored, and
// otherwise by atoms too.

template <class R>
std::unique_ptr<Solver<R>> new_solver(Setting<R>& setting) {
    if (setting.request.method == SCREENED)
        return std::unique_ptr<Solver<R>>(new Screened<R>(setting));
    return std::unique_ptr<Solver<R>>(new Exact<R>(setting));
}

// One thread's work where no solver will wait: correlates a batch, and then codes it.
template <class R>
class BatchCoder {
public:
    explicit BatchCoder(Setting<R>& setting)
        : setting(setting),
          atoms(setting.atoms),
          batch(atoms.count * atoms.n_features > HEAVY_ENTRIES || LANES<R> > 8
                    ? PRODUCT_ROWS
                    : PRODUCT_ROWS / 2),
          goes_in_step(can_go_in_step(setting)),
          correlations(larger(smaller(batch, setting.request.n_blocks * setting.n_rows),
                              setting.n_rows) *
                       atoms.stride) {}

    void run(Index number, Index stop, int member) {
        const FloatMode flush;
        while (number < stop && !setting.crew.cancelled)
            number = goes_in_step ? code_in_step(number, stop, member)
                                  : code_in_turn(number, stop, member);
    }

private:
    // With more entries in the atoms, a larger batch saves more in reading them than it loses
    // by leaving the first-level cache.
    static constexpr Index HEAVY_ENTRIES = 1 << 16;
    Setting<R>& setting;
    const Dictionary<R>& atoms;
    const Index batch;
    const bool goes_in_step;
    Buffer<R> correlations;
    Block<R> block;
    std::unique_ptr<Solver<R>> solver;
#if HAS_VECTORS
    Lazy<InStep<R>> in_step;
#endif

    // Correlates adjacent rows, which are followed by the next batch's.
    void correlate(const R* rows, Index n_rows, R* out) const {
        const R* sources[PRODUCT_ROWS];
        R* targets[PRODUCT_ROWS];
        const Index d = atoms.n_features, stride = atoms.stride;
        for (Index first = 0; first < n_rows; first += PRODUCT_ROWS) {
            const Index n = smaller(PRODUCT_ROWS, n_rows - first);
            for (Index r = 0; r < n; r++)
                sources[r] = rows + (first + r) * d, targets[r] = out + (first + r) * stride;
            atoms.multiply(sources, targets, n, 0,
                           padded(atoms.count, larger(PANEL<R>, ROUGH_PANEL)),
                           sources[0] + n * d);
        }
    }

    // Codes a block from the correlations of its rows, unless those had to be rescaled.
    void solve(Index number, R* first, const Head<R>& head, int member) {
        if (!block.load(setting.request, number, atoms.n_features))
            return setting.leave_out(block);
        if (block.scale != 1) correlate(block.rows, block.n_rows, first);
        if (!solver) solver = new_solver(setting);
        solver->begin(block, first, head);
        solver->resume(member);
    }

    // Each of these codes a batch from the block `number` on, and gives the next one's number.
    Index code_in_turn(Index number, Index stop, int member) {
        const Index* starts = setting.request.starts;
        const auto row_of = [=](Index b) { return starts ? starts[b] : b; };
        Index end = number + 1;
        const Index top = row_of(number);
        while (end < stop && row_of(end + 1) - top <= batch) end++;
        correlate((const R*)setting.request.X + top * atoms.n_features, row_of(end) - top,
                  correlations);
        for (; number < end && !setting.crew.cancelled; number++)
            solve(number, correlations + (row_of(number) - top) * atoms.stride, {}, member);
        return end;
    }

    Index code_in_step(Index top, Index stop, int member) {
        const Index n = smaller(batch, stop - top);
#if HAS_VECTORS
        InStep<R>& lanes = in_step.get(setting);
        correlate((const R*)setting.request.X + top * atoms.n_features, n, correlations);
        for (Index i = 0; i < n; i += LANES<R>) {
            const Index n_lanes = smaller(Index(LANES<R>), n - i);
            lanes.run(top + i, n_lanes, correlations + i * atoms.stride);
            for (Index lane = 0; lane < n_lanes; lane++)
                if (lanes.handed_on[lane] && !setting.crew.cancelled)
                    solve(top + i + lane, correlations + (i + lane) * atoms.stride,
                          lanes.head(lane), member);
        }
#endif
        return top + n;
    }
};

template <class R>
class Batches {
public:
    explicit Batches(Setting<R>& setting) : setting(setting), coders(setting.crew.size) {
        const Index entries = setting.atoms.count * setting.atoms.n_features;
        const Index n_batches = std::clamp(CHUNK_ENTRIES / entries, Index(1), MOST_BATCHES);
        chunk = larger(Index(1), n_batches * PRODUCT_ROWS / setting.n_rows);
    }
    void code() { setting.crew.spread(*this, (setting.request.n_blocks + chunk - 1) / chunk); }
    void run(Index which, int member) {
        const Index stop = smaller((which + 1) * chunk, setting.request.n_blocks);
        coders[member].get(setting).run(which * chunk, stop, member);
    }

private:
    // With fewer entries than this in the atoms, a thread takes up to so many batches at a
    // time. One would be done so soon that handing it over shows.
    static constexpr Index CHUNK_ENTRIES = 1 << 15, MOST_BATCHES = 16;
    Setting<R>& setting;
    std::vector<Lazy<BatchCoder<R>>> coders;
    Index chunk;
};

// Keeps several solvers going abreast. The threads take turns at two things: solvers, which
// each go on until they wait, and bands of atoms, for the products that all have ordered.
template <class R>
class Sweeps {
public:
    explicit Sweeps(Setting<R>& setting)
        : setting(setting), atoms(setting.atoms), lanes(count_lanes()) {}

    void code() {
        Crew& crew = setting.crew;
        for (Index n_busy = Index(lanes.size()); n_busy && !crew.cancelled;) {
            n_orders = larger(Index(1), MOST_ORDERS / n_busy);
            multiplying = false;
            // A lone block leaves the crew free, to help with its solver's lists.
            setting.request.n_blocks == 1 ? run(0, 0) : crew.spread(*this, Index(lanes.size()));
            if (crew.cancelled) return;
            orders.clear();
            n_busy = 0;
            for (Lazy<Lane>& each : lanes) {
                const Orders<R>& own = each.get(setting).solver->orders;
                n_busy += own.size() > 0;
                for (Index i = 0; i < own.size(); i++) orders.add(own.vectors[i], own.out[i]);
            }
            multiplying = true;
            if (n_busy) crew.spread(*this, atoms.n_bands());
        }
    }

    void run(Index which, int member) {
        const FloatMode flush;
        if (!multiplying) return serve(lanes[which].get(setting), member);
        for (Index i = 0; i < orders.size(); i += PRODUCT_ROWS)
            atoms.correlate(&orders.vectors[i], &orders.out[i],
                            smaller(PRODUCT_ROWS, orders.size() - i), which);
    }

private:
    struct Lane {
        explicit Lane(Setting<R>& setting)
            : correlations(setting.n_rows * setting.atoms.stride, false),
              solver(new_solver(setting)) {}
        Buffer<R> correlations;
        std::unique_ptr<Solver<R>> solver;
        Block<R> block;
        enum { IDLE, LOADED, BEGUN } stage = IDLE;
    };
    Setting<R>& setting;
    const Dictionary<R>& atoms;
    std::vector<Lazy<Lane>> lanes;
    Orders<R> orders;
    std::atomic<Index> next{0};
    Index n_orders = 1;
    bool multiplying = false;

    // More exact solvers would push each other's Gram rows out of the cache, or of memory.
    Index count_lanes() const {
        constexpr Index MOST_BYTES = 1 << 27;
        const bool screened = setting.request.method == SCREENED;
        const Index n_held =
            3 * setting.n_rows + (screened ? 0 : setting.request.codes.capacity);
        const Index room =
            larger(Index(1), MOST_BYTES / Index(n_held * atoms.stride * sizeof(R)));
        const Index wanted = screened ? PRODUCT_ROWS : MOST_ORDERS;
        return smaller(setting.request.n_blocks, setting.crew.size * smaller(room, wanted));
    }

    void serve(Lane& lane, int member) {
        Solver<R>& solver = *lane.solver;
        if (lane.stage == Lane::LOADED) solver.begin(lane.block, lane.correlations);
        if (lane.stage != Lane::IDLE && solver.resume(member, n_orders)) {
            lane.stage = Lane::BEGUN;
            return;
        }
        lane.stage = Lane::IDLE;
        for (Index number; (number = next++) < setting.request.n_blocks;) {
            if (!lane.block.load(setting.request, number, atoms.n_features)) {
                setting.leave_out(lane.block);
                continue;
            }
            for (Index r = 0; r < lane.block.n_rows; r++)
                solver.orders.add(lane.block.rows + r * atoms.n_features,
                                  lane.correlations + r * atoms.stride);
            lane.stage = Lane::LOADED;
            return;
        }
    }
};

template <class R>
bool code_blocks(const Tables& tables, const Request& request, Crew& crew) {
    Setting<R> setting{Dictionary<R>(tables), request, crew, 1};
    for (Index b = 0; request.starts && b < request.n_blocks; b++)
        setting.n_rows = larger(setting.n_rows, request.starts[b + 1] - request.starts[b]);
    if (tables.packed && (setting.is_stored() || request.codes.capacity == 1))
        Batches<R>(setting).code();
    else
        Sweeps<R>(setting).code();
    return setting.complete;
}
