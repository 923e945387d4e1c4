#include "commands.hpp"
#include "job.hpp"

#include <gemmery/core/files.hpp>
#include <gemmery/core/json.hpp>
#include <gemmery/core/pipeline.hpp>

#include <filesystem>

namespace gemmery::cli {
namespace {

namespace fs = std::filesystem;

struct CompileOptions {
    explicit CompileOptions(Parser parser) : job(parser) {
        parser.option("-o,--output", "FILE", output,
                      "FILE.hsaco or FILE.s, with FILE.json beside it; FILE.<target>.* for --target all",
                      Need::required);
    }

    JobOptions job;
    std::string output;
};

struct Destination {
    fs::path kernel;
    bool text = false;
};

/// With every target at once, each takes its own name and, for a binary, its own ending.
Destination destination(const CompileOptions& options, const Target& target) {
    const Codec& codec = codec_of(target);
    fs::path path = options.output;
    const std::string ending = lower_case(path.extension().native());
    const bool text = ending == ".s" || ending == codec.text_ending();
    if (options.job.all_targets())
        path.replace_extension(fmt::format(".{}{}", target.name(), text ? ending : codec.binary_ending()));
    else if (!text && ending != codec.binary_ending())
        throw bad_input("-o: the name must end in {} or .s for {}, but it is '{}'", codec.binary_ending(),
                        target.name(), options.output);
    return {path, text};
}

Status compile_job(const Session& session, const CompileOptions& options, const Job& job, Value& result) {
    const Target& target = *job.target;
    const auto [path, text] = destination(options, target);
    const Compiled compiled = compile(target, job.program, job.settings);
    const std::string kernel =
        text ? codec_of(target).print(compiled.module) : codec_of(target).encode(compiled.module);
    Value launch = launch_file(target, job.program, compiled);
    const std::string launch_json = to_json(launch);
    const std::vector<OutputFile> files{{path, kernel}, {fs::path(path).replace_extension(".json"), launch_json}};
    write_files(files);

    Value paths = Value::list();
    for (const OutputFile& file : files) {
        session.print("wrote {} ({} bytes)\n", file.path, file.contents.size());
        paths.push(file.path);
    }
    result.set("files", std::move(paths)).merge(std::move(launch));
    return Status::ok;
}

} // namespace

Command compile_command(Parser& program) {
    const Parser parser =
        program.subcommand("compile", "Write a job's kernels, and a JSON file that says how to launch them",
                           "gemmery compile --target gfx950 -m 4096 -n 4096 -k 4096 -r bf16 -o gemm.hsaco");
    const auto options = std::make_shared<CompileOptions>(parser);
    return {parser, [options](Session& session) {
                return options->job.for_each_target(session, [&](const Job& job, Value& result) {
                    return compile_job(session, *options, job, result);
                });
            }};
}

} // namespace gemmery::cli
