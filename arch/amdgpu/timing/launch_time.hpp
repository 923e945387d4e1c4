#pragma once

// From one wave to a whole launch. The estimator gives it a simulated wave, and the planner a formula's.

#include "facts.hpp"

#include <algorithm>
#include <array>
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
    double workgroups = 1;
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
    double rounds = 0;
    /// The part of the device's places for workgroups that the last round fills.
    double last_round = 0;

    const Bound& tightest() const;
};

/// The time for work on several resources at once: that of the busiest, and a share of the others'.
inline double overlapped(const TimingFacts& facts, std::same_as<double> auto... clocks) {
    const double busiest = std::max({clocks...});
    return busiest + facts.contention * ((clocks + ...) - busiest);
}

LaunchTime time_launch(const TimingFacts& facts, const LaunchLoad& load);

} // namespace gemmery::amdgpu::timing
