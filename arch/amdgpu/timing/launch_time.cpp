// Workgroups pass through the busiest unit in full rounds of as many as it holds, and then a partial
// one. A round lasts as long as one wave alone, or as its waves together keep their busiest resource.

#include "launch_time.hpp"

#include "plan/arithmetic.hpp"

#include <algorithm>

namespace gemmery::amdgpu::timing {

const LaunchTime::Bound& LaunchTime::tightest() const { return *std::ranges::max_element(bounds, {}, &Bound::cycles); }

LaunchTime time_launch(const TimingFacts& facts, const LaunchLoad& load) {
    const DeviceFacts& device = facts.chip.device;
    const WaveLoad& wave = load.wave;
    const std::int64_t groups = ceil_div(load.workgroups, device.units);
    const auto waves_per_simd = [&](std::int64_t resident) {
        return static_cast<double>(ceil_div(resident * load.waves_per_group, device.simds_per_unit));
    };
    const std::int64_t full = groups / load.occupancy;
    const double full_waves = waves_per_simd(load.occupancy);
    const double last_waves = waves_per_simd(groups % load.occupancy);
    const double waves = full * full_waves + last_waves;

    const double shared = std::max({wave.matrix, wave.valu, wave.lds, wave.vector_memory});
    const auto round = [&](double sharers) { return sharers == 0 ? 0 : std::max(wave.alone, sharers * shared); };
    const double cache = load.cache_bytes / device.cache_bytes_per_clock;
    const double memory = load.memory_bytes / device.memory_bytes_per_clock;

    LaunchTime time;
    time.cycles = facts.launch_clocks + std::max({full * round(full_waves) + round(last_waves), cache, memory});
    time.rounds = ceil_div(groups, load.occupancy);
    const double places = static_cast<double>(device.units) * load.occupancy;
    time.last_round = load.workgroups / places - (time.rounds - 1);
    time.bounds = {{{"matrix unit", waves * wave.matrix},
                    {"vector ALU", waves * wave.valu},
                    {"LDS", waves * wave.lds},
                    {"vector memory", waves * wave.vector_memory},
                    {"latency of a wave", time.rounds * wave.alone},
                    {"L2 bandwidth", cache},
                    {"memory bandwidth", memory},
                    {"launch", static_cast<double>(facts.launch_clocks)}}};
    return time;
}

} // namespace gemmery::amdgpu::timing
