#pragma once

#include "plan/stage.hpp"

namespace gemmery::amdgpu {

/// Plans a kernel with any number of products and row operations, whose intermediates all stay in
/// registers. Refuses, naming the tensor, if one cannot.
Stage plan_chain(const Machine& machine, const Dataflow& flow, const Choices& choices);

} // namespace gemmery::amdgpu
