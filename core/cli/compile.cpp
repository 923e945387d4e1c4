#include "commands.hpp"
#include "job.hpp"
#include "kernel_files.hpp"

#include <gemmery/core/c_header.hpp>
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
                      "FILE.hsaco, FILE.s or FILE.h, with FILE.json beside it; FILE.<target>.* for --target all",
                      Need::required);
        parser.flag("--header", header, "Also write FILE.h, a C header with the code object and its launches");
    }

    JobOptions job;
    std::string output;
    bool header = false;
};

enum class Form : std::uint8_t { binary, text, header };

struct Destination {
    fs::path path;
    Form form = Form::binary;
};

/// With every target at once, each takes its own name and, for a binary, its own ending.
Destination destination(const CompileOptions& options, const Target& target) {
    const Codec& codec = codec_of(target);
    fs::path path = options.output;
    const std::string ending = lower_case(path.extension().native());
    const Form form = ending == ".s" || ending == codec.text_ending() ? Form::text
                      : ending == ".h"                                ? Form::header
                                                                      : Form::binary;
    if (options.job.all_targets())
        path.replace_extension(
            fmt::format(".{}{}", target.name(), form != Form::binary ? ending : codec.binary_ending()));
    else if (form == Form::binary && ending != codec.binary_ending())
        throw bad_input("-o: the name must end in {}, .s or .h for {}, but it is '{}'", codec.binary_ending(),
                        target.name(), options.output);
    return {path, form};
}

std::string header_beside(fs::path kernel_path) { return kernel_path.replace_extension(".h"); }

void declare_outputs(const CompileOptions& options, const Target& target, FileGuard& files) {
    if (target.codec() == nullptr)
        return;
    const auto [path, form] = destination(options, target);
    if (options.job.all_targets())
        files.writes_unnamed(path, form == Form::header ? is_our_header : is_our_kernel_file);
    else
        files.writes(path);
    if (options.header && form != Form::header)
        files.writes_unnamed(header_beside(path), is_our_header);
    files.writes_unnamed(launch_file_beside(path), is_our_launch_file);
}

Status compile_job(const Session& session, const CompileOptions& options, const Job& job, Value& result) {
    const Target& target = *job.target;
    const Codec& codec = codec_of(target);
    const auto [path, form] = destination(options, target);
    const Compiled compiled = compile(target, job.program, job.settings);

    std::vector<OutputFile> files;
    const std::string kernel = form == Form::text ? codec.print(compiled.module) : codec.encode(compiled.module);
    if (form != Form::header)
        files.push_back({path, kernel});
    std::string header;
    if (options.header || form == Form::header) {
        header = c_header(path.stem().native(), target.name(), job.program, compiled.recipe,
                          form == Form::text ? codec.encode(compiled.module) : kernel);
        files.push_back({form == Form::header ? path.native() : header_beside(path), header});
    }
    Value launch = launch_file(target, job.program, compiled);
    if (options.job.all_targets())
        launch.set("checksums",
                   kernel_checksums(path, form != Form::header ? std::optional<std::string_view>(kernel) : std::nullopt,
                                    codec));
    const std::string launch_json = to_json(launch);
    files.push_back({launch_file_beside(path), launch_json});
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
                return options->job.for_each_target(
                    session, [&](const Job& job, Value& result) { return compile_job(session, *options, job, result); },
                    [&](const Target& target) { declare_outputs(*options, target, session.files); });
            }};
}

} // namespace gemmery::cli
