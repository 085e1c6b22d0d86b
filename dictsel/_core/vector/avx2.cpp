#include "../engine/engine.hpp"

#ifdef DICTSEL_X86
BEGIN_TARGET("avx2,fma")
#define VECTOR_BYTES 32
#include "table.hpp"
END_TARGET
#endif

const Passes* avx2_passes(bool single) {
#ifdef DICTSEL_X86
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return single ? &TABLE<float> : &TABLE<double>;
#endif
    return nullptr;
}
