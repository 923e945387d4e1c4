#include "lower/convert.hpp"

#include <cmath>

namespace gemmery::amdgpu {
namespace {

constexpr std::int32_t magnitude_bits = 0x7fffffff;
constexpr std::int32_t infinity = 0x7f800000;
constexpr std::int32_t quiet_nan = 0x7fc00000;

/// An 8-bit float. Its magnitudes are those of an f32 with the same fields, times a power of two.
struct ByteFloat {
    explicit ByteFloat(DType type)
        : mantissa_bits(type == DType::f8 || type == DType::f8_fnuz ? 3 : 2),
          unsigned_zero(type == DType::f8_fnuz || type == DType::bf8_fnuz),
          bias((1 << (6 - mantissa_bits)) - (unsigned_zero ? 0 : 1)),
          largest(static_cast<std::int32_t>(encode(type, 1e30))), nan(static_cast<std::int32_t>(encode(type, NAN))) {}

    int shift() const { return 23 - mantissa_bits; }

    int mantissa_bits;
    bool unsigned_zero;
    int bias;
    std::int32_t largest;
    std::int32_t nan;
};

Int scaled(Emitter& emit, const Int& value, int exponent) {
    return {emit, emit.compute(Code::v_mul_f32, value, Source::of_float(std::ldexp(1.0F, exponent)))};
}

Int widen_byte_float(Emitter& emit, const Int& bits, DType type) {
    const ByteFloat format(type);
    const Int magnitude = bits & 0x7f;
    Int value = scaled(emit, magnitude << format.shift(), 127 - format.bias);
    if (format.unsigned_zero)
        return select(emit, equal(bits & 0xff, format.nan), quiet_nan, value | (bits & 0x80) << 24);
    value = select(emit, format.largest < magnitude, quiet_nan, value);
    if (std::isinf(decode(type, format.largest + 1)))
        value = select(emit, equal(magnitude, format.largest + 1), infinity, value);
    return value | (bits & 0x80) << 24;
}

// Adding and taking away a power of two whose last place is the result's makes the adder round.
Int narrow_to_byte_float(Emitter& emit, const Int& value, DType type) {
    const ByteFloat format(type);
    const Int magnitude = value & magnitude_bits;
    const Int bounded = min(magnitude, Source::of_float(static_cast<float>(decode(type, format.largest))).bits);
    const Int rounder = max(bounded & infinity, (128 - format.bias) << 23) + (format.shift() << 23);
    const Int rounded(emit, emit.compute(Code::v_sub_f32, emit.compute(Code::v_add_f32, bounded, rounder), rounder));
    const Int code = scaled(emit, rounded, format.bias - 127) >> format.shift();
    Int result = code | (value >> 24 & 0x80);
    if (format.unsigned_zero)
        result = select(emit, equal(code, 0), 0, result);
    return select(emit, infinity < magnitude, format.nan, result);
}

/// In the high half.
Int round_to_bf16(Emitter& emit, const Int& value) {
    const Int odd(emit, emit.compute(Code::v_field, value, 16, 1));
    return {emit, emit.compute(Code::v_select, value + odd + 0x7fff, quiet_nan,
                               emit.compute(Code::v_unordered_f32, value, value))};
}

/// An f32 that a second rounding treats as it would have the value: an inexact one is made odd.
Source round_to_odd(Emitter& emit, Source value, DType from) {
    const Source exact = convert(emit, value, from, DType::f64);
    const Int nearest(emit, emit.compute(Code::v_f32_from_f64, exact));
    const Range back = emit.compute(Code::v_f64_from_f32, nearest);
    const Int toward_zero(
        emit, emit.compute(Code::v_select, nearest, nearest - 1, emit.compute(Code::v_smaller_f64, exact, back)));
    return emit.compute(Code::v_select, nearest, toward_zero | 1, emit.compute(Code::v_differs_f64, exact, back));
}

Source before_narrowing(Emitter& emit, Source value, DType from, DType to) {
    return from == DType::f32 || is_integer(to) ? convert(emit, value, from, register_type(to))
                                                : round_to_odd(emit, value, from);
}

void pack_halves(Emitter& emit, Range into, const Int& low, const Int& high, DType type) {
    const Code both = type == DType::f16 ? Code::v_f16_pair_from_f32 : Code::v_bf16_pair_from_f32;
    if (emit.vocabulary.has(both))
        return emit.compute_into(into, both, low, high);
    const auto narrow = [&](const Int& value) {
        return type == DType::f16 ? Source(emit.compute(Code::v_f16_from_f32, value))
                                  : round_to_bf16(emit, value).source();
    };
    const Source first = narrow(low);
    const Source second = high.source() == low.source() ? first : narrow(high);
    emit.compute_into(into, Code::v_permute_bytes, second, first, type == DType::f16 ? 0x05040100 : 0x07060302);
}

} // namespace

DType register_type(DType type) { return type == DType::f64 ? type : is_integer(type) ? DType::i32 : DType::f32; }

Source constant_in(Emitter& emit, DType type, double value) {
    const auto bits = static_cast<std::int64_t>(encode(type, value));
    if (type != DType::f64 || bits == 0)
        return static_cast<std::int32_t>(bits);
    const Range pair = emit.sgprs(2);
    move(emit, pair, Wide::constant(bits));
    return pair;
}

Source convert(Emitter& emit, Source value, DType from, DType to) {
    if (from == to)
        return value;
    if (from == DType::i32)
        return emit.compute(to == DType::f32 ? Code::v_f32_from_i32 : Code::v_f64_from_i32, value);
    if (to != DType::i32)
        return emit.compute(to == DType::f32 ? Code::v_f32_from_f64 : Code::v_f64_from_f32, value);
    return from == DType::f32 ? emit.compute(Code::v_i32_from_f32, emit.compute(Code::v_round_f32, value))
                              : emit.compute(Code::v_i32_from_f64, emit.compute(Code::v_round_f64, value));
}

Source widen(Emitter& emit, Source bits, DType type) {
    switch (type) {
    case DType::f16: return emit.compute(Code::v_f32_from_f16, bits);
    case DType::bf16: return Int(emit, bits) << 16;
    case DType::i8: return emit.compute(Code::v_signed_field, bits, 0, 8);
    default: return bits_of(type) == 8 ? widen_byte_float(emit, {emit, bits}, type).source() : bits;
    }
}

void pack(Emitter& emit, Range into, std::span<const Source> values, DType from, DType to) {
    const int bits = bits_of(to);
    const auto count = static_cast<int>(values.size());
    const auto value = [&](int index) { return Int(emit, before_narrowing(emit, values[index], from, to)); };
    for (int index = 0; index < count; index += bits == 16 ? 2 : 1) {
        const Range word = into[index * bits / 32];
        if (bits >= 32) {
            emit.move(word.slice(0, bits / 32), convert(emit, values[index], from, to));
        } else if (bits == 16) {
            const Int low = value(index);
            pack_halves(emit, word, low, index + 1 < count ? value(index + 1) : low, to);
        } else {
            const Int byte = to == DType::i8 ? max(min(value(index), 127), -128) & 0xff
                                             : narrow_to_byte_float(emit, value(index), to);
            emit.compute_into(word, Code::v_shift_left_or, byte, index % 4 * 8,
                              index % 4 == 0 ? Source(0) : Source(word));
        }
    }
}

} // namespace gemmery::amdgpu
