#pragma once

#include "plan/resources.hpp"

namespace gemmery::amdgpu {

/// A closed-form estimate of a whole product's time.
struct Cost {
    double clocks = 0;
    std::string_view bound; ///< what takes longest
};

Cost estimate_cost(const Chip& chip, const ProductPlan& product, const Resources& resources);

} // namespace gemmery::amdgpu
