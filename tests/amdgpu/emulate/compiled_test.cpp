// Kernels that clang compiled must give what the same source gives on the host.

#include "harness.hpp"
#include "host.hpp"

#include <bit>
#include <cmath>
#include <random>

namespace gemmery::test {
namespace {

Words awkward_words(std::size_t count) {
    const Words edges{0,          1,          0xffffffff, 0x80000000, 0x7fffffff, 0x7f800000, 0xff800000,
                      0x7fc00000, 0x007fffff, 0x00800000, 0x7f7fffff, 0x3f800000, 0x7ff00000, 0x000fffff,
                      0x7fe00001, 0x7c00fc00, 0x03ff8001, 0x477ff000, 0x33000001};
    std::mt19937 random(1);
    Words words(count);
    for (std::uint32_t& word : words) {
        const std::uint32_t kind = random() % 8;
        word = kind == 0 ? edges[random() % edges.size()] : kind == 1 ? random() % 64 : random();
    }
    return words;
}

bool agree(std::uint32_t expected, std::uint32_t found, double tolerance) {
    const auto value = [](std::uint32_t bits) { return double{std::bit_cast<float>(bits)}; };
    return expected == found || (tolerance != 0 && std::abs(value(expected) - value(found)) <=
                                                       tolerance * (0.1 + std::abs(value(expected))));
}

void compare(const Outcome& outcome, const Words& expected, const HostKernel& kernel) {
    CHECK(outcome.text() == "");
    const std::size_t threads = host_launch().groups * host_launch().threads;
    for (std::size_t i = 0; outcome.execution.status == Status::ok && i < expected.size(); ++i)
        if (!agree(expected[i], outcome.out[i], kernel.tolerance)) {
            FAIL_CHECK(fmt::format("result {} of thread {} is {:#x}, not {:#x}", i / threads, i % threads,
                                   outcome.out[i], expected[i]));
            return;
        }
}

TEST_SUITE("gpu") {

    TEST_CASE("kernels from clang give what their source gives on the host") {
        const HostLaunch shape = host_launch();
        Trial trial{.groups = shape.groups,
                    .threads = shape.threads,
                    .in = awkward_words(shape.input_words),
                    .output_words = shape.output_words,
                    .n = 37};
        CHECK(host_kernels().size() >= 25);
        for (const int wave_size : wave_sizes()) {
            const std::string source = "tests/amdgpu/emulate/kernels/all.hip";
            const SourceFile optimised =
                compile_hip(source, wave_size, "-O3 -mllvm -amdgpu-atomic-optimizer-strategy=DPP");
            const SourceFile plain = compile_hip(source, wave_size, "-O0");
            for (const HostKernel& kernel : host_kernels()) {
                CAPTURE(wave_size);
                CAPTURE(kernel.name);
                const Words expected = run_on_host(kernel, trial.in, trial.n, wave_size);
                REQUIRE(expected != Words(expected.size()));
                trial.kernel = kernel.name;
                for (const Executor* narrower : narrower_emulators()) {
                    trial.executor = narrower;
                    compare(trial.run(optimised), expected, kernel);
                }
                trial.executor = target().executor();
                compare(trial.run(optimised), expected, kernel);
                INFO("at -O0");
                compare(trial.run(plain), expected, kernel);
            }
        }
    }

} // TEST_SUITE

} // namespace
} // namespace gemmery::test
