#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace gemmery::amdgpu {

inline constexpr std::string_view target_prefix = "amdgcn-amd-amdhsa--";

/// A processor and the features that code for it relies on, as in "gfx950:sramecc+:xnack-".
struct TargetId {
    /// The values that an ELF header has for them.
    enum class Feature : std::uint8_t { unsupported, any, off, on };

    /// Throws on a processor or a feature that LLVM does not know.
    static TargetId parse(std::string_view text);
    static std::optional<TargetId> of_elf_flags(std::uint32_t flags);

    std::string text() const;
    std::uint32_t elf_flags() const;

    std::string processor;
    Feature sramecc = Feature::unsupported;
    Feature xnack = Feature::unsupported;
};

} // namespace gemmery::amdgpu
