#pragma once

#include "code_object.hpp"

namespace gemmery::amdgpu {

/// A Kernel for each kernel, with the functions that it calls, and one for each function that nothing calls.
Module read_module(const Chip& chip, const CodeObject& object);

} // namespace gemmery::amdgpu
