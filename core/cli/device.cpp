#include "device.hpp"

#if __has_include(<gemmery/launcher.hpp>)
#include <gemmery/launcher.hpp>
#endif

namespace gemmery::cli {

#if __has_include(<gemmery/launcher.hpp>)

std::string device_target(const Registry& registry) {
    // Code that names no feature loads whatever the device's xnack and sramecc are, and is what users ship.
    const std::string id = device_architecture();
    try {
        return registry.target(id.substr(0, id.find(':')))->name();
    } catch (const Error& error) {
        // The user typed no name, so a guess at another one would only mislead.
        const std::string_view reason = error.what();
        throw Error(error.status(),
                    fmt::format("the GPU is {}: {}", id, reason.substr(0, reason.find("; did you mean"))));
    }
}

RunResult run_on_device(const Job& job, RunOptions options) {
    options.inexact_matrix_units = true;
    const Compiled compiled = compile(*job.target, job.program, job.settings);
    const SourceFile image{job.program.name, codec_of(*job.target).encode(compiled.module)};
    RunResult result = verify(DeviceExecutor(), job.program, image, compiled.recipe, options);
    result.traffic.clear();
    return result;
}

#else

constexpr const char* no_launcher = "this build cannot run on a GPU: HIP's headers were not there when it was made";

std::string device_target(const Registry& /*registry*/) { throw Error(Status::incomplete, no_launcher); }

RunResult run_on_device(const Job& /*job*/, RunOptions /*options*/) { throw Error(Status::incomplete, no_launcher); }

#endif

std::string measured_time(const RunResult& result) {
    double microseconds = 0;
    for (const Value& launch : result.statistics.items())
        microseconds += launch["microseconds"].number();
    return fmt::format("{:.1f} µs on {}", microseconds, result.statistics.items().front()["device"].text());
}

} // namespace gemmery::cli
