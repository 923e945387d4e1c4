#pragma once

// Hot functions are compiled once for each kind of host vector unit, and one is picked when an
// instruction is decoded. So the library runs on any processor.

#include "emulate/bits.hpp"

namespace gemmery::amdgpu::emulate {

enum class Simd : u8 { baseline, avx2, avx512 };

#if defined(__x86_64__)
#define GEMMERY_AVX2 gnu::target("avx2,fma,bmi,bmi2")
#define GEMMERY_AVX512 gnu::target("avx512f,avx2,fma,bmi,bmi2")

inline Simd host_simd() {
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2"))
        return Simd::baseline;
    return __builtin_cpu_supports("avx512f") ? Simd::avx512 : Simd::avx2;
}
#else
#define GEMMERY_AVX2
#define GEMMERY_AVX512

inline Simd host_simd() { return Simd::baseline; }
#endif

template <auto body, typename... Args> [[GEMMERY_AVX2, gnu::flatten]] void with_avx2(Args... args) { body(args...); }

/// A function that returns nothing, compiled with and without AVX2.
template <typename... Args> struct Variants {
    using Function = void (*)(Args...);

    template <auto body> static constexpr Variants of() { return {body, with_avx2<body, Args...>}; }
    Function operator[](Simd simd) const { return simd == Simd::baseline ? baseline : avx2; }

    Function baseline = nullptr;
    Function avx2 = nullptr;
};

/// Calls `body` for each lane, as vector code. A lane must not touch what another writes.
template <typename Body> [[gnu::always_inline]] inline void for_lanes(int lanes, Body body) {
    for (std::ptrdiff_t first = 0; first < lanes; first += 32) {
#pragma omp simd
        for (std::ptrdiff_t lane = 0; lane < 32; ++lane)
            body(first + lane);
    }
}

} // namespace gemmery::amdgpu::emulate
