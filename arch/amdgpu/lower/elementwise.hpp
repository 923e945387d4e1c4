#pragma once

#include "lower/convert.hpp"

#include <gemmery/program.hpp>

namespace gemmery::amdgpu {

/// The instruction for add, sub, mul, max or min in a register type.
Code code_of(OpKind kind, DType type);

/// Whether a number that is the same in every lane is 0 or -0.
Condition is_zero(Emitter& emit, Source number, DType type);

/// One element of an elementwise operation, whose operands are in its register type.
Source apply(Emitter& emit, OpKind kind, DType type, Source a, Source b = {});

} // namespace gemmery::amdgpu
