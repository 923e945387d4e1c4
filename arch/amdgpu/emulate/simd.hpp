#pragma once

// Hot functions are compiled once for each kind of host vector unit, and one is picked when an
// instruction is decoded. So the library runs on any processor.

#include "emulate/bits.hpp"

#include <array>

namespace gemmery::amdgpu::emulate {

enum class Simd : u8 { baseline, avx2, avx512 };

#if defined(__x86_64__)
#define GEMMERY_AVX2 gnu::target("avx2,fma,f16c,bmi,bmi2")
#define GEMMERY_AVX512 gnu::target("avx512f,avx2,fma,f16c,bmi,bmi2")

inline Simd host_simd() {
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("f16c") ||
        !__builtin_cpu_supports("bmi2"))
        return Simd::baseline;
    return __builtin_cpu_supports("avx512f") ? Simd::avx512 : Simd::avx2;
}
#else
#define GEMMERY_AVX2
#define GEMMERY_AVX512

inline Simd host_simd() { return Simd::baseline; }
#endif

template <auto body, typename... Args> [[GEMMERY_AVX2, gnu::flatten]] void with_avx2(Args... args) { body(args...); }

template <typename Body> [[GEMMERY_AVX2, gnu::flatten]] auto call_with_avx2(Body body) { return body(); }

/// Calls a lambda, compiled for the host's vector unit.
template <typename Body> auto vectorised(Simd simd, Body body) {
    return simd == Simd::baseline ? body() : call_with_avx2(body);
}

/// A function that returns nothing, compiled with and without AVX2.
template <typename... Args> struct Variants {
    using Function = void (*)(Args...);

    template <auto body> static constexpr Variants of() { return {body, with_avx2<body, Args...>}; }
    Function operator[](Simd simd) const { return simd == Simd::baseline ? baseline : avx2; }

    Function baseline = nullptr;
    Function avx2 = nullptr;
};

/// Calls `body` for each lane, as vector code. A lane must not touch what another writes.
template <typename Body> void for_lanes(int lanes, Body body) {
    for (std::ptrdiff_t first = 0; first < lanes; first += 32) {
#pragma omp simd
        for (std::ptrdiff_t lane = 0; lane < 32; ++lane)
            body(first + lane);
    }
}

inline constexpr std::array<u32, 32> lane_bits = [] {
    std::array<u32, 32> bits{};
    for (int lane = 0; lane < 32; ++lane)
        bits[lane] = 1U << lane;
    return bits;
}();

struct Summary {
    u32 any = 0; ///< the OR of all values
    u32 highest = 0;
};

/// Of the values in some of a wave's lanes.
inline Summary summarise(const u32* values, LaneSet set, int lanes) {
    u32 any = 0;
    u32 highest = 0;
    for (std::ptrdiff_t first = 0; first < lanes; first += 32, set >>= 32)
        for (std::ptrdiff_t lane = 0; lane < 32; ++lane) {
            const u32 value = values[first + lane] & -static_cast<u32>((static_cast<u32>(set) & lane_bits[lane]) != 0);
            any |= value;
            highest = value > highest ? value : highest;
        }
    return {any, highest};
}

} // namespace gemmery::amdgpu::emulate
