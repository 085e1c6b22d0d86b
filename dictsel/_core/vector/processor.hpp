// Which of x86-64's instruction sets may run: the processor must have them, and the system
// must save their registers.
//
// `__builtin_cpu_supports` would need the compiler's runtime, which on Windows may be missing,
// or never initialised and so deny everything.
#pragma once
#include <cstdint>
#ifdef __APPLE__
#include <sys/sysctl.h>

#include <cstdio>
#endif

namespace processor {

// The bits are those of Intel's Software Developer's Manual, under CPUID and XCR0.
constexpr std::uint32_t FMA = 1u << 12, OSXSAVE = 1u << 27, AVX = 1u << 28;  // leaf 1, ECX
constexpr std::uint32_t AVX2 = 1u << 5, AVX512F = 1u << 16, AVX512DQ = 1u << 17,
                        AVX512BW = 1u << 30, AVX512VL = 1u << 31;  // leaf 7, EBX
constexpr std::uint32_t YMM_STATE = 0x06, ZMM_STATE = 0xe0;        // XCR0

struct Leaf {
    std::uint32_t eax, ebx, ecx, edx;
};

inline Leaf cpuid(std::uint32_t number) {
    Leaf leaf;
    asm volatile("cpuid"
                 : "=a"(leaf.eax), "=b"(leaf.ebx), "=c"(leaf.ecx), "=d"(leaf.edx)
                 : "a"(number), "c"(0));
    return leaf;
}

// It faults without OSXSAVE.
inline std::uint32_t saved_state() {
    std::uint32_t low, high;
    asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}

inline bool has_all(std::uint32_t bits, std::uint32_t wanted) {
    return (bits & wanted) == wanted;
}

#ifdef __APPLE__
// macOS sets ZMM_STATE only at a thread's first use. Before 12.2, which is Darwin 21.3, it can
// lose the mask registers in a signal handler.
inline bool saves_avx512() {
    char release[64] = {};
    int enabled = 0, darwin = 0, update = 0;
    std::size_t release_size = sizeof release - 1, enabled_size = sizeof enabled;
    sysctlbyname("hw.optional.avx512f", &enabled, &enabled_size, nullptr, 0);
    sysctlbyname("kern.osrelease", release, &release_size, nullptr, 0);
    std::sscanf(release, "%d.%d", &darwin, &update);
    return enabled && (darwin > 21 || (darwin == 21 && update >= 3));
}
#else
inline bool saves_avx512() { return has_all(saved_state(), ZMM_STATE); }
#endif

inline bool runs_avx2() {
    return cpuid(0).eax >= 7 && has_all(cpuid(1).ecx, FMA | OSXSAVE | AVX) &&
           has_all(saved_state(), YMM_STATE) && has_all(cpuid(7).ebx, AVX2);
}

inline bool runs_avx512() {
#ifdef DICTSEL_EMULATE_AVX512
    return runs_avx2();
#else
    return runs_avx2() && has_all(cpuid(7).ebx, AVX512F | AVX512DQ | AVX512BW | AVX512VL) &&
           saves_avx512();
#endif
}

}  // namespace processor
