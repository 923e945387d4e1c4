#pragma once

#include <gemmery/amdgpu/operands.hpp>

#include <llvm/MC/MCRegister.h>

#include <array>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace llvm {
class MCRegisterClass;
class MCRegisterInfo;
} // namespace llvm

namespace gemmery::amdgpu::mc {

/// A register as an operand shows it.
struct Register {
    Range range;
    std::uint8_t half = 0; ///< flag::low_half, flag::high_half or 0
};

/// Converts between ranges and LLVM's generation-independent register numbers.
class RegisterMap {
public:
    explicit RegisterMap(const llvm::MCRegisterInfo& info);

    /// Empty for a register that only LLVM has, such as a counter.
    std::optional<Register> describe(llvm::MCRegister number) const;
    /// Invalid if there is no such register.
    llvm::MCRegister number(const Register& wanted, bool has_low_specials) const;

private:
    using Tuples = std::array<const llvm::MCRegisterClass*, 33>; ///< by count

    const llvm::MCRegisterInfo& info_;
    Tuples sgprs_{};
    Tuples ttmps_{};
    Tuples vgprs_{};
    Tuples agprs_{};
    const llvm::MCRegisterClass* halves_ = nullptr;
    std::vector<std::pair<llvm::MCRegister, Range>> specials_;
};

/// Such as `v7` or `s[4:7]`.
std::string spell(Range range);

} // namespace gemmery::amdgpu::mc
