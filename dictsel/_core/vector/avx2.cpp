#include "../engine/engine.hpp"

#ifdef DICTSEL_X86
#include "processor.hpp"

BEGIN_TARGET(AVX2_FEATURES)
#define VECTOR_BYTES 32
#include "table.hpp"
END_TARGET
#endif

const Passes* avx2_passes(bool single) {
#ifdef DICTSEL_X86
    if (processor::runs_avx2()) return single ? &TABLE<float> : &TABLE<double>;
#endif
    return nullptr;
}
