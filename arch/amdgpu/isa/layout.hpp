#pragma once

#include <gemmery/amdgpu/isa.hpp>

#include <bitset>
#include <string>
#include <vector>

namespace llvm {
class MCRegisterClass;
}

namespace gemmery::amdgpu::mc {

class Machine;

/// One operand of an MCInst, and where an Instruction keeps it.
struct Slot {
    enum class Kind : std::uint8_t {
        field,     ///< an immediate
        source,    ///< a register or a constant
        reg,       ///< a register
        modifiers, ///< those of source `index`
        mask,      ///< repeats bits of the modifiers
        tied,      ///< repeats operand `index`
    };

    Kind kind = Kind::field;
    Role role{};
    Access access = Access::none;
    OperandType type = OperandType::none;
    std::uint8_t index = 0;
    bool takes_halves = false;
    bool takes_literal = false;
    const llvm::MCRegisterClass* registers = nullptr;
};

/// All that we know of one opcode. `info` points into it, so it stays where it was made.
struct Layout {
    Layout(const Machine& machine, Opcode opcode);
    Layout(const Layout&) = delete;
    Layout& operator=(const Layout&) = delete;

    OpcodeInfo info;
    std::vector<Slot> slots;
    std::vector<Operand> implicit;
    std::bitset<256> roles;  ///< those in which an immediate means something
    bool packed = false;     ///< its modifiers are VOP3P's masks
    bool has_halves = false; ///< some slot takes a 16-bit register
    bool optional_registers = false;
    std::uint32_t fixed_literals = 0;    ///< a bit for each slot that is the last dword
    std::uint8_t signed_offset_bits = 0; ///< if LLVM decodes a signed offset as unsigned
    /// The MFMA that is the same but for the register file of C and D, or this opcode.
    Opcode twin{};

    std::string mnemonic;
    std::string second_mnemonic;
    std::vector<OperandInfo> operands;
};

} // namespace gemmery::amdgpu::mc
