#include "lower/position.hpp"

#include "lower/convert.hpp"

#include <gemmery/arithmetic.hpp>

#include <algorithm>

namespace gemmery::amdgpu {

using Term = Affine::Term;

Position::Position(Context& context) : context_(&context) {
    for (std::size_t index = 0; index < context.ranges.size(); ++index)
        values_.push_back(0);
}

Position Position::with(IndexId index, const Int& value) const {
    Position result = *this;
    result.values_[static_cast<std::size_t>(index)] = value;
    return result;
}

Int Position::operator()(const Affine& value) const {
    // Scalars are added up first, and nothing is negated that can be subtracted.
    std::array<std::array<Int, 2>, 2> sums;
    for (const Term& term : value.terms()) {
        Int part;
        if (term.kind == Term::Kind::size) {
            part = context_->value(term.size);
        } else if (term.kind == Term::Kind::index) {
            part = (*this)[term.index];
        } else if (term.kind == Term::Kind::table) {
            part = read_table(term);
        } else {
            const Int dividend = (*this)(term.operands[0]);
            const auto divisor = static_cast<int>(std::min<std::int64_t>(term.divisor, INT32_MAX));
            const bool rounds_down = term.operands[0].is_never_negative() ||
                                     (term.kind == Term::Kind::remainder && std::has_single_bit<unsigned>(divisor));
            if (term.kind == Term::Kind::quotient)
                part = rounds_down ? dividend / divisor : floor_div(dividend, divisor);
            else
                part = rounds_down ? dividend % divisor : dividend.settled() - floor_div(dividend, divisor) * divisor;
        }
        Int& sum = sums[is_scalar(part) ? 0 : 1][term.factor > 0 ? 0 : 1];
        sum = sum + part * static_cast<std::int32_t>(std::abs(term.factor));
    }
    if (sums[0][0].is_constant() && !sums[1][0].is_constant())
        return sums[0][0] + sums[1][0] - sums[0][1] - sums[1][1] + static_cast<std::int32_t>(value.constant());
    return sums[0][0] - sums[0][1] + sums[1][0] - sums[1][1] + static_cast<std::int32_t>(value.constant());
}

// Neighbouring elements differ only in the constant, so they share all but the comparison itself.
IntComparison Position::test(const Check& check) const {
    const Int margin = (*this)(check.margin);
    if (check.limit)
        return below(margin, check.limit->is_never_negative() ? (*this)(*check.limit) : max((*this)(*check.limit), 0));
    return Int(-1 - margin.offset()) < margin.without_offset();
}

Mask Position::holds(std::span<const Check> checks) const {
    Mask all;
    for (const Check& check : checks)
        all = both(context_->emit, all, lanes_where(context_->emit, test(check)));
    return all;
}

Position::Address Position::address(const TensorAccess& access, bool on_byte) const {
    Emitter& emit = context_->emit;
    const Tensor& tensor = context_->tensor(access.tensor);
    const int packing = packing_of(tensor.dtype);
    Address result{Int64::in(emit, context_->argument(access.tensor))};
    struct Step {
        Int count;
        Int64 stride;
    };
    SmallVector<Step, 8> steps;
    std::int64_t constant_bytes = 0;
    for (std::size_t axis = access.subscripts.size(); axis-- > 0;) {
        Int count = (*this)(access.subscripts[axis]);
        const Int64 stride = context_->stride(access.tensor, axis);
        // The constant can be taken out only if what remains is not negative.
        if (count.offset() < 0 || !access.subscripts[axis].is_never_negative())
            count = count.settled();
        if (packing > 1 && axis == tensor.contiguous_axis()) {
            if (on_byte && count.offset() % packing == 0) {
                count = count.without_offset() / packing + count.offset() / packing;
            } else {
                const Int bit = count % packing * bits_of(tensor.dtype);
                steps.push_back({packing == 2 ? 0 : bit / 8, {1}});
                result.bit = on_byte ? 0 : bit % 8;
                count = count / packing;
            }
        }
        steps.push_back({count.without_offset(), stride});
        if (const Formula& elements = tensor.strides[axis]; elements.is_constant() && elements.value() < INT32_MAX / 8)
            constant_bytes += std::int64_t{count.offset()} * stride.low.offset();
        else
            steps.push_back({count.offset(), stride});
    }
    // What differs between a lane's elements goes last, so that the rest is shared.
    for (const int turn : {0, 1, 2})
        for (const auto& [count, stride] : steps)
            if ((count.is_constant() ? 2 : is_scalar(count) ? 0 : 1) == turn)
                result.base = advance_address(emit, result.base, count, stride);
    result.offset = static_cast<int>(constant_bytes % (emit.chip.buffer.max_offset + 1));
    result.base = advance_address(emit, result.base, 1, Int64::constant(constant_bytes - result.offset));
    return result;
}

Range Position::load(const TensorAccess& access, const Mask& mask, const CachePolicy& cache) const {
    Emitter& emit = context_->emit;
    const int bits = bits_of(context_->tensor(access.tensor).dtype);
    const Address where = address(access, false);
    const auto bytes_at = [&](const Int64& base) {
        const Range pair = emit.in_vgprs(in_pair(emit, base));
        const Source lanes = mask.lanes.count != 0 ? Source(mask.lanes) : Source(mask.constant ? 1 : 0);
        return emit.shared(Emitter::recipe(NeutralOp::lane_gather, {pair, where.offset, lanes, bits}), [&] {
            const Range result = emit.vgprs(ceil_div(bits, 32));
            if (!mask.is(true))
                emit.move(result, 0);
            in_lanes(emit, mask, [&] {
                emit.add(GlobalAccess{.bytes = ceil_div(bits, 8),
                                      .result = result,
                                      .address = pair,
                                      .offset = where.offset,
                                      .cache = cache});
            });
            return result;
        });
    };
    if (bits >= 8)
        return bytes_at(where.base);
    Int bytes(emit, bytes_at(where.base));
    if (8 % bits != 0) // it may end in the next byte
        bytes = bytes | Int(emit, bytes_at(advance_address(emit, where.base, (where.bit + (bits - 1)) / 8, {1}))) << 8;
    return (bytes >> where.bit).source().range;
}

Int Position::read_table(const Term& term) const {
    Emitter& emit = context_->emit;
    const TensorAccess access{term.table, term.operands};
    const Tensor& table = context_->tensor(term.table);
    Checks inside;
    add_bounds(inside, table, access, context_->ranges);
    const bool uniform =
        std::ranges::all_of(term.operands, [&](const Affine& subscript) { return is_scalar((*this)(subscript)); });
    if (!uniform || table.dtype != DType::i32) {
        const Source value = unpack(emit, load(access, holds(inside)), 0, table.dtype);
        return {emit, uniform ? emit.settle(emit.compute(NeutralOp::v_first_lane, value)) : value};
    }

    // A scalar load has no mask, so outside the table it reads something harmless.
    const Address where = address(access, true);
    Int64 from = inside.empty() ? where.base : advance_address(emit, where.base, where.offset, {1});
    const Int64 harmless = context_->harmless_address();
    for (const Check& check : inside)
        from = {select(test(check), from.low, harmless.low), select(test(check), from.high, harmless.high)};
    constexpr int scalar_reach = 1 << 19;
    const int offset = inside.empty() ? where.offset % scalar_reach : 0;
    const Range pair = in_pair(emit, advance_address(emit, from, inside.empty() ? where.offset - offset : 0, {1}));
    Int value(emit, emit.shared(Emitter::recipe(NeutralOp::v_first_lane, {pair, offset}), [&] {
        const Range result = emit.sgprs();
        scalar_load(emit, result, pair, offset);
        return result;
    }));
    for (const Check& check : inside)
        value = select(test(check), value, 0);
    return value;
}

std::optional<Mask> LaneSlice::holds_throughout(std::span<const Check> checks) const {
    Emitter& emit = first.context().emit;
    const auto is_regular = [&](const Check& check) { return check.margin.trend(run_index) != Trend::irregular; };
    if (!std::ranges::all_of(checks, is_regular))
        return std::nullopt;
    Mask all;
    for (const Check& check : checks)
        for (int line = 0; line < (check.margin.indices().contains(line_index) ? std::ssize(lines) : 1); ++line) {
            const Trend trend = check.margin.trend(run_index);
            if (trend != Trend::falling || check.limit)
                all = both(emit, all, at(line, 0).holds({&check, 1}));
            if (trend == Trend::falling || check.limit)
                all = both(emit, all, at(line, offset(elements() - 1)).holds({&check, 1}));
        }
    return all;
}

std::array<Int, 2> lane_origin(Context& context, const Tiling& tiling) {
    const FragmentLayout& layout = tiling.layout;
    const int wave_size = context.emit.chip.wave_size;
    // A lane's number is `low + count * high`.
    const int count = tiling.runs_adjacent ? layout.groups : layout.lines;
    const int highs = tiling.runs_adjacent ? layout.lines : layout.groups;
    const Int low = count == 1 ? 0 : context.thread() % count;
    const Int high = highs == 1                   ? 0
                     : count * highs == wave_size ? context.lane() / count
                                                  : context.thread() / count % highs;
    return {tiling.runs_adjacent ? high : low, tiling.runs_adjacent ? low : high};
}

LaneSlice fragment_slice(const Position& origin, IndexId run_index, const Tiling& tiling) {
    const FragmentLayout& layout = tiling.layout;
    const IndexId line_index = origin.context().program.mapping.line;
    const auto [first_line, group] = lane_origin(origin.context(), tiling);
    LaneSlice slice{origin.moved(line_index, first_line).moved(run_index, group * layout.run), line_index, run_index,
                    layout.run};
    slice.line_block = std::has_single_bit<unsigned>(tiling.wave_extent(1)) ? tiling.wave_extent(1) : 0;
    for (int line = 0; line < tiling.fragments[1]; ++line)
        slice.lines.push_back(line * layout.lines);
    for (int fragment = 0; fragment < tiling.fragments[0]; ++fragment)
        for (int slot = 0; slot < layout.slots(); slot += layout.run)
            slice.starts.push_back(fragment * layout.depth + layout.k_of(0, slot));
    return slice;
}

} // namespace gemmery::amdgpu
