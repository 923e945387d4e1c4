// The verdict must be able to fail. Each mutant is a real kernel for a slightly different program,
// judged as if it were the kernel of the original.

#include "examples.hpp"
#include "expect.hpp"
#include "support/seeds.hpp"

#include <algorithm>
#include <cmath>

namespace gemmery::test {
namespace {

using enum DType;

/// The examples, the deep perceptrons and the long attention, in one type.
std::vector<Program> programs_in(DType type) {
    std::vector<Program> programs;
    for (const char* name : example_names)
        programs.push_back(edited_example(name, "\"f16\"", fmt::format("\"{}\"", name_of(type))));
    // The coarsest type of each width. Deep chains are slow to emulate.
    if (type == bf16 || type == bf8)
        for (const int layers : {3, 4})
            programs.push_back(perceptron(layers, 32, 128, type));
    programs.push_back(attention(16, 1024, 128, 1 / std::sqrt(128), type));
    // Integer inputs are quantised floats, and an i8 result would only show its saturation.
    for (Program& program : programs)
        for (Tensor& tensor : program.tensors)
            tensor.dtype = tensor.kind == Tensor::Kind::output && is_integer(type) ? bf16 : tensor.dtype;
    return programs;
}

std::vector<DType> types_of_target() {
    std::vector<DType> types{f16, bf16, f32, f8, bf8, f8_fnuz, bf8_fnuz, i8};
    std::erase_if(types, std::not_fn(multiplies));
    return types;
}

TensorId append(Program& program, Tensor tensor) {
    program.tensors.push_back(std::move(tensor));
    return static_cast<TensorId>(program.tensors.size() - 1);
}

Program times(Program program, double factor) {
    const TensorId output = program.ops.back().out;
    Tensor unscaled = program[output];
    unscaled.name = "unscaled";
    unscaled.kind = Tensor::Kind::intermediate;
    unscaled.dtype = program.compute_type(program.ops.back());
    const TensorId id = program.ops.back().out = append(program, unscaled);
    const TensorId number = append(program, {.name = "factor", .kind = Tensor::Kind::constant, .value = factor});
    program.ops.push_back({.kind = OpKind::mul, .a = id, .b = number, .out = output});
    return program;
}

/// Only the first activation changes, which is the one furthest from the output.
std::optional<Program> with_activation(Program program, OpKind other) {
    const auto activation = std::ranges::find_if(
        program.ops, [](const Op& op) { return op.kind == OpKind::gelu || op.kind == OpKind::exp; });
    if (activation == program.ops.end())
        return std::nullopt;
    activation->kind = other;
    return program;
}

std::optional<Program> with_softmax_scale_times(Program program, double factor) {
    const auto softmax = std::ranges::find(program.ops, OpKind::softmax, &Op::kind);
    if (softmax == program.ops.end())
        return std::nullopt;
    program.tensors[static_cast<std::size_t>(*program.producer(softmax->a)->b)].value *= factor;
    return program;
}

/// Runs the right kernel with the last 16 values of K cleared in a product's stored operand.
class DropsLastTile : public Executor {
public:
    DropsLastTile(const Tensor& operand, Axis k_axis) : operand_(operand), k_axis_(k_axis) {}

    Execution execute(const SourceFile& image, const Launch& launch, Memory& memory,
                      const ExecuteOptions& options) const override {
        const std::span<std::byte> bytes = memory[operand_.name].bytes();
        const std::int64_t depth = operand_.shape[k_axis_].value;
        const std::int64_t step = operand_.strides[k_axis_].value * bits_of(operand_.dtype) / 8;
        for (std::int64_t at = 0; at < std::ssize(bytes); ++at)
            bytes[at] = at / step % depth < depth - 16 ? bytes[at] : std::byte{0};
        return executor_of(target()).execute(image, launch, memory, options);
    }

private:
    const Tensor& operand_;
    Axis k_axis_;
};

/// The kernel of `kernel_program`, judged against `program`.
RunResult judged(const Program& program, const Program& kernel_program, const RunOptions& options = {},
                 const Executor& executor = executor_of(target())) {
    Compiled compiled = compile(target(), kernel_program);
    compiled.recipe.limits.clear(); // they would refuse any other program
    const Codec& codec = codec_of(target());
    return verify(executor, program, {"mutant" + std::string(codec.binary_ending()), codec.encode(compiled.module)},
                  compiled.recipe, options);
}

bool mismatches(const RunResult& result) { return result.status == Status::wrong && result.comparison.mismatches > 0; }

void check_mutants_fail(const Program& program, double gain, const RunOptions& options) {
    CHECK(mismatches(judged(program, times(program, 0), options)));
    CHECK(mismatches(judged(program, times(program, gain), options)));
    for (const OpKind activation : {OpKind::relu, OpKind::silu})
        if (const std::optional<Program> mutant = with_activation(program, activation))
            CHECK(mismatches(judged(program, *mutant, options)));
    if (const std::optional<Program> mutant = with_softmax_scale_times(program, 1.1))
        CHECK(mismatches(judged(program, *mutant, options)));
    for (const Op& op : program.ops)
        if (op.kind == OpKind::gemm) {
            const DropsLastTile short_sum(program[*op.b], op.transpose_b ? column_axis : row_axis);
            CHECK(mismatches(judged(program, program, options, short_sum)));
        }
}

} // namespace

TEST_SUITE_BEGIN("every target");

TEST_CASE("mutants fail, for every example and type") {
    for (const unsigned seed : seeds(1))
        for (const DType type : types_of_target())
            for (const Program& program : programs_in(type)) {
                INFO("seed ", seed, ": ", program.name, " of ", program.ops.size(), " operations in ", name_of(type));
                check_mutants_fail(program, bits_of(type) > 8 ? 1.02 : 1.1, {.seed = seed});
            }
}

TEST_CASE("right kernels pass, whatever the seed") {
    std::vector<Program> programs;
    for (const DType type : types_of_target())
        std::ranges::move(programs_in(type), std::back_inserter(programs));
    for (const unsigned seed : seeds(programs.size())) {
        const Program& program = programs[seed % programs.size()];
        INFO("seed ", seed, ": ", program.name, " in ", name_of(program.tensors[0].dtype));
        const RunResult result = judged(program, program, {.seed = seed});
        expect_right(program, result);
        CHECK(result.comparison.unbounded == 0);
        CHECK(result.comparison.largest_error <= result.comparison.largest_bound);
    }
}

TEST_CASE("the wider bound of a real GPU still fails a mutant") {
    for (const DType type : types_of_target()) {
        INFO(name_of(type));
        const Program program = programs_in(type)[2];
        const RunOptions device{.inexact_matrix_units = true};
        CHECK(judged(program, program, device).status == Status::ok);
        CHECK(mismatches(judged(program, times(program, bits_of(type) > 8 ? 1.02 : 1.1), device)));
    }
}

TEST_CASE("a deep mutant does not pass with a user's inputs either") {
    const Program program = perceptron(4, 32, 128, bf16);
    const RunOptions given{.inputs = judged(program, program, {.keep = {"x", "w0", "w1", "w2", "w3"}}).tensors};
    CHECK(judged(program, program, given).status == Status::ok);
    CHECK(judged(program, times(program, 0), given).status != Status::ok);
    CHECK(judged(program, times(program, 1.1), given).status != Status::ok);
}

TEST_SUITE_END();

} // namespace gemmery::test
