// Vectors of VECTOR_BYTES bytes, through the vector extensions of GCC and Clang.
// Other compilers get vectors of one lane.

#if HAS_VECTORS
#define INLINE inline __attribute__((always_inline))
#define NOT_INLINE __attribute__((noinline))
#define UNROLLED_FOR _Pragma("GCC unroll 16") for

template <class R, int Bytes>
struct VectorOf {
    typedef R Type __attribute__((vector_size(Bytes)));
};
template <class R>
using Vec = typename VectorOf<R, VECTOR_BYTES>::Type;
typedef VectorOf<std::uint64_t, VECTOR_BYTES>::Type Bits;

// Reduces the lanes by halving the vector.
template <class R, class Op, int Bytes = VECTOR_BYTES>
INLINE R fold(typename VectorOf<R, Bytes>::Type v) {
    if constexpr (Bytes == 2 * sizeof(R)) {
        return Op::apply(R(v[0]), R(v[1]));
    } else {
        typename VectorOf<R, Bytes / 2>::Type low, high;
        __builtin_memcpy(&low, &v, Bytes / 2);
        __builtin_memcpy(&high, (const char*)&v + Bytes / 2, Bytes / 2);
        return fold<R, Op, Bytes / 2>(Op::apply(low, high));
    }
}

// Reduces the lanes of four vectors, in fewer instructions than one at a time.
template <class R, class Op, int Bytes = VECTOR_BYTES>
INLINE void fold_four(const typename VectorOf<R, Bytes>::Type* v, R* out) {
    typedef typename VectorOf<R, 16>::Type Short;
    if constexpr (Bytes > 16) {
        typename VectorOf<R, Bytes / 2>::Type halves[4], low, high;
        UNROLLED_FOR (int i = 0; i < 4; i++) {
            __builtin_memcpy(&low, &v[i], Bytes / 2);
            __builtin_memcpy(&high, (const char*)&v[i] + Bytes / 2, Bytes / 2);
            halves[i] = Op::apply(low, high);
        }
        fold_four<R, Op, Bytes / 2>(halves, out);
    } else if constexpr (sizeof(R) == 4) {
        const Short a = Op::apply(Short{v[0][0], v[1][0], v[0][1], v[1][1]},
                                  Short{v[0][2], v[1][2], v[0][3], v[1][3]});
        const Short b = Op::apply(Short{v[2][0], v[3][0], v[2][1], v[3][1]},
                                  Short{v[2][2], v[3][2], v[2][3], v[3][3]});
        const Short all =
            Op::apply(Short{a[0], a[1], b[0], b[1]}, Short{a[2], a[3], b[2], b[3]});
        __builtin_memcpy(out, &all, 16);
    } else {
        UNROLLED_FOR (int i = 0; i < 4; i++) out[i] = Op::apply(R(v[i][0]), R(v[i][1]));
    }
}
// For reading, into the second cache: other threads may share the row.
INLINE void prefetch(const void* p) { __builtin_prefetch(p, 0, 2); }
INLINE void copy_bytes(void* to, const void* from, Index n) { __builtin_memcpy(to, from, n); }
#else
#define INLINE inline
#define NOT_INLINE
#define UNROLLED_FOR for

template <class R>
using Vec = R;
typedef std::uint64_t Bits;

template <class R, class Op>
INLINE R fold(R v) {
    return v;
}
template <class R, class Op>
INLINE void fold_four(const R* v, R* out) {
    std::copy_n(v, 4, out);
}
INLINE void prefetch(const void*) {}
INLINE void copy_bytes(void* to, const void* from, Index n) { std::memcpy(to, from, n); }
#endif

// The width of the x86 instructions that may be named, or 0.
#if defined(DICTSEL_X86) && !(defined(DICTSEL_EMULATE_AVX512) && VECTOR_BYTES == 64)
#define X86_VECTOR_BYTES VECTOR_BYTES
#else
#define X86_VECTOR_BYTES 0
#endif

// Stops the compiler from loading a vector again for each of its uses.
template <class V>
INLINE void keep_in_register(V& v) {
#if defined(DICTSEL_X86) && !defined(DICTSEL_EMULATE_AVX512) && !defined(__clang__)
    asm("" : "+v"(v));
#endif
}

// Stops it from keeping a register for each offset from a pointer.
template <class T>
INLINE void keep_in_pointer(T*& p) {
#if HAS_VECTORS
    asm("" : "+r"(p));
#endif
}

// The integers that are as wide as R.
template <class R>
using Whole = std::conditional_t<sizeof(R) == 4, std::int32_t, std::int64_t>;

template <class R>
constexpr int LANES = sizeof(Vec<R>) / sizeof(R);

// How many vectors, up to `most`, make a step that divides `multiple` floats.
template <class R>
constexpr int vectors_in(int multiple, int most) {
    return multiple / LANES<R> < most ? multiple / LANES<R> : most;
}

template <class R>
INLINE Vec<R> load(const R* p) {
    Vec<R> v;
    copy_bytes(&v, p, sizeof v);
    return v;
}
template <class R>
INLINE void store(R* p, Vec<R> v) {
    copy_bytes(p, &v, sizeof v);
}
template <class R>
INLINE Vec<R> splat(R x) {
    return x - Vec<R>{};
}
// 0, 1, 2, ...
template <class R>
INLINE Vec<R> ramp() {
    static constexpr R steps[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return load(steps);
}
template <class V>
INLINE V larger(V a, V b) {
    return a > b ? a : b;
}
// Beside a constant, GCC would compare and blend. These agree with that, NaN included.
#if X86_VECTOR_BYTES == 32
INLINE Vec<float> larger(Vec<float> a, Vec<float> b) { return _mm256_max_ps(a, b); }
INLINE Vec<double> larger(Vec<double> a, Vec<double> b) { return _mm256_max_pd(a, b); }
#endif
template <class V>
INLINE V smaller(V a, V b) {
    return a < b ? a : b;
}

template <class R>
INLINE Vec<R> square_root(Vec<R> v) {
    R values[LANES<R>];
    store(values, v);
    for (int i = 0; i < LANES<R>; i++) values[i] = std::sqrt(values[i]);
    return load(values);
}

// Reduces the lanes of as many vectors as there are lanes.
template <class R, class Op>
INLINE void fold_each(const Vec<R>* v, R* out) {
    UNROLLED_FOR (int i = 0; i + 4 <= LANES<R>; i += 4) fold_four<R, Op>(v + i, out + i);
    UNROLLED_FOR (int i = 0; LANES<R> < 4 && i < LANES<R>; i++) out[i] = fold<R, Op>(v[i]);
}

// out[j][i] = in[i][j], for a square of side four.
template <class R>
INLINE void transpose_four(const R* in, Index in_step, R* out, Index out_step) {
#if HAS_VECTORS
    if constexpr (sizeof(R) == 4) {
        typedef typename VectorOf<R, 16>::Type Four;
        Four v[4], t[4];
        UNROLLED_FOR (int i = 0; i < 4; i++) copy_bytes(v + i, in + i * in_step, 16);
        UNROLLED_FOR (int i = 0; i < 4; i += 2) {
            t[i] = Four{v[i][0], v[i + 1][0], v[i][1], v[i + 1][1]};
            t[i + 1] = Four{v[i][2], v[i + 1][2], v[i][3], v[i + 1][3]};
        }
        UNROLLED_FOR (int i = 0; i < 2; i++) {
            v[2 * i] = Four{t[i][0], t[i][1], t[i + 2][0], t[i + 2][1]};
            v[2 * i + 1] = Four{t[i][2], t[i][3], t[i + 2][2], t[i + 2][3]};
        }
        UNROLLED_FOR (int i = 0; i < 4; i++) copy_bytes(out + i * out_step, v + i, 16);
        return;
    }
#endif
    UNROLLED_FOR (int i = 0; i < 16; i++)
        out[i / 4 * out_step + i % 4] = in[i % 4 * in_step + i / 4];
}

struct Sum {
    template <class V>
    static INLINE V apply(V a, V b) {
        return a + b;
    }
};
struct Product {
    template <class V>
    static INLINE V apply(V a, V b) {
        return a * b;
    }
};
struct Max {
    template <class V>
    static INLINE V apply(V a, V b) {
        return larger(a, b);
    }
};
struct Min {
    template <class V>
    static INLINE V apply(V a, V b) {
        return smaller(a, b);
    }
};
