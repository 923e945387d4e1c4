#pragma once

#include "lower/convert.hpp"

#include <gemmery/program.hpp>

namespace gemmery::amdgpu {

/// The instruction for add, sub, mul, max or min in a register type.
Code code_of(OpKind kind, DType type);

/// One element of an elementwise operation, whose operands are in its register type.
Source apply(Emitter& emit, OpKind kind, DType type, Source a, Source b = {});

} // namespace gemmery::amdgpu
