#include "device.hpp"

#if __has_include(<gemmery/launcher.hpp>)
#include <gemmery/launcher.hpp>
#endif

namespace gemmery::cli {

RunResult run_on_device([[maybe_unused]] const Job& job, [[maybe_unused]] const RunOptions& options) {
#if __has_include(<gemmery/launcher.hpp>)
    const Compiled compiled = compile(*job.target, job.program, job.settings);
    const SourceFile image{job.program.name, codec_of(*job.target).encode(compiled.module)};
    RunResult result = verify(DeviceExecutor(), job.program, image, compiled.recipe, options);
    result.traffic.clear();
    return result;
#else
    throw Error(Status::incomplete, "this build cannot run on a GPU: HIP's headers were not there when it was made");
#endif
}

std::string measured_time(const RunResult& result) {
    double microseconds = 0;
    for (const Value& launch : result.statistics.items())
        microseconds += launch["microseconds"].number();
    return fmt::format("{:.1f} µs on {}", microseconds, result.statistics.items().front()["device"].text());
}

} // namespace gemmery::cli
