// One description runs on every target.

#include "expect.hpp"
#include "random_program.hpp"

#include <gemmery/core/program_file.hpp>

#include <algorithm>

namespace gemmery::test {
namespace {

/// Nothing if the target refuses the program, which it must do with a reason.
std::optional<RunResult> run_unless_refused(const Program& program, const RunOptions& options) {
    try {
        plan(target(), program);
    } catch (const Error& error) {
        CHECK(error.status() == Status::bad_input);
        CHECK_FALSE(error.diagnostics().front().message.empty());
        return std::nullopt;
    }
    return run(target(), program, {}, options);
}

void expect_on_chip(const Program& program, const RunOptions& options = {}) {
    const RunResult result = run(target(), program, {}, options);
    expect_right(program, result);
    CHECK(result.comparison.unbounded == 0);
    CHECK(std::ssize(result.traffic) == std::ranges::count_if(program.tensors, &Tensor::in_memory));
}

Program attention(std::int64_t queries, std::int64_t keys, std::int64_t head, double scale) {
    ProgramBuilder b("attention");
    const TensorId q = b.input("q", {queries, head}, DType::f16);
    const TensorId k = b.input("k", {keys, head}, DType::f16);
    const TensorId v = b.input("v", {keys, head}, DType::f16);
    b.output(b.dot(b.softmax(b.mul(b.gemm(q, k, {.b = true}), scale)), v), "o", DType::f16);
    return b.build();
}

/// An example with every extent `from` changed to `to`.
Program resized(std::string_view example, std::int64_t from, std::int64_t to) {
    const std::string path = fmt::format("configs/programs/{}.toml", example);
    std::string text = read_file(path);
    const std::string old_size = std::to_string(from);
    const std::string new_size = std::to_string(to);
    REQUIRE(text.find(old_size) != std::string::npos);
    for (auto at = text.find(old_size); at != std::string::npos; at = text.find(old_size, at + new_size.size()))
        text.replace(at, old_size.size(), new_size);
    return parse_program({path, text});
}

} // namespace

TEST_SUITE_BEGIN("every target");

TEST_CASE("the examples keep their intermediates on chip") {
    for (const std::string name : {"pv", "attention", "mlp", "gemm_bias_gelu"}) {
        INFO(name);
        expect_on_chip(read_program("configs/programs/" + name + ".toml"));
    }
}

TEST_CASE("the examples run at odd lengths") {
    for (const std::int64_t length : {1, 333}) {
        INFO(length);
        expect_on_chip(resized("pv", 1024, length));
        expect_on_chip(resized("attention", 256, length));
        expect_on_chip(resized("mlp", 256, length));
        expect_on_chip(resized("gemm_bias_gelu", 256, length));
    }
}

TEST_CASE("attention takes both head sizes and unequal lengths") {
    expect_on_chip(attention(1, 333, 128, 0.125));
    expect_on_chip(attention(77, 5, 128, 0.125));
    expect_on_chip(attention(130, 65, 64, 0.125));
}

TEST_CASE("attention survives scores that would overflow exp") {
    // Scores of small integers are exact, and reach several hundred; exp overflows f32 at 89.
    expect_on_chip(attention(70, 333, 64, 4), {.small_integers = true});
    expect_on_chip(attention(70, 333, 64, 64));
}

TEST_CASE("random programs run right or are refused") {
    int accepted = 0;
    for (std::uint64_t seed = 1; seed <= 60; ++seed) {
        INFO("seed ", seed);
        const Program program = RandomProgram(seed, 90).draw();
        if (const std::optional<RunResult> result = run_unless_refused(program, {.seed = seed})) {
            expect_right(program, *result);
            ++accepted;
        }
    }
    CHECK(accepted >= 30);
}

TEST_SUITE_END();

} // namespace gemmery::test
