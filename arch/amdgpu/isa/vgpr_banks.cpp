#include "isa/vgpr_banks.hpp"

#include <algorithm>

namespace gemmery::amdgpu {

BankFields::BankFields(const OpcodeInfo& info) {
    const auto set = [&](int field, std::initializer_list<Role> roles) {
        for (const Role role : roles)
            by_role_[static_cast<std::size_t>(role)] = static_cast<std::uint8_t>(1 + field);
    };
    set(0, {role::src0, role::src0_y, role::addr, role::vaddr, role::vaddr0, role::vdst1});
    set(1, {role::data0, role::vaddr1});
    set(2, {role::src2, role::src2_y, role::index, role::data1, role::vaddr2});
    set(3, {role::vdst, role::vdst_y});
    set(info.unit == Unit::buffer || info.unit == Unit::image ? 3 : 1, {role::vdata});
    // The second register of v_fmamk is really its third source.
    const auto of_second = [](std::string_view mnemonic) { return mnemonic.find("_fmamk_") != mnemonic.npos ? 2 : 1; };
    set(of_second(info.mnemonic), {role::src1});
    set(of_second(info.second_mnemonic), {role::src1_y});
}

std::optional<Banks> BankFields::needed_by(const Instruction& instruction) const {
    Banks need = Banks::unconstrained();
    for (const Operand& operand : instruction.operands) {
        if (!is_vgpr(operand))
            continue;
        const std::optional<int> field = of(operand);
        const unsigned bank = 1U << operand.range().first / Banks::size;
        if (((field ? need.of(*field) : 1) & bank) == 0)
            return std::nullopt;
        if (field)
            need.set(*field, bank);
    }
    return need;
}

bool uses_several_banks(const Kernel& kernel) {
    const auto is_high = [](const Operand& each) { return is_vgpr(each) && each.range().first >= Banks::size; };
    const auto goes_high = [&](const Instruction& each) { return std::ranges::any_of(each.operands, is_high); };
    return std::ranges::any_of(kernel.blocks,
                               [&](const Block& block) { return std::ranges::any_of(block.instructions, goes_high); });
}

} // namespace gemmery::amdgpu
