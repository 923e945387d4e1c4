#include "lower/rows.hpp"

#include "lower/elementwise.hpp"

#include <cmath>
#include <limits>

namespace gemmery::amdgpu {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

OpKind step_of(OpKind kind) { return kind == OpKind::row_sum ? OpKind::add : OpKind::max; }
double neutral_of(OpKind kind) { return kind == OpKind::row_sum ? 0 : -infinity; }

Source largest_power_of_two(DType type) {
    return Source::of_float(std::ldexp(1.0F, std::ilogb(decode(type, encode(type, infinity)))));
}

} // namespace

void gather_from_lane(Emitter& emit, Range into, const Int& address, int offset, Range from) {
    Instruction& gather = emit.add(Code::lane_gather);
    put(gather, role::vdst, into);
    put(gather, role::addr, address.source().range);
    put(gather, role::data0, from);
    gather.set(Operand::immediate(role::offset, offset));
}

RowFold::RowFold(Context& context, OpKind kind, DType type, DType weight_type)
    : context_(&context), kind_(kind), type_(type), weight_type_(weight_type),
      state_(context.emit.vgprs(kind == OpKind::softmax ? 2 : registers_of(type))) {
    // A finite start keeps a row that begins with scores of minus infinity from giving NaN.
    const double start = kind == OpKind::softmax ? std::numeric_limits<float>::lowest() : neutral_of(kind);
    context.emit.move(state_, constant_in(context.emit, type, start));
    if (bits_of(weight_type) == 8) {
        row_maximum_ = context.emit.vgprs(1);
        context.emit.move(row_maximum_, constant_in(context.emit, type, start));
    }
}

/// As a tree, so that the steps do not wait for each other.
Source RowFold::combine_all(OpKind kind, std::vector<Source> values) {
    for (std::size_t next = 0; next + 1 < values.size(); next += 2)
        values.push_back(apply(context_->emit, kind, type_, values[next], values[next + 1]));
    return values.back();
}

Source RowFold::combine_lanes(OpKind kind, Source value) {
    Emitter& emit = context_->emit;
    for (int distance = context_->stage.layout.side; distance < emit.chip.wave_size; distance *= 2) {
        const Int partner = (context_->lane() ^ distance) * 4;
        const Range own = emit.in_vgprs(value);
        const Range other = emit.vgprs(registers_of(type_));
        for (std::uint32_t word = 0; word < other.count; ++word)
            gather_from_lane(emit, other[word], partner, 0, own[word]);
        value = apply(emit, kind, type_, own, other);
    }
    return value;
}

void RowFold::add(const Strip& strip, const Values& values, const Int& row_length) {
    if (kind_ == OpKind::softmax) {
        weigh(strip, values, row_length);
        return;
    }
    const Values inside = fill_outside(*context_, strip, values, row_length, neutral_of(kind_));
    const Source part = combine_all(step_of(kind_), inside.spread(strip.elements()));
    context_->emit.compute_into(state_, code_of(step_of(kind_), type_), state_, part);
}

// Weights are taken relative to a base, normally the largest score so far. An 8-bit float would then lose
// all keys that are 2^18 times weaker than the strongest, though a long row of them can outweigh it. So
// there the base is the strip's own maximum, and that maximum's weight is at the top of the type's range.
RowFold::Weights RowFold::weigh(const Strip& strip, const Values& scores, const Int& row_length) {
    Emitter& emit = context_->emit;
    const Range old_base = state_[0];
    const Range sum = state_[1];
    const bool narrow = bits_of(weight_type_) == 8;
    const Values inside = fill_outside(*context_, strip, scores, row_length, -infinity);
    std::vector<Source> candidates = inside.items;
    // A base far below the row's maximum could make the earlier sums overflow.
    constexpr float furthest_below = 16;
    candidates.push_back(narrow ? apply(emit, OpKind::sub, type_, row_maximum_, Source::of_float(furthest_below))
                                : Source(old_base));
    const Source base = combine_lanes(OpKind::max, combine_all(OpKind::max, std::move(candidates)));
    if (narrow)
        emit.compute_into(row_maximum_, Code::v_max_f32, row_maximum_, base);
    const auto weight = [&](Source score) {
        return apply(emit, OpKind::exp, type_, apply(emit, OpKind::sub, type_, score, base));
    };

    Weights weights{{type_, {}}, weight(old_base)};
    for (int element = 0; element < strip.elements(); ++element) {
        const Source unscaled = weight(inside[element]);
        weights.values.items.push_back(
            narrow ? apply(emit, OpKind::mul, type_, unscaled, largest_power_of_two(weight_type_)) : unscaled);
    }
    emit.compute_into(sum, Code::v_fma_f32, sum, weights.correction, combine_all(OpKind::add, weights.values.items));
    emit.move(old_base, base);
    return weights;
}

Range RowFold::finish() {
    Emitter& emit = context_->emit;
    if (kind_ == OpKind::softmax)
        emit.compute_into(state_[1], Code::v_reciprocal_f32, combine_lanes(OpKind::add, state_[1]));
    else
        emit.move(state_, combine_lanes(step_of(kind_), state_));
    return state_;
}

} // namespace gemmery::amdgpu
