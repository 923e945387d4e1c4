#pragma once

#include "lower/frames.hpp"

namespace gemmery::amdgpu {

/// Evaluates the kernel's output from a tile of its products, and stores it.
void write_output(Context& context, const Frames& frames, const FrameTile& tile, const Corner& corner);

} // namespace gemmery::amdgpu
