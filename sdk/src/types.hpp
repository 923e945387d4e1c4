#pragma once

#include <gemmery/program.hpp>

namespace gemmery {

/// The type in which `op` computes, judged by its operands alone.
DType operand_type(const Program& program, const Op& op);

/// Whether it can take integers out of the range of i32. A product of integers is not counted: its
/// sum is always an integer one.
bool can_wrap(OpKind kind);

/// The type of the arithmetic whose result is kept as `stored`: i32, f64 or f32.
inline DType arithmetic_type(DType stored) {
    return is_integer(stored) ? DType::i32 : stored == DType::f64 ? DType::f64 : DType::f32;
}

/// Gives each integer intermediate that could wrap the arithmetic type of where it ends up, so that it wraps
/// only on the way to an integer. Only a whole program shows that.
void settle_integer_types(Program& program);

} // namespace gemmery
