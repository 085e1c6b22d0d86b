// Finds the largest of many values.

template <class R>
struct Entry {
    const R* x;
    INLINE Vec<R> at(Index i) const { return load(x + i); }
};

// Follows the maximum by tiles of four vectors, which costs little more than one
// instruction a vector, and looks for its lowest index in the best tile alone.
template <class R>
struct Leader {
    static constexpr int STEP = 4 * LANES<R>;
    Vec<R> best, where, tile;

    INLINE Leader() : best(splat(R(-1))), where{}, tile{} {}
    INLINE void see(const Vec<R> (&scores)[4]) {
        const Vec<R> top = larger(larger(scores[0], scores[1]), larger(scores[2], scores[3]));
        where = top > best ? tile : where;
        best = larger(top, best);
        tile += R(1);
    }
    // `scores.at(i)` gives again a vector of those that it has seen.
    template <class Source>
    INLINE Index find(const Source& scores, Index width) const {
        const Vec<R> top = splat(fold<R, Max>(best));
        const Index start =
            width == STEP ? 0 : STEP * Index(fold<R, Min>(best == top ? where : tile));
        Vec<R> first = splat(R(STEP - 1));
        UNROLLED_FOR (int u = 3; u >= 0; u--)
            first =
                scores.at(start + u * LANES<R>) == top ? ramp<R>() + R(u * LANES<R>) : first;
        return start + Index(fold<R, Min>(first));
    }
};

// The lowest index of the largest of non-negative values.
template <class R>
Index argmax(const void* x, Index width) {
    Leader<R> leader;
    for (Index at = 0; at < width; at += Leader<R>::STEP) {
        Vec<R> scores[4];
        UNROLLED_FOR (int u = 0; u < 4; u++) scores[u] = load((const R*)x + at + u * LANES<R>);
        leader.see(scores);
    }
    return leader.find(Entry<R>{(const R*)x}, width);
}
