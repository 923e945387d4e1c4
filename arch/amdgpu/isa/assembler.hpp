#pragma once

#include <gemmery/amdgpu/isa.hpp>
#include <gemmery/codec.hpp>

#include <string>
#include <vector>

namespace gemmery::amdgpu {

/// Where one instruction of a text went.
struct Statement {
    Origin origin;
    std::uint32_t section = 0; ///< its index in the object
    std::uint32_t offset = 0;  ///< in that section
    std::uint32_t size = 0;
    /// An immediate as it was written, if the assembler takes more bits there than it keeps.
    Role written_role = role::implicit;
    std::int32_t written = 0;

    /// Gives the instruction that was decoded from these bytes what only the text knew.
    void restore(Instruction& instruction) const;
};

struct Assembly {
    std::string object; ///< a relocatable ELF file
    std::vector<Statement> statements;
    std::vector<std::string> files; ///< the text, then what it included
};

/// Runs LLVM's assembler. It trusts the text: a hostile one can exhaust the stack or the memory.
Assembly assemble(const Isa& isa, const SourceFile& file, const ReadOptions& options);

} // namespace gemmery::amdgpu
