// What this compiler can make of the vector kernels.
#pragma once

// GCC and Clang have vector extensions. So has clang-cl, which does not define __GNUC__.
// MSVC has none, and gets vectors of one lane. DICTSEL_SCALAR gives those with any compiler.
#if (defined(__GNUC__) || defined(__clang__)) && !defined(DICTSEL_SCALAR)
#define HAS_VECTORS 1
#else
#define HAS_VECTORS 0
#endif

// On x86-64, the functions between BEGIN_TARGET and END_TARGET may use more instructions.
#if HAS_VECTORS && defined(__x86_64__)
#define DICTSEL_X86
#define PRAGMA(text) _Pragma(#text)
#ifdef __clang__
#define BEGIN_TARGET(features) \
    PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define END_TARGET PRAGMA(clang attribute pop)
#else
#define BEGIN_TARGET(features) PRAGMA(GCC push_options) PRAGMA(GCC target(features))
#define END_TARGET PRAGMA(GCC pop_options)
#endif

// vector/processor.hpp asks the processor for the same. DICTSEL_EMULATE_AVX512 builds the
// 64-byte vectors from AVX2 instructions, so that a processor without AVX-512 can test them.
#define AVX2_FEATURES "avx2,fma"
#ifdef DICTSEL_EMULATE_AVX512
#define AVX512_FEATURES AVX2_FEATURES
#else
#define AVX512_FEATURES "avx2,fma,avx512f,avx512bw,avx512dq,avx512vl"
#endif
#endif
