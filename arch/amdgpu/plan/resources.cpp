#include "plan/resources.hpp"

#include "plan/arithmetic.hpp"

#include <algorithm>

namespace gemmery::amdgpu {

int Resources::workgroups_per_unit(const Chip& chip) const {
    return chip.occupancy({.waves = waves, .vgprs = vgprs + agprs, .lds_bytes = lds_bytes}).workgroups();
}

Resources resources_of(const Chip& chip, const ProductPlan& product, int epilogue_vgprs) {
    const int agprs = std::min(product.accumulators, chip.registers.agprs);
    return {.vgprs = product.accumulators - agprs + std::max(product.working_vgprs, epilogue_vgprs),
            .agprs = agprs,
            .lds_bytes = product.lds_bytes,
            .waves = product.tuning.tiling.wave_count()};
}

int vgpr_limit(const Chip& chip, int waves, int agprs) {
    const RegisterFacts& file = chip.registers;
    const int share = file.vgprs_per_simd / ceil_div(waves, chip.device.simds_per_unit);
    return std::clamp(share / file.vgpr_granule * file.vgpr_granule - agprs, 0, file.vgprs);
}

void check_resources(const Chip& chip, const Resources& resources, Faults& faults) {
    if (resources.lds_bytes > chip.lds.bytes)
        faults.add("DepthU",
                   "the tile needs {} bytes of LDS and {} has {}; lower DepthU or the tile of MatrixInstruction, and "
                   "leave 1LDSBuffer open",
                   resources.lds_bytes, chip.processor, chip.lds.bytes);
    const int limit = vgpr_limit(chip, resources.waves, resources.agprs);
    if (resources.vgprs > limit)
        faults.add("MatrixInstruction",
                   "the tile needs {} VGPRs and each of its {} waves can have {}; give MatrixInstruction fewer tiles "
                   "per wave, or lower DepthU or PrefetchLocalRead",
                   resources.vgprs, resources.waves, limit);
}

} // namespace gemmery::amdgpu
