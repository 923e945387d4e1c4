// `verify` must pass plain f32 loops, and fail each way of getting them slightly wrong.

#include "support/errors.hpp"

#include <gemmery/core/gemm.hpp>
#include <gemmery/core/run.hpp>

#include <algorithm>
#include <cmath>
#include <cstring>

using namespace gemmery;

namespace {

/// The tensors of a program in a device's memory.
class Device {
public:
    Device(const Program& program, Memory& memory) : program_(program), memory_(memory) {}

    float get(const char* name, std::int64_t row, std::int64_t column) const {
        std::uint64_t bits = 0;
        std::memcpy(&bits, at(name, row, column), width(name));
        return static_cast<float>(decode(tensor(name).dtype, bits));
    }
    void set(const char* name, std::int64_t row, std::int64_t column, float value) const {
        const std::uint64_t bits = encode(tensor(name).dtype, value);
        std::memcpy(at(name, row, column), &bits, width(name));
        memory_[name].traffic.written += width(name);
    }
    std::int64_t extent(const char* name, Axis axis) const { return tensor(name).shape[axis].value; }
    const Tensor& tensor(const char* name) const { return *std::ranges::find(program_.tensors, name, &Tensor::name); }

private:
    std::size_t width(const char* name) const { return bits_of(tensor(name).dtype) / 8; }
    std::byte* at(const char* name, std::int64_t row, std::int64_t column) const {
        const auto& strides = tensor(name).strides;
        return &memory_[name]
                    .bytes()[(row * strides[row_axis].value + column * strides[column_axis].value) * width(name)];
    }

    const Program& program_;
    Memory& memory_;
};

using Routine = std::function<void(const Device&)>;

RunResult judge(const Program& program, const Routine& routine, const RunOptions& options = {}) {
    struct Host : Executor {
        std::function<void(Memory&)> body;
        Execution execute(const SourceFile&, const Launch&, Memory& memory, const ExecuteOptions&) const override {
            body(memory);
            return {};
        }
    } host;
    host.body = [&](Memory& memory) { routine(Device(program, memory)); };
    return verify(host, program, {}, {.steps = {{}}}, options);
}

struct Faults {
    bool drops_last_term = false;
    bool sums_in_f16 = false;
    bool always_reads_c = false;
    Routine afterwards = [](const Device&) {};
};

float rounded_to_f16(float value) { return static_cast<float>(decode(DType::f16, encode(DType::f16, value))); }

RunResult gemm(std::string_view flags, const Faults& faults = {}, const RunOptions& options = {}) {
    return judge(
        make_program(parse_gemm(flags)),
        [&](const Device& device) {
            const auto beta = static_cast<float>(device.tensor("beta").value);
            for (std::int64_t m = 0; m < device.extent("D", row_axis); ++m)
                for (std::int64_t n = 0; n < device.extent("D", column_axis); ++n) {
                    float sum = 0;
                    for (std::int64_t k = 0; k < device.extent("A", column_axis) - faults.drops_last_term; ++k) {
                        sum += device.get("A", m, k) * device.get("B", k, n);
                        sum = faults.sums_in_f16 ? rounded_to_f16(sum) : sum;
                    }
                    sum *= static_cast<float>(device.tensor("alpha").value);
                    device.set("D", m, n,
                               beta != 0 || faults.always_reads_c ? sum + beta * device.get("C", m, n) : sum);
                }
            faults.afterwards(device);
        },
        options);
}

std::string fault_of(const RunResult& result) {
    return result.status == Status::wrong ? to_string(result.findings.front()) : "(not wrong)";
}

/// As kernels do it: the weights are rounded before they are normalised.
RunResult attention(float scale, float scale_used) {
    constexpr int rows = 3;
    constexpr int length = 50;
    ProgramBuilder builder("p");
    const TensorId weights = builder.softmax(builder.mul(builder.input("x", {rows, length}, DType::f16), scale));
    builder.output(builder.dot(weights, builder.input("v", {length, 1}, DType::f16)), "o", DType::f32);
    return judge(builder.build(), [&](const Device& device) {
        for (int row = 0; row < rows; ++row) {
            float largest = -INFINITY, total = 0, sum = 0;
            for (int i = 0; i < length; ++i)
                largest = std::max(largest, device.get("x", row, i) * scale_used);
            for (int i = 0; i < length; ++i) {
                const float weight = std::exp(device.get("x", row, i) * scale_used - largest);
                total += weight;
                sum += rounded_to_f16(weight) * device.get("v", i, 0);
            }
            device.set("o", row, 0, sum / total);
        }
    });
}

} // namespace

TEST_CASE("a right GEMM passes") {
    for (const char* flags :
         {"-m 7 -n 19 -k 13 --alpha 0.3 --beta 1.7", "-m 2 -n 2 -k 3000 -r f32 --transA T", "-m 390 -n 2 -k 2 -r bf16",
          "-m 2 -n 260 -k 2 --transB T", "-m 3 -n 3 -k 0 --beta 2", "-m 3 -n 3 -k 40 -r i8",
          "-m 3 -n 3 -k 40 --d_type f8", "-m 17 -n 3 -k 2 --ldd 1073741824"}) {
        CAPTURE(flags);
        CHECK(gemm(flags).status == Status::ok);
    }
    CHECK(gemm("-m 3 -n 3 -k 3 --beta 1", {}, {.misaligned = true, .c_is_d = true}).status == Status::ok);
}

TEST_CASE("small integers leave no room at all") {
    const RunResult result = gemm("-m 4 -n 4 -k 300 -r f32 --alpha 0.5 --beta 2", {}, {.small_integers = true});
    CHECK(result.comparison.compared == 16);
    CHECK(result.comparison.largest_bound == 0);
    const auto one_step_off = [](const Device& device) {
        device.set("D", 3, 2, std::nextafter(device.get("D", 3, 2), 1e9F));
    };
    CHECK_SAYS(fault_of(gemm("-m 4 -n 4 -k 30 -r f32", {.afterwards = one_step_off}, {.small_integers = true})),
               "D[3, 2] is");
}

TEST_CASE("a wrong GEMM fails") {
    CHECK_SAYS(fault_of(gemm("-m 2 -n 2 -k 4096", {.drops_last_term = true})), "[mismatch]");
    CHECK_SAYS(fault_of(gemm("-m 3 -n 3 -k 64", {.sums_in_f16 = true})), "[mismatch]");
    CHECK_SAYS(fault_of(gemm("-m 3 -n 3 -k 3", {.always_reads_c = true})), "nan");
    CHECK_SAYS(fault_of(judge(make_program(parse_gemm("-m 2 -n 2 -k 0")), [](const Device&) {})),
               "4 of 4 values differ");
}

TEST_CASE("only the output's elements may be written") {
    const auto write = [](const char* name, std::int64_t row) {
        return Faults{.afterwards = [=](const Device& device) { device.set(name, row, 0, 0); }};
    };
    CHECK_SAYS(fault_of(gemm("-m 3 -n 2 -k 1 --ldd 4", write("D", 3))), "byte 6 of 'D' is in no element");
    CHECK_SAYS(fault_of(gemm("-m 3 -n 2 -k 1 --ldd 1073741824", write("D", 3))), "byte 6 of 'D' is in no element");
    CHECK_SAYS(fault_of(gemm("-m 3 -n 2 -k 1 --ldd 1073741824", write("D", 1 << 29))), "[stray-write]");
    CHECK_SAYS(fault_of(gemm("-m 3 -n 2 -k 1", write("B", 0))), "the input 'B' was written");
}

TEST_CASE("the bound allows a running softmax, and little more") {
    CHECK(attention(3, 3).status == Status::ok);
    CHECK(attention(500, 500).status == Status::ok);
    CHECK(attention(3, 3.1F).status == Status::wrong);
}

TEST_CASE("the error and its bound are on one scale") {
    const Comparison result = gemm("-m 30 -n 30 -k 300").comparison;
    CHECK(result.largest_error > 0);
    CHECK(result.largest_error <= result.largest_bound);
    CHECK(result.largest_bound < result.largest_value / 500);
}

TEST_CASE("a real GPU is never held to exact sums") {
    const RunOptions device{.small_integers = true, .inexact_matrix_units = true};
    const auto moved_by = [](float amount) {
        return Faults{.afterwards = [=](const Device& on) { on.set("D", 3, 2, on.get("D", 3, 2) + amount); }};
    };
    CHECK(gemm("-m 4 -n 4 -k 30 --d_type f32", moved_by(1e-4F), device).status == Status::ok);
    CHECK(gemm("-m 4 -n 4 -k 30 --d_type f32", moved_by(1), device).status == Status::wrong);
    CHECK(gemm("-m 4 -n 4 -k 30 -r i8 --d_type i32", {}, device).comparison.largest_bound == 0);
}

TEST_CASE("a match that proves nothing is inconclusive") {
    const auto reason = [](const RunResult& result) {
        CHECK(result.status == Status::incomplete);
        CHECK(result.comparison.inconclusive);
        return to_string(result.findings.at(0));
    };
    const Array nans{{3, 1}, {NAN, NAN, NAN}};
    CHECK_SAYS(reason(gemm("-m 3 -n 5 -k 1", {}, {.inputs = {{"A", nans}}})), "nothing finite was compared");
    // The sum is 1, but its terms are so large that f32 may lose it.
    const RunOptions cancelling{.inputs = {{"A", {{3}, {1e9, 1, -1e9}}}, {"B", {{3}, {1, 1, 1}}}}};
    CHECK_SAYS(reason(gemm("-m 1 -n 1 -k 3 -r f32", {}, cancelling)), "zeros would match too");
    CHECK_SAYS(reason(gemm("-m 3 -n 3 -k 3 --alpha 1e-9")), "zeros would match too");

    const auto writes_a_number = [](const Device& device) { device.set("D", 0, 0, 1); };
    CHECK(gemm("-m 3 -n 5 -k 1", {.afterwards = writes_a_number}, {.inputs = {{"A", nans}}}).status == Status::wrong);
    CHECK(gemm("-m 3 -n 3 -k 0").status == Status::ok);
}

TEST_CASE("a user's inputs do not widen the bound, unless their roundings line up") {
    const RunOptions drawn{.keep = {"A", "B"}};
    const RunResult first = gemm("-m 2 -n 2 -k 65536 --d_type f32", {}, drawn);
    const RunOptions given{.inputs = first.tensors};
    const RunResult second = gemm("-m 2 -n 2 -k 65536 --d_type f32", {}, given);
    CHECK(second.status == Status::ok);
    CHECK(second.comparison.largest_bound == first.comparison.largest_bound);

    // Every addition of 0.1 rounds the same way for long stretches.
    const auto constant = [](double value) { return Array{{65536}, std::vector(65536, value)}; };
    const RunOptions regular{.inputs = {{"A", constant(0.1)}, {"B", constant(1)}}};
    CHECK(gemm("-m 1 -n 1 -k 65536 -r f32", {}, regular).status == Status::ok);
    const auto too_large = [](const Device& device) { device.set("D", 0, 0, device.get("D", 0, 0) * 1.02F); };
    CHECK(gemm("-m 1 -n 1 -k 65536 -r f32", {.afterwards = too_large}, regular).status == Status::wrong);
}

TEST_CASE("with alpha 0, A and B start as NaN") {
    CHECK_SAYS(fault_of(gemm("-m 2 -n 2 -k 2 --alpha 0 --beta 1")), "nan");
}

TEST_CASE("an input that its type cannot hold is refused") {
    const auto with_a = [](double value) { return RunOptions{.inputs = {{"A", {{1}, {value}}}}}; };
    for (const double value : {0.01, 128.0, -129.0, double{NAN}})
        CHECK_REFUSED(gemm("-m 1 -n 1 -k 1 -r i8", {}, with_a(value)), "the input 'A' is i8, which cannot hold");
    CHECK_REFUSED(gemm("-m 1 -n 1 -k 1 --a_type f4 --b_type f4", {}, with_a(NAN)), "cannot hold the value nan");
    CHECK_REFUSED(gemm("-m 1 -n 1 -k 1 --a_type f8", {}, with_a(1000)), "is f8, which cannot hold the value 1000");
    CHECK_REFUSED(gemm("-m 1 -n 1 -k 1", {}, with_a(1e6)), "is f16, which cannot hold");
    for (const double scale : {127.0, 0.0, -2.0})
        CHECK_REFUSED(gemm("-m 1 -n 1 -k 1 --a_type f8 --scaleA 3", {}, {.inputs = {{"scaleA", {{1}, {scale}}}}}),
                      "is e8m0, which cannot hold");
    CHECK(gemm("-m 1 -n 1 -k 1 --a_type f8", {}, with_a(460)).status == Status::ok);
    CHECK(gemm("-m 1 -n 1 -k 1 -r i8", {}, with_a(-128)).status == Status::ok);
}

TEST_CASE("given inputs are logical matrices") {
    RunOptions options{.inputs = {{"A", {{2, 3}, {1, 2, 3, 4, 5, 6}}}, {"B", {{3}, {1, 10, 100}}}}, .keep = {"D"}};
    CHECK(gemm("-m 2 -n 1 -k 3", {}, options).tensors.at("D").values == std::vector<double>{321, 654});
    CHECK_REFUSED(gemm("-m 3 -n 1 -k 2", {}, options), "the input 'A' must be [3, 2], but it is [2, 3]");
    CHECK_REFUSED(gemm("", {}, {.keep = {"d"}}), "did you mean 'D'?");
    CHECK_REFUSED(gemm("--ldc 130", {}, {.c_is_d = true}), "same type, shape and strides");
    CHECK_REFUSED(gemm("-m 1000000 -n 1000000"), "too large to run");
}
