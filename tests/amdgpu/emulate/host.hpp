#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace gemmery::test {

/// One of kernels/*.hip, compiled for the host.
struct HostKernel {
    std::string name;
    void (*body)(const std::uint32_t* in, std::uint32_t* out, std::uint32_t n);
    double tolerance; ///< if not 0, the results are floats that may differ by this much
};

struct HostLaunch {
    std::uint32_t groups;
    std::uint32_t threads;
    std::uint32_t input_words;
    std::uint32_t output_words;
};

std::span<const HostKernel> host_kernels();
HostLaunch host_launch();
/// With a host thread for each thread of a group.
std::vector<std::uint32_t> run_on_host(const HostKernel& kernel, std::span<const std::uint32_t> in, std::uint32_t n,
                                       int wave_size);

} // namespace gemmery::test
