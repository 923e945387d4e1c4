#pragma once

#include "job.hpp"

#include <gemmery/core/run.hpp>

namespace gemmery::cli {

/// The name of the target that the GPU is. Throws if there is no GPU, or no such target.
std::string device_target(const Registry& registry);

/// `run`, with a real GPU in place of the emulator. Throws if there is none, or it is another chip.
RunResult run_on_device(const Job& job, RunOptions options);

/// Such as "41.3 µs on AMD Instinct MI355X".
std::string measured_time(const RunResult& result);

} // namespace gemmery::cli
