#include "lower/stream.hpp"

#include <algorithm>

namespace gemmery::amdgpu {
namespace {

/// A descriptor covers this many bytes. It is also the offset of a lane that loads nothing.
constexpr std::int64_t descriptor_bytes = std::int64_t{1} << 31;
/// What all of a tile's axes may span together.
constexpr int tile_reach = descriptor_bytes - (1 << 20);
/// A tensor descriptor has its type above the address.
constexpr int tensor_address_bits = 57;
constexpr std::int32_t tensor_type = INT32_MIN;

/// An upper bound on how much a subscript that never falls can grow within a tile.
std::int64_t gain_within(const Affine& subscript, std::span<const TileAxis> axes) {
    std::int64_t most = 0;
    for (const Affine::Term& term : subscript.terms())
        for (const TileAxis& axis : axes)
            if (term.indices().contains(axis.index))
                most +=
                    std::abs(term.factor) *
                    (term.operands.empty() ? axis.size : gain_within(term.operands[0], {&axis, 1}) / term.divisor + 1);
    return std::min(most, descriptor_bytes - 1);
}

/// A stream runs on past its loop's end. While this object lives, the index's range is not used to drop the bounds
/// checks of table reads.
class Overrun {
public:
    Overrun(Context& context, IndexId index)
        : extent_(context.ranges[static_cast<std::size_t>(index)].extent), before_(std::exchange(extent_, any_extent)) {
    }
    Overrun(const Overrun&) = delete;
    Overrun& operator=(const Overrun&) = delete;
    ~Overrun() { extent_ = std::move(before_); }

private:
    Affine& extent_;
    Affine before_;
};

} // namespace

Stream::Stream(const Position& tile_origin, const TileLoad& load, const Shape& shape)
    : context_(&tile_origin.context()), load_(&load), shape_(shape), tile_origin_(tile_origin),
      is_even_(load.is_even(shape.step)) {
    for (Check& check : needed(*context_, load.checks))
        (!check.margin.indices().contains(shape.indices.moving) ? across_checks_
         : bounds_the_loop(check, shape.indices)                ? bounds_
                                                                : gates_)
            .push_back(std::move(check));
}

int Stream::packing_along(std::size_t axis) const {
    return axis == tensor().contiguous_axis() ? packing_of(tensor().dtype) : 1;
}

/// Whether the subscript never falls within a tile or block, so that offsets can count from its first element.
bool Stream::counts_from_origin(const Affine& subscript) const {
    return (!is_even_ || subscript.trend(shape_.indices.moving) <= Trend::rising) &&
           subscript.trend(shape_.indices.across) <= Trend::rising;
}

/// The elements of this axis that one tile spans.
Int Stream::span_of(std::size_t axis) const {
    const Affine& subscript = load_->access.subscripts[axis];
    if (!counts_from_origin(subscript))
        return tile_origin_(tensor().shape[axis]);
    const std::array axes{TileAxis{shape_.indices.across, shape_.across},
                          TileAxis{shape_.indices.moving, shape_.moving}};
    const std::int64_t in_block =
        is_even_ ? 0 : slope(subscript, shape_.indices.moving, static_cast<int>(load_->block)).value() * shape_.moving;
    return static_cast<std::int32_t>(
        std::min(gain_within(subscript, std::span(axes).first(is_even_ ? 2 : 1)) + in_block, descriptor_bytes - 1));
}

/// The bytes of `count` elements along an axis. They must be within `tile_reach`.
Int Stream::bytes_along(std::size_t axis, const Int& count) const {
    const int packing = packing_along(axis);
    const Int whole = packing == 1                    ? count
                      : count.offset() % packing == 0 ? count.without_offset() / packing + count.offset() / packing
                                                      : count / packing;
    return whole * context_->stride(load_->access.tensor, axis).low;
}

/// A line's last load can run into the following lines. This is how many must follow, for it to stay inside the tensor.
Int Stream::lines_to_spare() const {
    const IndexId across = shape_.indices.across;
    Int ragged = 0;
    for (const Check& check : across_checks_)
        if (across == shape_.indices.contiguous && shape_.kind != Kind::tensor &&
            cuts_runs(check, across, shape_.width))
            ragged = ragged | (check.limit || slope(check.margin, across, shape_.width) != -1
                                   ? 1
                                   : tile_origin_(check.margin + 1).settled() & (shape_.width - 1));
    if (ragged.is(0))
        return 0;
    const std::vector<Affine>& subscripts = load_->access.subscripts;
    const auto lines = std::ranges::find_if(
        subscripts, [&](const Affine& each) { return each.indices().contains(shape_.indices.moving); });
    const Int pitch = context_->stride(load_->access.tensor, lines - subscripts.begin()).low;
    const int bytes = shape_.width * load_->bits / 8;
    return select(equal(ragged, 0), 0, select(equal(pitch, 0), INT32_MAX, select(below(pitch, bytes), bytes, 1)));
}

Interval Stream::whole_tiles() const {
    Emitter& emit = context_->emit;
    const auto& [moving, across, contiguous, across_is_summed] = shape_.indices;
    const Affine& extent = context_->program.extent(moving);
    Interval inner{0, tile_origin_(ceil_div(extent, shape_.terms))};
    for (const Check& check : bounds_)
        for (const Constraint& constraint : check.constraints())
            narrow_for_all(inner, tile_origin_, moving, constraint, {across, shape_.across});
    const Int spare = lines_to_spare() + (shape_.moving - shape_.step);
    const bool may_be_negative = !std::ranges::all_of(
        bounds_, [&](const Check& check) { return check.margin == extent - shape_.indices.moving - 1; });
    const Int room = may_be_negative ? max(inner.end, 0) : inner.end;
    Int end = (spare.is(0) ? room : select(below(room, spare), 0, room - spare)) / shape_.step;
    const auto require = [&](const IntComparison& test) { end = select(test, end, 0); };
    // Had a table made a subscript overflow, those bounds would mean nothing.
    for (const Check& check : bounds_)
        if (check.limit)
            require(tile_origin_.with(moving, (max(end - 1, 0) * shape_.step).settled()).test(check));

    const std::vector<Affine>& subscripts = load_->access.subscripts;
    const IndexSet tile = IndexSet(moving) | across;
    const auto varies = [&](const Affine& subscript) { return subscript.indices().meets(tile); };
    Int beyond_32_bits = 0;
    Int misalignment = Int(emit, context_->argument(load_->access.tensor)[0]);
    const bool needs_alignment = load_->bits < 8 * shape_.alignment && shape_.alignment > 1;
    for (std::size_t axis = 0; axis < subscripts.size(); ++axis) {
        const Int64 stride = context_->stride(load_->access.tensor, axis);
        if (needs_alignment && axis != tensor().contiguous_axis())
            misalignment =
                misalignment | (varies(subscripts[axis]) ? stride.low : tile_origin_(subscripts[axis]) * stride.low);
        if (!varies(subscripts[axis]))
            continue;
        const int reach = tile_reach / static_cast<int>(std::ranges::count_if(subscripts, varies));
        const Int span = span_of(axis);
        if (span.is(0) && !is_even_)
            continue;
        const bool is_fixed = span.is_constant() && span.offset() > 0;
        beyond_32_bits = beyond_32_bits | stride.high | (is_fixed ? 0 : multiply_high(span, stride.low));
        require(is_fixed ? below(stride.low, reach / span.offset()) : below(span * stride.low, reach));
    }
    require(equal(beyond_32_bits | (needs_alignment ? misalignment & (shape_.alignment - 1) : 0), 0));
    for (const Check& check : across_checks_)
        if (!check.margin.indices().meets(tile))
            require(tile_origin_.test(check));
    // The countdown's sign must reach down to the descriptor's size.
    return {inner.first.is(0) ? 0 : ceil_div(min(inner.first, room), shape_.step),
            size_bit() < 31 && shape_.kind == Kind::buffer ? min(end, 1 << size_bit()) : end};
}

/// The bit of a buffer descriptor's third word that stands for a size of `descriptor_bytes`.
int Stream::size_bit() const { return context_->emit.chip.buffer.size_first_bit + 31 - 64; }

Position Stream::origin_of(const Int& tile) const {
    return tile_origin_.with(shape_.indices.moving, (tile * shape_.step + origin_in_tile_[0]).settled())
        .moved(shape_.indices.across, origin_in_tile_[1]);
}

/// The subscript that this axis has in the base address. It lies on a byte, and is never negative.
Int Stream::start_of(std::size_t axis, const Position& origin) const {
    const Affine& subscript = load_->access.subscripts[axis];
    if (!counts_from_origin(subscript))
        return 0;
    const Int start = subscript.plain_index() ? origin(subscript) : max(origin(subscript), 0);
    return load_->per_element ? start : start & -packing_along(axis);
}

void Stream::start(const StreamedRun& run, const std::array<Int, 2>& origin_in_tile, int bias) {
    Emitter& emit = context_->emit;
    const TensorAccess& access = load_->access;
    const IndexId moving = shape_.indices.moving;
    run_ = run;
    origin_in_tile_ = origin_in_tile;
    emit.note(fmt::format("set up the stream of {}", tensor().name));

    const Overrun overrun(*context_, moving);
    const Position first = origin_of(run.first);
    fixed_base_ = Int64::in(emit, context_->argument(access.tensor));
    Int bytes_per_tile = 0;
    for (std::size_t axis = 0; axis < access.subscripts.size(); ++axis) {
        const Affine& subscript = access.subscripts[axis];
        starts_.push_back(start_of(axis, first));
        const std::int64_t period = period_of(subscript, moving);
        const bool is_regular = period != 0 && shape_.step % period == 0;
        const std::int64_t distance =
            is_regular && subscript.indices().contains(moving) ? gain(subscript, moving, shape_.step) : 0;
        if (is_even_)
            bytes_per_tile = bytes_per_tile + bytes_along(axis, static_cast<std::int32_t>(distance));
        if (is_even_ || (is_regular && distance == 0))
            fixed_base_ = advance_address(emit, fixed_base_, starts_[axis] / packing_along(axis),
                                          context_->stride(access.tensor, axis));
        else
            recomputed_axes_.push_back(axis);
    }
    // No descriptor can switch a global load off.
    if (const IntComparison idle = run.countdown >= 0; shape_.kind == Kind::global) {
        const Int64 safe = context_->harmless_address();
        fixed_base_ = {select(idle, safe.low, fixed_base_.low), select(idle, safe.high, fixed_base_.high)};
    }
    // An instruction's offset moves the memory address along with the LDS address. The base is set
    // back, so that each load's own offset can take that out again.
    fixed_base_ = advance_address(emit, fixed_base_, 1, Int64::constant(-bias));

    descriptor_ = emit.sgprs(shape_.kind == Kind::global ? 2 : 4, tensor().name + " stream");
    if (shape_.kind == Kind::buffer)
        emit.move(descriptor_[3], static_cast<std::int32_t>(emit.chip.buffer.raw_word3));
    if (is_even_) {
        step_ = emit.sgprs(2);
        emit.move(step_[0], bytes_per_tile);
        emit.move(step_[1], 0);
    } else if (!load_->per_element && load_->bits < 8) {
        packed_start_ = emit.variable(0);
    }
    set_base(run.first);
}

void Stream::set_base(const Int& tile) {
    Emitter& emit = context_->emit;
    const Overrun overrun(*context_, shape_.indices.moving);
    const Position origin = origin_of(tile);
    const std::vector<Affine>& subscripts = load_->access.subscripts;
    Int64 distance;
    for (const std::size_t axis : recomputed_axes_) {
        // Where such a start is negative, the tile is switched off or lies past the end.
        const Int start = subscripts[axis].indices().contains(shape_.indices.across) ? start_of(axis, origin)
                                                                                     : origin(subscripts[axis]);
        distance =
            advance_address(emit, distance, start / packing_along(axis), context_->stride(load_->access.tensor, axis));
        if (packing_along(axis) > 1 && !load_->per_element)
            emit.assign(packed_start_, start);
    }
    const Range base = descriptor_.slice(shape_.kind == Kind::tensor ? 2 : 0, 2);
    add_into(emit, base, fixed_base_, distance);
    // A wild base must not spill into the descriptor's other fields.
    const int bits = shape_.kind == Kind::tensor ? tensor_address_bits : emit.chip.buffer.base_bits;
    if (shape_.kind == Kind::tensor ||
        (shape_.kind == Kind::buffer &&
         !std::ranges::all_of(subscripts, [&](const Affine& each) { return each.is_never_negative(); })))
        emit.compute_into(base[1], NeutralOp::s_and, base[1], (1 << (bits - 32)) - 1);
    if (shape_.kind == Kind::tensor)
        emit.compute_into(base[1], NeutralOp::s_or, base[1], tensor_type);
    Int countdown = run_.countdown;
    for (const Check& check : gates_)
        countdown = select(origin.test(check), countdown, 0);
    gate(countdown);
}

/// Without a tile to fetch, a buffer has no bytes in range, and a tensor descriptor has a count of 0.
void Stream::gate(const Int& countdown) {
    if (shape_.kind == Kind::buffer)
        context_->emit.compute_into(descriptor_[2], NeutralOp::s_and, countdown,
                                    static_cast<std::int32_t>(1U << size_bit()));
    else if (shape_.kind == Kind::tensor)
        context_->emit.compute_into(descriptor_[0], NeutralOp::s_shift_right, countdown, 31);
}

void Stream::advance() {
    Emitter& emit = context_->emit;
    if (!is_even_)
        return set_base(run_.end + run_.countdown);
    if (shape_.kind == Kind::global) { // stay on the last tile
        emit.compute(NeutralOp::s_less, run_.countdown, 0);
        emit.compute_into(step_[0], NeutralOp::s_select, step_[0], 0);
    }
    const Range base = descriptor_.slice(shape_.kind == Kind::tensor ? 2 : 0, 2);
    add_into(emit, base, Int64::in(emit, base), Int64::in(emit, step_));
    gate(run_.countdown);
}

/// A lane's subscript, relative to the one in the base address. It is the same in every tile.
Int Stream::subscript_at(std::size_t axis, const std::array<Int, 2>& distance) const {
    const Affine& subscript = load_->access.subscripts[axis];
    const auto& [moving, across, contiguous, across_is_summed] = shape_.indices;
    if (const std::optional<IndexId> plain = subscript.plain_index(); plain == moving || plain == across)
        return distance[plain == moving ? 0 : 1];
    const bool by_slope = !is_even_ && subscript.indices().contains(moving);
    const auto rise =
        static_cast<std::int32_t>(by_slope ? *slope(subscript, moving, static_cast<int>(load_->block)) : 0);
    if (by_slope ? !subscript.indices().contains(across)
                 : !subscript.indices().meets(IndexSet(moving) | across) && load_->per_element)
        return distance[0] * rise;
    const Overrun overrun(*context_, moving);
    Position point = origin_of(run_.first);
    if (subscript.indices().contains(across))
        point = point.moved(across, distance[1]);
    if (subscript.indices().contains(moving) && !by_slope)
        point = point.moved(moving, distance[0]);
    return (point(subscript) - starts_[axis]).settled() + distance[0] * rise;
}

Range Stream::offset(const std::array<Int, 2>& distance, int adjustment) const {
    Emitter& emit = context_->emit;
    const IndexId across = shape_.indices.across;
    Int offset = adjustment;
    for (std::size_t axis = starts_.size(); axis-- > 0;)
        if (load_->access.subscripts[axis].indices().meets(IndexSet(shape_.indices.moving) | across))
            offset = offset + bytes_along(axis, subscript_at(axis, distance));
    const bool is_global = shape_.kind == Kind::global;
    Mask loads = is_global ? lanes_where(emit, run_.countdown < 0) : Mask();
    for (const Check& check : across_checks_)
        if (check.margin.indices().contains(across))
            loads = both(emit, loads, tile_origin_.moved(across, origin_in_tile_[1] + distance[1]).holds({&check, 1}));
    return emit.in_vgprs(
        blend(emit, loads, offset, is_global ? adjustment : static_cast<std::int32_t>(descriptor_bytes)));
}

Int Stream::bit(const std::array<Int, 2>& distance) const {
    const std::size_t axis = tensor().contiguous_axis().value();
    const Int element = std::ranges::count(recomputed_axes_, axis) != 0 ? packed_start_ : subscript_at(axis, distance);
    return (element & (packing_along(axis) - 1)) * load_->bits;
}

Int Stream::room_across() const {
    Int room = shape_.across;
    for (const Check& check : across_checks_)
        if (check.margin.indices().contains(shape_.indices.across))
            room = max(min(room, tile_origin_.moved(shape_.indices.across, origin_in_tile_[1])(check.margin + 1)), 0);
    return room;
}

} // namespace gemmery::amdgpu
