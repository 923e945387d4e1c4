#pragma once

// What an operand reads for each of its tiles, and whether it can be *streamed*: loaded at fixed offsets from a base
// that moves from tile to tile, with masks that never change. See lower/stream.hpp.

#include "plan/access.hpp"

#include <span>

namespace gemmery::amdgpu {

struct TileLoad {
    NodeId node{};
    TensorAccess access; ///< for block scales, the summed index counts blocks here and in the checks
    Checks checks;       ///< where one fails, the element's bits are 0
    int bits = 16;
    /// Whether each element of the tile has its own value. Otherwise one value serves all of a lane's run, as the scale
    /// of a group does.
    bool per_element = true;

    /// Tiles whose size is a multiple of this lie at equal distances in memory. 0 if none do.
    std::int64_t period = 0;
    /// Aligned blocks of this size all have one layout, wherever they lie: the page of a cache, or a group under one
    /// scale. A stream then recomputes its base for each block. 0 if there are no such blocks.
    std::int64_t block = 0;
    /// Whether the checks can fail in the middle of the loop, for elements that the result depends on.
    bool needs_zeros = false;

    /// The bytes between neighbouring elements of a tile's line, and between its lines, at the strides that guide the
    /// plan.
    std::array<double, 2> bytes_between{};

    bool can_stream() const { return period != 0 || block != 0; }
    /// Whether tiles that are `step` apart lie at equal distances in memory.
    bool is_even(int step) const { return period != 0 && step % period == 0; }
};

/// The two indices of a tile, by the parts that they play.
struct TileIndices {
    IndexId moving{};     ///< the one that moves from tile to tile
    IndexId across{};     ///< the other
    IndexId contiguous{}; ///< the one along which loads run
    bool across_is_summed = false;

    /// The one that goes from line to line.
    IndexId down() const { return contiguous == moving ? across : moving; }
};

/// Fills in `period`, `block` and `needs_zeros`, for loads of up to `width` elements.
void find_strides(const Tensor& tensor, const Expressions& expressions, const TileIndices& indices, int width,
                  TileLoad& load);

std::array<double, 2> bytes_between(const Tensor& tensor, const TileIndices& indices, const TensorAccess& access);

/// Whether the load's tiles are rectangles of a matrix with one pitch, which the checks can only cut short.
bool is_plain_matrix(const Tensor& tensor, const TileIndices& indices, const TileLoad& load);

/// The step of the index that changes the value by a constant: 16 for `k/16`. 0 if there is no such step.
std::int64_t period_of(const Affine& value, IndexId index);

/// Whether the check says which tiles are whole, as opposed to switching single tiles or lanes off.
bool bounds_the_loop(const Check& check, const TileIndices& indices);

} // namespace gemmery::amdgpu
