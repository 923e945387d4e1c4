#pragma once

#include <gemmery/amdgpu/isa.hpp>
#include <gemmery/conditions.hpp>

namespace gemmery::amdgpu {

/// The branches on SCC that follow an integer comparison of SGPRs and constants in their own block.
std::vector<Condition> scalar_conditions(const Kernel& kernel, const Isa& isa);

} // namespace gemmery::amdgpu
