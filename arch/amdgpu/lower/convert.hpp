#pragma once

#include "lower/integer.hpp"

#include <gemmery/dtype.hpp>

#include <span>

namespace gemmery::amdgpu {

/// The type in which registers hold values of a tensor: f32, f64 or i32.
DType register_type(DType type);
inline int registers_of(DType type) { return type == DType::f64 ? 2 : 1; }

/// A number in a register type.
Source constant_in(Emitter& emit, DType type, double value);

/// Between register types, to nearest even.
Source convert(Emitter& emit, Source value, DType from, DType to);

/// The value of an element of `type` in the low bits of `bits`; the others may hold anything.
Source widen(Emitter& emit, Source bits, DType type);

/// Rounds values once, to nearest even, and lays them side by side as elements of `to`.
/// Integers and 8-bit floats saturate.
void pack(Emitter& emit, Range into, std::span<const Source> values, DType from, DType to);

} // namespace gemmery::amdgpu
