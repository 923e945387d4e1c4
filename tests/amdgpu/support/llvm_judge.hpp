#pragma once

// LLVM's assembler and linker as outside judges of what we write.

#include <gemmery/amdgpu/gpu_target.hpp>
#include <support/binary_tools.hpp>

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <string>

namespace gemmery::test {

/// What `llvm-mc-22` and `ld.lld-22` make of assembly text. Their messages fail the test.
inline std::string link_with_llvm(const Target& gpu, const std::string& assembly, int wave_size = 0) {
    const amdgpu::Chip& chip = dynamic_cast<const amdgpu::GpuTarget&>(gpu).chip();
    const std::size_t colon = std::min(chip.processor.find(':'), chip.processor.size());
    std::string features = fmt::format("+wavefrontsize{}", wave_size != 0 ? wave_size : chip.wave_size);
    for (const char* feature : {"xnack", "sramecc"})
        if (const std::size_t at = chip.processor.find(feature); at != std::string::npos)
            features += fmt::format(",{}{}", chip.processor[at + std::strlen(feature)], feature);

    const ScratchDirectory directory;
    const CommandResult result = shell(
        fmt::format("llvm-mc-22 -triple=amdgcn-amd-amdhsa -mcpu={1} -mattr={2} -filetype=obj '{0}' -o '{0}.o' 2>&1 && "
                    "ld.lld-22 -shared '{0}.o' -o '{0}.hsaco' 2>&1",
                    directory.write("kernel.s", assembly), chip.processor.substr(0, colon), features));
    REQUIRE_MESSAGE((result.status == 0 && result.output.empty()), result.output.substr(0, 2000));
    return read_file(directory.path("kernel.s.hsaco"));
}

/// The ELF header without its section table, and all bytes up to the end of the last segment.
inline std::string loaded_bytes(const std::string& code_object) {
    Elf64_Ehdr header{};
    code_object.copy(reinterpret_cast<char*>(&header), sizeof header);
    std::size_t end = sizeof header;
    for (std::size_t index = 0; index < header.e_phnum; ++index) {
        Elf64_Phdr segment{};
        code_object.copy(reinterpret_cast<char*>(&segment), sizeof segment, header.e_phoff + index * sizeof segment);
        end = std::max(end, segment.p_offset + segment.p_filesz);
    }
    header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
    return std::string(reinterpret_cast<const char*>(&header), sizeof header) +
           code_object.substr(sizeof header, end - sizeof header);
}

/// Checks that LLVM makes our code object of our assembly, to the byte in all that a loader reads:
/// header, segments, note, symbols, descriptors and code.
inline void check_against_llvm(const Target& gpu, const Module& module) {
    const int wave_size = dynamic_cast<const amdgpu::GpuTarget&>(gpu).chip().isa(module.kernels.at(0)).wave_size();
    const std::string code_object = gpu.codec()->encode(module);
    check_with_binary_tools(ScratchDirectory().write("ours.hsaco", code_object));
    const std::string ours = loaded_bytes(code_object);
    const std::string theirs = loaded_bytes(link_with_llvm(gpu, gpu.codec()->print(module), wave_size));
    const auto first_difference = static_cast<std::size_t>(std::ranges::mismatch(ours, theirs).in1 - ours.begin());
    CHECK(ours.size() == theirs.size());
    CHECK(first_difference == ours.size());
}

} // namespace gemmery::test
