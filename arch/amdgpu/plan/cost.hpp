#pragma once

#include "plan/resources.hpp"
#include "timing/launch_time.hpp"

namespace gemmery::amdgpu {

/// A closed-form estimate of a whole product's time.
struct Cost {
    double clocks = 0;
    std::string_view bound; ///< what takes longest
};

/// One wave's share of one trip of the main loop, in clocks.
struct Trip {
    Tiling tiling;
    int depth = 1;
    int occupancy = 1;
    double matrix = 0;
    double valu = 0;
    double lds = 0;
    double vector_memory = 0;
    double alone = 0; ///< with its SIMD to itself, and its tile already there
    bool prefetches = true;
};

/// What a tiling costs at the least, whatever its depth.
struct Floor {
    double throughput = 0;
    double ends = 0;   ///< of one wave, before and after its loop
    double rounds = 1; ///< without splits
    double loop = 0;   ///< of one wave over all of K
};

/// The estimator's model, with formulas in place of a simulated wave. For one candidate, the cost
/// never falls as a problem grows, so neither does that of the best.
class CostModel {
public:
    CostModel(const timing::TimingFacts& facts, const ProductProblem& problem, const MatrixInstruction& matrix);

    Trip trip(const ProductPlan& product, const Resources& resources) const;
    /// No plan with this tiling and depth does better in any respect. Its occupancy is 0 if none can fit.
    Trip ideal_trip(const Tiling& tiling, int depth) const;
    Cost cost(const Trip& trip, int splits) const;

    /// For depths that are multiples of `depth`.
    Floor floor(const Tiling& tiling, int depth) const;
    /// No cost with that tiling and these splits is lower. It is far quicker than `cost`.
    double at_least(const Floor& floor, int splits) const;

private:
    int ideal_occupancy(const Tiling& tiling, int depth) const;
    double split_overhead(int splits) const;
    Trip ideal_work(const Tiling& tiling, double depth) const;
    double lds_clocks(double read_bytes, double written_bytes) const;
    double load_clocks(double bytes) const;
    double alone(const Trip& trip, int barriers, bool reads_ahead) const;
    timing::LaunchLoad without_loop(const Tiling& tiling) const;

    const timing::TimingFacts& facts_;
    const Chip& chip_;
    const ProductProblem& problem_;
    const MatrixInstruction& matrix_;
    // For one value of K:
    double matrix_clocks_;                   ///< of one instruction's tile
    std::array<double, 2> row_bytes_{};      ///< by side; 0 if it does not come from memory
    std::array<double, 2> fragment_bytes_{}; ///< in all lanes
    double result_bytes_;                    ///< of all sums, for any K
};

} // namespace gemmery::amdgpu
