#pragma once

#include <gemmery/codec.hpp>
#include <gemmery/value.hpp>

#include <string>

namespace gemmery {

inline constexpr std::uint64_t longest_toml_file = 1 << 20;

/// A TOML document as a table, in the order of the file, with the place of every value.
Value parse_toml(const SourceFile& file);
Value read_toml(const std::string& path);

/// A table as a TOML document.
std::string to_toml(const Value& table);

} // namespace gemmery
