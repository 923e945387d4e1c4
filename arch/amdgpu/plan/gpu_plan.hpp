#pragma once

#include "plan/stage.hpp"

#include <gemmery/planner.hpp>

#include <vector>

namespace gemmery::amdgpu {

/// The order in which workgroups take the output's tiles.
struct TileOrder {
    int band = 8;     ///< tiles across a band: along side 1, or along side 0 if negative
    int chiplets = 1; ///< that take workgroups in turn, and are each given neighbouring tiles
};

/// The partial sums of a product whose K is split. It lies in a workspace, where each batch has
/// `count` matrices in a row; one kernel writes them, and whatever reads it reads their sum.
struct PartialSums {
    TensorId tensor{};
    int count = 1;
};

class GpuPlan : public Plan {
public:
    explicit GpuPlan(const Chip& target_chip) : chip(&target_chip) {}

    Value describe() const override;
    LaunchRecipe launches() const override;

    std::string kernel_name(const Stage& stage) const;
    /// How many matrices make up a tensor: 1 unless it is partial sums.
    int slices(TensorId id) const;

    const Chip* chip;
    Program program; ///< with partial sums as outputs
    std::vector<Stage> stages;
    std::vector<PartialSums> partial_sums;
    TileOrder order;
    ArgumentDelivery delivery;
    /// Tensile's cache bits.
    int non_temporal_a = 0;
    int non_temporal_b = 0;
    int non_temporal_d = 0;
};

} // namespace gemmery::amdgpu
