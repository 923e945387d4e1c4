#pragma once

#include "plan/candidate.hpp"

namespace gemmery::amdgpu {

/// The `count` cheapest candidates that honour the choices, best first. Refuses if there is none.
/// They are the first of the list that an unlimited count gives.
std::vector<Candidate> choose(const ProductRequest& request, std::size_t count);

} // namespace gemmery::amdgpu
