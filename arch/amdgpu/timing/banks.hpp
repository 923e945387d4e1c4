#pragma once

#include <gemmery/amdgpu/chip.hpp>

#include <span>

namespace gemmery::amdgpu::timing {

/// By how many times bank conflicts lengthen an LDS access: 1 if it has none.
/// `addresses` has one for each lane of the wave, and ~0 for an inactive one.
double bank_slowdown(const LdsFacts& lds, const OpcodeInfo& info, const Instruction& instruction,
                     std::span<const std::uint32_t> addresses);

} // namespace gemmery::amdgpu::timing
