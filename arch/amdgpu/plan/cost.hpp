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
