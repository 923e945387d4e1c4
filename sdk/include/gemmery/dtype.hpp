#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace gemmery {

/// f8 is OCP E4M3, bf8 E5M2, f6 E2M3, bf6 E3M2 and f4 E2M1. Elements narrower than a byte are packed from the lowest
/// bit up: the u4 values 1, 2, 3, 4 are the bytes 0x21, 0x43.
// clang-format off
enum class DType : std::uint8_t { f16, bf16, f32, f64, f8, bf8, f8_fnuz, bf8_fnuz, f6, bf6, f4, e8m0, i8, i32, u8, i4, u4 };
// clang-format on

int bits_of(DType type);
inline bool is_integer(DType type) { return type >= DType::i8; }
inline bool is_unsigned(DType type) { return type == DType::u8 || type == DType::u4; }
/// The fewest elements that fill whole bytes: 2 of four bits, 4 of six bits, and otherwise 1.
int packing_of(DType type);
/// The type in which arithmetic on `type` is done: i32, f64 or f32.
inline DType arithmetic_type(DType type) {
    return is_integer(type) ? DType::i32 : type == DType::f64 ? type : DType::f32;
}
std::string_view name_of(DType type);

/// Ignores case and a trailing `_r`. Throws on an unknown name.
DType parse_dtype(std::string_view name);

/// The value of an element's bits.
double decode(DType type, std::uint64_t bits);

/// Rounds to nearest even; E8M0 has no mantissa, so its ties go up. Integers, and floats of 8 bits or fewer, saturate.
std::uint64_t encode(DType type, double value);

/// The same for many elements, several times as fast. The second span is at least as long as the first.
void decode(DType type, std::span<const std::uint64_t> bits, std::span<double> values);
void encode(DType type, std::span<const double> values, std::span<std::uint64_t> bits);

} // namespace gemmery
