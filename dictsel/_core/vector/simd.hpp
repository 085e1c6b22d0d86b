// Vectors of VECTOR_BYTES bytes, through the vector extensions of GCC and Clang.
// Other compilers get vectors of one lane.

#if defined(__GNUC__)
#define INLINE inline __attribute__((always_inline))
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
INLINE void prefetch(const void* p) { __builtin_prefetch(p, 1, 2); }
INLINE void copy_bytes(void* to, const void* from, Index n) { __builtin_memcpy(to, from, n); }
#else
#define INLINE inline
#define UNROLLED_FOR for

template <class R>
using Vec = R;
typedef std::uint64_t Bits;

template <class R, class Op>
INLINE R fold(R v) {
    return v;
}
INLINE void prefetch(const void*) {}
INLINE void copy_bytes(void* to, const void* from, Index n) { std::memcpy(to, from, n); }
#endif

// Stops the compiler from loading a vector again for each of its uses.
template <class V>
INLINE void keep_in_register(V& v) {
#if defined(DICTSEL_X86) && !defined(DICTSEL_EMULATE_AVX512) && !defined(__clang__)
    asm("" : "+v"(v));
#endif
}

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
template <class V>
INLINE V larger(V a, V b) {
    return a > b ? a : b;
}
template <class V>
INLINE V smaller(V a, V b) {
    return a < b ? a : b;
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
