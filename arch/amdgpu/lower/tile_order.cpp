#include "lower/tile_order.hpp"

namespace gemmery::amdgpu {
namespace {

/// Chiplets take workgroups in turn. This gives each a run of consecutive tiles instead; the first
/// `count % chiplets` runs are one longer.
Int gather_by_chiplet(const Int& index, const Int& count, int chiplets) {
    if (chiplets == 1)
        return index;
    const Int chiplet = index % chiplets;
    return chiplet * (count / chiplets) + min(chiplet, count % chiplets) + index / chiplets;
}

} // namespace

// Tiles are visited band by band, and across a band first, so that those which run together share
// rows of both operands in the cache. The last band may be narrower.
Corner own_tile(Context& context) {
    const Frame& frame = context.stage.frame;
    const TileOrder& order = context.plan.order;
    context.emit.note("this workgroup's tile");
    const std::array tiles{ceil_div(context.extent(frame.root, frame.run_axis), frame.tiling.extent(0)),
                           ceil_div(context.extent(frame.root, other_axis(frame.run_axis)), frame.tiling.extent(1))};
    const Int index = gather_by_chiplet(context.tile_index(), tiles[0] * tiles[1], order.chiplets);

    const int across = order.band > 0 ? 1 : 0;
    const int along = 1 - across;
    const Int width = min(tiles[across], std::abs(order.band));
    const auto [band, within] = divide(index, width * tiles[along]);
    const Int band_start = band * width;
    const auto [position, offset] = divide(within, min(width, tiles[across] - band_start));

    Corner corner;
    corner[along] = position * frame.tiling.extent(along);
    corner[across] = (band_start + offset) * frame.tiling.extent(across);
    return corner;
}

} // namespace gemmery::amdgpu
