#pragma once

#include <gemmery/diagnostic.hpp>

#include <functional>

namespace CLI {
class App;
}

namespace gemmery::cli {

struct Session;

/// A subcommand: its parser, and what to do once that has parsed the command line.
struct Command {
    CLI::App* parser = nullptr;
    std::function<Status(Session&)> run;
};

[[gnu::weak]] Command check_command(CLI::App& app);
[[gnu::weak]] Command exec_command(CLI::App& app);
[[gnu::weak]] Command report_command(CLI::App& app);
[[gnu::weak]] Command library_command(CLI::App& app);

} // namespace gemmery::cli
