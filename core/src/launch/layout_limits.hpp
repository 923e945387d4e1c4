#pragma once

#include <gemmery/launch.hpp>

#include <vector>

namespace gemmery {

/// What a program's named sizes must satisfy on any target. ProgramBuilder and make_program check the planned
/// sizes; these carry the same rules to later launches, which may come from C. If they are evaluated in order,
/// with sizes that are not negative, and the first that fails ends it, none overflows.
std::vector<LaunchRecipe::Limit> layout_limits(const Program& program);

} // namespace gemmery
