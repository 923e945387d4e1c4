#pragma once

#include "plan/stage.hpp"

namespace gemmery::amdgpu {

/// Plans a kernel with any number of products and row operations, whose intermediates all stay in
/// registers. Refuses, naming the tensor, if one cannot.
Stage plan_chain(const Machine& machine, const Dataflow& flow, const Choices& choices, int shared_depth = 0);

/// Kernels that compute the same product or row sum must add it up alike, so they all take this depth: the largest
/// at which each of them fits.
int choose_shared_depth(const Machine& machine, const Program& program, const Choices& choices);

} // namespace gemmery::amdgpu
