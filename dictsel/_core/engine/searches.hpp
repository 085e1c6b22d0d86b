// The two jobs that search each row's supports: coding, and pricing exchanges of atoms.

// Takes a chunk's rows through a member's search. `Job::visit` sees each of them.
template <class R, class Job>
struct Searching {
    const SearchSpace& space;
    Crew& crew;
    std::vector<Lazy<Search>> searches;
    std::atomic<bool> finite{true};

    Searching(const SearchSpace& space, Crew& crew)
        : space(space), crew(crew), searches(crew.size) {}

    Search& of(int member, Index capacity, bool swaps) {
        const double roundoff = std::numeric_limits<R>::epsilon() / 2;
        return searches[member].get(space, capacity, swaps, roundoff, crew, member);
    }

    void scan(Job& job, Search& search, const void* X, Index chunk, Index first, Index stop) {
        const FloatMode flush;
        for (; first < stop && !crew.cancelled; first += Posed::BATCH) {
            const Index n = smaller(Posed::BATCH, stop - first);
            if (!search.posed.load((const R*)X + first * space.n_features, n)) finite = false;
            for (Index i = 0; i < n && finite; i++) {
                search.turn_to(i);
                job.visit(search, chunk, first + i);
            }
        }
    }
};

template <class R>
struct SearchCoding {
    Searching<R, SearchCoding> rows;
    const SearchRequest& request;

    void run(Index chunk, int member) {
        Search& search = rows.of(member, request.codes.capacity, request.swaps);
        rows.scan(*this, search, request.X, chunk, chunk * PRODUCT_ROWS,
                  smaller((chunk + 1) * PRODUCT_ROWS, request.n_rows));
    }

    void visit(Search& search, Index, Index row) const {
        const Index capacity = request.codes.capacity;
        const double enough = search.posed.from_error(request.max_error);
        Support<double>& fit = search.fit;
        if (request.afresh && search.grow(capacity, enough) && request.swaps)
            search.overshoot();
        if (request.supports) search.consider(request.supports + row * capacity);
        if (request.swaps && fit.left > enough) search.descend();
        const double error = search.posed.finish(fit.columns, fit.weights, fit.size);
        write(row, fit.columns, fit.weights, fit.size, error);
        if (!request.opening) return;
        // Among nearly dependent atoms, the search's own account of the error can be off.
        const CodeRows& opening = *request.opening;
        const int* support = opening.indices + row * capacity;
        const R* values = (const R*)opening.values + row * capacity;
        const Index size = opening.counts[row];
        double* weights = search.gains;
        for (Index j = 0; j < size; j++)
            weights[j] = values[j] / request.codes.scales[support[j]];
        const double other = search.posed.finish(support, weights, size);
        if (other < error) write(row, support, weights, size, other);
    }

    void write(Index row, const int* atoms, const double* weights, Index size,
               double error) const {
        const FloatMode usual(false);
        write_code<R>(request.codes, row, atoms, weights, size, 1);
        request.codes.losses[row] = error / 2;
    }
};

// A row that does not use j gains what its best move to a candidate gains, if anything. One
// that uses j must give it up: for the candidate, or for the best other chosen atom, or for
// none.
template <class R>
struct PairPricing {
    Searching<R, PairPricing> rows;
    const PairRequest& request;

    void run(Index chunk, int member) {
        Search& search = rows.of(member, request.capacity, true);
        for (Index first = request.chunks[chunk], stop = request.chunks[chunk + 1];
             first < stop && !rows.crew.interrupted(member); first += Posed::BATCH)
            rows.scan(*this, search, request.X, chunk, first,
                      smaller(first + Posed::BATCH, stop));
    }

    void visit(Search& search, Index chunk, Index row) const {
        const SearchSpace& space = rows.space;
        const Support<double>& fit = search.fit;
        const Index n_chosen = request.n_chosen, width = search.posed.width;
        search.adopt(request.supports + row * request.capacity);
        search.price_moves();
        const double count = request.counts[row] * search.posed.slope_at(fit.left);
        double* table = request.tables + chunk * (n_chosen + 1) * space.width;
        credit<double>(table + n_chosen * space.width, search.best, {0, nullptr}, count, width);
        for (Index j = 0; j < fit.size; j++) {
            double* gains = search.gains + j * space.stride;
            const Index slot = space.slots[fit.columns[j]];
            for (Index i = 0; i < fit.size; i++) gains[fit.columns[i]] = -INFINITY;
            double fallback =
                -fit.weights[j] * fit.weights[j] / search.inverse[j * fit.pitch + j];
            for (Index i = 0; i < n_chosen; i++)
                fallback = larger(gains[request.chosen[i]], fallback);
            request.costs[chunk * n_chosen + slot] -= count * fallback;
            tally(table + slot * space.width, gains, fallback, search.best, count, width);
        }
    }
};
