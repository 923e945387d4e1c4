#include "support/errors.hpp"
#include "support/support.hpp"

#include <gemmery/conformance_doctest.hpp>
#include <gemmery/core/files.hpp>
#include <gemmery/core/gemm.hpp>
#include <gemmery/core/json.hpp>
#include <gemmery/core/run.hpp>

#include <random>

using namespace gemmery;

namespace {

void expect_right(const std::string& flags, const RunOptions& options = {}) {
    CAPTURE(flags);
    const RunResult result = run(test::target(), make_program(parse_gemm(flags)), {}, options);
    CHECK(result.status == Status::ok);
    for (const Diagnostic& finding : result.findings)
        FAIL_CHECK(to_string(finding));
}

} // namespace

TEST_SUITE_BEGIN("every target");

TEST_CASE("the target conforms") { conformance::expect(test::registry(), test::target().name()); }

TEST_CASE("every transpose") {
    for (const char* sizes : {"-m 257 -n 129 -k 77", "-m 1 -n 1 -k 1"})
        for (const char a : {'N', 'T'})
            for (const char b : {'N', 'T'})
                expect_right(fmt::format("{} --transA {} --transB {}", sizes, a, b));
}

TEST_CASE("seeded random shapes") {
    std::mt19937 random(2);
    const auto pick = [&](auto... options) { return std::array{options...}[random() % sizeof...(options)]; };
    for (int draw = 0; draw < 12; ++draw) {
        std::string flags;
        for (const char* size : {"-m", "-n", "-k"})
            flags += fmt::format("{} {} ", size, 1 + random() % 300);
        flags += pick("--transA N ", "--transA T ");
        flags += pick("--transB N ", "--transB T ");
        flags += pick("-r f16 ", "-r bf16 ");
        flags += pick("--alpha 0.7", "--beta -2");
        expect_right(flags, {.small_integers = draw % 2 == 0, .misaligned = draw % 3 == 0, .c_is_d = draw % 4 == 0});
    }
}

TEST_CASE("run reads and writes logical matrices") {
    const test::ScratchDirectory files;
    write_file(files.path("a.npy"), to_bytes(to_npy({{2, 3}, {1, 2, 3, 4, 5, 6}}, DType::f32)));
    write_file(files.path("b.npy"), to_bytes(to_npy({{3, 2}, {1, 0, 10, 0, 100, -1}}, DType::i32)));
    const test::CommandResult result = test::gemmery(
        fmt::format("run --json --target {} -m 2 -n 2 -k 3 --transB T --in A={} --in B={} --out D={}",
                    test::target().name(), files.path("a.npy"), files.path("b.npy"), files.path("d.npy")));
    REQUIRE(result.status == 0);
    CHECK(to_array(parse_npy(read_file(files.path("d.npy")))).values == std::vector<double>{321, -3, 654, -6});
    const Value traffic = parse_json({"output", result.output})["traffic"];
    CHECK(traffic["D"]["written"].integer() == 8);
    CHECK(traffic["C"]["read"].integer() == 0);
}

TEST_SUITE_END();
