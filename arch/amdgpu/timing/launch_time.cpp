// Workgroups pass through the busiest unit in full rounds of as many as it holds, and then a partial
// one. That takes as long as one wave does in each round, or as all waves keep the busiest resource.
// Neither other resources nor a wave's idle time hide perfectly, so a share of each is added.

#include "launch_time.hpp"

#include <algorithm>
#include <cmath>

namespace gemmery::amdgpu::timing {

const LaunchTime::Bound& LaunchTime::tightest() const { return *std::ranges::max_element(bounds, {}, &Bound::cycles); }

LaunchTime time_launch(const TimingFacts& facts, const LaunchLoad& load) {
    const DeviceFacts& device = facts.chip.device;
    const WaveLoad& wave = load.wave;
    const double groups = std::ceil(load.workgroups / device.units);
    const double waves = std::ceil(groups * load.waves_per_group / device.simds_per_unit); // on one SIMD

    const double cache = load.cache_bytes / device.cache_bytes_per_clock;
    const double memory = load.memory_bytes / device.memory_bytes_per_clock;

    LaunchTime time;
    time.rounds = std::ceil(groups / load.occupancy);
    const double throughput = overlapped(facts, waves * std::max(wave.matrix, wave.valu), waves * wave.lds,
                                         waves * wave.vector_memory, cache, memory);
    time.cycles = facts.launch_clocks + std::max(time.rounds * wave.alone, throughput) +
                  facts.exposure * time.rounds * (wave.alone - wave.matrix);
    const double places = static_cast<double>(device.units) * load.occupancy;
    time.last_round = load.workgroups / places - (time.rounds - 1);
    const double busiest = std::max({wave.matrix, wave.valu, wave.lds, wave.vector_memory});
    time.bounds = {{{"matrix unit", waves * wave.matrix},
                    {facts.matrix_takes_valu ? "matrix and vector ALU" : "vector ALU", waves * wave.valu},
                    {"LDS", waves * wave.lds},
                    {"vector memory", waves * wave.vector_memory},
                    {"latency", time.rounds * std::max(wave.alone - busiest, 0.0)},
                    {"L2 bandwidth", cache},
                    {"memory bandwidth", memory},
                    {"launch", static_cast<double>(facts.launch_clocks)}}};
    return time;
}

} // namespace gemmery::amdgpu::timing
