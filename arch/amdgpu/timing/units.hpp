#pragma once

#include <gemmery/amdgpu/isa.hpp>

namespace gemmery::amdgpu::timing {

/// Timing::stream. The memory streams are those that a wait counts.
namespace stream {
inline constexpr std::uint8_t matrix = 1, lds = 2, vector_memory = 3, barrier = 4;
}

constexpr bool is_vector_memory(Unit unit) { return unit >= Unit::buffer && unit <= Unit::tensor; }
constexpr bool is_vector_alu(Unit unit) { return unit >= Unit::valu && unit <= Unit::dot; }

inline bool is_barrier(const OpcodeInfo& info) { return info.mnemonic.starts_with("s_barrier"); }

/// The slots that a nop lets pass after its own.
inline int extra_nops(const OpcodeInfo& info, const Instruction& instruction) {
    return info.mnemonic == "s_nop" ? static_cast<int>(instruction.immediate(role::simm16) & 15) : 0;
}

} // namespace gemmery::amdgpu::timing
