#pragma once

#include "lower/context.hpp"

namespace gemmery::amdgpu {

/// The first element of a tile, along sides 0 and 1.
using Corner = std::array<Int, 2>;

/// The tile of the output that this workgroup computes.
Corner own_tile(Context& context);

} // namespace gemmery::amdgpu
