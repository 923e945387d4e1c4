#pragma once

#include <gemmery/kernel.hpp>

#include <span>

namespace gemmery {

/// Gives every virtual register a physical one. Nothing spills: it throws if a file is too small.
void allocate(Kernel& kernel, std::span<const RegisterFile> files);

} // namespace gemmery
