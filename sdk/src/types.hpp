#pragma once

#include <gemmery/program.hpp>

namespace gemmery {

/// The type in which `op` computes, judged by its operands alone.
DType operand_type(const Program& program, const Op& op);

/// Whether it can take integers out of the range of i32. A product of integers is not counted: its
/// sum is always an integer one.
bool can_wrap(OpKind kind);

/// Turns to f32 each integer intermediate that could wrap, unless it is stored as an integer or feeds
/// a product. Only a whole program shows that.
void settle_integer_types(Program& program);

} // namespace gemmery
