#include "lower/integer.hpp"

#include <algorithm>
#include <functional>

namespace gemmery::amdgpu {
namespace {

std::uint32_t bits_of(const Int& value) { return static_cast<std::uint32_t>(value.source().bits); }
bool is_scalar(const Int& value) { return value.source().is_scalar(); }
bool is_power_of_two(const Int& value) { return value.is_constant() && std::has_single_bit(bits_of(value)); }

template <typename Fold> Int apply(const Int& a, const Int& b, Code scalar, Code vector, Fold fold) {
    if (a.is_constant() && b.is_constant())
        return static_cast<std::int32_t>(fold(bits_of(a), bits_of(b)));
    Emitter& emit = *(a.is_constant() ? b : a).emitter();
    if (is_scalar(a) && is_scalar(b))
        return {emit, emit.compute(scalar, a, b)};
    const bool count_first = vector == Code::v_shift_left || vector == Code::v_shift_right;
    return {emit, count_first ? emit.compute(vector, b, a) : emit.compute(vector, a, b)};
}

Int multiply_high(const Int& a, const Int& b) {
    if (a.is(0) || b.is(0) || a.is(1) || b.is(1))
        return 0;
    return apply(a, b, Code::s_mul_high, Code::v_mul_high,
                 [](std::uint64_t x, std::uint64_t y) { return x * y >> 32; });
}

/// Leaves the answer in SCC, or returns it as a lane mask.
Range test(Emitter& emit, const Condition& condition, bool scalar) {
    constexpr std::array scalar_codes{Code::s_equal, Code::s_less, Code::s_below};
    constexpr std::array vector_codes{Code::v_equal, Code::v_less, Code::v_below};
    const Code code = (scalar ? scalar_codes : vector_codes)[static_cast<std::size_t>(condition.test)];
    return emit.compute(code, condition.a, condition.b);
}

Range lane_mask(const Emitter& emit) { return exec.slice(0, emit.chip.wave_size / 32); }

/// The pair that holds both halves, if one does.
std::optional<Range> pair_of(const Wide& value) {
    const Range low = value.low.source().range;
    if (low.count == 1 && low.first % 2 == 0 && value.high.source().range == low[1])
        return low.slice(0, 2);
    return std::nullopt;
}

} // namespace

Int operator+(const Int& a, const Int& b) {
    return a.is(0) ? b : b.is(0) ? a : apply(a, b, Code::s_add, Code::v_add, std::plus{});
}

Int operator-(const Int& a, const Int& b) { return b.is(0) ? a : apply(a, b, Code::s_sub, Code::v_sub, std::minus{}); }

Int operator*(const Int& a, const Int& b) {
    if (a.is(0) || b.is(0))
        return 0;
    if (is_power_of_two(b))
        return a << std::countr_zero(bits_of(b));
    if (is_power_of_two(a))
        return b << std::countr_zero(bits_of(a));
    return apply(a, b, Code::s_mul, Code::v_mul, std::multiplies{});
}

Int operator/(const Int& a, int divisor) {
    const int shift = std::bit_width(static_cast<unsigned>(divisor)) - 1;
    if (is_power_of_two(divisor))
        return a >> shift;
    const std::uint64_t reciprocal = (std::uint64_t{1} << (32 + shift)) / static_cast<unsigned>(divisor) + 1;
    return multiply_high(a, static_cast<std::int32_t>(reciprocal)) >> shift;
}

Int operator%(const Int& a, int divisor) {
    return is_power_of_two(divisor) ? a & (divisor - 1) : a - a / divisor * divisor;
}

Int operator&(const Int& a, const Int& b) {
    return a.is(0) || b.is(0) ? 0 : apply(a, b, Code::s_and, Code::v_and, std::bit_and{});
}

Int operator|(const Int& a, const Int& b) {
    return a.is(0) ? b : b.is(0) ? a : apply(a, b, Code::s_or, Code::v_or, std::bit_or{});
}

Int operator^(const Int& a, const Int& b) {
    return a.is(0) ? b : b.is(0) ? a : apply(a, b, Code::s_xor, Code::v_xor, std::bit_xor{});
}

Int operator<<(const Int& a, const Int& bits) {
    if (a.is(0) || bits.is(0))
        return a;
    return apply(a, bits, Code::s_shift_left, Code::v_shift_left, [](unsigned x, unsigned y) { return x << y; });
}

Int operator>>(const Int& a, const Int& bits) {
    if (a.is(0) || bits.is(0))
        return a;
    return apply(a, bits, Code::s_shift_right, Code::v_shift_right, [](unsigned x, unsigned y) { return x >> y; });
}

Int min(const Int& a, const Int& b) {
    return apply(a, b, Code::s_min, Code::v_min, [](int x, int y) { return std::min(x, y); });
}

Int max(const Int& a, const Int& b) {
    return apply(a, b, Code::s_max, Code::v_max, [](int x, int y) { return std::max(x, y); });
}

// A float reciprocal, scaled to just under 2^32 / divisor, gets one step of Newton's method. The
// quotient is then at most two short.
Division divide(const Int& dividend, const Int& divisor) {
    if (divisor.is_constant()) {
        const Int quotient = dividend / divisor.source().bits;
        return {quotient, dividend - quotient * divisor};
    }
    Emitter& emit = *divisor.emitter();
    const Range inverse = emit.compute(Code::v_reciprocal_f32, emit.compute(Code::v_f32_from_i32, divisor));
    const Range scaled = emit.compute(Code::v_mul_f32, inverse, Source::of_float(0x1.fffffcp31F));
    const Int rough(emit, emit.compute(Code::v_first_lane, emit.compute(Code::v_u32_from_f32, scaled)));
    const Int reciprocal = rough + multiply_high(rough, (0 - divisor) * rough);

    Int quotient = multiply_high(dividend, reciprocal);
    Int remainder = dividend - quotient * divisor;
    for (int correction = 0; correction < 2; ++correction) {
        const Int short_by = select(emit, below(remainder, divisor), 0, 1);
        quotient = quotient + short_by;
        remainder = remainder - short_by * divisor;
    }
    return {quotient, remainder};
}

std::optional<bool> Condition::known() const {
    if (!a.is_constant() || !b.is_constant())
        return std::nullopt;
    const bool holds = test == Test::equal  ? bits_of(a) == bits_of(b)
                       : test == Test::less ? a.source().bits < b.source().bits
                                            : bits_of(a) < bits_of(b);
    return holds != negated;
}

Int select(Emitter& emit, const Condition& condition, const Int& if_true, const Int& if_false) {
    if (const std::optional<bool> holds = condition.known())
        return *holds ? if_true : if_false;
    const Int& passed = condition.negated ? if_false : if_true;
    const Int& failed = condition.negated ? if_true : if_false;
    const bool scalar = is_scalar(condition.a) && is_scalar(condition.b) && is_scalar(passed) && is_scalar(failed);
    const Range mask = test(emit, condition, scalar);
    return {emit,
            scalar ? emit.compute(Code::s_select, passed, failed) : emit.compute(Code::v_select, failed, passed, mask)};
}

void branch_if(Emitter& emit, const Condition& condition, Label target) {
    if (const std::optional<bool> holds = condition.known()) {
        if (*holds)
            emit.branch(Code::jump, target);
        return;
    }
    test(emit, condition, true);
    emit.branch(condition.negated ? Code::branch_if_clear : Code::branch_if_set, target);
}

void keep_lanes_below(Emitter& emit, const Int& a, const Int& b) {
    emit.compute_into(lane_mask(emit), Code::s_mask_and, lane_mask(emit), test(emit, a < b, false));
}

void all_lanes(Emitter& emit) { emit.compute_into(lane_mask(emit), Code::s_mask_mov, -1); }

void add_into(Emitter& emit, Range pair, const Wide& a, const Wide& b) {
    if (emit.vocabulary.has(Code::s_add_64) && pair_of(a) && pair_of(b))
        return emit.compute_into(pair.slice(0, 2), Code::s_add_64, *pair_of(a), *pair_of(b));
    emit.compute_into(pair[0], Code::s_add, a.low, b.low);
    emit.compute_into(pair[1], Code::s_add_carry, a.high, b.high);
}

Wide advance(Emitter& emit, const Wide& base, const Int& count, const Wide& stride) {
    if (count.is(0) || (stride.low.is(0) && stride.high.is(0)))
        return base;
    const Int beyond_32_bits = count * stride.high;
    if (is_scalar(count) && is_scalar(base.low)) {
        const Wide distance{count * stride.low, multiply_high(count, stride.low) + beyond_32_bits};
        if (base.low.is(0) && base.high.is(0))
            return distance;
        const Range sum = emit.sgprs(2);
        add_into(emit, sum, base, distance);
        return Wide::in(emit, sum);
    }
    const std::optional<Range> pair = pair_of(base);
    const Range sum = emit.compute(Code::v_mad_64, count, stride.low, pair ? *pair : in_vgpr_pair(emit, base));
    if (!beyond_32_bits.is(0))
        emit.compute_into(sum[1], Code::v_add, sum[1], beyond_32_bits);
    return Wide::in(emit, sum);
}

Wide bytes_of(Emitter& emit, const Wide& elements, int bits) {
    if (bits % 8 == 0)
        return advance(emit, {}, bits / 8, elements);
    const Wide total = advance(emit, {}, bits, elements);
    return {total.low >> 3 | total.high << 29, total.high >> 3};
}

void move(Emitter& emit, Range pair, const Wide& value) {
    emit.move(pair[0], value.low);
    emit.move(pair[1], value.high);
}

Range in_vgpr_pair(Emitter& emit, const Wide& value) {
    if (const std::optional<Range> pair = pair_of(value); pair && pair->space == space::vgpr)
        return *pair;
    const Range pair = emit.vgprs(2);
    move(emit, pair, value);
    return pair;
}

} // namespace gemmery::amdgpu
