#pragma once

// The fast way to load tiles: one after another along K, each with all its values of K. Every load
// has a fixed offset from a base that moves. Lanes past the tensor's last row load that row again,
// since what they compute is never stored.

#include "lower/edge_tile.hpp"

namespace gemmery::amdgpu {

/// `tiles`, or 0 if this stream cannot take the fast way. `k_after` values of K follow those tiles.
Int streamable_tiles(Context& context, const StreamPlan& stream, const TileWindow& window, const Int& tiles,
                     const Int& k_after);

class TileStream {
public:
    /// `first` is the first tile. `countdown` is negative for as long as there is a tile to fetch.
    TileStream(Context& context, const TileWriter& writer, const TileWindow& first, Range countdown, int buffers);

    /// Into the writer's registers.
    void fetch(const LoadSlot& slot);
    /// The whole tile: into the writer's registers, or directly into an LDS buffer.
    void fetch(int buffer);
    /// Moves to the next tile, once the countdown has. Past the last one, fetches do no harm.
    void advance_tile();

private:
    bool asynchronous() const { return stream().direct && context_->machine.direct.asynchronous; }
    const StreamPlan& stream() const { return writer_->tile().stream; }
    int lds_distance(const LoadSlot& slot) const;
    int instruction_offset(const LoadSlot& slot) const;
    void compute_offsets(const TileWindow& window, int bias);
    void fetch_direct(const LoadSlot& slot, int buffer);
    void gate();

    Context* context_;
    const TileWriter* writer_;
    std::vector<LoadSlot> slots_;
    Range countdown_;
    CachePolicy cache_;
    Range descriptor_; ///< or just the base, for global loads
    Range step_;       ///< bytes from one tile to the next, in 64 bits
    std::vector<Range> offsets_;
    Int lds_start_; ///< of this wave's direct loads
    std::vector<std::pair<int, Range>> lds_addresses_;
};

} // namespace gemmery::amdgpu
