// The learner's loop: gather a batch, code it, move the atoms, and renew some.
#pragma once
#include <cfloat>
#include <numeric>

#include "anchors.hpp"
#include "coders.hpp"
#include "prices.hpp"
#include "renewal.hpp"

// What is learnt, in arrays that have room for the spare atoms. Masses are in units of `unit`
// squared.
struct Learnt {
    void *atoms, *average;  // unit atoms, and their running mean, in rows of `length`
    const void* anchors;    // where the rows that are no longer held would have the atoms
    double* ages;           // the full steps that each atom has taken
    double* masses;         // the running mean of an atom's squared weight in a row
    double* priors;         // the same for the rows that are no longer held
    Index n_atoms, n_spares, n_kept, n_features, length;
    double unit;  // by which rows are divided
};

// The settings that the loop reads. Python's `Settings` describes them.
struct Rates {
    double least_news, firm_weight, past_share;
    bool positive_code, positive_dict;
};

// A batch's mean loss, and the mean energy of its targets.
struct Totals {
    double loss, energy;
};

// A method that is cancelled leaves the learner void.
struct AnyLearner {
    virtual ~AnyLearner() {}
    // Takes a step on batch b.
    virtual void step(const Draws& draws, Index b, const Step& step, Crew& crew) = 0;
    // Codes batch b on the averaged atoms.
    virtual Totals measure(const Draws& draws, Index b, const Step& step, Crew& crew) = 0;
    Index turn = 0;  // varies the seeds of spare atoms
};

template <class R>
class TypedLearner final : public AnyLearner {
public:
    TypedLearner(const Learnt& learnt, const Rates& rates, const Passes* passes,
                 Coder<R>* coder)
        : state(learnt),
          rates(rates),
          coder(coder),
          atoms{(R*)state.atoms, state.n_atoms, state.n_features, state.length, passes},
          average(atoms) {
        average.rows = (R*)state.average;
    }

    void step(const Draws& draws, Index b, const Step& step, Crew& crew) override {
        if (!code(atoms, draws, b, step, crew)) return;
        std::copy_n(batch.codes.losses, batch.n_rows, draws.losses + batch.first_draw);
        const bool has_spares = atoms.count > state.n_atoms;
        if (step.prunes && has_spares)
            appraisal.add(atoms, batch, rates.positive_code, prices.data(), crew);
        const Index n_new = !step.grows || has_spares
                                ? 0
                                : seed_spares(atoms, batch, state.n_spares, rates.positive_code,
                                              rates.positive_dict, rates.least_news, turn++);
        move(step, crew);
        if (crew.cancelled) return;
        n_tried++;
        for (Index j = 0; has_spares && j < atoms.count; j++)
            tried[j] += 2.0 / (n_tried + 1) * (masses[j] - tried[j]);
        if (n_new) grow(n_new);
        if (step.prunes && has_spares) prune(step.level);
    }

    Totals measure(const Draws& draws, Index b, const Step& step, Crew& crew) override {
        average.count = state.n_atoms;
        if (!code(average, draws, b, step, crew)) return {};
        const Index d = state.n_features;
        double energy = 0;
        for (Index row = 0; row < batch.n_rows; row++)
            energy += batch.weights[row] * atoms.passes->energy(batch.rows + row * d, d);
        const double* losses = batch.codes.losses;
        return {std::inner_product(losses, losses + batch.n_rows, batch.weights, 0.0), energy};
    }

private:
    const Learnt state;
    const Rates rates;
    const std::unique_ptr<Coder<R>> coder;
    AtomRows<R> atoms, average;
    Batch<R> batch;
    Appraisal<R> appraisal;
    Anchoring<R> anchoring;
    Aligned<Use<R>> uses;
    std::vector<Index> starts, ends, stand_ins;
    std::vector<double> leverages, says, masses, decays, holds, speeds, prices;
    // Each atom's mean mass in the steps since spares joined, of which the later count more.
    std::vector<double> tried;
    Index n_tried = 0;

    bool code(const AtomRows<R>& on, const Draws& draws, Index b, const Step& step,
              Crew& crew) {
        batch.gather(draws, b, state.n_features, state.unit, crew);
        if (!crew.cancelled) coder->code(on, batch, step, {step.level}, crew);
        return !crew.interrupted(0);
    }

    // Gives each row its say in the moves. A large residual tells more of its own row than of
    // new ones, so its pull is bounded. A row shrinks its residual by its leverage, the share
    // of its atoms' masses that it supplies, so that is added back.
    void weigh(const Step& step) {
        says.assign(batch.weights, batch.weights + batch.n_rows);
        if (!step.caution) return;
        double mean = 0;
        leverages.resize(atoms.count);
        for (Index j = 0; j < atoms.count; j++)
            leverages[j] = step.row_share / std::max(state.masses[j], DBL_MIN);
        for (Index row = 0; row < batch.n_rows; row++) {
            const R* values = batch.values(row);
            const int* support = batch.support(row);
            double growth = 1;
            for (Index i = 0, count = batch.codes.counts[row]; i < count; i++)
                growth += std::min(leverages[support[i]] * values[i] * values[i], 1.0);
            says[row] = batch.codes.losses[row] * growth * growth;
            mean += batch.weights[row] * says[row];
        }
        const double rate = step.caution / std::max(mean, DBL_MIN);
        for (Index row = 0; row < batch.n_rows; row++)
            says[row] =
                batch.weights[row] * std::sqrt((1 + step.caution) / (1 + rate * says[row]));
    }

    // Shrinks the weights, as a lasso would, which keeps atoms from settling on noise. It sums
    // each atom's uses, their squares, and in `decays` their pull along the atom itself.
    void tally(double shrinkage) {
        const Index k = atoms.count;
        starts.assign(k + 1, 0), masses.assign(k, 0), decays.assign(k, 0);
        Index* __restrict n_uses = starts.data() + 1;
        double* __restrict squares = masses.data(), * __restrict pulls = decays.data();
        for (Index row = 0; row < batch.n_rows; row++) {
            const double left = shrinkage ? std::sqrt(2 * batch.codes.losses[row]) : 0;
            const double say = says[row], penalty = batch.penalty(row);
            const R reach = R(rates.firm_weight * left), most = R(shrinkage * left);
            const int* __restrict support = batch.support(row);
            R* __restrict values = batch.values(row);
            for (Index i = 0, count = batch.codes.counts[row]; i < count; i++) {
                const R whole = std::fabs(values[i]), cut = most * (whole < reach);
                const R size = whole - std::min(cut, whole);
                const double part = say * size;
                const Index j = support[i];
                values[i] = std::copysign(size, values[i]);
                n_uses[j]++, squares[j] += part * size, pulls[j] += part * (cut + penalty);
            }
        }
    }

    // In one atom, the squared error is a parabola whose curvature is its mass. A young atom
    // goes the whole way down on each batch. An old one remembers more batches, and moves less.
    void move(const Step& step, Crew& crew) {
        const Index k = atoms.count;
        weigh(step);
        tally(step.shrinkage);
        speeds.assign(k, 0), holds.assign(k, 0);
        for (Index j = 0; j < k; j++) {
            const double by_age = 1 / std::max(1.0, state.ages[j] / step.settling);
            const double share = step.portion * std::max(by_age, step.pace);
            state.masses[j] += share * (masses[j] - state.masses[j]);
            const double prior = rates.past_share * state.priors[j];
            const double mass = state.masses[j] + share * (decays[j] + prior);
            if (j >= state.n_kept && masses[j] > 0 && Precision<R>::in_range(mass))
                speeds[j] = step.stretch * share / mass;
            holds[j] = speeds[j] * prior;
            decays[j] *= speeds[j];
            starts[j + 1] = starts[j] + (speeds[j] ? starts[j + 1] : 0);
        }
        Use<R>* by_atom = uses.reserve(starts[k] + 1);
        ends = starts;
        for (Index row = 0; row < batch.n_rows; row++) {
            const R* values = batch.values(row);
            for (Index i = 0, count = batch.codes.counts[row]; i < count; i++)
                if (const Index j = batch.support(row)[i]; speeds[j])
                    by_atom[ends[j]++] = {int(row), values[i],
                                          R(speeds[j] * says[row] * values[i])};
        }
        atoms.passes->engine->refit(
            {(R*)batch.rows, batch.codes, atoms.rows, ways_back(by_atom, crew), by_atom,
             starts.data(), decays.data(), holds.data(), batch.n_rows, k, state.n_features,
             state.length, rates.positive_dict},
            crew);
        in_runs(crew, k, rows_in_run(state.length), [&](Index first, Index stop, int) {
            for (Index j = std::max(first, state.n_kept); j < stop; j++) settle(j, step);
        });
    }

    // The middle one of an atom's uses stands in for the rows that are gone.
    const R* ways_back(const Use<R>* by_atom, Crew& crew) {
        if (std::none_of(holds.begin(), holds.end(), [](double hold) { return hold; }))
            return nullptr;
        stand_ins.assign(atoms.count, -1);
        for (Index j = 0; j < atoms.count; j++)
            if (holds[j]) stand_ins[j] = by_atom[(starts[j] + starts[j + 1]) / 2].row;
        return anchoring.ways(atoms, (const R*)state.anchors, batch, stand_ins, crew);
    }

    // Gives a moved atom unit norm, and lets the average follow.
    void settle(Index j, const Step& step) {
        R* __restrict atom = atoms[j], * __restrict mean = average[j];
        if (speeds[j] && !atoms.normalise(j)) std::copy_n(mean, state.length, atom);
        const double span = step.averaged * step.portion;
        const R share = R(span / (state.ages[j] + span));
        for (Index f = 0; f < state.length; f++) mean[f] += share * (atom[f] - mean[f]);
        if (!average.normalise(j)) std::copy_n(atoms[j], state.length, average[j]);
        state.ages[j] += step.portion * (1 - step.heat);
    }

    void grow(Index n_new) {
        for (Index j = atoms.count; j < atoms.count + n_new; j++) {
            state.ages[j] = state.masses[j] = state.priors[j] = 0;
            std::copy_n(atoms[j], state.length, average[j]);
        }
        atoms.count += n_new;
        prices.assign(atoms.count, 0), tried.assign(atoms.count, 0), n_tried = 0;
    }

    // A spare that stays takes the place of an atom that leaves: its neighbour's, if it can.
    void prune(Index level) {
        const Index k = state.n_atoms;
        const Neighbours<R>& near = appraisal.neighbours;
        const std::vector<double> none(atoms.count);
        Stakes stakes[] = {{near.of, none}, {near.next, none}};
        // The weight of the rows that are gone, over that of the rows that are held.
        const double gone = std::accumulate(state.priors, state.priors + k, 0.0) /
                            std::accumulate(tried.begin(), tried.end(), DBL_MIN);
        for (Index j = 0; j < atoms.count; j++) {
            // A rare atom has few uses in one batch. So that gives only the price for a unit of
            // mass, beside a faint guess from the cosine, and the mass comes from the whole
            // trial.
            const double guess = tried[j] / (n_tried * n_tried);
            const double rate =
                guess ? (prices[j] + guess * near.apart[j]) / (masses[j] + guess) : 0;
            // Rows that are gone pay that rate too, as far as they used the atom as these do.
            // The others are taken to fall back on its neighbours: on both if codes allow, so
            // that no blend of two common atoms outprices a rare one.
            const double alike = std::min(state.priors[j], gone * tried[j]);
            const double others = state.priors[j] - alike;
            const double lost = others && level > 1
                                    ? near.apart_from_both(atoms, j, rates.positive_code)
                                    : near.apart[j];
            prices[j] = (tried[j] + alike) * rate + others * lost;
            stakes[0].amounts[j] = (tried[j] + others) * near.apart_from_next[j];
            stakes[1].amounts[j] = others * (near.apart[j] - lost);
        }
        std::vector<char> leaves = cheapest(prices, stakes, state.n_kept, atoms.count - k);
        for (Index spare = k; spare < atoms.count; spare++)
            if (const Index j = near.of[spare]; !leaves[spare] && j < k && leaves[j])
                replace(j, spare), leaves[j] = false, leaves[spare] = true;
        for (Index spare = k, j = 0; spare < atoms.count; spare++) {
            if (leaves[spare]) continue;
            while (!leaves[j]) j++;
            replace(j++, spare);
        }
        atoms.count = k;
    }

    void replace(Index j, Index spare) {
        double overlap;
        const void* old = average[j];
        atoms.passes->dots(&old, 1, average[spare], state.length, &overlap);
        const R sign = overlap < 0 && !rates.positive_code ? -1 : 1;
        for (Index f = 0; f < state.length; f++)
            atoms[j][f] = sign * atoms[spare][f], average[j][f] = sign * average[spare][f];
        state.ages[j] = state.ages[spare], state.masses[j] = state.masses[spare];
        state.priors[j] = 0;
    }
};
