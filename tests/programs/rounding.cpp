// The rounding rule. These compare with values worked out here, since the reference follows the rule too.

#include "examples.hpp"
#include "expect.hpp"

#include <gemmery/core/gemm.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace gemmery::test {
namespace {

using enum DType;

Array filled(const Shape& shape, double value) {
    return {shape, std::vector<double>(std::reduce(shape.begin(), shape.end(), 1, std::multiplies()), value)};
}

RunResult run_keeping_all(const Program& program, std::map<std::string, Array> inputs = {}) {
    RunOptions options{.inputs = std::move(inputs)};
    for (const Tensor& tensor : program.tensors)
        if (tensor.in_memory())
            options.keep.push_back(tensor.name);
    return run(target(), program, {}, options);
}

/// The output `o` of a run that must pass.
std::vector<double> result_of(const Program& program, std::map<std::string, Array> inputs = {}) {
    RunResult result = run_keeping_all(program, std::move(inputs));
    expect_right(program, result);
    return result.tensors["o"].values;
}

void check_all_near(const std::vector<double>& values, double expected, double tolerance) {
    REQUIRE_FALSE(values.empty());
    const auto [least, most] = std::ranges::minmax(values);
    CHECK(least >= expected - tolerance);
    CHECK(most <= expected + tolerance);
    CHECK(std::ranges::none_of(values, [](double value) { return std::isnan(value); }));
}

std::vector<double> row_sums(const std::vector<double>& values, std::ptrdiff_t columns) {
    std::vector<double> sums;
    for (auto row = values.begin(); row != values.end(); row += columns)
        sums.push_back(std::reduce(row, row + columns));
    return sums;
}

TensorId huge_scores(ProgramBuilder& b, std::int64_t depth, bool k_contiguous = true) {
    const TensorId q = b.input("q", {16, depth}, bf16);
    const TensorId k = b.input("k", k_contiguous ? Shape{128, depth} : Shape{depth, 128}, bf16);
    return b.mul(b.gemm(q, k, {.b = k_contiguous}), 1e6);
}

} // namespace

TEST_SUITE_BEGIN("every target");

TEST_CASE("8-bit attention over many keys averages ones to 1") {
    for (const DType type : fp8_types()) {
        INFO(name_of(type));
        const std::map<std::string, Array> ones{{"v", filled({4096, 128}, 1)}};
        check_all_near(result_of(attention(16, 4096, 128, 0.088, type), ones), 1, 0);
        check_all_near(result_of(attention(16, 4096, 128, 0.088, type, f32), ones), 1, 0.01);
    }
}

TEST_CASE("8-bit attention keeps a long tail beside one strong key") {
    // The strong key outweighs each of the others by e^13, more than f8 spans, but together they hold 13%.
    constexpr std::int64_t keys = 65536;
    for (const std::int64_t strong : {std::int64_t{0}, keys / 2, keys - 1}) {
        ProgramBuilder b("tail");
        b.output(b.dot(b.softmax(b.input("s", {1, keys}, f16)), b.input("v", {keys, 1}, f8)), "o", f32);
        Array scores = filled({1, keys}, 0);
        Array values = filled({keys, 1}, 1);
        scores.values[strong] = 13;
        values.values[strong] = 0;
        const RunResult result = run_keeping_all(b.build(), {{"s", scores}, {"v", values}});
        CHECK(result.status != Status::wrong);
        check_all_near(result.tensors.at("o").values, (keys - 1) / (keys - 1 + std::exp(13)), 0.001);
    }
}

TEST_CASE("8-bit attention survives scores that would overflow exp") {
    for (const double scale : {64.0, 1e9})
        result_of(attention(20, 333, 64, scale, f8, f32));
}

TEST_CASE("one row that f16 ruins makes the verdict inconclusive") {
    ProgramBuilder b("by_hand");
    const TensorId weights = b.exp(b.input("x", {4, 64}, f16));
    b.output(b.div(b.dot(weights, b.input("v", {64, 2}, f16)), b.row_sum(weights)), "o", f32);
    for (const double score : {12.0, -20.0}) {
        Array x = filled({4, 64}, 0);
        std::fill_n(x.values.begin() + 64, 64, score);
        const RunResult result = run_keeping_all(b.build(), {{"x", x}, {"v", filled({64, 2}, 1)}});
        CHECK(is_only_inconclusive(result));
        CHECK(result.findings.at(0).message.starts_with("o[1, 0] is"));
    }
}

TEST_CASE("integer weights minus their zero point can multiply a float") {
    ProgramBuilder b("dequantised");
    const TensorId weights = b.sub(b.input("w", {64, 16}, i8), b.input("zero", {1, 16}, i8));
    b.output(b.dot(b.input("x", {16, 64}, f16), weights), "o", f32);
    check_all_near(
        result_of(b.build(),
                  {{"x", filled({16, 64}, 0.5)}, {"w", filled({64, 16}, 127)}, {"zero", filled({1, 16}, -128)}}),
        64 * 0.5 * 255, 0);
}

TEST_CASE("a computed factor is not rounded to the narrow type of the other") {
    for (const DType type : {i8, f8, bf8})
        for (const bool on_the_left : {true, false}) {
            INFO(name_of(type), on_the_left ? " on the right" : " on the left");
            ProgramBuilder b("narrow");
            const TensorId w = b.input("w", {64, 64}, type);
            const TensorId x = b.mul(b.input("x", {64, 64}, f16), 0x1p-20);
            b.output(on_the_left ? b.dot(x, w) : b.dot(w, x), "o", f32);
            check_all_near(result_of(b.build(), {{"w", filled({64, 64}, 3)}, {"x", filled({64, 64}, 1.0625)}}),
                           64 * 3 * 1.0625 * 0x1p-20, 0);
        }
    ProgramBuilder b("average");
    b.output(b.dot(b.softmax(b.input("x", {4, 64}, f16)), b.input("w", {64, 16}, i8)), "o", f32);
    check_all_near(result_of(b.build(), {{"w", filled({64, 16}, 100)}}), 100, 0.4);
}

TEST_CASE("f16 attention keeps its precision beside an fp8 cache") {
    // In bf16, the second weight would put the result off by more than 0.0004.
    ProgramBuilder b("cached");
    b.output(b.dot(b.softmax(b.input("s", {1, 2}, f16)), b.input("v", {2, 1}, f8)), "o", f16);
    check_all_near(result_of(b.build(), {{"s", {{1, 2}, {0, -0.6875}}}, {"v", {{2, 1}, {0, 1}}}}),
                   1 / (1 + std::exp(0.6875)), 0.0003);
}

TEST_CASE("a cast does round a factor to 8 bits") {
    ProgramBuilder b("quantised");
    b.output(b.dot(b.cast(b.input("x", {16, 64}, f16), i8), b.input("w", {64, 16}, i8)), "o", i32);
    check_all_near(result_of(b.build(), {{"x", filled({16, 64}, 1.4)}, {"w", filled({64, 16}, 2)}}), 128, 0);
}

TEST_CASE("a factor may be cast to any narrow type, from any type and in either layout") {
    for (const DType narrow : {f8, bf8, f6, bf6, f4, i8, i4})
        for (const DType stored : {f32, bf16, f8})
            for (const bool transposed : {false, true}) {
                INFO(name_of(stored), " to ", name_of(narrow), ", transposed: ", transposed);
                ProgramBuilder b("cast");
                const TensorId x = b.input("x", transposed ? Shape{256, 32} : Shape{32, 256}, stored);
                const TensorId w = b.input("w", {24, 256}, narrow);
                b.output(b.gemm(b.cast(x, narrow), w, {.a = transposed, .b = true}), "o", f32);
                const Program program = b.build();
                expect_right(program, run(target(), program));
            }
}

TEST_CASE("narrow factors take scales of either type, for blocks shorter than an instruction too") {
    for (const std::string_view x : {"x[t,k]", "bf6(x[t,k])"})
        for (const DType weights : {f8, f6, f4})
            for (const auto& [scales, block] : {std::pair(e8m0, 32), {f32, 64}}) {
                const std::string text = fmt::format("y[t,n] = sum[k]({} * w[n,k] * s[n,k/{}])", x, block);
                INFO(text, " with ", name_of(weights), " weights");
                const Program program = parse_notation(
                    {.name = "scaled",
                     .text = text,
                     .tensors = {input_tensor("x", {16, 384}, f8), input_tensor("w", {64, 384}, weights),
                                 input_tensor("s", {64, 384 / block}, scales), output_tensor("y", {}, f32)}});
                expect_right(program, run(target(), program));
            }
}

TEST_CASE("transposed 6-bit factors take f32 scales") {
    const Program program =
        parse_notation({.name = "scaled",
                        .text = "y[t,n] = sum[k](x[k,t] * s[t,k/64] * w[k,n])",
                        .tensors = {input_tensor("x", {128, 32}, bf6), input_tensor("s", {32, 2}, f32),
                                    input_tensor("w", {128, 64}, f6), output_tensor("y", {}, f6)}});
    expect_right(program, run(target(), program));
}

TEST_CASE("attention written out with a cast of its exponentials has a plan") {
    for (const std::int64_t head : {64, 128})
        for (const std::int64_t queries : {16, 128}) {
            ProgramBuilder b("by_hand");
            const TensorId q = b.input("q", {queries, head}, f8);
            const TensorId s = b.mul(b.gemm(q, b.input("k", {256, head}, f8), {.b = true}), 0.088);
            const TensorId e = b.exp(b.sub(s, b.row_max(s)));
            b.output(b.div(b.dot(b.cast(e, f8), b.input("v", {256, head}, f8)), b.row_sum(e)), "o", bf16);
            result_of(b.build());
        }
}

TEST_CASE("scores that are computed twice are the same twice") {
    for (const std::int64_t depth : {128, 200, 520})
        for (const bool k_contiguous : {true, false}) {
            INFO("depth ", depth, k_contiguous ? ", contiguous" : ", strided");
            ProgramBuilder stored("stored");
            stored.output(stored.softmax(huge_scores(stored, depth, k_contiguous)), "o", f32);
            check_all_near(row_sums(result_of(stored.build()), 128), 1, 1e-5);

            // The maximum comes from one kernel, and the scores less the maximum from another.
            ProgramBuilder two("two_kernels");
            const TensorId scores = huge_scores(two, depth, k_contiguous);
            two.output(two.sub(scores, two.output(two.row_max(scores), "m", f32)), "o", f32);
            const std::vector<double> lowered = result_of(two.build());
            for (auto row = lowered.begin(); row != lowered.end(); row += 128)
                CHECK(*std::max_element(row, row + 128) == 0);
        }
}

TEST_CASE("a softmax of attention's result finds its maximum among the values that it then uses") {
    const Program program = parse_program({"twice.toml", R"(
        name = "twice"
        compute = """
        s[b,i,j] = sum[d](q[b,d,i] * k[j,d]) where j <= b + 87
        p[b,i,j] = softmax[j](s[b,i,j])
        a[b,i,n] = sum[j](p[b,i,j] * v[j,n]) * 1e5
        o[b,i,n] = softmax[n](a[b,i,n]) where n <= i
        """
        [inputs]
        q = { shape = [7, 35, 6], dtype = "f16" }
        k = { shape = [94, 35], dtype = "f16" }
        v = { shape = [94, 35], dtype = "f16" }
        [outputs]
        o = { shape = [7, 6, 35], dtype = "f32" })"});
    const RunResult result = run_keeping_all(program, {{"o", filled({7, 6, 35}, 0)}});
    CHECK(result.status != Status::wrong);
    check_all_near(row_sums(result.tensors.at("o").values, 35), 1, 1e-5);
}

TEST_CASE("a row sum is the same in a kernel with a product and in one without") {
    ProgramBuilder b("two_sums");
    const TensorId sums = b.row_sum(b.exp(b.input("x", {64, 300}, f16)));
    const TensorId stored = b.output(b.cast(sums, f32), "stored", f32);
    const TensorId zeros = b.dot(b.input("a", {64, 16}, f16), b.input("w", {16, 16}, f16));
    b.output(b.add(zeros, b.sub(sums, stored)), "o", f32);
    const RunResult result = run_keeping_all(b.build(), {{"w", filled({16, 16}, 0)}});
    CHECK(result.status != Status::wrong);
    check_all_near(result.tensors.at("o").values, 0, 0);
}

TEST_CASE("integers wrap only on the way to an integer") {
    const auto thousandfold = [](DType output, bool then_relu) {
        ProgramBuilder b("thousandfold");
        const TensorId product = b.mul(b.input("x", {1, 1}, i32), 1000.0);
        b.output(then_relu ? b.relu(product) : product, "o", output);
        return result_of(b.build(), {{"x", filled({1, 1}, 1e7)}}).at(0);
    };
    for (const bool then_relu : {false, true}) {
        CHECK(thousandfold(f32, then_relu) == 1e10);
        CHECK(thousandfold(f64, then_relu) == 1e10);
        CHECK(thousandfold(i32, then_relu) == 1410065408);
    }
    ProgramBuilder b("total");
    b.output(b.row_sum(b.input("x", {1, 8}, i32)), "o", f32);
    CHECK(result_of(b.build(), {{"x", filled({1, 8}, 0x1p30)}}).at(0) == 0x1p33);
}

TEST_CASE("integers lose no bits on the way to f64") {
    const Program program = make_program(parse_gemm("-m 1 -n 1 -k 2049 -r i8 --c_type f64 --d_type f64"));
    const RunResult result = run_keeping_all(program, {{"A", filled({1, 2049}, 127)}, {"B", filled({2049, 1}, 127)}});
    CHECK(result.status == Status::ok);
    CHECK(result.tensors.at("D").values == std::vector{2049.0 * 127 * 127});
}

TEST_CASE("max, min, relu and row_max ignore NaN") {
    const auto result = [](auto operation) {
        ProgramBuilder b("nan");
        b.output(operation(b, b.input("x", {2, 2}, f32)), "o", f32);
        return result_of(b.build(), {{"x", {{2, 2}, {NAN, NAN, NAN, -3}}}});
    };
    CHECK(result([](auto& b, TensorId x) { return b.row_max(x); }) == std::vector<double>{-INFINITY, -3});
    CHECK(result([](auto& b, TensorId x) { return b.relu(x); }) == std::vector<double>{0, 0, 0, 0});
    CHECK(result([](auto& b, TensorId x) { return b.max(x, -5); }) == std::vector<double>{-5, -5, -5, -3});
    CHECK(result([](auto& b, TensorId x) { return b.min(x, 5); }) == std::vector<double>{5, 5, 5, -3});
}

TEST_CASE("a sum that overflows f32 does not fail the kernel") {
    // The first row overflows in any order, the second in some, and the last two never do.
    const Array x{{4, 4}, {3e38, 3e38, 3e38, 3e38, 3e38, 3e38, -3e38, -3e38, 1, 2, 3, 4, 1, 1, 1, 1}};
    for (const bool as_product : {false, true}) {
        ProgramBuilder b("overflow");
        const TensorId terms = b.input("x", {4, 4}, bf16);
        const TensorId w = b.input("w", {4, 1}, bf16);
        b.output(b.mul(as_product ? b.dot(terms, w) : b.row_sum(terms), 0.125), "o", f32);
        const RunResult result = run_keeping_all(b.build(), {{"x", x}, {"w", filled({4, 1}, 1)}});
        CHECK(result.status == (std::isfinite(result.tensors.at("o").values[1]) ? Status::ok : Status::incomplete));
        CHECK(result.comparison.unbounded == 1);
        CHECK(result.tensors.at("o").values[0] == INFINITY);
        CHECK(result.tensors.at("o").values[2] == 1.25);
    }
}

TEST_SUITE_END();

} // namespace gemmery::test
