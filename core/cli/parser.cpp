#include "parser.hpp"

#include "session.hpp"

#include <CLI/CLI.hpp>

#include <algorithm>
#include <span>

namespace gemmery::cli {
namespace {

void add_common_options(CLI::App& app, CommonOptions& options) {
    app.add_flag_callback("--json", [&options] { options.json = true; }, "Print one JSON value and nothing else");
    Parser(app).option("--plugin-dir", "DIR", options.plugin_directories,
                       "Look for tables and plugins only here; may be repeated");
    for (CLI::App* command : app.get_subcommands({}))
        add_common_options(*command, options);
}

/// CLI11 would only say that a command is required.
void require_known_command(CLI::App& app) {
    const std::vector<CLI::App*> commands = app.get_subcommands({});
    if (commands.empty())
        return;
    if (!app.get_subcommands().empty() && app.remaining().empty())
        return require_known_command(*app.get_subcommands().front());
    std::vector<std::string_view> names;
    for (const CLI::App* command : commands)
        names.push_back(command->get_name());
    if (app.remaining().empty())
        throw bad_input("name a command{}", suggest("", names));
    throw bad_input("'{}' is not a command{}", app.remaining().front(), suggest(app.remaining().front(), names));
}

/// `run --device` is a switch, but hipblaslt-bench's `--device N` numbers a GPU. CLI11 cannot tell the
/// two apart, so the second is taken out of a job's words, as the GEMM flags would ignore it anyway.
/// The words are returned last first, as CLI11 takes them.
std::vector<std::string> without_device_numbers(std::span<char*> words) {
    std::vector<std::string> kept;
    const bool is_run = std::ranges::count(words, std::string_view("run")) != 0;
    for (const std::string_view word : words)
        if (is_run && !kept.empty() && kept.back() == "--device" && parse_number<unsigned>(word))
            kept.pop_back();
        else
            kept.emplace_back(word);
    if (kept.size() != words.size() && std::ranges::count(kept, "--device") == 0)
        Session::report({.severity = Severity::warning,
                         .message = "--device with a number is hipblaslt-bench's flag, so this runs in the emulator; "
                                    "for a GPU, give --device alone, and choose it with HIP_VISIBLE_DEVICES"});
    std::ranges::reverse(kept);
    return kept;
}

} // namespace

Parser Parser::subcommand(const std::string& name, const std::string& description, const std::string& example) {
    app_->allow_extras()->require_subcommand(0, 1);
    return Parser(*app_->add_subcommand(name, description)->allow_extras(false)->footer("Example:\n  " + example));
}

void Parser::flag(const std::string& name, bool& into, const std::string& help) {
    app_->add_flag_callback(name, [&into] { into = true; }, help);
}

void Parser::add(const std::string& name, const std::string& value_name, const std::string& help, Need need,
                 bool repeats, std::function<void(const std::string&)> take) {
    const auto take_all = [take = std::move(take)](const CLI::results_t& words) {
        std::ranges::for_each(words, take);
        return true;
    };
    CLI::Option* option = app_->add_option(name, CLI::callback_t(take_all), help);
    option->type_name(value_name)->required(need == Need::required);
    if (repeats && option->get_positional())
        option->expected(1, -1)->allow_extra_args();
    else if (repeats)
        option->take_all();
}

void Parser::keep_other_words(std::function<std::string()> help) { app_->allow_extras()->footer(std::move(help)); }

std::vector<std::string> Parser::other_words() const { return app_->remaining(); }

bool Parser::chosen() const { return app_->parsed(); }

CommandLine::CommandLine()
    : app_(std::make_unique<CLI::App>(
          "Compiles, checks and emulates matrix kernels for AMD GPUs and scratchpad accelerators.", "gemmery")) {
    app_->set_version_flag("--version", "gemmery " GEMMERY_VERSION);
}

CommandLine::~CommandLine() = default;

bool CommandLine::parse(int argc, char** argv, CommonOptions& options) {
    app_->footer("Example:\n  gemmery run --target all -m 257 -n 129 -k 77\n\nEach command has its own --help.");
    add_common_options(*app_, options);
    try {
        app_->parse(without_device_numbers(std::span(argv, argc).subspan(1)));
    } catch (const CLI::Success& request) {
        app_->exit(request);
        return false;
    } catch (const CLI::ParseError& error) {
        throw bad_input("{}", error.what());
    }
    require_known_command(*app_);
    return true;
}

} // namespace gemmery::cli
