// Spreads a call's blocks over the threads, where the whole Gram matrix is stored.

template <class R>
std::unique_ptr<Solver<R>> new_solver(Setting<R>& setting) {
    if (setting.request.groups.paired)
        return std::unique_ptr<Solver<R>>(new Grouped<R, ComplexRanking<R>>(setting));
    if (setting.request.groups.bounds)
        return std::unique_ptr<Solver<R>>(new Grouped<R, GroupRanking<R>>(setting));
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
          batch(atoms.count * atoms.n_features > HEAVY_ENTRIES || atoms.is_far() || LANES<R> > 8
                    ? PRODUCT_ROWS
                    : PRODUCT_ROWS / 2),
          goes_in_step(can_go_in_step(setting)),
          correlations(larger(smaller(batch, setting.request.n_blocks * setting.n_rows),
                              setting.n_rows) *
                       atoms.stride * (1 + overlaps())) {}

    void run(Index number, Index stop, int member) {
        const FloatMode flush;
        if (overlaps() && stop - number == PRODUCT_ROWS) return pass_on(number, member);
        code_waiting(member);
        while (number < stop && !setting.crew.cancelled)
            number = goes_in_step ? code_in_step(number, stop, member)
                                  : code_in_turn(number, stop, member);
    }

    // Codes the batch that has been correlated and still waits, if any.
    void code_waiting(int member) {
        const FloatMode flush;
        for (Index i = 0; waiting >= 0 && i < PRODUCT_ROWS && !setting.crew.cancelled; i++)
            solve(waiting + i, buffer(side) + i * atoms.stride, {}, member);
        waiting = -1;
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
    Lazy<Overlap<R>> overlap;
    Index waiting = -1;  // the first row of a batch whose correlations are on this `side`
    bool side = false;
#if HAS_VECTORS
    Lazy<InStep<R>> in_step;
#endif

    bool overlaps() const {
        return atoms.rough && atoms.is_far() && setting.request.n_blocks > PRODUCT_ROWS;
    }
    R* buffer(bool which) const { return correlations + which * PRODUCT_ROWS * atoms.stride; }

    // Correlates a whole batch in the waits of the one before, and lets it wait in turn.
    void pass_on(Index number, int member) {
        Overlap<R>& next = overlap.get(atoms);
        next.begin((const R*)setting.request.X + number * atoms.n_features, buffer(!side));
        code_waiting(member);
        next.finish();
        waiting = number, side = !side;
    }

    // Correlates adjacent rows, which are followed by the next batch's.
    void correlate(const R* rows, Index n_rows, R* out, int member) const {
        const R* sources[PRODUCT_ROWS];
        R* targets[PRODUCT_ROWS];
        const Index d = atoms.n_features, stride = atoms.stride;
        for (Index first = 0; first < n_rows; first += PRODUCT_ROWS) {
            if (first && setting.crew.interrupted(member)) return;  // A block can be huge.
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
        if (block.scale != 1) correlate(block.rows, block.n_rows, first, member);
        if (!solver) solver = new_solver(setting);
        solver->overlap = overlaps() ? &overlap.get(atoms) : nullptr;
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
                  correlations, member);
        for (; number < end && !setting.crew.cancelled; number++)
            solve(number, correlations + (row_of(number) - top) * atoms.stride, {}, member);
        return end;
    }

    Index code_in_step(Index top, Index stop, int member) {
        const Index n = smaller(batch, stop - top);
#if HAS_VECTORS
        InStep<R>& lanes = in_step.get(setting);
        correlate((const R*)setting.request.X + top * atoms.n_features, n, correlations,
                  member);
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
        const Index n_batches = setting.atoms.is_far() ? 1
                                                       : std::clamp(CHUNK_ENTRIES / entries,
                                                                    Index(1), MOST_BATCHES);
        chunk = larger(Index(1), n_batches * PRODUCT_ROWS / setting.n_rows);
        if (!setting.atoms.is_far()) return;
        // A batch takes long there, so a few of them are cut to one size for all threads.
        const Index n = setting.request.n_blocks, n_threads = setting.crew.size;
        const Index n_chunks = padded(n / chunk + 1, n_threads);
        chunk = smaller(chunk, padded(n / n_chunks + 1, 6));
    }
    void code() {
        setting.crew.spread(*this, (setting.request.n_blocks + chunk - 1) / chunk);
        ending = true;
        if (setting.atoms.is_far()) setting.crew.spread(*this, setting.crew.size);
    }
    void run(Index which, int member) {
        if (ending) return coders[which].get(setting).code_waiting(member);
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
    bool ending = false;
};
