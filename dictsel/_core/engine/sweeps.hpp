// Codes a call's blocks where Gram rows must be computed, by sweeps over the atoms.

// Keeps several solvers going abreast. It takes turns at two things: solvers, which each go on
// until they wait, and bands of atoms, for the products that all have ordered.
template <class R>
class Sweeps {
public:
    // It takes blocks by the number `next`, and runs on one `member`, or else on the whole
    // crew.
    Sweeps(Setting<R>& setting, std::atomic<Index>& next, int member = WHOLE_CREW)
        : setting(setting),
          atoms(setting.atoms),
          next(next),
          member(member),
          lanes(count_lanes()) {}

    void code() {
        Crew& crew = setting.crew;
        for (Index n_busy = Index(lanes.size()); n_busy;) {
            n_orders = larger(Index(1), MOST_ORDERS / n_busy);
            multiplying = false;
            // A lone block leaves the crew free, to help with its solver's lists.
            setting.request.n_blocks == 1 ? run(0, 0) : take_turn(Index(lanes.size()));
            if (crew.interrupted(larger(member, 0))) return;
            orders.clear();
            n_busy = 0;
            for (Lazy<Lane>& each : lanes) {
                const Orders<R>& own = each.get(setting).solver->orders;
                n_busy += own.size() > 0;
                for (Index i = 0; i < own.size(); i++) orders.add(own.vectors[i], own.out[i]);
            }
            multiplying = true;
            if (n_busy) take_turn(atoms.n_bands());
        }
    }

    void run(Index which, int by) {
        const FloatMode flush;
        if (!multiplying) return serve(lanes[which].get(setting), by);
        for (Index i = 0; i < orders.size(); i += PRODUCT_ROWS)
            atoms.correlate(&orders.vectors[i], &orders.out[i],
                            smaller(PRODUCT_ROWS, orders.size() - i), which);
    }

private:
    static constexpr int WHOLE_CREW = -1;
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
    std::atomic<Index>& next;
    const int member;
    std::vector<Lazy<Lane>> lanes;
    Orders<R> orders;
    Index n_orders = 1;
    bool multiplying = false;

    // More exact solvers would push each other's Gram rows out of the cache, or of memory.
    Index count_lanes() const {
        constexpr Index MOST_BYTES = 1 << 27;
        const bool screened = setting.request.method == SCREENED;
        const Index capacity = setting.request.codes.capacity;
        // Rows over all atoms, the support's atoms, and three square tables of their algebra.
        const Index n_entries = (3 * setting.n_rows + !screened * capacity) * atoms.stride +
                                screened * capacity * atoms.n_features;
        const Index n_bytes = n_entries * sizeof(R) + 3 * capacity * capacity * sizeof(double);
        const Index room = larger(Index(1), MOST_BYTES / n_bytes);
        const Index wanted = screened ? PRODUCT_ROWS : MOST_ORDERS;
        return smaller(setting.request.n_blocks,
                       (member == WHOLE_CREW ? setting.crew.size : 1) * smaller(room, wanted));
    }

    void take_turn(Index n_parts) {
        if (member == WHOLE_CREW) return setting.crew.spread(*this, n_parts);
        for (Index which = 0; which < n_parts; which++) run(which, member);
    }

    void serve(Lane& lane, int by) {
        Solver<R>& solver = *lane.solver;
        if (lane.stage == Lane::LOADED) solver.begin(lane.block, lane.correlations);
        if (lane.stage != Lane::IDLE && solver.resume(by, n_orders)) {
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

// The threads share each sweep, unless each has the atoms in its own cache and rows enough.
template <class R>
struct Sweeping {
    Setting<R>& setting;
    std::atomic<Index> next{0};

    void code() {
        const Index n_threads = setting.crew.size;
        if (setting.atoms.is_large() || setting.request.n_blocks < n_threads * PRODUCT_ROWS)
            Sweeps<R>(setting, next).code();
        else
            setting.crew.spread(*this, n_threads);
    }
    void run(Index, int member) { Sweeps<R>(setting, next, member).code(); }
};
