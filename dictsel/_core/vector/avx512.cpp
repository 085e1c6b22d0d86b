#include "../engine/engine.hpp"

#ifdef DICTSEL_X86
#include "processor.hpp"

BEGIN_TARGET(AVX512_FEATURES)
#define VECTOR_BYTES 64
#include "table.hpp"
END_TARGET
#endif

const Passes* avx512_passes(bool single) {
#ifdef DICTSEL_X86
    if (processor::runs_avx512()) return single ? &TABLE<float> : &TABLE<double>;
#endif
    return nullptr;
}
