#pragma once

#include <concepts>

namespace gemmery::amdgpu {

template <std::integral T> constexpr T ceil_div(T value, std::type_identity_t<T> divisor) {
    return (value + divisor - 1) / divisor;
}

template <std::integral T> constexpr T round_up(T value, std::type_identity_t<T> multiple) {
    return ceil_div(value, multiple) * multiple;
}

/// The largest power of two that divides `value`.
constexpr int power_of_two_in(int value) { return value & -value; }

} // namespace gemmery::amdgpu
