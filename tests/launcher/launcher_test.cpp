// These run against the stand-in runtime, which the test program links, and so has loaded already.

#include "stand_in/hip.hpp"

#include <gemmery/core/gemm.hpp>
#include <gemmery/core/pipeline.hpp>
#include <gemmery/function.hpp>
#include <gemmery/launcher.hpp>
#include <support/errors.hpp>
#include <support/support.hpp>

namespace gemmery {
namespace {

void* upload(const std::vector<std::uint16_t>& values) {
    void* pointer = nullptr;
    REQUIRE(hipMalloc(&pointer, 2 * values.size()) == hipSuccess);
    REQUIRE(hipMemcpy(pointer, values.data(), 2 * values.size(), hipMemcpyHostToDevice) == hipSuccess);
    return pointer;
}

std::vector<std::uint16_t> halves(std::size_t count, double value) {
    return std::vector<std::uint16_t>(count, encode(DType::f16, value)); // NOLINT(modernize-return-braced-init-list)
}

} // namespace

TEST_SUITE("gpu") {
    TEST_CASE("a launch goes on the caller's stream, and neither allocates nor waits") {
        const Compiled compiled = compile(test::target(), make_program(parse_gemm("-m 33 -n 17 -k 20 -r f16")));
        test::HipCalls& calls = *test::hip_calls();
        {
            Launcher gemm(DeviceModule(codec_of(test::target()).encode(compiled.module)), compiled.launches);
            void* d = upload(halves(33 * 17, 100));
            gemm.bind("A", upload(halves(33 * 20, 1))).bind("B", upload(halves(20 * 17, 2))).bind("C", d);
            CHECK_REFUSED(gemm.enqueue(), "D is not bound");
            CHECK_REFUSED(gemm.set("alpha", 0.5), "has 4 bytes, not 8");
            CHECK_REFUSED(gemm.set("alfa", 0.5F), "no scalar named alfa");
            CHECK_REFUSED(gemm.set("alpha", 2), "alpha takes a floating-point number");
            CHECK_REFUSED(gemm.set("M", 66U), "M is a size");
            CHECK_REFUSED(gemm.set("lda", std::uint64_t{1}), "lda is a size");
            gemm.bind("D", d).set("alpha", 0.5F).set("beta", 1.0F);

            const test::HipCalls before = calls;
            auto* const stream = reinterpret_cast<hipStream_t>(&calls);
            gemm.enqueue(stream);
            CHECK(calls.launches == before.launches + std::ssize(compiled.launches));
            CHECK(calls.last_stream == stream);
            CHECK(calls.allocations == before.allocations);
            CHECK(calls.waits == before.waits);

            std::vector<std::uint16_t> result(33 * 17);
            REQUIRE(hipMemcpy(result.data(), d, 2 * result.size(), hipMemcpyDeviceToHost) == hipSuccess);
            CHECK(result == halves(33 * 17, 120));
            CHECK(calls.loaded_modules == 1);

            gemm.bind("A", nullptr).bind("B", nullptr).set("alpha", 0.0F).set("beta", 2.0F).enqueue();
            REQUIRE(hipMemcpy(result.data(), d, 2 * result.size(), hipMemcpyDeviceToHost) == hipSuccess);
            CHECK(result == halves(33 * 17, 240));
        }
        CHECK(calls.loaded_modules == 0);
    }

    TEST_CASE("a function takes its shapes from each call, and its outputs from the allocator") {
        Function sums({.text = "y[t] = gain * sum[k](x[t,k])", .dynamic = {"t"}});
        for (const std::int64_t rows : {5, 7, 5}) {
            const std::array arguments{NamedValue{"x", ArrayView{upload(halves(rows * 20, 1)), DType::f16, {rows, 20}}},
                                       NamedValue{"gain", 0.5}};
            void* y = nullptr;
            sums.launch(0, nullptr, arguments,
                        [&](const Allocation& output) { return y = upload(halves(output.bytes / 2, 0)); });
            std::vector<std::uint16_t> result(rows);
            REQUIRE(hipMemcpy(result.data(), y, 2 * result.size(), hipMemcpyDeviceToHost) == hipSuccess);
            CHECK(result == halves(rows, 10));
        }
        CHECK(sums.statistics().compilations == 1);
    }

    TEST_CASE("a C program needs only the header") {
        const test::ScratchDirectory directory;
        REQUIRE(test::gemmery(
                    fmt::format("compile --target {} -m 8 -n 64 -k 4096 -r f16 --set GlobalSplitU=2 --header -o '{}'",
                                test::target().name(), directory.path("my gemm.hsaco")))
                    .status == 0);
        const std::string flags =
            fmt::format("-Wall -Wextra -Werror -D__HIP_PLATFORM_AMD__ -idirafter {} -I {} tests/launcher/header_user.c",
                        HIP_INCLUDE_DIRECTORY, directory.path());
        const test::CommandResult result = test::shell(fmt::format(
            "cc -std=c99 -pedantic -fsyntax-only '{2}/my gemm.h' 2>&1 && c++ -fsyntax-only -x c++ {0} 2>&1 && "
            "{3} {0} -L {1} -lamdhip64 -Wl,-rpath,{1} -o {2}/user 2>&1 && {2}/user 2>&1",
            flags, STAND_IN_ROCM "/lib", directory.path(), C_COMPILER));
        CHECK(result.output == "M is negative\nlda is less than M\n0 of 1295 values are wrong\n");
    }
}

} // namespace gemmery
