#include "registers.hpp"

#include "llvm_internals.hpp"

#include <fmt/core.h>
#include <llvm/MC/MCRegisterInfo.h>

#include <algorithm>
#include <bit>
#include <string_view>

namespace gemmery::amdgpu::mc {
namespace {

// clang-format off
constexpr std::pair<std::string_view, Range> special_names[] = {
    {"EXEC", exec}, {"EXEC_LO", exec[0]}, {"EXEC_HI", exec[1]},
    {"VCC", vcc}, {"VCC_LO", vcc[0]}, {"VCC_HI", vcc[1]},
    {"FLAT_SCR", flat_scratch}, {"FLAT_SCR_LO", flat_scratch[0]}, {"FLAT_SCR_HI", flat_scratch[1]},
    {"XNACK_MASK", xnack_mask}, {"XNACK_MASK_LO", xnack_mask[0]}, {"XNACK_MASK_HI", xnack_mask[1]},
    {"M0", m0}, {"SGPR_NULL", null_register}, {"SGPR_NULL64", null_register},
    {"SCC", scc}, {"SRC_SCC", scc}, {"MODE", mode_register}, {"SRC_VCCZ", vccz}, {"SRC_EXECZ", execz},
    {"SRC_POPS_EXITING_WAVE_ID", pops_exiting_wave_id}, {"LDS_DIRECT", lds_direct},
    {"SRC_SHARED_BASE", shared_base}, {"SRC_SHARED_BASE_LO", shared_base[0]},
    {"SRC_SHARED_LIMIT", shared_limit}, {"SRC_SHARED_LIMIT_LO", shared_limit[0]},
    {"SRC_PRIVATE_BASE", private_base}, {"SRC_PRIVATE_BASE_LO", private_base[0]},
    {"SRC_PRIVATE_LIMIT", private_limit}, {"SRC_PRIVATE_LIMIT_LO", private_limit[0]},
    {"SRC_FLAT_SCRATCH_BASE", flat_scratch_base}, {"SRC_FLAT_SCRATCH_BASE_LO", flat_scratch_base[0]},
    {"SRC_FLAT_SCRATCH_BASE_HI", flat_scratch_base[1]},
};
// clang-format on

/// LLVM numbers the registers above before all tuples and most halves.
constexpr unsigned last_special = 512;
constexpr std::uint32_t ttmp_count = 16;

llvm::MCRegister member(const llvm::MCRegisterClass* registers, std::uint32_t index) {
    return registers != nullptr && index < registers->getNumRegs() ? registers->getRegister(index) : llvm::MCRegister();
}

/// A scalar pair starts at an even register, and a wider tuple at a multiple of 4.
llvm::MCRegister scalar_tuple(const llvm::MCRegisterClass* registers, std::uint32_t first, std::uint32_t count) {
    const std::uint32_t stride = std::min(std::bit_ceil(count), 4U);
    return first % stride == 0 ? member(registers, first / stride) : llvm::MCRegister();
}

} // namespace

RegisterMap::RegisterMap(const llvm::MCRegisterInfo& info) : info_(info) {
    const std::pair<llvm::StringRef, Tuples*> files[] = {{"SGPR_", &sgprs_}, {"TTMP_", &ttmps_}, {"VGPR_", &vgprs_},
                                                         {"VReg_", &vgprs_}, {"AGPR_", &agprs_}, {"AReg_", &agprs_}};
    for (const llvm::MCRegisterClass& registers : info.regclasses()) {
        llvm::StringRef name = info.getRegClassName(&registers);
        if (name == "VGPR_16")
            halves_ = &registers;
        for (const auto& [prefix, tuples] : files)
            if (unsigned bits = 0; name.consume_front(prefix) && !name.getAsInteger(10, bits) && bits % 32 == 0)
                tuples->at(bits / 32) = &registers;
    }
    for (unsigned number = 1; number < last_special; ++number) {
        const std::string_view name = info.getName(number);
        for (const auto& [known, range] : special_names)
            if (name == known)
                specials_.emplace_back(number, range);
    }
}

std::optional<Register> RegisterMap::describe(llvm::MCRegister number) const {
    const unsigned encoding = info_.getEncodingValue(number);
    const std::uint32_t index = encoding & register_index;
    const auto units = info_.regunits(number); // one for each 16 bits
    const auto count = static_cast<std::uint32_t>(std::distance(units.begin(), units.end())) / 2;
    if ((encoding & is_vgpr) != 0 && count == 0)
        return Register{vgpr(index), (encoding & is_high_half) != 0 ? flag::high_half : flag::low_half};
    if ((encoding & (is_vgpr | is_agpr)) != 0)
        return Register{(encoding & is_vgpr) != 0 ? vgpr(index, count) : agpr(index, count)};
    if (count < sgprs_.size() && sgprs_[count] != nullptr && sgprs_[count]->contains(number))
        return Register{sgpr(index, count)};

    const llvm::MCRegister generic = llvm::AMDGPU::mc2PseudoReg(number);
    for (const auto& [special, range] : specials_)
        if (special == generic)
            return Register{range};
    if (llvm::StringRef name = info_.getName(number); name.consume_front("TTMP"))
        if (std::uint32_t first = 0; !name.consumeInteger(10, first))
            return Register{ttmp(first).slice(0, count)};
    return std::nullopt;
}

llvm::MCRegister RegisterMap::number(const Register& wanted, bool has_low_specials) const {
    const auto& [file, id, first, count] = wanted.range;
    if (id != VirtualId::none || count == 0 || count >= vgprs_.size())
        return {};
    if (file == space::vgpr && wanted.half != 0)
        return member(halves_, 2 * first + (wanted.half == flag::high_half ? 1 : 0));
    if (file == space::vgpr || file == space::agpr)
        return member((file == space::vgpr ? vgprs_ : agprs_)[count], first);
    if (file == space::sgpr && first < (has_low_specials ? flat_scratch : vcc).first)
        return scalar_tuple(sgprs_[count], first, count);
    if (file == space::sgpr && first - ttmp(0).first < ttmp_count)
        return scalar_tuple(ttmps_[count], first - ttmp(0).first, count);

    // LLVM has two names for each: SCC is a source only as SRC_SCC, and SGPR_NULL fits any width.
    const auto matches = [&](const auto& special) { return special.second == wanted.range; };
    if (wanted.range == scc)
        return std::find_if(specials_.rbegin(), specials_.rend(), matches)->first;
    const auto found = std::ranges::find_if(specials_, matches);
    return found != specials_.end() ? found->first : llvm::MCRegister();
}

std::string spell(Range range) {
    const char file = range.space == space::vgpr ? 'v' : range.space == space::agpr ? 'a' : 's';
    return range.count == 1 ? fmt::format("{}{}", file, range.first)
                            : fmt::format("{}[{}:{}]", file, range.first, range.end() - 1);
}

} // namespace gemmery::amdgpu::mc
