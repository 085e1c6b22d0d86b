// Finds the patches of a window that are nearest to one of them, in the guide.

template <class R>
class Matcher {
    typedef Whole<R> Key;
    static constexpr int VECTORS = 8;  // Sums that are under way at once.
    static constexpr int DEPTH = 8;    // The keys in a column.

public:
    explicit Matcher(const SimilarPatches& job) : job(job), group(job.group_size) {
        for (Index plane = 0; plane < job.n_guides; plane++)
            for (Index run = 0; run < job.n_runs; run++)
                for (Index i = 0; i < job.run_length; i++)
                    entries.push_back(plane * job.plane + job.runs[run] + i);
        for (Index row = 0; row < job.n_rows; row++)
            for (Index i = 0; i < padded(job.row_length, LANES<R>); i++)
                append(job.rows[row] + i, i < job.row_length);
        const Index n_keys =
            padded(std::max<Index>(starts.size(), DEPTH * job.group_size), VECTORS * LANES<R>);
        while (Index(starts.size()) < n_keys) append(0, false);
        minima.resize(n_keys / DEPTH);
        shortlist.resize(DEPTH * job.group_size);
        keys.resize(starts.size());
        while (index_mask < Key(starts.size() - 1)) index_mask = 2 * index_mask + 1;
    }

    // Gives the starts of the group's patches. The reference is always among them.
    NOT_INLINE const Index* nearest(Index reference, Index corner) {
        measure(reference, corner);
        const Index own = reference - corner;
        const Index row = std::upper_bound(job.rows, job.rows + job.n_rows, own) - job.rows - 1;
        const Index number = row * padded(job.row_length, LANES<R>) + own - job.rows[row];
        keys[number] = Key(number);
        // The least keys of some columns bound the group's, so few keys need a closer look.
        const Key* const all = keys.data();
        Key *const least = minima.data(), *const near = shortlist.data();
        const Index width = minima.size();
        for (Index i = 0; i < width; i++) {
            Key key = all[i];
            UNROLLED_FOR (int k = 1; k < DEPTH; k++) key = std::min(key, all[k * width + i]);
            least[i] = key;
        }
        const Key bound = keep_least(least, width);
        Index n_near = 0;
        for (Index i = 0; i < job.group_size; i++) {
            const Key* const column = all + (least[i] & index_mask) % Key(width);
            UNROLLED_FOR (int k = 0; k < DEPTH; k++) {
                const Key key = near[n_near] = column[k * width];
                n_near += key <= bound;
            }
        }
        keep_least(near, n_near);
        for (Index i = 0; i < job.group_size; i++)
            group[i] = corner + starts[near[i] & index_mask];
        return group.data();
    }

private:
    // Sums start above zero, which is the reference's distance, or at infinity outside the
    // window.
    void append(Index start, bool inside) {
        starts.push_back(start);
        penalties.push_back(inside ? std::numeric_limits<R>::min()
                                   : std::numeric_limits<R>::infinity());
    }

    // A key is a squared distance with the start's number in its last bits, so all differ.
    NOT_INLINE void measure(Index reference, Index corner) {
        const R* const guide = (const R*)job.guide;
        const Index n = starts.size();
        for (Index first = 0; first < n; first += VECTORS * LANES<R>) {
            Vec<R> sums[VECTORS];
            const R* others[VECTORS];
            UNROLLED_FOR (int v = 0; v < VECTORS; v++) {
                sums[v] = load(&penalties[first + v * LANES<R>]);
                others[v] = guide + corner + starts[first + v * LANES<R>];
            }
            for (const Index entry : entries) {
                const Vec<R> value = splat(guide[reference + entry]);
                UNROLLED_FOR (int v = 0; v < VECTORS; v++) {
                    const Vec<R> difference = load(others[v] + entry) - value;
                    sums[v] += difference * difference;
                }
            }
            UNROLLED_FOR (int v = 0; v < VECTORS; v++)
                copy_bytes(&keys[first + v * LANES<R>], &sums[v], sizeof sums[v]);
        }
        Key* const all = keys.data();
        const Key mask = ~index_mask & std::numeric_limits<Key>::max();
        for (Key i = 0; i < Key(n); i++) all[i] = (all[i] & mask) | i;
    }

    // Moves a group's worth of the least keys to the front, and gives a bound that only they
    // meet. Bisection finds it without a branch for each key.
    NOT_INLINE Key keep_least(Key* some, Index n) const {
        const Key wanted = Key(job.group_size);
        Key low = 0, high = std::numeric_limits<Key>::max(), bound, count;
        do {
            bound = low + (high - low) / 2, count = 0;
            for (Index i = 0; i < n; i++) count += some[i] <= bound;
            (count < wanted ? low : high) = bound;
        } while (count != wanted);
        for (Index i = 0, n_kept = 0; i < n; i++) {
            const Key key = some[n_kept] = some[i];
            n_kept += key <= bound;
        }
        return bound;
    }

    const SimilarPatches& job;
    std::vector<Index> entries, starts, group;
    std::vector<R> penalties;
    std::vector<Key> keys, minima, shortlist;
    Key index_mask = 0;
};
