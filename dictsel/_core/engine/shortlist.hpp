// A few of very many atoms: the strongest of each of some interleaved groups.

template <class R>
class Shortlist {
public:
    const Index length;  // whole tiles, and no more than there are atoms
    Buffer<int> atoms;
    Crew* crew = nullptr;   // threads that are free to help
    bool is_rough = false;  // whether it reads the 16-bit Gram rows

    // With more groups than its length, it comes nearer to the strongest atoms of all.
    Shortlist(const Dictionary<R>& dictionary, Index length, Index n_groups)
        : length(length),
          atoms(n_groups),
          dictionary(dictionary),
          n_groups(n_groups),
          best(2 * n_groups),
          widened(length),
          scales(length),
          located(length),
          vectors(TOGETHER * dictionary.n_features, false),
          copies(dictionary.in_rows() ? 0 : length * dictionary.n_features, false) {}

    // `score(at, out)` gives four vectors of scores, for the atoms from `at` on.
    template <class Score>
    INLINE void choose(Score score) {
        constexpr int L = LANES<R>;
        R* where = best + n_groups;
        std::fill_n(&best[0], 2 * n_groups, R(0));
        Vec<R> turn{};
        for (Index first = 0; first < dictionary.width; first += n_groups, turn += R(1)) {
            for (Index m = 0; m < smaller(n_groups, dictionary.width - first); m += 4 * L) {
                Vec<R> scores[4];
                score(first + m, scores);
                UNROLLED_FOR (int u = 0; u < 4; u++) {
                    const Index at = m + u * L;
                    store(where + at, scores[u] > load(best + at) ? turn : load(where + at));
                    store(best + at, larger(scores[u], load(best + at)));
                }
            }
        }
        for (int m = 0, n = int(n_groups); m < n; m++) atoms[m] = int(where[m]) * n + m;
        if (n_groups > length) {
            const R* tops = best;
            const int n = int(n_groups);
            std::nth_element(atoms + 0, atoms + length, atoms + n,
                             [=](int a, int b) { return tops[a % n] > tops[b % n]; });
            std::sort(atoms + 0, atoms + length);  // as they lie in memory
        }
        is_located = false;
    }

    // Takes the listed atoms' entries from a row.
    INLINE void gather(const R* row, R* out) const {
        const int* places = atoms;
        for (Index first = 0, n = length; first < n; first += LENGTH_STEP)
            UNROLLED_FOR (Index m = 0; m < LENGTH_STEP; m++)
                out[first + m] = row[places[first + m]];
    }

    // Writes the inner products of n unit atoms with the listed ones, from any stored rows.
    void fill(Field<R>& all, const int* others, R* const* out, Index n) {
        R *sources[TOGETHER], *targets[TOGETHER];
        for (Index j = 0, count = 0; j < n; j++) {
            if (is_rough) {
                // A new row comes from main memory, far sooner in order than entry by entry.
                if (n == 1)
                    all.await(dictionary.rough_row(others[j]),
                              dictionary.width * sizeof(Rough));
                gather_rough(dictionary.rough_row(others[j]), out[j]);
            } else if (const R* known = dictionary.rough ? nullptr : all.gram_row(others[j])) {
                if (n == 1 && dictionary.is_far())
                    all.await(known, dictionary.width * sizeof(R));
                gather(known, out[j]);
            } else {
                sources[count] = vectors + count * dictionary.n_features;
                dictionary.copy_atom(others[j], sources[count]);
                targets[count++] = out[j];
            }
            if (count == TOGETHER || (count && j == n - 1))
                multiply(sources, targets, count), count = 0;
        }
    }

    // Writes the inner products of n vectors with the listed atoms.
    void multiply(const R* const* sources, R* const* out, Index n) {
        if (!is_located) locate();
        Multiplying job{*this, sources, out, n, crew ? PART : length};
        crew ? crew->spread(job, length / PART) : job.run(0, 0);
    }

private:
    static constexpr Index TOGETHER = 12;  // products that share one reading of the atoms
    const Dictionary<R>& dictionary;
    const Index n_groups;
    Buffer<R> best;
    Buffer<int> widened;
    Buffer<double> scales;
    Buffer<const R*> located;
    Buffer<R> vectors, copies;
    bool is_located = false;

    static constexpr Index PART = WIDTH_STEP;  // the atoms that a helper takes at a time
    struct Multiplying {
        const Shortlist& list;
        const R* const* sources;
        R* const* targets;
        Index count, part;

        void run(Index which, int) const {
            const FloatMode flush;
            cross<R>([this](Index m) { return list.located[m]; }, list.scales, which * part,
                     (which + 1) * part, sources, targets, count, list.dictionary.n_features);
        }
    };

    // Copies a cache line of each atom.
    struct Copying {
        const Shortlist& list;

        void run(Index which, int) const {
            const Index d = list.dictionary.n_features, step = list.dictionary.feature_step;
            const Index first = which * LENGTH_STEP, stop = smaller(first + LENGTH_STEP, d);
            for (Index m = 0; m < list.length; m++) {
                const R* atom = list.dictionary.atom(list.atoms[m]);
                for (Index f = first; f < stop; f++) list.copies[m * d + f] = atom[f * step];
            }
        }
    };

    void gather_rough(const Rough* row, R* __restrict out) const {
        const int* places = atoms;
        int* entries = widened;
        for (Index first = 0, n = length; first < n; first += LENGTH_STEP)
            UNROLLED_FOR (Index m = 0; m < LENGTH_STEP; m++)
                entries[first + m] = row[places[first + m]];
        for (Index m = 0, n = length; m < n; m++) out[m] = R(1 / ROUGH_ONE) * R(entries[m]);
    }

    // Finds the listed atoms as rows, which atoms in columns must be copied to be.
    void locate() {
        const Index d = dictionary.n_features;
        for (Index m = 0; m < length; m++) {
            located[m] = dictionary.in_rows() ? dictionary.atom(atoms[m]) : copies + m * d;
            scales[m] = dictionary.scales[atoms[m]];
        }
        Copying job{*this};
        const Index n_parts = dictionary.in_rows() ? 0 : padded(d, LENGTH_STEP) / LENGTH_STEP;
        if (crew) crew->spread(job, n_parts);
        for (Index which = 0; !crew && which < n_parts; which++) job.run(which, 0);
        is_located = true;
    }
};

// Guesses a pursuit's next picks, by carrying it on within a list and dropping nothing.
template <class R>
class Guesser {
public:
    static constexpr Index MOST = 32;  // steps from one list
    Shortlist<R> list;
    // For each guess since `begin`: the weights that cancel its part in the support's span.
    Buffer<double> cancelling;
    double gain = 0;  // of all those guesses together, under ORMP

    Guesser(const Dictionary<R>& atoms, Index length, Index n_groups, const Support<R>& fit,
            Index n_rows)
        : list(atoms, length, n_groups),
          cancelling(MOST * fit.pitch, false),
          c(n_rows * length),
          v(2 * length),
          rows((fit.capacity + MOST) * length, false),
          terms(fit.capacity + MOST),
          coefs(fit.capacity + MOST + n_rows) {
        for (Index j = 0; j < fit.capacity + MOST; j++) terms[j] = rows + j * length;
    }

    // Starts from a pursuit among all atoms that is one atom behind. That is the first guess.
    Index begin(Pursuit<R>& pursuit) {
        const Scores<R> all = pursuit.scores();
        list.choose([&](Index at, Vec<R>(&out)[4]) {
            UNROLLED_FOR (int u = 0; u < 4; u++) out[u] = all.at(at + u * LANES<R>);
        });
        const Index newest = pursuit.fit.columns[pursuit.fit.size - 1], length = list.length;
        // It is the strongest of all, so only a tie can keep it from the list.
        const Index place =
            std::find(list.atoms + 0, list.atoms + length - 1, newest) - list.atoms;
        list.atoms[place] = int(newest);
        turn_to(*pursuit.fit.field, pursuit.fit, pursuit.fit.columns, pursuit.fit.size - 1);
        for (Index r = 0; r < whole->n_rows; r++)
            list.gather(all.c + r * whole->stride, c + r * length);
        if (all.v) list.gather(all.v, &v[0]);
        scores = {c, all.v ? &v[0] : nullptr, all.joint ? v + length : nullptr, all.least};
        scores.fixed = all.fixed;
        return propose(place);
    }

    // Starts ORMP for one row in the list as it is, from a support of these atoms.
    Index begin(Field<R>& all, const R* row, Support<R>& support, const int* atoms) {
        turn_to(all, support, atoms, support.size);
        R* first = c;
        list.is_rough ? list.gather(all.correlations, first) : list.multiply(&row, &first, 1);
        std::fill_n(&v[0], list.length, R(1));
        scores = {c, v, nullptr, support.positive ? R(0) : -R(INFINITY),
                  R(list.is_rough ? Precision<float>::TOLERANCE : Precision<R>::TOLERANCE)};
        Index best = base ? 0 : absorb(terms, 0, 0);
        for (Index j = 0; j < base; j++) {
            std::copy_n(support.duals + j * support.pitch, j + 1, &coefs[0]);
            coefs[j + 1] = R(support.steps[j]);
            best = absorb(terms, j + 1, R(support.reciprocals[j]));
        }
        return propose(best);
    }

    // The last guess's squared correlation with the residual.
    double strength() const { return scores.of(pick); }

    // Takes the last guess out of the list's correlations. Gives the next one, or -1.
    Index next() {
        const Index length = list.length, n_terms = base + n_steps;
        if (n_steps + 1 == MOST) return -1;
        R* q = terms[n_terms];
        list.fill(*whole, list.atoms + pick, &q, 1);
        std::copy_n(cancelling + n_steps * fit->pitch, base, &coefs[0]);
        for (Index j = base; j < n_terms; j++)
            coefs[j] = -terms[j][pick] * reciprocals[j - base];
        combine<R>(q, q, (RowList)&terms[0], coefs, n_terms, length);
        const R reciprocal = q[pick] > scores.least_outside ? 1 / q[pick] : 0;
        reciprocals[n_steps++] = reciprocal;
        coefs[0] = 1;
        for (Index r = 0; r < whole->n_rows; r++)
            coefs[1 + r] = c[r * length + pick] * reciprocal;
        c[pick] = NAN;
        return propose(absorb(&q, 1, reciprocal));
    }

private:
    Buffer<R> c, v, rows;  // `rows` are the Gram rows of the support, and then the guesses' q
    Buffer<R*> terms;
    Buffer<R> coefs;
    R reciprocals[MOST];
    Field<R>* whole = nullptr;
    Support<R>* fit = nullptr;
    Scores<R> scores{};
    Index base = 0, n_steps = 0, pick = 0;

    void turn_to(Field<R>& all, Support<R>& support, const int* atoms, Index size) {
        whole = &all, fit = &support, base = size, n_steps = 0, gain = 0;
        list.fill(all, atoms, terms, size);
    }

    // `coefs` holds those of the n terms, and then the rows' steps.
    Index absorb(const R* const* from, Index n, R reciprocal) {
        const Index length = list.length;
        return update(Update<R>{c, v, scores, from, coefs, coefs + n, n, whole->n_rows, length,
                                length, reciprocal});
    }

    Index propose(Index column) {
        pick = column;
        if (n_steps && !(scores.of(pick) > 0)) return -1;
        fit->cancel(terms, pick, base, cancelling + n_steps * fit->pitch);
        if (scores.v) gain += scores.of(pick) / larger(v[pick], scores.least_outside);
        return list.atoms[pick];
    }
};
