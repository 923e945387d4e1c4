#pragma once

// From one wave to a whole launch. The estimator gives it a simulated wave, and the planner a formula's.

#include "facts.hpp"

#include <array>
#include <cstdint>
#include <string_view>

namespace gemmery::amdgpu::timing {

/// Clocks of one wave, from its start to its end.
struct WaveLoad {
    double alone = 0; ///< with its SIMD to itself
    // For which it keeps each thing that it shares with the other waves there:
    double matrix = 0;
    double valu = 0; ///< with the matrix work that cannot overlap it
    double lds = 0;
    double vector_memory = 0;
};

struct LaunchLoad {
    WaveLoad wave;
    std::int64_t workgroups = 1;
    int waves_per_group = 1;
    int occupancy = 1;       ///< workgroups that a unit holds
    double cache_bytes = 0;  ///< that all workgroups ask of L2
    double memory_bytes = 0; ///< that are distinct
};

struct LaunchTime {
    /// The clocks that one resource would take if nothing else held the launch up.
    struct Bound {
        std::string_view name;
        double cycles = 0;
    };

    double cycles = 0;
    std::array<Bound, 8> bounds;
    std::int64_t rounds = 0;
    /// The part of the device's places for workgroups that the last round fills.
    double last_round = 0;

    const Bound& tightest() const;
};

LaunchTime time_launch(const TimingFacts& facts, const LaunchLoad& load);

} // namespace gemmery::amdgpu::timing
