#pragma once

// What AMD's runtime demands of a code object. It shares no code with Gemmery's reader or writer.

#include <cstdint>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

namespace stand_in {

struct Chip {
    std::string processor;
    std::uint32_t elf_machine = 0; ///< EF_AMDGPU_MACH
    std::uint32_t lds_bytes = 0;
    bool has_features = false; ///< then sramecc is on and xnack is off, as such a GPU boots

    std::string target_id() const { return processor + (has_features ? ":sramecc+:xnack-" : ""); }
};

const Chip& chip_named(const std::string& processor);

struct Argument {
    std::uint32_t offset = 0;
    std::uint32_t size = 0;
};

struct Function {
    std::string name;
    std::vector<Argument> arguments;
    std::uint32_t max_threads = 0;
    std::uint32_t lds_bytes = 0;
};

struct Program {
    std::string file;
    std::map<std::string, Function> functions; ///< those that hipModuleGetFunction finds
};

/// Throws an exception with the reason wherever the real runtime would fail, crash or run something else.
Program load(const void* image, const Chip& device);

} // namespace stand_in
