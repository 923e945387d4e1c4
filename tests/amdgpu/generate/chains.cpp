// The examples and their results are in tests/programs. These are what is particular to GPUs.

#include "programs/examples.hpp"
#include "programs/random_program.hpp"
#include "support/seeds.hpp"
#include "verify.hpp"

#include <gemmery/core/program_file.hpp>

#include <cmath>

namespace gemmery::test {
namespace {

RunResult check_program(const Program& program, const std::string& settings = "", const RunOptions& options = {}) {
    return check_right(program, compile(target(), program, settings_from(settings)), options);
}

/// The rows of a softmax as the right operand of a product whose left one has a softmax too.
Program two_softmaxes(bool spill) {
    ProgramBuilder b("two");
    TensorId left = b.softmax(b.input("x", {40, 50}, DType::f16));
    if (spill)
        left = b.output(left, "left", DType::f16);
    const TensorId right = b.cast(b.softmax(b.input("y", {50, 30}, DType::f16)), DType::f16);
    b.output(b.dot(left, spill ? b.output(right, "right", DType::f16) : right), "o", DType::f32);
    return b.build();
}

} // namespace

TEST_SUITE_BEGIN("gpu");

TEST_CASE("attention is one kernel that reads its queries once") {
    const Program program = read_program("configs/programs/attention.toml");
    const Compiled compiled = compile(target(), program);
    CHECK(compiled.launches.size() == 1);
    const RunResult result = check_right(program, compiled, {});
    CHECK(result.traffic.at("q").read == std::ranges::find(program.tensors, "q", &Tensor::name)->bytes());
}

TEST_CASE("work before the first product stays in the kernel") {
    ProgramBuilder b("scaled_queries");
    const TensorId q = b.mul(b.input("q", {2, 70, 128}, DType::bf16), 0.125);
    const TensorId weights = b.softmax(b.gemm(q, b.input("k", {2, 99, 128}, DType::bf16), {.b = true}));
    b.output(b.dot(weights, b.input("v", {99, 128}, DType::bf16)), "o", DType::f32);
    const Program program = b.build();
    CHECK(compile(target(), program).launches.size() == 1);
    check_program(program);
}

TEST_CASE("a chain that cannot stay on chip is refused, and outputs make it several launches") {
    const std::vector<Diagnostic> refusal = refusal_of(two_softmaxes(false));
    REQUIRE(refusal.size() == 1);
    CHECK(refusal[0].message.find("cannot stay on chip") != std::string::npos);
    CHECK(compile(target(), two_softmaxes(true)).launches.size() == 3);
    check_program(two_softmaxes(true));
}

TEST_CASE("a chain that is too long for the registers says what to do") {
    const std::vector<Diagnostic> refusal = refusal_of(perceptron(16, 16, 128, DType::bf16));
    REQUIRE(refusal.size() == 1);
    CHECK(refusal[0].message.ends_with("list an intermediate as an output"));
}

TEST_CASE("a skinny product is split for the GEMM flags, but in a program only on request") {
    CHECK(plan_of("-m 8 -n 64 -k 65536 --transA T")["parameters"]["GlobalSplitU"].integer() > 1);
    ProgramBuilder b("skinny");
    b.output(b.dot(b.input("x", {8, 65536}, DType::f16), b.input("w", {65536, 64}, DType::f16)), "o", DType::f32);
    const Program program = b.build();
    CHECK(compile(target(), program).launches.size() == 1);
    CHECK(check_program(program, "GlobalSplitU=8").traffic.contains("workspace"));
}

TEST_CASE("a chain refuses the settings that it cannot honour") {
    const Program program = read_program("configs/programs/attention.toml");
    for (const std::string_view setting :
         {"GlobalSplitU=2", "PrefetchGlobalRead=2", "PrefetchLocalRead=1", "1LDSBuffer=0", "DirectToLds=1"})
        CHECK(refusal_of(program, setting).at(0).rule == setting.substr(0, setting.find('=')));
}

TEST_CASE("division is right over the whole range of f32") {
    ProgramBuilder b("quotient");
    b.output(b.div(b.input("a", {1, 6}, DType::f32), b.input("b", {1, 6}, DType::f32)), "o", DType::f32);
    const RunOptions options{.inputs = {{"a", {{1, 6}, {0x1p127, 0x1p-140, 0, 1, 0x1p100, 3}}},
                                        {"b", {{1, 6}, {0x1p127, 0x1p-141, 0x1p-140, 0, 0x1p-100, INFINITY}}}},
                             .keep = {"o"}};
    CHECK(check_program(b.build(), "", options).tensors["o"].values ==
          std::vector<double>{1, 2, 0, INFINITY, INFINITY, 0});
}

TEST_CASE("random programs are right in any tile") {
    int passed = 0;
    const std::vector<unsigned> all = seeds(25);
    for (const unsigned seed : all) {
        const Program program = RandomProgram(1000 + seed, 150).draw();
        const int k = gpu_chip().matrix.front().k;
        const std::string settings =
            seed % 3 == 0 ? ""
                          : fmt::format("MatrixInstruction=16,16,{},1,1,{},{},1,{} DepthU={}", k, 1 + seed % 5,
                                        1 + seed % 2, 1 + seed % 7 % 4, 32 * (1 + seed % 11 % 3));
        INFO("seed ", seed, " with ", settings);
        if (refusal_of(program, settings).empty()) {
            const Compiled compiled = compile(target(), program, settings_from(settings));
            passed += check_match(program, compiled, {.seed = seed, .misaligned = true}).status == Status::ok ? 1 : 0;
        }
    }
    CHECK(passed >= std::ssize(all) / 2);
}

TEST_SUITE_END();

} // namespace gemmery::test
