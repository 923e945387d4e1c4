#pragma once

#include <gemmery/instruction.hpp>

#include <cstdint>

namespace gemmery::amdgpu {

namespace space {
inline constexpr Space sgpr{0}; ///< the special scalar registers too, numbered as below on every chip
inline constexpr Space vgpr{1}; ///< up to v1023: the encoder keeps the low 8 bits
inline constexpr Space agpr{2};
inline constexpr Space status{3}; ///< SCC, MODE, and read-only sources such as the apertures
/// Tags from the generator, one unit for each LDS buffer. A barrier reads and writes the buffers
/// that it publishes or releases: this wave's accesses to them must have finished.
inline constexpr Space lds_buffer{4};
/// A tag that keeps instructions in order for the scheduler, and means nothing to the hardware.
inline constexpr Space order{5};
} // namespace space

constexpr Range sgpr(std::uint32_t first, std::uint32_t count = 1) { return {space::sgpr, {}, first, count}; }
constexpr Range vgpr(std::uint32_t first, std::uint32_t count = 1) { return {space::vgpr, {}, first, count}; }
constexpr Range agpr(std::uint32_t first, std::uint32_t count = 1) { return {space::agpr, {}, first, count}; }
constexpr Range ttmp(std::uint32_t index) { return sgpr(108 + index); }

inline constexpr Range vcc = sgpr(106, 2); ///< in wave32, instructions list only vcc[0] and exec[0]
inline constexpr Range m0 = sgpr(124);
inline constexpr Range null_register = sgpr(125); ///< always with Access::none
inline constexpr Range exec = sgpr(126, 2);
inline constexpr Range scc{space::status, {}, 0, 1};
inline constexpr Range mode_register{space::status, {}, 1, 1};

/// Operand::flags
namespace flag {
inline constexpr std::uint8_t low_half = 1; ///< v0.l
inline constexpr std::uint8_t high_half = 2;
} // namespace flag

/// LLVM's operand names. An immediate modifier that is 0 may be left out of an instruction; a tied
/// input is its output with Access::read_write. Immediate sources hold their bits, as MC does.
namespace role {
// clang-format off
inline constexpr Role
    implicit{0}, // EXEC, VCC, M0, SCC or MODE where the syntax does not show it; may repeat
    tag{1},      // an LDS buffer or an order; may repeat
    target{2},   // a branch's block
    vdst{3}, sdst{4}, src0{5}, src1{6}, src2{7}, src0_modifiers{8}, src1_modifiers{9}, src2_modifiers{10},
    clamp{11}, omod{12}, op_sel{13}, op_sel_hi{14}, neg_lo{15}, neg_hi{16}, simm16{17},
    vdata{18}, vaddr{19}, saddr{20}, srsrc{21}, soffset{22}, sbase{23}, sdata{24}, offset{25}, cpol{26},
    addr{27}, data0{28}, data1{29}, offset0{30}, offset1{31},
    cbsz{32}, abid{33}, blgp{34}, scale_src0{35}, scale_src1{36}, matrix_a_fmt{37}, matrix_b_fmt{38},
    matrix_a_scale{39}, matrix_b_scale{40},
    spelt_scope{41}; // not encoded: when present, the printer spells the scope even if it is the default
// clang-format on
} // namespace role

} // namespace gemmery::amdgpu
