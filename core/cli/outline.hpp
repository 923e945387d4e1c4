#pragma once

#include <gemmery/value.hpp>

#include <string>

namespace gemmery::cli {

/// A table as indented lines of aligned keys and values, for people to read.
std::string outline(const Value& table, int indent = 0);

/// Any value on one line.
std::string one_line(const Value& value);

} // namespace gemmery::cli
