// One description runs on every target.

#include "examples.hpp"
#include "expect.hpp"
#include "random_program.hpp"
#include "support/seeds.hpp"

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

Program resized(std::string_view example, std::int64_t from, std::int64_t to) {
    return edited_example(example, std::to_string(from), std::to_string(to));
}

} // namespace

TEST_SUITE_BEGIN("every target");

TEST_CASE("the examples keep their intermediates on chip") {
    for (const std::string name : example_names) {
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
    int passed = 0;
    const std::vector<unsigned> all = seeds(60);
    for (const unsigned seed : all) {
        INFO("seed ", seed);
        const Program program = RandomProgram(seed, 90).draw();
        if (const std::optional<RunResult> result = run_unless_refused(program, {.seed = seed}))
            passed += expect_match(program, *result) ? 1 : 0;
    }
    CHECK(passed >= std::ssize(all) / 2);
}

TEST_SUITE_END();

} // namespace gemmery::test
