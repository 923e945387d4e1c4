// Compiles a GEMM and a small program in process, and verifies the program without the hardware.

#include <gemmery/builder.hpp>
#include <gemmery/core/gemm.hpp>
#include <gemmery/core/registry.hpp>
#include <gemmery/core/run.hpp>

using namespace gemmery;

int main(int argc, char** argv) try {
    const auto target = Registry().target(argc > 1 ? argv[1] : "gfx950");

    const Compiled gemm = compile(*target, make_program({.m = 1024, .n = 1024, .k = 512, .transpose_a = true}));
    const std::string image = codec_of(*target).encode(gemm.module);
    fmt::print("{}: {} bytes\n", gemm.launches.front().kernel, image.size());

    ProgramBuilder pv("pv");
    const TensorId p = pv.exp(pv.load("x", {8, 1024}, DType::f16));
    pv.output(pv.dot(p, pv.ref("v", {1024, 128}, DType::f16)), "o", DType::f16);
    const RunResult result = run(*target, pv.build());
    fmt::print("pv: {} of {} values differ\n", result.comparison.mismatches, result.comparison.compared);
    return static_cast<int>(result.status);
} catch (const Error& error) {
    fmt::print(stderr, "{}\n", error.what());
    return static_cast<int>(error.status());
}
