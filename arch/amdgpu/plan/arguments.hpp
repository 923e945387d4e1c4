#pragma once

#include "plan/stage.hpp"

#include <gemmery/launch.hpp>

#include <vector>

namespace gemmery::amdgpu {

/// A kernel's arguments: its extents, then each tensor's address and strides, then its scalars. What
/// a product needs first thus comes first, where it can be preloaded.
std::vector<LaunchRecipe::Argument> lay_out_arguments(const Dataflow& flow, const Stage& stage);

} // namespace gemmery::amdgpu
