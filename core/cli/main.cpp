#include "commands.hpp"

#include <gemmery/core/json.hpp>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <new>

namespace gemmery::cli {
namespace {

Registry make_registry(const std::vector<std::string>& directories) {
    for (const std::string& directory : directories)
        if (!std::filesystem::is_directory(directory))
            throw bad_input("--plugin-dir: '{}' is not a directory", directory);
    return directories.empty() ? Registry() : Registry(directories);
}

Status dispatch(int argc, char** argv) {
    CommandLine line;
    Parser program = line.root();
    std::vector<Command> commands;
    for (const auto declare : {targets_command, plan_command, compile_command, run_command, check_command, exec_command,
                               time_command, report_command, library_command, plugin_command})
        commands.push_back(declare(program));

    CommonOptions options;
    if (!line.parse(argc, argv, options))
        return Status::ok;
    Session session{.registry = make_registry(options.plugin_directories), .json = options.json};
    for (const std::string& path : session.registry.files())
        session.files.reads(path);
    const Status status = std::ranges::find_if(commands, &Parser::chosen, &Command::parser)->run(session);
    if (std::fflush(stdout) != 0)
        throw bad_input("cannot write to standard output");
    return status;
}

/// A command line that does not parse still gets its answer in JSON, so this looks at the words itself.
Status fail(const Error& error, std::span<char*> words) {
    Session::report(error);
    if (std::ranges::count(words, std::string_view("--json")) != 0) {
        const Value failure =
            Value::table({{"status", static_cast<int>(error.status())}, {"errors", to_value(error.diagnostics())}});
        std::fputs(to_json(failure).c_str(), stdout);
    }
    return error.status();
}

Status guarded(int argc, char** argv) {
    const std::span words(argv, argc);
    try {
        return dispatch(argc, argv);
    } catch (const Error& error) {
        return fail(error, words);
    } catch (const std::bad_alloc&) {
        return fail({Status::incomplete, "out of memory"}, words);
    } catch (const std::exception& error) {
        return fail({Status::incomplete, error.what()}, words);
    }
}

} // namespace
} // namespace gemmery::cli

int main(int argc, char** argv) { return static_cast<int>(gemmery::cli::guarded(argc, argv)); }
