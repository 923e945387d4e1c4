#include "plan/cost.hpp"

#include "plan/arithmetic.hpp"

#include <algorithm>
#include <cmath>

namespace gemmery::amdgpu {
namespace {

constexpr double memory_latency = 1000;
constexpr double launch_clocks = 8000;

} // namespace

Cost estimate_cost(const Chip& chip, const ProductPlan& product, const Resources& resources) {
    const ProductProblem& problem = product.problem;
    const Tuning& tuning = product.tuning;
    const Tiling& tiling = tuning.tiling;
    const DeviceFacts& device = chip.device;

    double loaded = 0;
    double through_lds = 0;
    for (const StreamPlan& stream : product.streams) {
        const double bytes = stream.rows * stream.depth * stream.source.bits / 8.0;
        loaded += bytes;
        through_lds += bytes * (1 + tiling.waves[1 - stream.source.side]);
    }
    const double matrix = tiling.fragments[0] * tiling.fragments[1] * product.steps * product.fold *
                          tuning.matrix->clocks * ceil_div(tiling.wave_count(), device.simds_per_unit);

    const double workgroups = static_cast<double>(ceil_div(problem.sides[0].extent, tiling.extent(0))) *
                              static_cast<double>(ceil_div(problem.sides[1].extent, tiling.extent(1))) *
                              static_cast<double>(problem.batch * tuning.splits);
    const double per_unit = std::ceil(workgroups / device.units);
    const double resident = std::min<double>(per_unit, resources.workgroups_per_unit(chip));
    const Cost trip = std::ranges::max({Cost{matrix, "matrix unit"}, Cost{through_lds / (4 * chip.lds.banks), "LDS"},
                                        Cost{loaded * device.units / device.cache_bytes_per_clock, "cache"},
                                        Cost{memory_latency / resident, "latency"}},
                                       {}, &Cost::clocks);

    const auto trips = static_cast<double>(ceil_div(ceil_div(problem.k, tuning.depth), tuning.splits));
    const double ends = (3 * memory_latency + 16 * product.accumulators) / resident;
    const double partial_sums = 8 * workgroups * tiling.extent(0) * tiling.extent(1) / device.memory_bytes_per_clock;
    return {per_unit * (trips * trip.clocks + ends) + (tuning.splits > 1 ? launch_clocks + partial_sums : 0),
            trip.bound};
}

} // namespace gemmery::amdgpu
