#pragma once

#include <gemmery/kernel.hpp>

#include <cstdint>
#include <span>
#include <vector>

namespace gemmery {

/// Gives every virtual register a physical one. Nothing spills: it throws if a file is too small.
void allocate(Kernel& kernel, std::span<const RegisterFile> files);

/// How many registers of `file` are live before each instruction, in the order of the text.
std::vector<std::uint32_t> register_pressure(const Kernel& kernel, const RegisterFile& file);

} // namespace gemmery
