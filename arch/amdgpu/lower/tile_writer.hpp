#pragma once

#include "lower/lds_access.hpp"

#include <functional>

namespace gemmery::amdgpu {

/// One of the loads that make up a lane's share of a tile.
struct LoadSlot {
    int index = 0; ///< among them all
    int across = 0;
    int line = 0;  ///< from the lane's first
    int chunk = 0; ///< in loads, from the lane's first
};

/// Column by column, and down each.
std::vector<LoadSlot> load_slots(const StreamPlan& stream);

/// Where in the tile, as it lies in memory, a lane's first load is.
struct LanePlace {
    Int line;
    Int chunk;
};

LanePlace wave_place(Context& context, const StreamPlan& stream);
LanePlace lane_place(Context& context, const StreamPlan& stream);

/// A lane's share of a tile in registers, and its way from there into LDS.
class TileWriter {
public:
    TileWriter(Context& context, const LdsTile& tile);

    const LdsTile& tile() const { return *tile_; }
    Range staging(const LoadSlot& slot) const { return staging_[slot.index]; }

    /// Computes the LDS addresses here. It comes before the first `write`.
    void prepare();
    /// Writes the staged tile, turning it if need be. `refill` is told of each load's registers as
    /// soon as they are free.
    void write(int buffer, const std::function<void(const LoadSlot&)>& refill = {});

private:
    void write_turned(std::span<const Range> lines, TilePoint<int> point, int buffer);
    void turn_bytes(std::span<const Range> lines, const std::function<void(int, Range)>& write_row);
    Range gather_packed(std::span<const Range> lines, int element);

    Context* context_;
    const LdsTile* tile_;
    std::vector<Range> staging_;
    std::optional<LdsAccess> lds_;
    std::array<Source, 4> selectors_;
};

} // namespace gemmery::amdgpu
