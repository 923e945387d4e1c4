#pragma once

// Each figure is measured beside its baseline, in the same run, and printed with their ratio.
// Benchmarks run in the project's root. To add some:
//
//     const bool added = bench::add({.name = "check, code object", .ours = [] { ...; return Work{...}; },
//                                    .baseline_name = "llvm-objdump-22 -d", .baseline = ...});

#include <gemmery/core/registry.hpp>

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace gemmery::bench {

struct Work {
    std::function<void()> run; ///< is called over and over
    double amount = 1;         ///< how many of the figure's units one call does
};

/// Does all that is not to be timed. If it or its work throws, the figure is skipped with the reason.
using Setup = std::function<Work()>;

struct Figure {
    std::string name;
    std::string unit; ///< such as "GFLOP", to print a rate; empty to print the time of one call
    Setup ours;
    std::string baseline_name;
    Setup baseline;          ///< may be empty
    bool wall_clock = false; ///< otherwise CPU time, of all threads and child processes
    /// Figures of one group get a line with the median and the worst of their ratios.
    std::string group;
};

bool add(Figure figure);

const Registry& registry();
/// A path in a directory that is removed when the run ends.
std::string scratch_path(std::string_view name);

/// Runs a program, found on the PATH, with no shell and no output. "gemmery" is the one just built.
/// Throws unless it exits with `expected`. Returns its peak memory in bytes, or that of
/// this process if that is more.
std::uint64_t spawn(std::vector<std::string> words, int expected = 0);

} // namespace gemmery::bench
