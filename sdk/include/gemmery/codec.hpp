#pragma once

#include <gemmery/kernel.hpp>

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace gemmery {

/// A file's name, for messages and relative includes, and its contents.
struct SourceFile {
    std::string name;
    std::string contents;
};

struct ReadOptions {
    std::vector<std::string> include_directories;
    std::vector<std::pair<std::string, std::int64_t>> symbols;
    std::optional<int> wave_size;
};

/// Kernels to and from text and binary form. Every function may be called from many threads at once.
class Codec {
public:
    virtual ~Codec() = default;

    /// File name endings, with the dot. A target with only a text form gives the same one twice.
    virtual std::string_view text_ending() const = 0;
    virtual std::string_view binary_ending() const = 0;

    virtual std::string print(const Module& module) const = 0;
    /// One instruction of `kernel`, as a line that could stand in its text.
    virtual std::string print(const Kernel& kernel, const Instruction& instruction) const = 0;
    /// The file that a loader, or the target's executor, takes.
    virtual std::string encode(const Module& module) const = 0;
    /// Reads either form. Throws on bad input.
    virtual Module read(const SourceFile& file, const ReadOptions& options) const = 0;
};

} // namespace gemmery
