#include "lower/convert.hpp"

#include "lower/int64.hpp"

#include <algorithm>
#include <cmath>

namespace gemmery::amdgpu {
namespace {

constexpr std::int32_t magnitude_bits = 0x7fffffff;
constexpr std::int32_t infinity = 0x7f800000;
constexpr std::int32_t quiet_nan = 0x7fc00000;

/// 2^-127, the least E8M0 value, which is denormal as an f32.
constexpr std::int32_t least_scale = 0x00400000;

/// A float of 8 bits or fewer. Its magnitudes are those of an f32 with the same fields, times a power of two.
struct SmallFloat {
    explicit SmallFloat(DType type)
        : sign_bit(bits_of(type) - 1), mantissa_bits(std::countr_zero(encode(type, 2) - encode(type, 1))),
          bias(static_cast<int>(encode(type, 1) >> mantissa_bits)),
          largest(static_cast<std::int32_t>(encode(type, 1e30))), nan(static_cast<std::int32_t>(encode(type, NAN))) {}

    int shift() const { return 23 - mantissa_bits; }
    int sign() const { return 1 << sign_bit; }
    bool has_unsigned_zero() const { return nan == sign(); }

    int sign_bit;
    int mantissa_bits;
    int bias;
    std::int32_t largest;
    std::int32_t nan; ///< 0 if it has none
};

Int scaled(Emitter& emit, const Int& value, int exponent) {
    return {emit, emit.compute(NeutralOp::v_mul_f32, value, Source::of_float(std::ldexp(1.0F, exponent)))};
}

Int widen_small_float(Emitter& emit, const Int& bits, DType type) {
    if (type == DType::e8m0)
        return select(equal(bits, 0xff), quiet_nan, max(bits << 23, least_scale));
    const SmallFloat format(type);
    const Int magnitude = bits & (format.sign() - 1);
    Int value = scaled(emit, magnitude << format.shift(), 127 - format.bias);
    if (format.nan != 0 && !format.has_unsigned_zero())
        value = select(format.largest < magnitude, quiet_nan, value);
    if (format.nan != 0 && std::isinf(decode(type, format.largest + 1)))
        value = select(equal(magnitude, format.largest + 1), infinity, value);
    value = {emit, emit.compute(NeutralOp::v_shift_left_or, bits >> format.sign_bit, 31, value)};
    return format.has_unsigned_zero() ? select(equal(bits, format.nan), quiet_nan, value) : value;
}

// To round, add and subtract a power of two whose last place is the result's last place.
Int narrow_to_small_float(Emitter& emit, const Int& value, DType type) {
    const Int magnitude = value & magnitude_bits;
    if (type == DType::e8m0) {
        const Int nearest = (min(value, 254 << 23) + least_scale) >> 23;
        return select(infinity < magnitude, 0xff, select(value < least_scale * 3 / 2, 0, nearest));
    }
    const SmallFloat format(type);
    const Int bounded = min(magnitude, Source::of_float(static_cast<float>(decode(type, format.largest))).bits);
    const Int rounder = (max(bounded & infinity, (128 - format.bias) << 23) + (format.shift() << 23)).settled();
    const Int rounded(
        emit, emit.compute(NeutralOp::v_sub_f32, emit.compute(NeutralOp::v_add_f32, bounded, rounder), rounder));
    const Int code = scaled(emit, rounded, format.bias - 127) >> format.shift();
    Int result(emit, emit.compute(NeutralOp::v_shift_left_or, value >> 31, format.sign_bit, code));
    if (format.has_unsigned_zero())
        result = select(equal(code, 0), 0, result);
    return select(infinity < magnitude, format.nan, result);
}

Int narrow_integer(const Int& value, DType type) {
    const Int bounded = max(min(value, static_cast<std::int32_t>(decode(type, encode(type, 1e30)))),
                            static_cast<std::int32_t>(decode(type, encode(type, -1e30))));
    return is_unsigned(type) ? bounded : bounded & ((1 << bits_of(type)) - 1);
}

/// Leaves the bf16 in the high half. The rounding's carry could turn a NaN that has low bits into a number, so NaN is
/// selected apart.
Source round_to_bf16(Emitter& emit, Source value, Known known) {
    if (known == Known::exact)
        return value;
    if (known == Known::weights)
        return emit.compute(NeutralOp::v_add, value, emit.vector_constant(0x8000));
    const Int odd(emit, emit.compute(NeutralOp::v_field, value, 16, 1));
    const Source rounded = emit.templates.has(NeutralOp::v_add_three)
                               ? Source(emit.compute(NeutralOp::v_add_three, value, odd, 0x7fff))
                               : (Int(emit, value) + odd + 0x7fff).source();
    return known == Known::short_nans ? rounded
                                      : emit.compute(NeutralOp::v_select, rounded, quiet_nan,
                                                     emit.compute(NeutralOp::v_unordered_f32, value, value));
}

/// Rounds to f32 so that a second rounding gives what one rounding of the value would: an inexact result is made odd.
Source round_to_odd(Emitter& emit, Source value, DType from) {
    const Source exact = convert(emit, value, from, DType::f64);
    const Int nearest(emit, emit.compute(NeutralOp::v_f32_from_f64, exact));
    const Range back = emit.compute(NeutralOp::v_f64_from_f32, nearest);
    const Int toward_zero(emit, emit.compute(NeutralOp::v_select, nearest, nearest - 1,
                                             emit.compute(NeutralOp::v_smaller_f64, exact, back)));
    return emit.compute(NeutralOp::v_select, nearest, toward_zero | 1,
                        emit.compute(NeutralOp::v_differs_f64, exact, back));
}

Source before_narrowing(Emitter& emit, Source value, DType from, DType to) {
    return from == DType::f32 || is_integer(to) ? convert(emit, value, from, arithmetic_type(to))
                                                : round_to_odd(emit, value, from);
}

void pack_f16(Emitter& emit, Range into, Source low, Source high) {
    if (emit.templates.has(NeutralOp::v_f16_pair_from_f32))
        return emit.compute_into(into, NeutralOp::v_f16_pair_from_f32, low, high);
    if (!emit.templates.has(NeutralOp::v_fma_low_from_f32)) {
        const Range first = emit.compute(NeutralOp::v_f16_from_f32, low);
        return emit.compute_into(into, NeutralOp::v_permute_bytes, emit.compute(NeutralOp::v_f16_from_f32, high), first,
                                 0x05040100);
    }
    // They subtract their last source, so that -0 stays as it is.
    fma_into_half(emit, into, NeutralOp::v_fma_low_from_f32, true, low, Source::of_float(1), 0);
    fma_into_half(emit, into, NeutralOp::v_fma_high_from_f32, false, high, Source::of_float(1), 0);
}

/// Converts two values into the low half. The instruction does not saturate, so a median clamps them first, and NaN is
/// selected apart because the median would lose it.
Range fp8_pair(Emitter& emit, NeutralOp opcode, Source low, Source high, DType type) {
    const auto largest = static_cast<float>(decode(type, encode(type, 1e30)));
    const auto bounded = [&](Source value) {
        const Range median =
            emit.compute(NeutralOp::v_symmetric_clamp_f32, value, Source::of_float(largest), Source::of_float(largest));
        return emit.compute(NeutralOp::v_select, median, value, emit.compute(NeutralOp::v_unordered_f32, value, value));
    };
    const Range pair = bounded(low);
    emit.compute_into(pair, opcode, pair, bounded(high));
    return pair;
}

} // namespace

std::optional<NeutralOp> fp8_conversion(const Emitter& emit, DType type, NeutralOp for_f8) {
    const bool is_bf8 = type == DType::bf8 || type == DType::bf8_fnuz;
    const auto opcode = static_cast<NeutralOp>(static_cast<int>(for_f8) + (is_bf8 ? 1 : 0));
    // A chip converts the form that it multiplies.
    const bool is_native = bits_of(type) == 8 && !is_integer(type) &&
                           std::ranges::count(emit.chip.matrix, type, &MatrixInstruction::a) != 0;
    return is_native && emit.templates.has(opcode) ? std::optional(opcode) : std::nullopt;
}

void fma_into_half(Emitter& emit, Range into, NeutralOp opcode, bool is_low, Source a, Source b, Source c) {
    emit.compute_into(into, opcode, a, b, c);
    if (is_low)
        emit.forget_old_result();
}

void pack_bf16(Emitter& emit, Range into, Source low, Source high, Known known) {
    if (emit.templates.has(NeutralOp::v_bf16_pair_from_f32))
        return emit.compute_into(into, NeutralOp::v_bf16_pair_from_f32, low, high);
    const Source first = round_to_bf16(emit, low, known);
    emit.compute_into(into, NeutralOp::v_permute_bytes, high == low ? first : round_to_bf16(emit, high, known), first,
                      0x07060302);
}

Source constant_in(Emitter& emit, DType type, double value) {
    const auto bits = static_cast<std::int64_t>(encode(type, value));
    if (type != DType::f64 || bits == 0)
        return static_cast<std::int32_t>(bits);
    return in_pair(emit, Int64::constant(bits));
}

Source convert(Emitter& emit, Source value, DType from, DType to) {
    if (from == to)
        return value;
    if (from == DType::i32)
        return emit.compute(to == DType::f32 ? NeutralOp::v_f32_from_i32 : NeutralOp::v_f64_from_i32, value);
    if (to != DType::i32)
        return emit.compute(to == DType::f32 ? NeutralOp::v_f32_from_f64 : NeutralOp::v_f64_from_f32, value);
    return from == DType::f32 ? emit.compute(NeutralOp::v_i32_from_f32, emit.compute(NeutralOp::v_round_f32, value))
                              : emit.compute(NeutralOp::v_i32_from_f64, emit.compute(NeutralOp::v_round_f64, value));
}

Source unpack(Emitter& emit, Range packed, int index, DType type) {
    const int bits = bits_of(type);
    Range word = packed[index * bits / 32];
    int bit = index * bits % 32;
    if (bits >= 32)
        return word.slice(0, bits / 32);
    if (type == DType::bf16)
        return bit == 0 ? Int(emit, word) << 16 : Int(emit, word) & -0x10000;
    if (type == DType::f16)
        return emit.compute(NeutralOp::v_f32_from_f16, Int(emit, word) >> bit);
    if (const std::optional<NeutralOp> native = fp8_conversion(emit, type, NeutralOp::v_f32_from_f8))
        return emit.compute(*native, Int(emit, word) >> bit);
    if (bit + bits > 32)
        word = emit.compute(NeutralOp::v_align, word[1], word, std::exchange(bit, 0));
    const Int field(emit,
                    emit.share(is_integer(type) && !is_unsigned(type) ? NeutralOp::v_signed_field : NeutralOp::v_field,
                               word, bit, bits));
    return is_integer(type) ? field : widen_small_float(emit, field, type);
}

void pack(Emitter& emit, Range into, std::span<const Source> values, DType from, DType to, Known known) {
    const int bits = bits_of(to);
    const auto count = static_cast<int>(values.size());
    const auto value = [&](int index) { return Int(emit, before_narrowing(emit, values[index], from, to)); };
    if (const std::optional<NeutralOp> native = fp8_conversion(emit, to, NeutralOp::v_f8_pair_from_f32);
        native && count % 4 == 0) {
        for (int index = 0; index < count; index += 4) {
            const std::array<Source, 4> four{value(index), value(index + 1), value(index + 2), value(index + 3)};
            const Range low = fp8_pair(emit, *native, four[0], four[1], to);
            emit.compute_into(into[index / 4], NeutralOp::v_permute_bytes,
                              fp8_pair(emit, *native, four[2], four[3], to), low, 0x05040100);
        }
        return;
    }
    for (int index = 0; index < count; index += bits == 16 ? 2 : 1) {
        const Range word = into[index * bits / 32];
        if (bits >= 32) {
            emit.move(word.slice(0, bits / 32), convert(emit, values[index], from, to));
        } else if (bits == 16) {
            const Source low = value(index);
            const Source high = index + 1 < count ? value(index + 1).source() : low;
            if (to == DType::f16)
                pack_f16(emit, word, low, high);
            else
                pack_bf16(emit, word, low, high, known);
        } else {
            const Source code =
                is_integer(to) ? narrow_integer(value(index), to) : narrow_to_small_float(emit, value(index), to);
            const int bit = index * bits % 32;
            emit.compute_into(word, NeutralOp::v_shift_left_or, code, bit, bit == 0 ? Source(0) : Source(word));
            if (bit + bits > 32)
                emit.compute_into(word[1], NeutralOp::v_shift_right, 32 - bit, code);
        }
    }
}

} // namespace gemmery::amdgpu
