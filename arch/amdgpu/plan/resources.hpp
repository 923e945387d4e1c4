#pragma once

#include "plan/product.hpp"

namespace gemmery::amdgpu {

/// What a kernel takes. The VGPR count is an upper estimate: the allocator may need fewer.
struct Resources {
    int vgprs = 0;
    int agprs = 0;
    int lds_bytes = 0;
    int waves = 1;

    int workgroups_per_unit(const Chip& chip) const;
};

/// Those of a kernel with this one product, after which `epilogue_vgprs` are needed beside the
/// accumulators. These fill the AGPRs first.
Resources resources_of(const Chip& chip, const ProductPlan& product, int epilogue_vgprs);

/// VGPRs for elementwise work on so many fragments at a time.
constexpr int evaluation_vgprs(int registers_per_element, const FragmentLayout& layout, int fragments) {
    constexpr int addresses_and_temporaries = 16;
    return registers_per_element * layout.slots() * fragments + addresses_and_temporaries;
}

void check_resources(const Chip& chip, const Resources& resources, Faults& faults);

/// The VGPRs that a wave may use if `waves` of them are to fit one unit.
int vgpr_limit(const Chip& chip, int waves, int agprs);

} // namespace gemmery::amdgpu
