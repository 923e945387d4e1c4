#include "lower/elementwise.hpp"

#include <numbers>

namespace gemmery::amdgpu {
namespace {

constexpr double log2_e = std::numbers::log2e;

Source number(double value) { return Source::of_float(static_cast<float>(value)); }

/// x / (1 + 2^exponent)
Source damped(Emitter& emit, Source x, Source exponent) {
    const Range divisor = emit.compute(Code::v_add_f32, emit.compute(Code::v_exp2_f32, exponent), number(1));
    return emit.compute(Code::v_mul_f32, x, emit.compute(Code::v_reciprocal_f32, divisor));
}

/// The reciprocal of a very large or small number is flushed, so it is taken of the mantissa alone.
Source quotient(Emitter& emit, Source a, Source b) {
    const Range inverse = emit.compute(Code::v_reciprocal_f32, emit.compute(Code::v_mantissa_f32, b));
    const Range mantissa = emit.compute(Code::v_mul_f32, emit.compute(Code::v_mantissa_f32, a), inverse);
    const Int above(emit, emit.compute(Code::v_exponent_f32, a));
    const Int below(emit, emit.compute(Code::v_exponent_f32, b));
    return emit.compute(Code::v_scale_f32, mantissa, above - below);
}

/// (1 + tanh u) / 2 is 1 / (1 + e^-2u).
Source gelu(Emitter& emit, Source x) {
    constexpr double linear = -2 * log2_e * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    const Range square = emit.compute(Code::v_mul_f32, x, x);
    const Range factor = emit.compute(Code::v_fma_f32, square, number(0.044715 * linear), number(linear));
    return damped(emit, x, emit.compute(Code::v_mul_f32, x, factor));
}

} // namespace

Code code_of(OpKind kind, DType type) {
    const auto by_type = [&](Code f32, Code f64, Code i32) {
        return type == DType::f32 ? f32 : type == DType::f64 ? f64 : i32;
    };
    switch (kind) {
    case OpKind::add: return by_type(Code::v_add_f32, Code::v_add_f64, Code::v_add);
    case OpKind::sub: return by_type(Code::v_sub_f32, Code::v_sub_f64, Code::v_sub);
    case OpKind::max: return by_type(Code::v_max_f32, Code::v_max_f64, Code::v_max);
    case OpKind::min: return by_type(Code::v_min_f32, Code::v_min_f64, Code::v_min);
    default: return by_type(Code::v_mul_f32, Code::v_mul_f64, Code::v_mul);
    }
}

Condition is_zero(Emitter& emit, Source number, DType type) {
    const auto word = [&](int index) {
        const Source part = number.word(index);
        return Int(emit, part.is_scalar() ? part : emit.compute(Code::v_first_lane, part));
    };
    return equal(type == DType::i32 ? word(0) : type == DType::f32 ? word(0) << 1 : word(0) | word(1) << 1, 0);
}

Source apply(Emitter& emit, OpKind kind, DType type, Source a, Source b) {
    switch (kind) {
    case OpKind::cast: return a;
    case OpKind::relu: return emit.compute(code_of(OpKind::max, type), a, 0);
    case OpKind::div: return quotient(emit, a, b);
    case OpKind::exp: return emit.compute(Code::v_exp2_f32, emit.compute(Code::v_mul_f32, a, number(log2_e)));
    case OpKind::silu: return damped(emit, a, emit.compute(Code::v_mul_f32, a, number(-log2_e)));
    case OpKind::gelu: return gelu(emit, a);
    default: return emit.compute(code_of(kind, type), a, b);
    }
}

} // namespace gemmery::amdgpu
