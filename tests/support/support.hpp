#pragma once

// GEMMERY_TEST_TARGET picks the suites that a test program runs: the one named after that target,
// "gpu" if it is a GPU, and "every target". Without it, the cases outside any suite run.
// Tests run in the project's root.

#include <gemmery/core/registry.hpp>

#include <doctest/doctest.h>

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace gemmery::test {

const Registry& registry();
/// The target of this run.
const Target& target();

/// A path under GEMMERY_REFERENCE_DIR, such as "layouts". A case that needs one is declared with
/// `* doctest::skip(!reference_path("layouts"))`, so that it is reported as skipped.
std::optional<std::filesystem::path> reference_path(std::string_view relative);

/// A fresh directory, removed with all its contents at the end of the scope.
class ScratchDirectory {
public:
    ScratchDirectory();
    ScratchDirectory(const ScratchDirectory&) = delete;
    ScratchDirectory& operator=(const ScratchDirectory&) = delete;
    ~ScratchDirectory();

    std::string path(std::string_view name = "") const { return root_ / name; }
    /// Returns the file's path.
    std::string write(std::string_view name, std::string_view contents) const;

private:
    std::filesystem::path root_;
};

std::string read_file(const std::string& path);

struct CommandResult {
    int status = 0;
    std::string output; ///< standard output only
};

CommandResult shell(const std::string& command);

std::string program_path();
/// Runs the program with arguments that a shell reads; add `2>&1` for its diagnostics.
CommandResult gemmery(const std::string& arguments);

} // namespace gemmery::test
