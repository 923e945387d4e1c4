#pragma once

// The tuning parameters that `--set` takes, under Tensile's names.

#include <gemmery/planner.hpp>

#include <array>
#include <optional>
#include <span>

namespace gemmery::amdgpu {

/// The nine numbers of Tensile's MatrixInstruction. In each pair, the first is along the output's contiguous index.
struct MatrixShape {
    int m = 16;
    int n = 16;
    int k = 16;
    int blocks = 1;
    int blocks_along_m = 1;
    std::array<int, 2> fragments{1, 1}; ///< instruction tiles per wave
    std::array<int, 2> waves{1, 1};
};

/// What the user set. The suffixes a, b and d stand for the tensors A, B and D.
struct Choices {
    std::optional<MatrixShape> matrix;
    std::optional<int> depth;
    std::optional<int> global_prefetch;
    std::optional<int> local_prefetch;
    std::optional<int> single_buffer;
    std::optional<int> direct_to_lds;
    std::optional<int> direct_to_vgpr_a;
    std::optional<int> direct_to_vgpr_b;
    std::optional<int> vector_width_a;
    std::optional<int> vector_width_b;
    std::optional<int> local_splits;
    std::optional<int> splits;
    std::optional<int> band;
    std::optional<int> chiplets;
    std::optional<int> non_temporal_a;
    std::optional<int> non_temporal_b;
    std::optional<int> non_temporal_d;
    std::optional<int> preload;
    std::optional<int> delay_remaining;
    std::optional<int> wave_size;
    std::optional<int> workspace;

    std::optional<int> vector_width(char tensor) const { return tensor == 'A' ? vector_width_a : vector_width_b; }
};

std::vector<Parameter> gpu_parameters();

/// Whether the parameter means nothing to a kernel that has no matrix product.
bool is_for_products(std::string_view name);

/// Refuses values that no chip could take.
Choices read_choices(std::span<const Setting> settings);

/// How a kernel gets its arguments.
struct ArgumentDelivery {
    bool preload = true;         ///< the first ones arrive in SGPRs
    bool delay_remaining = true; ///< and work starts without waiting for the others

    void disable_preload() { *this = {false, false}; }
};

} // namespace gemmery::amdgpu
