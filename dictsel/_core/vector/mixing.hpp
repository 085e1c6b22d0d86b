// Estimates each patch of a group as a mixture of the group's noisy patches.
//
// Z holds the pilot's patches as rows, G the noisy ones, and the diagonal D the energy of their
// noise. Were Z the truth, the best mixtures whose weights sum to one would be W G, with
//     W = I - D (H - H 1 1' H / 1' H 1),  H = (Z Z' + D)^-1.
// Each estimate counts by the inverse of the noise that is left in it, the diagonal of W D W'.

template <class R>
class Mixer {
    static constexpr int PIECE = 8;  // The values of a run that are moved at a time.
    // Rounding blurs Z Z' by a tenth of this share of its largest entry, so the diagonal
    // gains at least as much. Less noise than that is then left in.
    static constexpr R LEAST_RIDGE = 100 * std::numeric_limits<R>::epsilon();

public:
    explicit Mixer(const SimilarPatches& job)
        : job(job),
          n(job.group_size),
          d(job.n_runs * job.run_length),
          patches(n, d),
          estimates(n, d),
          columns(d, n),
          mixtures(n, n),
          vectors(4, n),
          noise(vectors[0]),
          weights(vectors[1]),
          sums(vectors[2]),
          pivots(vectors[3]) {}

    void add(const Index* group, Index plane) {
        const R* const shares = (const R*)job.shares;
        for (Index i = 0; i < n; i++) noise[i] = shares ? shares[group[i]] : 1;
        gather((const R*)job.pilot + plane * job.plane, group);
        subtract_first();
        transpose_matrix<R>(columns, patches, n, d);
        multiply_matrices(mixtures, patches, columns, d);
        mix(R(job.variances[plane] * d));
        gather((const R*)job.noisy + plane * job.plane, group);
        multiply_matrices(estimates, mixtures, patches, n);
        scatter((R*)job.total + plane * job.plane, group);
        R* const weight = (R*)job.weight + plane * job.plane;
        for (Index i = 0; i < n; i++) weight[group[i]] += weights[i];
    }

private:
    // The mixtures sum to one, so this changes nothing but the rounding.
    void subtract_first() {
        const Rows<R> rows = patches;
        for (Index j = 0, width = patches.width, n = this->n; j < width; j += LANES<R>) {
            const Vec<R> first = load(rows[0] + j);
            for (Index i = 0; i < n; i++) store(rows[i] + j, load(rows[i] + j) - first);
        }
    }

    // Turns Z Z' into W, with each row times its weight.
    NOT_INLINE void mix(R energy) {
        const Rows<R> a = mixtures;
        const Index n = this->n, width = mixtures.width;
        R *const noise = this->noise, *const sums = this->sums;
        R top = std::numeric_limits<R>::min();
        for (Index i = 0; i < n; i++) top = std::max(top, a[i][i] + energy * noise[i]);
        const R scale = R(0.5) / top;
        for (Index i = 0; i < n; i++) {
            const R ridge = std::max(energy * noise[i], LEAST_RIDGE * top);
            for (Index j = 0; j < width; j += LANES<R>)
                store(a[i] + j, (load(a[i] + j) + unit_vector<R>(i - j) * ridge) * scale);
        }
        sweep_all(a, n, pivots);
        Vec<R> all{};
        for (Index j = 0; j < width; j += LANES<R>) {
            Vec<R> sum{};
            for (Index i = 0; i < n; i++) sum += load(a[i] + j);
            store(sums + j, sum);
            all += sum;
        }
        const R inverse = 1 / fold<R, Sum>(all);
        for (Index i = 0; i < n; i++) {
            const R factor = energy * noise[i] * scale, part = sums[i] * inverse;
            Vec<R> left{};
            for (Index j = 0; j < width; j += LANES<R>) {
                Vec<R> row = (load(a[i] + j) - load(sums + j) * part) * factor;
                row += unit_vector<R>(i - j);
                store(a[i] + j, row);
                left += row * row * load(noise + j);
            }
            const R weight = weights[i] = 1 / fold<R, Sum>(left);
            for (Index j = 0; j < width; j += LANES<R>)
                store(a[i] + j, load(a[i] + j) * weight);
        }
    }

    // Each piece runs over into the place of the next. What is left beyond a patch is finite,
    // and no sum takes it in.
    NOT_INLINE void gather(const R* image, const Index* group) {
        const Rows<R> patches = this->patches;
        const Index n = this->n, length = job.run_length, n_runs = job.n_runs;
        const Index* const runs = job.runs;
        for (Index j = padded(length, PIECE) - PIECE; j >= 0; j -= PIECE)
            for (Index i = 0; i < n; i++) {
                R* row = patches[i] + j;
                const R* const patch = image + group[i] + j;
                for (Index run = 0; run < n_runs; run++, row += length)
                    copy_bytes(row, patch + runs[run], PIECE * sizeof(R));
            }
    }

    NOT_INLINE void scatter(R* image, const Index* group) const {
        const Rows<R> estimates = this->estimates;
        const Index n = this->n, length = job.run_length, n_runs = job.n_runs;
        const Index* const runs = job.runs;
        for (Index j = 0; j < length; j += PIECE) {
            R inside[PIECE];
            for (int k = 0; k < PIECE; k++) inside[k] = j + k < length;
            for (Index i = 0; i < n; i++) {
                const R* row = estimates[i] + j;
                R* const patch = image + group[i] + j;
                for (Index run = 0; run < n_runs; run++, row += length)
                    add_piece(patch + runs[run], row, inside);
            }
        }
    }

    static INLINE void add_piece(R* to, const R* values, const R* factors) {
        R sums[PIECE];
        for (int k = 0; k < PIECE; k++) sums[k] = to[k] + values[k] * factors[k];
        copy_bytes(to, sums, sizeof sums);
    }

    const SimilarPatches& job;
    const Index n, d;
    Matrix<R> patches, estimates, columns, mixtures, vectors;
    R *const noise, *const weights, *const sums, *const pivots;
};

template <class R>
struct GroupMixing {
    const SimilarPatches& job;
    Crew& crew;

    void run(Index tile, int member) {
        const FloatMode flushed;
        Matcher<R> matcher(job);
        Mixer<R> mixer(job);
        for (Index i = job.bounds[tile]; i < job.bounds[tile + 1]; i++) {
            if (crew.interrupted(member)) return;
            const Index* group = matcher.nearest(job.references[i], job.corners[i]);
            for (Index plane = 0; plane < job.n_planes; plane++) mixer.add(group, plane);
        }
    }
};

template <class R>
void mix_groups(const SimilarPatches& job, Crew& crew) {
    GroupMixing<R> mixing{job, crew};
    crew.spread(mixing, job.n_tiles);
}
