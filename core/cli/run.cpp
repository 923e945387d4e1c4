#include "commands.hpp"
#include "device.hpp"
#include "job.hpp"

#include <gemmery/core/files.hpp>
#include <gemmery/core/json.hpp>
#include <gemmery/core/run.hpp>

#include <algorithm>
#include <cmath>
#include <filesystem>

namespace gemmery::cli {
namespace {

struct RunFlags {
    explicit RunFlags(Parser parser) : job(parser) {
        job.take_inputs("An input (the others are random), or an output's earlier contents");
        parser.option("--out", "NAME=F.npy", outputs, "Save a tensor; as F.<target>.npy for --target all");
        parser.option("--seed", "N", options.seed, "The seed of the random inputs (1)");
        parser.flag("--exact", options.small_integers, "Draw small integers, so that a GEMM must match exactly");
        parser.flag("--misalign", options.misaligned, "Align each pointer only to its element");
        parser.flag("--c_equal_d", options.c_is_d, "Give C and D the same memory");
        parser.flag("--device", device, "Run on the GPU, through HIP, and measure the time; it needs no --target");
        parser.option("--threads", "N", options.execution.threads,
                      "Host threads for the emulator and the reference (one for each core)");
        parser.option("--max-instructions", "N", options.execution.max_instructions,
                      "The most instructions for one workgroup; more counts as an endless loop");
    }

    JobOptions job;
    std::vector<std::string> outputs;
    bool device = false;
    RunOptions options;
};

std::string output_path(const RunFlags& flags, std::filesystem::path given, const Target& target) {
    return flags.job.all_targets() ? given.replace_extension(target.name() + given.extension().native()) : given;
}

void declare_outputs(const RunFlags& flags, const Target& target, FileGuard& files) {
    for (const std::string& text : flags.outputs) {
        const std::string path = output_path(flags, named_file("--out", text).path, target);
        if (flags.job.all_targets())
            files.writes_unnamed(path, is_our_npy);
        else
            files.writes(path);
    }
}

void save_outputs(const RunFlags& flags, const Job& job, const RunResult& run) {
    std::vector<std::string> contents;
    contents.reserve(flags.outputs.size());
    std::vector<OutputFile> files;
    for (const std::string& text : flags.outputs) {
        const auto [name, given] = named_file("--out", text);
        const Array& array = run.tensors.at(name);
        DType type = std::ranges::find(job.program.tensors, name, &Tensor::name)->dtype;
        // Elements that were not written are NaN, and f64 holds both that and every i32.
        if (is_integer(type) && std::ranges::any_of(array.values, [](double value) { return std::isnan(value); }))
            type = DType::f64;
        files.push_back({output_path(flags, given, *job.target), contents.emplace_back(to_bytes(to_npy(array, type)))});
    }
    write_files(files);
}

std::string verdict(const RunResult& run, bool device) {
    const Comparison& values = run.comparison;
    if (run.status != Status::ok)
        return run.status == Status::wrong ? "FAILED" : values.inconclusive ? "inconclusive" : "incomplete";
    Traffic total;
    for (const auto& [name, traffic] : run.traffic) {
        total.read += traffic.read;
        total.written += traffic.written;
    }
    const std::string accuracy = values.largest_bound == 0
                                     ? "exact"
                                     : fmt::format("up to {:.3g}, largest error {:.2g} (bound {:.2g})",
                                                   values.largest_value, values.largest_error, values.largest_bound);
    return fmt::format("passed  {} values {}, {}", values.compared, accuracy,
                       device ? measured_time(run)
                              : fmt::format("{} bytes read, {} written", total.read, total.written));
}

Status run_job(const Session& session, RunFlags& flags, const Job& job, Value& result) {
    flags.options.inputs = job.inputs;
    const RunResult outcome = [&] {
        ProgressBar bar(job.target->name());
        flags.options.execution.progress = std::ref(bar);
        return flags.device ? run_on_device(job, flags.options)
                            : run(*job.target, job.program, job.settings, flags.options);
    }();
    session.print("{:<13} {}\n", job.target->name(), verdict(outcome, flags.device));
    for (const Diagnostic& finding : outcome.findings)
        Session::report(finding);
    if (!outcome.tensors.empty())
        save_outputs(flags, job, outcome);
    result.merge(outcome.describe());
    return outcome.status;
}

} // namespace

Command run_command(Parser& program) {
    const Parser parser =
        program.subcommand("run", "Compile a job, check it, emulate it, and compare with the reference",
                           "gemmery run --target all -m 257 -n 129 -k 77");
    const auto flags = std::make_shared<RunFlags>(parser);
    return {parser, [flags](Session& session) {
                for (const std::string& text : flags->outputs)
                    flags->options.keep.push_back(named_file("--out", text).name);
                if (flags->device && (flags->job.target().empty() || flags->job.all_targets()))
                    flags->job.set_only_target(device_target(session.registry));
                return flags->job.for_each_target(
                    session, [&](const Job& job, Value& result) { return run_job(session, *flags, job, result); },
                    [&](const Target& target) { declare_outputs(*flags, target, session.files); });
            }};
}

} // namespace gemmery::cli
