#include "lower/frame.hpp"

#include <gemmery/arithmetic.hpp>

#include <numeric>

namespace gemmery::amdgpu {
namespace {

/// Evaluates a bound on an index. Solving `i/64 < len[b]` for i multiplies a table's entry, which may overflow although
/// the condition does not. So a bound that is too large becomes the largest integer, and a negative one stays negative.
Int bound_at(const Position& at, const Affine& bound) {
    std::int64_t factor = 0;
    for (const Affine::Term& term : bound.terms())
        if (Affine(term).reads_tables())
            factor = std::gcd(factor, term.factor);
    if (factor <= 1)
        return at(bound);
    const auto scale = static_cast<std::int32_t>(std::min<std::int64_t>(factor, INT32_MAX));
    const Int quotient = max(at(bound / scale), -1);
    return select(quotient < INT32_MAX / scale, quotient * scale + at(bound % scale), INT32_MAX);
}

/// The first or the last value along an axis that is inside both the tile and the range.
Int end_of(const Position& origin, const TileAxis& axis, bool last) {
    const Int& start = origin[axis.index];
    if (axis.size == 1 || (!last && axis.range.first.is(0)))
        return start;
    return last ? (min(start + axis.size, axis.range.end) - 1).settled() : max(start, axis.range.first);
}

/// The lowest or highest value over a tile's lines. Where a table gives each line its own bound, the lanes must try
/// every line.
Int scan(const Position& at, const Affine& value, const TileAxis& axis, bool highest) {
    Context& context = at.context();
    Emitter& emit = context.emit;
    const auto extreme = [&](Source a, Source b) {
        return emit.compute(highest ? NeutralOp::v_max : NeutralOp::v_min, a, b);
    };
    std::optional<Source> best;
    for (int first = 0; first < axis.size; first += emit.chip.wave_size) {
        const Int index = min(end_of(at, axis, false) + context.lane() + first, end_of(at, axis, true));
        const Source here = bound_at(at.with(axis.index, index), value);
        best = best ? extreme(*best, here) : here;
    }
    return {emit, emit.settle(emit.compute(NeutralOp::v_first_lane, combine_lanes(emit, context.lane(), *best, 1,
                                                                                  emit.chip.wave_size, extreme)))};
}

std::optional<Int> extreme(const Position& origin, const Affine& value, std::span<const TileAxis> axes, bool highest) {
    Position at = origin;
    const TileAxis* irregular = nullptr;
    for (const TileAxis& axis : axes) {
        const Trend trend = value.trend(axis.index);
        if (trend == Trend::irregular && axis.size > 1) {
            constexpr int most_scanned = 1024;
            if (std::exchange(irregular, &axis) != nullptr || axis.size > most_scanned)
                return std::nullopt;
        } else if (trend != Trend::flat) {
            at = at.with(axis.index, end_of(origin, axis, highest == (trend == Trend::rising)));
        }
    }
    return irregular != nullptr ? scan(at, value, *irregular, highest) : bound_at(at, value);
}

void narrow(Interval& range, Bound::Kind kind, const Int& value) {
    if (kind == Bound::Kind::first)
        range.first = max(range.first, value);
    else if (value.base() != range.end.base() || value.offset() != range.end.offset())
        range.end = min(range.end, value);
}

} // namespace

Interval intersection(Interval a, const Interval& b) {
    if (!b.first.is(0))
        narrow(a, Bound::Kind::first, b.first);
    narrow(a, Bound::Kind::end, b.end);
    return a;
}

Position Frame::wave_origin() const {
    const Tiling waves = tiling();
    return origin.moved(axes[0].index, context().wave_offset(waves, 0))
        .moved(axes[1].index, context().wave_offset(waves, 1));
}

Interval range_of(const Position& origin, IndexId index, std::span<const Constraint> where,
                  std::span<const TileAxis> axes) {
    Interval range{0, origin(origin.context().program.extent(index))};
    for (const Constraint& constraint : where)
        if (const std::optional<Bound> bound = solve(constraint, index))
            if (const std::optional<Int> value = extreme(origin, bound->value, axes, bound->kind == Bound::Kind::end))
                narrow(range, bound->kind, *value);
    return range;
}

void narrow_for_all(Interval& range, const Position& origin, IndexId index, const Constraint& constraint,
                    const TileAxis& axis) {
    const Bound bound = solve(constraint, index).value();
    const bool at_last =
        bound.value.trend(axis.index) == (bound.kind == Bound::Kind::first ? Trend::rising : Trend::falling);
    narrow(range, bound.kind, bound_at(origin.moved(axis.index, at_last ? axis.size - 1 : 0), bound.value));
}

Index padded(const Index& index, int tile, int beyond) {
    if (index.extent.is_constant())
        return {index.name, round_up(std::max<std::int64_t>(index.extent.constant(), 1), tile) + beyond * tile};
    return {index.name, tile == 1 && beyond == 0 ? index.extent : any_extent};
}

} // namespace gemmery::amdgpu
