#pragma once

#include <gemmery/codec.hpp>
#include <gemmery/program.hpp>

#include <string>

namespace gemmery {

/// Reads a program file; docs/programs.md has the format. Errors name the operation and its line.
Program read_program(const std::string& path);
Program parse_program(const SourceFile& file);

} // namespace gemmery
