// The portable build: SSE2 on x86-64, NEON on Arm.
#include "../engine/engine.hpp"

#define VECTOR_BYTES 16
#include "table.hpp"

const Passes* baseline_passes(bool single) { return single ? &TABLE<float> : &TABLE<double>; }
