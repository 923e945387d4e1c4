#include "plan/cost.hpp"

#include "plan/work_map.hpp"

#include <algorithm>
#include <cmath>

namespace gemmery::amdgpu {

CostModel::CostModel(const SearchRequest& request, const TileProgram& program)
    : facts_(request.facts), choices_(request.choices), timing_(facts_.timing), program_(program) {
    const auto count = [&](IndexId index) { return std::max(program.expected(index), 1.0); };
    extents_ = {count(program.mapping.run), count(program.mapping.line)};
    for (const IndexId index : program.batch())
        batch_ *= count(index);
    for (const NodeId id : program.can_split() ? program.nest.loops[0].reductions : std::vector<NodeId>{}) {
        double bytes = bits_of(program[id].type) / 8.0;
        for (const IndexId index : program[id].depends)
            bytes *= count(index);
        result_bytes_ += bytes;
    }
}

/// How many times each byte that L2 fetches is used. The workgroups that run together behind one L2 have a block of
/// tiles, which is a band wide if it can be.
double CostModel::sharing(const CostProfile& profile, const CacheTraffic& traffic) const {
    const DeviceFacts& device = timing_.chip.device;
    const auto [runs, lines] = profile.tiles;
    const auto ratio = [&](double fetched) { return fetched > 0 && traffic.lines > 0 ? traffic.lines / fetched : 1; };
    if (program_.has_uneven_lines()) { // all batches run side by side
        const double together = std::clamp(1.0 * device.units * profile.occupancy / batch_, 1.0, lines);
        return ratio(traffic.by_run / together + traffic.by_line + traffic.own);
    }
    const double tiles = program_.ragged ? profile.workgroups : runs * lines;
    const double together = std::max(std::min(tiles, 1.0 * device.units * profile.occupancy) / device.chiplets, 1.0);
    const double band =
        std::min<double>({program_.mapping.uses_matrix() ? 1.0 * TileOrder{}.band : 1, lines, together});
    const double along_run = std::min(together / band, runs);
    const double along_lines = std::min(together / along_run, lines);
    return ratio(traffic.by_run / along_lines + traffic.by_line / along_run + traffic.own);
}

Cost CostModel::cost_of_launch(const CostProfile& profile, int splits) const {
    const double iterations = std::ceil(profile.iterations / splits);
    WaveWork work = iterations * profile.iteration;
    work += profile.ends;
    work += profile.loops;
    work.clocks.alone += std::max(iterations - 1, 0.0) * profile.starved;
    const double workgroups = profile.workgroups * splits;
    const timing::LaunchTime time = timing::time_launch(
        timing_, {.wave = work.clocks,
                  .workgroups = workgroups,
                  .waves_per_group = profile.waves,
                  .occupancy = std::max(profile.occupancy, 1),
                  .cache_bytes = (work.traffic.lines + work.traffic.stored) * profile.waves * workgroups,
                  .memory_bytes = program_.memory_bytes,
                  .stored_bytes = work.traffic.stored * profile.waves,
                  .sharing = sharing(profile, work.traffic)});
    return {time.cycles, time.tightest().name};
}

Cost CostModel::cost(const CostProfile& profile, int splits) const {
    Cost total = cost_of_launch(profile, splits);
    total.clocks += split_overhead(profile.result_bytes, splits);
    return total;
}

/// As if the work were spread perfectly.
LowerBound CostModel::lower_bound(const Tuning& tuning) const {
    const DeviceFacts& device = timing_.chip.device;
    const CostProfile profile = ideal_profile(tuning);
    WaveWork work = profile.iterations * profile.iteration;
    work += profile.loops;
    const auto busy = [&](const timing::WaveLoad& wave) {
        return std::max({wave.matrix, wave.valu, wave.lds, wave.vector_memory});
    };
    const double loop = busy(work.clocks);
    work += profile.ends;
    const double waves = profile.workgroups * profile.waves;
    const double matrix_wait = work.clocks.matrix * (1 / timing_.loaded_clock - 1);
    const double throughput =
        std::max({(busy(work.clocks) + matrix_wait) * waves / (device.units * device.simds_per_unit),
                  (work.traffic.lines + work.traffic.stored) * waves / timing_.bandwidth.cache,
                  program_.memory_bytes / timing_.bandwidth.memory});
    const double rounds = std::ceil(profile.workgroups / device.units / std::max(profile.occupancy, 1));
    return {throughput, profile.ends.clocks.alone, rounds, loop, profile.result_bytes};
}

double CostModel::at_least(const LowerBound& bound, int splits) const {
    constexpr double rounding = 1 - 1e-9;
    const double latency = bound.rounds * (bound.ends + bound.loop / splits);
    return rounding *
           (timing_.launch_clocks + std::max(bound.throughput, latency) + split_overhead(bound.result_bytes, splits));
}

/// The partial results are written, and a second kernel reads them: a few at a time, or many across its lanes.
double CostModel::split_overhead(double result_bytes, int splits) const {
    if (splits == 1)
        return 0;
    return timing_.launch_clocks + 2 * result_bytes * splits / timing_.bandwidth.memory +
           timing_.latency.vector_memory * timing_.clocks_per_slot * (1 + std::min(splits / 8.0, 3.0));
}

} // namespace gemmery::amdgpu
