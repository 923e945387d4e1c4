#pragma once

#include <gemmery/codec.hpp>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace gemmery {

inline constexpr std::uint64_t default_file_limit = std::uint64_t{1} << 30;

/// Throws an Error that names the file if it cannot be read or is longer than `limit` bytes.
SourceFile read_file(const std::string& path, std::uint64_t limit = default_file_limit);

struct OutputFile {
    std::string path;
    std::string_view contents;
};

/// Each file appears whole or keeps its old contents, and none appears until all have been written.
void write_files(std::span<const OutputFile> files);
void write_file(const std::string& path, std::string_view contents);

} // namespace gemmery
