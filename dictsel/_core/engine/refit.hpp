// Moves each atom in turn toward its best place given the others, by way of the residuals.
//
// The features do not interact here, so each thread takes a slice of them through all atoms.
// Its residuals then stay in its own cache, and the number of threads changes no bit.

template <class R>
class Refitting {
    static constexpr Index SLICE = 2 * CACHE_LINE / sizeof(R);
    static constexpr int L = LANES<R>, U = SLICE / L;

public:
    Refitting(const RefitRequest& request, Crew& crew) : job(request), scratch(crew.size) {}

    Index n_slices() const { return padded(job.n_features, SLICE) / SLICE; }

    void run(Index slice, int member) {
        const FloatMode flush;
        R* atoms = scratch[member].get((job.n_atoms + job.n_rows) * SLICE, false);
        R* residuals = atoms + job.n_atoms * SLICE;
        const Index at = slice * SLICE, size = smaller(SLICE, job.n_features - at);
        for (Index j = 0; j < job.n_atoms; j++)
            read((R*)job.atoms + j * job.length + at, size, atoms + j * SLICE);
        subtract(atoms, at, size, residuals);
        for (Index j = 0; j < job.n_atoms; j++)
            if (job.starts[j] < job.starts[j + 1])
                move(j, at, size, atoms + j * SLICE, residuals);
    }

private:
    const RefitRequest job;
    std::vector<Lazy<Buffer<R>>> scratch;

    static INLINE void read(const R* from, Index size, R* to) {
        if (size == SLICE) return copy_bytes(to, from, SLICE * sizeof(R));
        UNROLLED_FOR (int u = 0; u < U; u++) store(to + u * L, Vec<R>{});
        for (Index f = 0; f < size; f++) to[f] = from[f];
    }

    void subtract(const R* atoms, Index at, Index size, R* out) const {
        constexpr Index AHEAD = 8;
        for (Index row = 0; row < job.n_rows; row++, out += SLICE) {
            const R* x = (const R*)job.X + row * job.n_features + at;
            fetch(x + AHEAD * job.n_features, SLICE * sizeof(R));
            read(x, size, out);
            Vec<R> sum[U];
            UNROLLED_FOR (int u = 0; u < U; u++) sum[u] = load(out + u * L);
            const int* indices = job.codes.indices + row * job.codes.capacity;
            const R* weights = (const R*)job.codes.values + row * job.codes.capacity;
            for (Index i = 0, count = job.codes.counts[row]; i < count; i++)
                UNROLLED_FOR (int u = 0; u < U; u++)
                    sum[u] -= weights[i] * load(atoms + indices[i] * SLICE + u * L);
            UNROLLED_FOR (int u = 0; u < U; u++) store(out + u * L, sum[u]);
        }
    }

    void move(Index j, Index at, Index size, R* atom, R* residuals) const {
        const Use<R>* first = (const Use<R>*)job.uses + job.starts[j];
        const Use<R>* stop = (const Use<R>*)job.uses + job.starts[j + 1];
        Vec<R> step[U];
        UNROLLED_FOR (int u = 0; u < U; u++) step[u] = -R(job.decays[j]) * load(atom + u * L);
        if (job.holds[j]) {
            R way[SLICE];
            read((const R*)job.ways + j * job.length + at, size, way);
            UNROLLED_FOR (int u = 0; u < U; u++) step[u] += R(job.holds[j]) * load(way + u * L);
        }
        for (const Use<R>* use = first; use < stop; use++)
            UNROLLED_FOR (int u = 0; u < U; u++)
                step[u] += use->pull * load(residuals + use->row * SLICE + u * L);
        UNROLLED_FOR (int u = 0; u < U; u++) {
            const Vec<R> old = load(atom + u * L);
            if (job.positive) step[u] = larger(step[u], -old);
            store(atom + u * L, old + step[u]);
        }
        for (const Use<R>* use = first; use < stop; use++) {
            R* residual = residuals + use->row * SLICE;
            const R weight = use->weight;
            UNROLLED_FOR (int u = 0; u < U; u++)
                store(residual + u * L, load(residual + u * L) - weight * step[u]);
        }
        std::copy_n(atom, size, (R*)job.atoms + j * job.length + at);
    }
};
