// OMP and ORMP whose moves each take a whole group of adjacent atoms, chosen by a `Ranking`.

template <class R, class Ranking>
class Grouped final : public Solver<R> {
    using Solver<R>::setting, Solver<R>::atoms, Solver<R>::block;

public:
    explicit Grouped(Setting<R>& setting)
        : Solver<R>(setting),
          request(setting.request),
          groups(request.groups),
          fit(request.codes.capacity, setting.n_rows, false),
          ranking(setting) {}

private:
    const Request& request;
    const Groups groups;
    Support<R> fit;
    Ranking ranking;
    double max_error = 0;
    Index n_taken = 0, chosen = -1;  // The chosen group waits for its Gram rows.

    void start(const Head<R>&) override {
        fit.begin(*this);
        ranking.begin();
        max_error = block->stops(request).max_error;
        n_taken = 0, chosen = -1;
    }

    State advance(int member, Index n_orders) override {
        for (;; chosen = -1) {
            if (chosen < 0) {
                if (n_taken == groups.limit || fit.size == fit.capacity ||
                    fit.left <= max_error)
                    return DONE;
                if (fit.size * block->n_rows >= MOVES_A_LOOK &&
                    setting.crew.interrupted(member))
                    return PAUSED;
                chosen = ranking.best(fit, Precision<R>::NOISE * block->energy);
                if (chosen < 0) return STUCK;
            }
            const Index first = groups.bounds[chosen], stop = groups.bounds[chosen + 1];
            if (!find_rows(first, stop, n_orders)) return WAITING;
            ranking.bar(chosen);
            if (take(first, stop)) block->record(request.codes, fit, n_taken++);
        }
    }

    // Tells whether some atoms have their Gram rows, and orders those that are lacking.
    bool find_rows(Index first, Index stop, Index n_orders) {
        for (Index j = first; j < stop && this->orders.size() < MOST_ORDERS; j++) {
            if (this->gram_row(j)) continue;
            if (!atoms.paired || j % 2 == 0)
                this->order_row(j);
            else if (!this->orders.size())
                turn<R>(this->gram_row(j - 1), 1, atoms.width, this->computed.add(j));
        }
        if (!this->orders.size()) return true;
        // A complex row is two products, and so many cost little more than one.
        if constexpr (std::is_same_v<Ranking, ComplexRanking<R>>)
            if (const Index n = smaller(n_orders / 2, groups.limit - n_taken);
                n > 1 && atoms.is_large())
                this->order_strongest(n, [this](Index j) { return ranking.score(j); });
        return false;
    }

    // Adds those of some atoms that are independent, and tells whether any is.
    bool take(Index first, Index stop) {
        const Index before = fit.size;
        for (Index j = first; j < stop && fit.size < fit.capacity; j++) {
            // Both halves of a complex atom have one pivot, which rounding must not judge
            // twice.
            const bool independent = fit.probe(j);
            if (groups.paired && j > first ? fit.size > before : independent) fit.accept();
        }
        return fit.size > before;
    }

    void write() override { block->write(request.codes, fit, fit.columns, atoms.n_features); }
};
