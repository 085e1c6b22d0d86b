// Builds the engine for vectors of VECTOR_BYTES bytes. Each file uses only those above it.
#include "memory.hpp"
#include "support.hpp"
#include "pursuit.hpp"
#include "rough.hpp"
#include "dictionary.hpp"
#include "overlap.hpp"
#include "shortlist.hpp"
#include "solver.hpp"
#include "exact.hpp"
#include "screened.hpp"
#include "ranking.hpp"
#include "grouped.hpp"
#include "in_step.hpp"
#include "batches.hpp"
#include "sweeps.hpp"
#include "posed.hpp"
#include "moves.hpp"
#include "search.hpp"
#include "searches.hpp"
#include "refit.hpp"
#include "spans.hpp"

template <class R>
class LoneOmp final : public LonePursuit {
public:
    LoneOmp(const R* gram, Index stride, Index capacity)
        : pursuit(capacity, stride, 1, false, false) {
        field.gram = gram, field.stride = stride;
        support = pursuit.fit.columns, weights = pursuit.fit.weights;
    }

    double run(const void* correlations, double energy, Index width, Index limit,
               const int* known, Index n_known) override {
        field.correlations = (const R*)correlations, field.energy = energy;
        field.width = padded(width, Leader<R>::STEP);
        pursuit.begin(field, {limit});
        for (Index j = 0; j < n_known; j++) pursuit.offer(known[j]);
        pursuit.advance(limit);
        size = pursuit.fit.size;
        return larger(pursuit.fit.left, 0.0);
    }

private:
    StoredField<R> field;
    Pursuit<R> pursuit;
};

template <class R>
struct TypedEngine final : Engine {
    bool measure(const Tables& tables, Crew& crew) const override {
        Measuring<R> job{Dictionary<R>(tables)};
        crew.spread(job, job.atoms.n_bands());
        return job.safe;
    }
    void pack(const Tables& tables, Crew& crew) const override {
        Packing<R> job{Dictionary<R>(tables)};
        crew.spread(job, job.n_runs());
    }
    void fill_gram(const Tables& tables, Crew& crew) const override {
        GramFilling<R> job{Dictionary<R>(tables), crew};
        crew.spread(job, job.n_chunks());
    }
    bool code(const Tables& tables, const Request& request, Crew& crew) const override {
        Setting<R> setting{Dictionary<R>(tables), request, crew, 1};
        for (Index b = 0; request.starts && b < request.n_blocks; b++)
            setting.n_rows = larger(setting.n_rows, request.starts[b + 1] - request.starts[b]);
        const bool needs_no_rows = request.codes.capacity == 1 && !request.groups.bounds;
        if (setting.is_stored() || (tables.packed && needs_no_rows))
            Batches<R>(setting).code();
        else
            Sweeping<R>{setting}.code();
        return setting.complete;
    }
    bool search(const SearchSpace& space, const SearchRequest& request,
                Crew& crew) const override {
        SearchCoding<R> job{{space, crew}, request};
        crew.spread(job, padded(request.n_rows, PRODUCT_ROWS) / PRODUCT_ROWS);
        return job.rows.finite;
    }
    void price_pairs(const SearchSpace& space, const PairRequest& request,
                     Crew& crew) const override {
        PairPricing<R> job{{space, crew}, request};
        crew.spread(job, request.n_chunks);
    }
    void refit(const RefitRequest& request, Crew& crew) const override {
        Refitting<R> job(request, crew);
        crew.spread(job, job.n_slices());
    }
    LonePursuit* lone_pursuit(const void* gram, Index stride, Index capacity) const override {
        return new LoneOmp<R>((const R*)gram, stride, capacity);
    }
    Span* span(const ChosenAtoms& atoms, Index capacity, double least_norm) const override {
        return new TypedSpan<R>(atoms, capacity, least_norm);
    }
};

template <class R>
constexpr TypedEngine<R> ENGINE{};
