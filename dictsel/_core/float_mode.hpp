// Subnormal numbers, which arithmetic meets in the tails of smooth atoms, slow some processors
// down tenfold. Beside unit atoms and rows in range they are nothing, so kernels flush them.
#pragma once
#include <cstdint>
#if defined(__x86_64__) || defined(_M_X64)
#include <xmmintrin.h>
#endif

// Sets whether this thread takes subnormal numbers for zero, until the end of its scope.
class FloatMode {
public:
    explicit FloatMode(bool flush = true)
        : before(get()), during(flush ? before | FLUSH : before & ~FLUSH) {
        if (during != before) set(during);
    }
    ~FloatMode() {
        if (during != before) set(before);
    }
    FloatMode(const FloatMode&) = delete;

private:
#if defined(__x86_64__) || defined(_M_X64)
    static constexpr std::uint64_t FLUSH = 0x8040;  // FTZ and DAZ
    static std::uint64_t get() { return _mm_getcsr(); }
    static void set(std::uint64_t mode) { _mm_setcsr(unsigned(mode)); }
#else  // Arm computes with them at full speed.
    static constexpr std::uint64_t FLUSH = 0;
    static std::uint64_t get() { return 0; }
    static void set(std::uint64_t) {}
#endif
    const std::uint64_t before, during;
};
