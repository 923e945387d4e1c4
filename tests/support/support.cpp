#include "support/support.hpp"

#include <array>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include <sys/wait.h>

namespace gemmery::test {

const Registry& registry() {
    static const Registry instance;
    return instance;
}

const Target& target() {
    static const auto instance = registry().target(std::getenv("GEMMERY_TEST_TARGET"));
    return *instance;
}

std::optional<std::filesystem::path> reference_path(std::string_view relative) {
    const char* root = std::getenv("GEMMERY_REFERENCE_DIR");
    if (root == nullptr)
        return std::nullopt;
    return std::filesystem::path(root) / relative;
}

ScratchDirectory::ScratchDirectory() {
    std::string pattern = std::filesystem::temp_directory_path() / "gemmery-XXXXXX";
    REQUIRE(mkdtemp(pattern.data()) != nullptr);
    root_ = pattern;
}

ScratchDirectory::~ScratchDirectory() {
    std::error_code ignored;
    std::filesystem::remove_all(root_, ignored);
}

std::string ScratchDirectory::write(std::string_view name, std::string_view contents) const {
    std::filesystem::create_directories((root_ / name).parent_path());
    std::ofstream(root_ / name, std::ios::binary) << contents;
    return path(name);
}

std::string read_file(const std::string& path) {
    const std::ifstream file(path, std::ios::binary);
    REQUIRE_MESSAGE(file.good(), "cannot read ", path);
    std::ostringstream contents;
    contents << file.rdbuf();
    return std::move(contents).str();
}

CommandResult shell(const std::string& command) {
    FILE* pipe = popen(command.c_str(), "r");
    REQUIRE(pipe != nullptr);
    CommandResult result;
    std::array<char, 4096> chunk{};
    while (const std::size_t size = std::fread(chunk.data(), 1, chunk.size(), pipe))
        result.output.append(chunk.data(), size);
    const int status = pclose(pipe);
    result.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    return result;
}

std::string program_path() { return GEMMERY_PROGRAM; }

CommandResult gemmery(const std::string& arguments) { return shell("'" + program_path() + "' " + arguments); }

} // namespace gemmery::test
