#include <gemmery/core/run.hpp>

#include "run/inputs.hpp"
#include "run/stored_tensor.hpp"

#include <gemmery/core/check.hpp>
#include <gemmery/core/json.hpp>

#include <algorithm>
#include <cmath>

namespace gemmery {
namespace {

void fail(RunResult& result, std::string rule, std::string message) {
    result.findings.push_back({.message = std::move(message), .rule = std::move(rule)});
    result.status = combine(result.status, Status::wrong);
}

/// Reads the bytes back, so that what is checked is what was emitted.
RunResult check_image(const Target& target, const SourceFile& image) {
    const Codec& codec = codec_of(target);
    const Module module = codec.read(image, {});
    const std::vector<Finding> findings = check(module, target);
    RunResult result{.status = status_of(module, findings), .findings = module.gaps};
    for (const Finding& finding : findings) {
        const auto where =
            finding.instruction != nullptr ? ": " + codec.print(*finding.kernel, *finding.instruction) : "";
        result.findings.push_back({.severity = finding.severity,
                                   .message = fmt::format("{}{}: {}", finding.kernel->name, where, finding.message),
                                   .rule = finding.rule});
    }
    return result;
}

std::string element_name(const Tensor& tensor, std::size_t index) {
    Shape position = shape_of(tensor);
    for (std::size_t axis = position.size(); axis-- > 0;)
        index /= std::exchange(position[axis], index % position[axis]);
    return tensor.name + to_string(position);
}

void compare(const Tensor& tensor, std::span<const double> got, const reference::Values& expected, RunResult& result) {
    const auto rounded = [&](double value) { return decode(tensor.dtype, encode(tensor.dtype, value)); };
    Comparison& totals = result.comparison;
    std::uint64_t wrong = 0;
    std::size_t first_wrong = 0;
    for (std::size_t i = 0; i < got.size(); ++i) {
        const double value = expected.values[i];
        const double bound = expected.bound(i);
        if (!std::isfinite(bound)) {
            ++totals.unbounded;
            continue;
        }
        ++totals.compared;
        totals.largest_bound = std::max(totals.largest_bound, bound);
        const double nearest = rounded(value);
        if (got[i] == nearest || (std::isnan(got[i]) && std::isnan(nearest)))
            continue;
        totals.largest_error = std::max(totals.largest_error, std::abs(got[i] - nearest));
        if (!(got[i] >= rounded(value - bound) && got[i] <= rounded(value + bound)) && wrong++ == 0)
            first_wrong = i;
    }
    totals.mismatches += wrong;
    if (wrong != 0)
        fail(result, "mismatch",
             fmt::format("{} is {}, but the reference gives {:.9g} give or take {:.2g}; {} of {} values differ",
                         element_name(tensor, first_wrong), got[first_wrong], expected.values[first_wrong],
                         expected.bound(first_wrong), wrong, got.size()));
}

void check_writes(const Tensor& tensor, Buffer& buffer, RunResult& result) {
    StoredTensor stored(tensor, buffer);
    if (tensor.kind == Tensor::Kind::input) {
        if (result.traffic[tensor.name].written != 0)
            fail(result, "stray-write", fmt::format("the input '{}' was written", tensor.name));
    } else if (const auto offset = stored.find_stray_write()) {
        fail(result, "stray-write",
             fmt::format("byte {} of '{}' is in no element, but was written", *offset, tensor.name));
    } else if (stored.sparse() && buffer.traffic.written > stored.element_bytes()) {
        fail(result, "stray-write",
             fmt::format("{} bytes of '{}' were written, but its elements hold only {}", buffer.traffic.written,
                         tensor.name, stored.element_bytes()));
    }
}

bool execute_all(const Executor& executor, const SourceFile& image, std::span<const Launch> launches, Memory& memory,
                 const RunOptions& options, RunResult& result) {
    for (const Launch& launch : launches) {
        Execution execution = executor.execute(image, launch, memory, options.execution);
        result.status = combine(result.status, execution.status);
        std::ranges::move(execution.findings, std::back_inserter(result.findings));
        result.statistics.push(std::move(execution.statistics));
        if (execution.status != Status::ok)
            break;
    }
    for (const Buffer& buffer : memory.buffers())
        result.traffic[buffer.name()] = buffer.traffic;
    if (options.c_is_d)
        result.traffic["D"].written = std::exchange(result.traffic["C"].written, 0);
    return result.status == Status::ok;
}

} // namespace

RunResult verify(const Executor& executor, const Program& program, const SourceFile& image, const LaunchRecipe& recipe,
                 const RunOptions& options) {
    check_request(program, options);
    const std::vector<Launch> launches = resolve(recipe, program);
    Memory memory;
    std::vector<reference::Values> inputs = prepare_memory(program, recipe, options, memory);
    RunResult result;
    if (!execute_all(executor, image, launches, memory, options, result))
        return result;

    const auto keep = [&](const Tensor& tensor, const std::vector<double>& values) {
        if (std::ranges::count(options.keep, tensor.name) != 0)
            result.tensors[tensor.name] = {shape_of(tensor), values};
    };
    for (std::size_t i = 0; i < inputs.size(); ++i)
        keep(program.tensors[i], inputs[i].values);
    const reference::Options precision{.random_inputs = options.inputs.empty(), .threads = options.execution.threads};
    reference::evaluate(program, std::move(inputs), precision,
                        [&](const Tensor& output, const reference::Values& expected) {
                            const std::vector<double> got = StoredTensor(output, memory[output.name]).load().values;
                            compare(output, got, expected, result);
                            keep(output, got);
                        });
    for (const Tensor& tensor : program.tensors)
        if (tensor.in_memory())
            check_writes(tensor, memory[tensor.name], result);

    if (const std::uint64_t unbounded = result.comparison.unbounded; unbounded != 0) {
        result.findings.push_back(
            {.severity = Severity::warning,
             .message = fmt::format("{} values were not compared: rounding alone could make them anything", unbounded),
             .rule = "unbounded"});
        result.status = combine(result.status, result.comparison.compared == 0 ? Status::incomplete : Status::ok);
    }
    return result;
}

RunResult run(const Target& target, const Program& program, const SourceFile& image, const LaunchRecipe& recipe,
              const RunOptions& options) {
    RunResult result = verify(executor_of(target), program, image, recipe, options);
    const RunResult checked = check_image(target, image);
    result.status = combine(result.status, checked.status);
    result.findings.insert(result.findings.begin(), checked.findings.begin(), checked.findings.end());
    return result;
}

RunResult run(const Target& target, const Program& program, std::span<const Setting> settings,
              const RunOptions& options) {
    const Compiled compiled = compile(target, program, settings);
    const Codec& codec = codec_of(target);
    const SourceFile image{program.name + std::string(codec.binary_ending()), codec.encode(compiled.module)};
    return run(target, program, image, compiled.recipe, options);
}

Value RunResult::describe() const {
    Value moved = Value::table();
    for (const auto& [name, bytes] : traffic)
        moved.set(name, Value::table({{"read", bytes.read}, {"written", bytes.written}}));
    return Value::table({{"passed", status == Status::ok},
                         {"status", static_cast<int>(status)},
                         {"compared", comparison.compared},
                         {"mismatches", comparison.mismatches},
                         {"unbounded", comparison.unbounded},
                         {"largest_error", comparison.largest_error},
                         {"largest_bound", comparison.largest_bound},
                         {"findings", to_value(findings)},
                         {"traffic", moved},
                         {"statistics", statistics}});
}

} // namespace gemmery
