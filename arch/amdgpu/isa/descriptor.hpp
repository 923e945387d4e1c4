#pragma once

#include "code_object.hpp"

#include <gemmery/value.hpp>

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace gemmery::amdgpu {

inline constexpr std::uint32_t descriptor_size = 64;
/// The byte offset of the descriptor's field that holds the distance from the descriptor to its kernel's code.
inline constexpr std::uint32_t entry_offset_position = 16;
inline constexpr std::uint32_t kernel_alignment = 256;

/// An `.amdhsa_` directive, without that prefix, and its value.
using Directive = std::pair<std::string_view, std::uint32_t>;

/// What a chip's code objects are like: table `code_object`.
struct CodeObjectFormat {
    CodeObjectFormat(const Chip& of, const Value& table);

    const Chip& chip;
    int vgpr_granule = 8;
    int sgpr_granule = 0;
    int extra_sgprs = 0;
    int max_prefetch_lines = 0;
    std::uint32_t padding_word = 0;
    std::uint32_t padding_alignment = 4;
    std::uint32_t padding_bytes = 0;
    std::vector<Directive> settings;
    std::string_view generic_target; ///< may be empty
    std::vector<ExtraEncoding> extra_encodings;
};

/// The registers and memory that a kernel uses. A register count is one more than the highest register number.
struct ResourceUsage {
    int wave_size = 0;
    int vgprs = 0;
    int agprs = 0;
    int vector_registers = 0; ///< what the VGPRs and AGPRs take together
    int sgprs = 0;
    int user_sgprs = 0;
    int preloaded_dwords = 0;
    std::uint32_t lds_bytes = 0;
    std::uint32_t argument_bytes = 0;
    std::uint32_t code_bytes = 0;
};

ResourceUsage resources_of(const Kernel& kernel, std::uint32_t code_bytes, const Chip& chip);

/// A kernel descriptor as `.amdhsa_` directives, and as the bytes that the assembler makes of those directives. The
/// linker fills in the entry offset.
std::vector<Directive> descriptor_directives(const ResourceUsage& used, const CodeObjectFormat& format);
std::string descriptor_bytes(const ResourceUsage& used, const CodeObjectFormat& format);

Descriptor read_descriptor(std::string_view bytes, const CodeObjectFormat& format);

} // namespace gemmery::amdgpu
