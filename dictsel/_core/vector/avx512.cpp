#include "../engine/engine.hpp"

// DICTSEL_EMULATE_AVX512 builds the 64-byte vectors from AVX2 instructions, so that a
// processor without AVX-512 can test them.
#ifdef DICTSEL_EMULATE_AVX512
#define TARGET "avx2,fma"
#define SUPPORTED (avx2_passes(single) != nullptr)
#else
#define TARGET "avx2,fma,avx512f,avx512bw,avx512dq,avx512vl"
#define SUPPORTED                                                               \
    (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") && \
     __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"))
#endif

#ifdef DICTSEL_X86
BEGIN_TARGET(TARGET)
#define VECTOR_BYTES 64
#include "table.hpp"
END_TARGET
#endif

const Passes* avx512_passes(bool single) {
#ifdef DICTSEL_X86
    if (SUPPORTED) return single ? &TABLE<float> : &TABLE<double>;
#endif
    return nullptr;
}
