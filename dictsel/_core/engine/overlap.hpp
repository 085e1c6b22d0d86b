// Among thousands of atoms, a screened pursuit waits on main memory for each new Gram row, and
// the product waits on arithmetic. So a batch's product is made in the waits of the batch
// before it. An exact pursuit gains nothing by that.

template <class R>
class Overlap {
public:
    explicit Overlap(const Dictionary<R>& atoms)
        : atoms(atoms),
          length((atoms.n_features + 1) / 2),
          panel_bytes(length * ROUGH_PANEL * sizeof(RoughPair)),
          rounded(PRODUCT_ROWS, atoms.n_features),
          column(atoms.width) {}

    // Turns to the product of PRODUCT_ROWS adjacent rows.
    void begin(const R* rows, R* correlations) {
        for (Index r = 0; r < PRODUCT_ROWS; r++) {
            sources[r] = rows + r * atoms.n_features;
            out[r] = correlations + r * atoms.stride;
        }
        rounded.take(sources, PRODUCT_ROWS);
        column = tile = 0;
    }

    // Works on the product for about as long as this memory takes to arrive.
    void await(const void* start, Index n_bytes) {
        const char *at = (const char*)start, *end = at + n_bytes;
        const Index n_tiles = 1 + n_bytes / (length * MOST_PACE);
        const Index pace = (n_bytes + n_tiles * length - 1) / (n_tiles * length);
        for (; at < end && column < atoms.width; at += pace * length) advance({at, pace});
        if (at < end) fetch(at, end - at);
    }

    void finish() {
        while (column < atoms.width) advance({(const char*)sources[0], 0});
    }

private:
    static constexpr Index TILES = PRODUCT_ROWS / 6;  // in a panel
    // The bytes that main memory brings one core during a tile's step, beside the next panel's.
    static constexpr Index MOST_PACE = 24;
    const Dictionary<R>& atoms;
    const Index length, panel_bytes;
    RoughRows<R> rounded;
    const R* sources[PRODUCT_ROWS];
    R* out[PRODUCT_ROWS];
    Index column, tile = 0;

    void advance(Stream wanted) {
        const char* top = (const char*)atoms.packed + column / ROUGH_PANEL * panel_bytes;
        const Stream next{top + panel_bytes + tile * panel_bytes / TILES,
                          panel_bytes / TILES / length};
        rough_tile<R, 6>(rounded, 6 * tile, out, column, (const RoughPair*)top, next, wanted);
        if (++tile == TILES) tile = 0, column += ROUGH_PANEL;
    }
};
