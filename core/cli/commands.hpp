#pragma once

#include "parser.hpp"
#include "session.hpp"

#include <functional>

namespace gemmery::cli {

/// A subcommand: its parser, and what to do once that has parsed the command line.
struct Command {
    Parser parser;
    std::function<Status(Session&)> run;
};

Command targets_command(Parser& program);
Command plan_command(Parser& program);
Command compile_command(Parser& program);
Command run_command(Parser& program);
Command check_command(Parser& program);
Command exec_command(Parser& program);
Command time_command(Parser& program);
Command report_command(Parser& program);
Command library_command(Parser& program);
Command plugin_command(Parser& program);

} // namespace gemmery::cli
