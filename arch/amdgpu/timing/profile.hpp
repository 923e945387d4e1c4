#pragma once

#include "wave.hpp"

#include <gemmery/estimate.hpp>
#include <gemmery/executor.hpp>

namespace gemmery::amdgpu::timing {

/// What the first wave of a launch did in the emulator.
struct Profile {
    struct Access {
        std::int64_t executions = 0;
        double slowdowns = 0; ///< their sum

        double slowdown() const { return executions == 0 ? 1 : slowdowns / executions; }
    };

    std::vector<std::int64_t> block_runs;
    std::vector<std::vector<Access>> accesses; ///< to LDS, by block and instruction
    std::vector<std::uint64_t> traffic;        ///< of the first workgroup, by buffer
    Execution execution;
};

/// Runs the first workgroup of `launch`, and passes each instruction of its first wave to `clock`.
/// The request's module must have been read from its source, and hold `kernel`.
Profile run_profile(const Chip& chip, const Executor& executor, const EstimateRequest& request, const Kernel& kernel,
                    const Launch& launch, WaveClock& clock);

} // namespace gemmery::amdgpu::timing
