// GEMM flags mean on every target what they mean to hipBLASLt.

#include "support/support.hpp"

#include <gemmery/core/gemm.hpp>
#include <gemmery/core/run.hpp>

#include <cmath>

using namespace gemmery;

namespace {

Array filled(std::int64_t rows, std::int64_t columns, double value) {
    return {{rows, columns}, std::vector<double>(rows * columns, value)};
}

RunResult run_gemm(const std::string& flags, std::map<std::string, Array> inputs) {
    const RunResult result = run(test::target(), make_program(parse_gemm(flags), test::target()), {},
                                 {.inputs = std::move(inputs), .keep = {"D"}});
    CHECK(result.status == Status::ok);
    return result;
}

} // namespace

TEST_SUITE_BEGIN("every target");

TEST_CASE("run takes pasted flags, whose --device has a number") {
    const test::CommandResult result = test::gemmery(
        fmt::format("run --device 0 --target {} -m 9 -n 5 -k 3 --scaleA --scaleC 1 --HMM 2>&1", test::target().name()));
    CHECK(result.status == 0);
    CHECK(result.output.find("bytes read") != std::string::npos); // only an emulator counts them
    CHECK(result.output.find("so this runs in the emulator") != std::string::npos);
}

TEST_CASE("alpha 0 reads neither A, B nor their scales") {
    for (const std::string flags : {"--alpha 0", "--alpha -0 --scaleA 2 --scaleB 1 --scaleAlpha_vector"}) {
        CAPTURE(flags);
        RunResult result =
            run_gemm("-m 40 -n 9 -k 300 --beta 2 " + flags, {{"A", filled(40, 300, NAN)}, {"C", filled(40, 9, 3)}});
        CHECK(result.tensors.at("D").values == filled(40, 9, 6).values);
        for (const char* unread : {"A", "B", "scaleA", "scaleB", "scaleAlpha_vector"})
            CHECK(result.traffic[unread].read == 0);
    }
}

TEST_CASE("integer inputs are summed exactly, and then scaled by fractions") {
    const std::string integers = "-m 3 -n 2 --a_type i8 --b_type i8 --scaleA 2 --scaleB 2";
    const RunResult scaled = run_gemm(integers + " -k 50 -r bf16", {{"A", filled(3, 50, 10)},
                                                                    {"B", filled(50, 2, 30)},
                                                                    {"scaleA", filled(3, 1, 0.01)},
                                                                    {"scaleB", filled(1, 2, 0.02)}});
    CHECK(scaled.tensors.at("D").values == filled(3, 2, 3).values);

    // The sum passes 2^24, where f32 would lose its odd terms, and then comes back to 127 * 127.
    constexpr std::int64_t k = 4001;
    Array b = filled(k, 2, 127);
    std::fill(b.values.begin() + k + 1, b.values.end(), -127);
    const RunResult exact =
        run_gemm(fmt::format("{} -k {} -r f32 --alpha 0.5", integers, k),
                 {{"A", filled(3, k, 127)}, {"B", b}, {"scaleA", filled(3, 1, 0.25)}, {"scaleB", filled(1, 2, 0.125)}});
    CHECK(exact.tensors.at("D").values == filled(3, 2, 127 * 127 / 64.0).values);
}

TEST_SUITE_END();
