// Poses the coding of one row as least squares in float64, whatever its mask and sum rule.
//
// Under a mask, all inner products are taken over the known entries.
//
// Fractions w of atoms a leave the error f = |sum of w_i (a_i - x)|^2. For any q > 0, the
// non-negative u that minimises |sum of u_i (a_i - x)|^2 / q + (1 - sum of u)^2 is a multiple
// of the best w, and leaves f / (q + f). So fractions are non-negative least squares, exactly,
// with the Gram entries (a_i - x) . (a_j - x) / q + 1, and with correlations and energy of 1.

class Posed final : public Field<double> {
public:
    // Rows correlated at a time: few enough to stay in the first-level cache.
    static constexpr Index BATCH = 12;

    Posed(const SearchSpace& space, Index capacity)
        : space(space),
          samples(BATCH * space.length),
          masks(space.packed_squares ? BATCH * space.length : 0),
          products(BATCH * space.stride),
          row_norms(space.stride),
          ones(space.centre ? space.stride : 0),
          scratch(space.length),
          listed(larger(capacity, FEW_ATOMS)),
          computed(space.stride) {
        width =
            space.count < WIDTH_STEP ? padded(space.count, Leader<double>::STEP) : space.width;
        stride = space.stride;
        if (space.centre) std::fill_n(&ones[0], space.count, 1.0);
    }

    // Takes in some rows, and tells whether they are finite.
    template <class R>
    bool load(const R* X, Index n) {
        const Index d = space.n_features;
        double *rows[BATCH], *out[BATCH];
        bool finite = true;
        for (Index i = 0; i < n; i++, X += d) {
            double* __restrict x = rows[i] = samples + i * space.length;
            out[i] = products + i * stride;
            fetch(X + d, d * sizeof(R));
            if (space.centre)
                for (Index f = 0; f < d; f++) x[f] = X[f] - space.centre[f];
            else
                std::copy_n(X, d, x);
            for (Index f = 0; space.packed_squares && f < d; f++) {
                masks[i * space.length + f] = x[f] == x[f];
                x[f] = x[f] == x[f] ? x[f] : 0;
            }
            energies[i] = ::energy<double>(x, space.length);
            finite &= std::isfinite(energies[i]);
        }
        if (space.count > FEW_ATOMS) {
            product<double>((RowList)rows, (void**)out, n, space.packed, d, space.width);
            return finite;
        }
        for (Index a = 0; a < space.count; a++) listed[a] = atom(a);
        for (Index i = 0; i < n; i++)
            dots<double>(listed, space.count, rows[i], space.length, out[i]);
        return finite;
    }

    // Poses the problem of the i-th row taken in.
    void turn_to(Index i) {
        sample = samples + i * space.length;
        correlations = along = products + i * stride;
        energy = raw_energy = energies[i];
        norms = space.squares;
        computed.clear();
        mask = space.packed_squares ? masks + i * space.length : nullptr;
        if (mask && ::energy<double>(mask, space.length) == double(space.n_features))
            mask = nullptr;
        if (mask) {
            product_row<double>(mask, row_norms, space.packed_squares, space.n_features, 0,
                                space.width);
            norms = row_norms;
        }
        if (!space.centre) return;
        double total = 0;
        for (Index a = 0; a < space.count; a++)
            total += row_norms[a] = larger(norms[a] - 2 * along[a] + raw_energy, 0.0);
        // q is the mean squared distance to an atom, so that both terms are of one size.
        q = total > 0 ? total / double(space.count) : 1;
        over_q = 1 / q;
        for (Index a = 0; a < space.count; a++) row_norms[a] = row_norms[a] * over_q + 1;
        energy = 1, correlations = ones, norms = row_norms;
    }

    const double* gram_row(Index column) override {
        const Index slot = mask ? -1 : space.slots[column];
        const double* row = slot < 0 ? nullptr : space.gram + slot * stride;
        if (row && !space.centre) return row;
        if (const double* known = computed.find(column)) return known;
        double* out = computed.add(column);
        if (!row) {
            if (mask) multiply<double>(scratch, atom(column), mask, space.length);
            product_row<double>(mask ? scratch : atom(column), out, space.packed,
                                space.n_features, 0, space.width);
            row = out;
        }
        if (!space.centre) return out;
        const double offset = raw_energy - along[column] + q;
        for (Index a = 0; a < space.count; a++) out[a] = (row[a] - along[a] + offset) * over_q;
        std::fill(out + space.count, out + width, 0.0);
        return out;
    }

    // What the posed problem leaves when the row has this squared error, and the error's slope.
    double from_error(double error) const {
        return space.centre && error > 0 ? error / (q + error) : error;
    }
    double slope_at(double left) const {
        return space.centre && left < 1 ? q / ((1 - left) * (1 - left)) : 1;
    }

    // Turns the posed problem's weights into the row's, and returns its true squared error.
    double finish(const int* support, double* weights, Index size) {
        double total = 0;
        for (Index j = 0; j < size; j++) total += weights[j], listed[j] = atom(support[j]);
        for (Index j = 0; j < size; j++) weights[j] /= space.centre ? -total : -1;
        const double error =
            combine<double>(scratch, sample, listed, weights, size, space.length);
        for (Index j = 0; j < size; j++) weights[j] = -weights[j];
        if (!mask) return error;
        multiply<double>(scratch, scratch, mask, space.length);
        return ::energy<double>(scratch, space.length);
    }

private:
    static constexpr Index FEW_ATOMS = 24;  // Up to here, inner products beat a padded product.
    const SearchSpace& space;
    Buffer<double> samples, masks, products, row_norms, ones, scratch;
    Buffer<const void*> listed;
    RowCache<double> computed;
    double energies[BATCH];
    // The row at hand. Its mask is null if it has no holes.
    const double *sample = nullptr, *mask = nullptr, *along = nullptr;
    double raw_energy = 0, q = 1, over_q = 1;

    const double* atom(Index a) const { return space.atoms + a * space.length; }
};
