#pragma once

// A closed-form estimate of a candidate's time, quick enough for the search to price thousands.

#include "plan/kernel_plan.hpp"
#include "timing/launch_time.hpp"

namespace gemmery::amdgpu {

/// The bytes that one wave moves through the caches.
struct CacheTraffic {
    double lines = 0;  ///< whole cache lines that loads touch
    double stored = 0; ///< likewise for stores
    // The bytes that the loads use, grouped by which other tiles load the same bytes:
    double by_run = 0;  ///< tiles at the same place along the run index
    double by_line = 0; ///< tiles at the same place along the line index
    double own = 0;     ///< no other tile
};

/// What one wave spends on some tile operations.
struct WaveWork {
    timing::WaveLoad clocks;
    double issue = 0; ///< clocks for which its instructions keep the wave from issuing others
    CacheTraffic traffic;
};

// g++ would not inline these two, and the calls would take a tenth of the search.
[[gnu::always_inline]] inline WaveWork& operator+=(WaveWork& work, const WaveWork& other) {
    auto& [clocks, issue, traffic] = work;
    const auto& [alone, matrix, valu, lds, vector_memory] = other.clocks;
    clocks = {clocks.alone + alone, clocks.matrix + matrix, clocks.valu + valu, clocks.lds + lds,
              clocks.vector_memory + vector_memory};
    issue += other.issue;
    const auto& [lines, stored, by_run, by_line, own] = other.traffic;
    traffic = {traffic.lines + lines, traffic.stored + stored, traffic.by_run + by_run, traffic.by_line + by_line,
               traffic.own + own};
    return work;
}

[[gnu::always_inline]] inline WaveWork operator*(double times, const WaveWork& work) {
    const auto& [alone, matrix, valu, lds, vector_memory] = work.clocks;
    const auto& [lines, stored, by_run, by_line, own] = work.traffic;
    return {{times * alone, times * matrix, times * valu, times * lds, times * vector_memory},
            times * work.issue,
            {times * lines, times * stored, times * by_run, times * by_line, times * own}};
}

/// A kernel's work, arranged so that any number of splits is quick to price.
struct CostProfile {
    WaveWork ends;      ///< outside its loops
    WaveWork loops;     ///< in loops that cannot be split among workgroups
    WaveWork iteration; ///< in one iteration of the loop that can be split
    double iterations = 0;
    double starved = 0;            ///< clocks for which each iteration but the last waits for the next one's tile
    std::array<double, 2> tiles{}; ///< along the run and the line
    double workgroups = 1;
    int waves = 1;
    int occupancy = 1;
    double result_bytes = 0; ///< of all that the loop computes
};

/// Lower bounds on a tiling's clocks, whatever its depth.
struct LowerBound {
    double throughput = 0;
    double ends = 0;   ///< of one wave, outside its loops
    double rounds = 1; ///< of workgroups on a compute unit, without splits
    double loop = 0;   ///< of one wave in its loops, without splits
    double result_bytes = 0;
};

/// The estimator's model, with sums over tile operations in place of a simulated wave. For one tuning, the cost never
/// falls as a problem grows, so neither does the cost of the best tuning.
class CostModel {
public:
    CostModel(const SearchRequest& request, const TileProgram& program);

    CostProfile profile(const KernelPlan& plan) const;
    /// No plan with these instructions, tiling and depth does better in any respect. Its occupancy is 0 if none can
    /// fit.
    CostProfile ideal_profile(const Tuning& tuning) const;
    /// With more than one split, it includes a guess for the launch that adds them up.
    Cost cost(const CostProfile& profile, int splits) const;
    Cost cost_of_launch(const CostProfile& profile, int splits) const;

    /// The bounds hold for every depth that is a multiple of the tuning's.
    LowerBound lower_bound(const Tuning& tuning) const;
    /// No cost with that tiling and these splits is lower. It is far quicker than `cost`.
    double at_least(const LowerBound& bound, int splits) const;

private:
    class Adder;

    double split_overhead(double result_bytes, int splits) const;
    double sharing(const CostProfile& profile, const CacheTraffic& traffic) const;

    const GeneratorFacts& facts_;
    const Choices& choices_;
    const timing::TimingFacts& timing_;
    const TileProgram& program_;
    std::array<double, 2> extents_{}; ///< of the run and the line
    double batch_ = 1;
    double result_bytes_ = 0;
};

} // namespace gemmery::amdgpu
