// One description runs on every target.

#include "examples.hpp"
#include "expect.hpp"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <tuple>

namespace gemmery::test {
namespace {

void expect_on_chip(const Program& program, const RunOptions& options = {}) {
    const RunResult result = run(target(), program, std::array{Setting{"Workspace", "0"}}, options);
    expect_right(program, result);
    CHECK(result.comparison.unbounded == 0);
    CHECK(std::ssize(result.traffic) == std::ranges::count_if(program.tensors, &Tensor::in_memory));
}

Program resized(std::string_view example, std::int64_t from, std::int64_t to) {
    return edited_example(example, std::to_string(from), std::to_string(to));
}

} // namespace

TEST_SUITE_BEGIN("every target");

TEST_CASE("the examples can keep their intermediates on chip") {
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

TEST_CASE("every program in configs/programs is right, also with its sizes odd") {
    for (const auto& file : std::filesystem::directory_iterator("configs/programs")) {
        INFO(file.path());
        const Program program = read_program(file.path());
        expect_right(program, run(target(), program));
        Sizes odd = program.sizes;
        for (auto& [name, value] : odd)
            value = value / 2 | 1;
        if (const Program smaller = read_program(file.path(), odd); !odd.empty())
            expect_right(smaller, run(target(), smaller, {}, {.seed = 2}));
    }
}

TEST_CASE("absent values are not read, and leave the output as it was") {
    // Two sequences have 1 and 2 queries, and 3 and 5 keys in pages of 2. The scores are all equal.
    const Program program = parse_program({"paged.toml", R"(
        name = "paged"
        compute = """
        s[b,i,j] = sum[d](q[start[b]+i,d] * k[page[b,j/2],j%2,d])
            where i < start[b+1] - start[b], j <= i + len[b] - (start[b+1] - start[b])
        p[b,i,j] = softmax[j](s[b,i,j])
        o[start[b]+i,d] = sum[j](p[b,i,j] * k[page[b,j/2],j%2,d])
        """
        [inputs]
        q = { shape = [4, 1], dtype = "f16" }
        k = { shape = [6, 2, 1], dtype = "f16" }
        start = { shape = [3], dtype = "i32" }
        len = { shape = [2], dtype = "i32" }
        page = { shape = [2, 4], dtype = "i32" }
        [outputs]
        o = { shape = [4, 1], dtype = "f16" })"});
    const RunResult result = run(target(), program, {},
                                 {.inputs = {{"q", {{4, 1}, {0, 0, 0, NAN}}},
                                             {"k", {{6, 2, 1}, {NAN, NAN, 6, NAN, 1, 2, 4, 8, 12, 16, 35, NAN}}},
                                             {"start", {{3}, {0, 1, 3}}},
                                             {"len", {{2}, {3, 5}}},
                                             {"page", {{2, 4}, {2, 1, 0, INT32_MAX, 4, 3, 5, INT32_MIN}}},
                                             {"o", {{4, 1}, {-1, -2, -3, -4}}}},
                                  .keep = {"o"}});
    expect_right(program, result);
    CHECK(result.tensors.at("o").values == std::vector<double>{3, 10, 15, -4});
}

TEST_CASE("a bound from a table may lie far outside the tensor") {
    // A kernel may merge i and h into one index, which multiplies the bounds by 64.
    const Program program = parse_program({"bounded.toml", R"(
        name = "bounded"
        compute = "y[i,h,n] = sum[k](x[i,h,k] * w[n,k]) where i >= range[0], i < range[1]"
        [sizes]
        T = 3
        [inputs]
        x = { shape = ["T", 64, 16], dtype = "f16" }
        w = { shape = [16, 16], dtype = "f16" }
        range = { shape = [2], dtype = "i32" }
        [outputs]
        y = { shape = ["T", 64, 16], dtype = "f16" })"});
    for (const double far : {0x1p25, 0x1p26, 0x1p26 + 1, 0x1p30 - 4})
        for (const auto& [first, end, rows] : {std::tuple(1.0, far, 2U), {-far, 2, 2}, {far, 2, 0}, {0, -far, 0}}) {
            INFO("rows ", first, " to ", end);
            const RunResult result = run(target(), program, {}, {.inputs = {{"range", {{2}, {first, end}}}}});
            CHECK(expect_match(program, result) == (rows != 0));
            CHECK(result.traffic.at("y").written == rows * 64 * 16 * 2);
        }
}

TEST_SUITE_END();

} // namespace gemmery::test
