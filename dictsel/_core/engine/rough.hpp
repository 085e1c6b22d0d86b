// Inner products from 16-bit integers, which are good to about 1e-5 for unit vectors. They take
// half the memory of float32 and, on x86, as little as half the time. They only ever nominate.

typedef std::int16_t Rough;
typedef std::int32_t RoughPair;  // two features, or a sum of products
// What 1 becomes. By Cauchy and Schwarz, no sum of products of unit vectors then overflows.
constexpr double ROUGH_ONE = 32000;
constexpr int ROUGH_VECTORS = 2, ROUGH_PANEL = ROUGH_VECTORS * LANES<RoughPair>;

template <class R>
INLINE Rough to_rough(R value) {
    return Rough(value + std::copysign(R(0.5), value));
}

// Writes `factor` times a vector, as whole pairs.
template <class R>
INLINE void to_rough(const R* __restrict x, R factor, Index n, Rough* __restrict out) {
    for (Index f = 0; f < n; f++) out[f] = to_rough(factor * x[f]);
    if (n % 2) out[n] = 0;
}

// Multiplies the halves of each lane, and adds the two products.
INLINE Vec<RoughPair> multiply_pairs(Vec<RoughPair> a, Vec<RoughPair> b) {
#if X86_VECTOR_BYTES == 64
    return (Vec<RoughPair>)_mm512_madd_epi16((__m512i)a, (__m512i)b);
#elif X86_VECTOR_BYTES == 32
    return (Vec<RoughPair>)_mm256_madd_epi16((__m256i)a, (__m256i)b);
#elif X86_VECTOR_BYTES == 16
    return (Vec<RoughPair>)_mm_madd_epi16((__m128i)a, (__m128i)b);
#else
    const Vec<RoughPair> low_a = ((a & 0xffff) ^ 0x8000) - 0x8000;
    const Vec<RoughPair> low_b = ((b & 0xffff) ^ 0x8000) - 0x8000;
    return low_a * low_b + (a >> 16) * (b >> 16);
#endif
}

// Left to itself, GCC converts the wider vectors in halves, or one lane at a time.
template <class R>
INLINE Vec<R> load_rough(const Rough* p) {
#if X86_VECTOR_BYTES == 64
    // Without a mask, these draw a false warning from GCC 12.
    if constexpr (sizeof(R) == 4)
        return _mm512_maskz_cvtepi32_ps(
            0xffff, _mm512_maskz_cvtepi16_epi32(0xffff, _mm256_loadu_si256((const __m256i*)p)));
    else
        return _mm512_maskz_cvtepi32_pd(
            0xff, _mm256_cvtepi16_epi32(_mm_loadu_si128((const __m128i*)p)));
#elif X86_VECTOR_BYTES == 32
    if constexpr (sizeof(R) == 4)
        return _mm256_cvtepi32_ps(_mm256_cvtepi16_epi32(_mm_loadu_si128((const __m128i*)p)));
    else
        return _mm256_cvtepi32_pd(_mm_cvtepi16_epi32(_mm_loadl_epi64((const __m128i*)p)));
#else
    R values[LANES<R>];
    UNROLLED_FOR (int i = 0; i < LANES<R>; i++) values[i] = p[i];
    return load(values);
#endif
}

// Up to PRODUCT_ROWS vectors, as pairs of features, and what scales their products back.
template <class R>
struct RoughRows {
    const Index n_features, n_pairs;
    Buffer<RoughPair> pairs;
    Buffer<Rough> row;
    R factors[PRODUCT_ROWS];

    RoughRows(Index n, Index n_features)
        : n_features(n_features),
          n_pairs((n_features + 1) / 2),
          pairs(n * n_pairs, false),
          row(2 * n_pairs, false) {}

    void take(const R* const* vectors, Index n) {
        for (Index r = 0; r < n; r++) {
            const double norm = std::sqrt(energy<R>(vectors[r], n_features));
            // A row out of range is correlated again, once it has been rescaled.
            const bool usable = norm > 0 && norm < INFINITY;
            to_rough(vectors[r], R(ROUGH_ONE / norm), usable * n_features, row);
            if (!usable) std::fill_n(&row[0], 2 * n_pairs, Rough(0));
            std::memcpy(pairs + r * n_pairs, row, n_pairs * sizeof(RoughPair));
            factors[r] = R(usable ? norm / (ROUGH_ONE * ROUGH_ONE) : 0);
        }
    }
};

// One panel of products, for the rows from `first` on.
template <class R, int Rows, class... Streams>
INLINE void rough_tile(const RoughRows<R>& rows, Index first, R* const* out, Index at,
                       const RoughPair* panel, Streams... streams) {
    const Index n_pairs = rows.n_pairs;
    const RoughPair* x = rows.pairs + first * n_pairs;
    constexpr int L = LANES<RoughPair>;
    Vec<RoughPair> sum[Rows][ROUGH_VECTORS] = {};
    for (Index f = 0; f < n_pairs; f++, panel += ROUGH_PANEL) {
        (streams.step(), ...);
        Vec<RoughPair> atoms[ROUGH_VECTORS];
        UNROLLED_FOR (int u = 0; u < ROUGH_VECTORS; u++) atoms[u] = load(panel + u * L);
        UNROLLED_FOR (int r = 0; r < Rows; r++) {
            const Vec<RoughPair> pair = splat(x[r * n_pairs + f]);
            UNROLLED_FOR (int u = 0; u < ROUGH_VECTORS; u++) {
                sum[r][u] += multiply_pairs(pair, atoms[u]);
                keep_in_register(sum[r][u]);
            }
        }
    }
    UNROLLED_FOR (int r = 0; r < Rows; r++) {
        RoughPair sums[ROUGH_PANEL];
        UNROLLED_FOR (int u = 0; u < ROUGH_VECTORS; u++) store(sums + u * L, sum[r][u]);
        R* __restrict row = out[first + r] + at, factor = rows.factors[first + r];
        for (int i = 0; i < ROUGH_PANEL; i++) row[i] = factor * R(sums[i]);
    }
}

// The columns from `start` to `stop` of up to PRODUCT_ROWS vectors' products with the atoms,
// which `packed` holds as (panels, pairs of features, ROUGH_PANEL).
template <class R>
void rough_product(const R* const* vectors, R* const* out, Index n, const RoughPair* packed,
                   Index n_features, Index start, Index stop) {
    RoughRows<R> rows(n, n_features);
    rows.take(vectors, n);
    const Index n_pairs = rows.n_pairs;
    const Index n_tiles = n / 6 + n % 6;
    const Index pace =
        (ROUGH_PANEL * sizeof(RoughPair) + n_tiles - 1) / larger(n_tiles, Index(1));
    for (Index at = start; at < stop; at += ROUGH_PANEL) {
        const RoughPair* panel = packed + at * n_pairs;
        const char* ahead = (const char*)(panel + ROUGH_PANEL * n_pairs);
        Index r = 0;
        for (; r + 6 <= n; r += 6, ahead += pace * n_pairs)
            rough_tile<R, 6>(rows, r, out, at, panel, Stream{ahead, pace});
        for (; r < n; r++, ahead += pace * n_pairs)
            rough_tile<R, 1>(rows, r, out, at, panel, Stream{ahead, pace});
    }
}
