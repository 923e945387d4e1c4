#pragma once

// An operand names one of 256 VGPRs. On a chip with more, a mode supplies the bank for each of four fields.

#include <gemmery/amdgpu/isa.hpp>
#include <gemmery/kernel.hpp>

#include <array>
#include <bit>
#include <optional>

namespace gemmery::amdgpu {

/// The bank modes that are possible: for each field, a bit for each of the four banks. For example, after
/// `s_set_vgpr_msb 0x41`, src0 and dst are in bank 1, so `v_mov_b32 v2, v3` moves v259 to v258. The bits are then
/// 0x2112.
class Banks {
public:
    static constexpr std::uint32_t size = 256;
    static constexpr int fields = 4; ///< src0, src1, src2 and dst, as `s_set_vgpr_msb` packs them
    static constexpr unsigned any = 15;

    static Banks unconstrained() { return Banks(0xffff); }
    static Banks of_switch(std::int64_t immediate) {
        Banks banks;
        for (int field = 0; field < fields; ++field)
            banks.set(field, 1U << (immediate >> 2 * field & 3));
        return banks;
    }
    Banks() = default;

    unsigned of(int field) const { return bits_ >> 4 * field & any; }
    std::uint32_t lowest(int field) const { return std::countr_zero(of(field)); }
    void set(int field, unsigned banks) { bits_ = (bits_ & ~(any << 4 * field)) | banks << 4 * field; }
    bool within(Banks other) const { return (bits_ & ~other.bits_) == 0; }
    /// Intersects with `other`. If that would leave a field with no bank, it changes nothing and returns false.
    bool narrow(Banks other) {
        const Banks both(bits_ & other.bits_);
        for (int field = 0; field < fields; ++field)
            if (both.of(field) == 0)
                return false;
        *this = both;
        return true;
    }
    std::int64_t immediate() const { return lowest(0) | lowest(1) << 2 | lowest(2) << 4 | lowest(3) << 6; }
    bool is_certain() const { return std::popcount(bits_) == fields; }

    void join(Banks other) { bits_ |= other.bits_; }
    friend bool operator==(Banks, Banks) = default;

private:
    explicit Banks(unsigned bits) : bits_(bits) {}
    unsigned bits_ = 0x1111;
};

inline bool is_vgpr(const Operand& operand) { return operand.is_range() && operand.range().space == space::vgpr; }

/// Which field of the mode each operand of an opcode takes its bank from.
class BankFields {
public:
    BankFields() = default;
    explicit BankFields(const OpcodeInfo& info);

    /// Empty if the operand is not a VGPR, or is always in bank 0.
    std::optional<int> of(const Operand& operand) const {
        const int entry = is_vgpr(operand) ? by_role_[static_cast<std::size_t>(operand.role)] : 0;
        return entry != 0 ? std::optional(entry - 1) : std::nullopt;
    }
    /// The modes that suit an instruction whose VGPRs are numbered up to v1023. Empty if there is none.
    std::optional<Banks> needed_by(const Instruction& instruction) const;

private:
    std::array<std::uint8_t, 256> by_role_{}; ///< 1 + the field, or 0
};

bool uses_several_banks(const Kernel& kernel);

} // namespace gemmery::amdgpu
