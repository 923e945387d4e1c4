#pragma once

// The careful way to load a tile: it may be cut short along either axis, may end the tensor, and may
// have any stride. Loads that lie wholly inside the tensor are as wide as ever, the others give
// zeros, and the few elements that those would have held are then patched into LDS one by one.

#include "lower/tile_writer.hpp"

namespace gemmery::amdgpu {

/// The part of a tensor that a tile covers.
struct TileWindow {
    Wide first; ///< the address of its first element
    Wide pitch;
    Int lines; ///< that exist
    Int elements;
    CachePolicy cache;
};

/// The tile whose first row is `row` and that has `k_count` values of K from `k`.
TileWindow window_at(Context& context, const StreamPlan& stream, const Int& row, const Int& k, const Int& k_count);

/// Fills the writer's staging registers.
void fetch_edge_tile(Context& context, const TileWriter& writer, const TileWindow& window);

/// After a fetched tile has been written to buffer 0, adds the ends of its lines.
void patch_edge_tile(Context& context, const LdsTile& tile, const TileWindow& window);

} // namespace gemmery::amdgpu
