// Checking a file, beside what LLVM needs only to disassemble or to assemble it.

#include "bench.hpp"

#include <gemmery/core/files.hpp>
#include <gemmery/core/gemm.hpp>
#include <gemmery/core/pipeline.hpp>

#include <filesystem>

namespace gemmery::bench {
namespace {

/// A library of different GEMM kernels with at least this many instructions, as text or linked.
std::string library(const std::string& target_name, std::size_t instructions, const std::string& ending) {
    const std::string stem = scratch_path(fmt::format("{}-{}", target_name, instructions));
    if (std::filesystem::exists(stem + ending))
        return stem + ending;
    const auto target = registry().target(target_name);
    Module module;
    for (std::size_t total = 0, i = 0; total < instructions; ++i) {
        const std::string flags = fmt::format("-m {} -n {} -k 4096 --transA {} --transB {} -r {}", 64 << i % 7,
                                              8192 >> i % 5, "TN"[i % 2], "NT"[i / 2 % 2], i % 3 == 0 ? "bf16" : "f16");
        for (Kernel& kernel : compile(*target, make_program(parse_gemm(flags))).module.kernels) {
            for (const Block& block : kernel.blocks)
                total += block.instructions.size();
            kernel.name += fmt::format("_{}", i);
            module.kernels.push_back(std::move(kernel));
        }
    }
    write_file(stem + ".s", codec_of(*target).print(module));
    write_file(stem + ".hsaco", codec_of(*target).encode(module));
    return stem + ending;
}

Work running(const std::vector<std::string>& words) {
    return {[words] { spawn(words); }};
}

void add_figures(const std::string& target, std::size_t instructions) {
    const std::string size = fmt::format("{} {}k instructions", target, instructions / 1000);
    const auto text = [=] { return library(target, instructions, ".s"); };
    const auto object = [=] { return library(target, instructions, ".hsaco"); };
    add({.name = "check a code object, " + size,
         .ours = [=] { return running({"gemmery", "check", object()}); },
         .baseline_name = "llvm-objdump-22 -d",
         .baseline = [=] { return running({"llvm-objdump-22", "-d", object()}); },
         .group = "check a code object"});
    add({.name = "check text, " + size,
         .ours = [=] { return running({"gemmery", "check", text()}); },
         .baseline_name = "llvm-mc-22",
         .baseline =
             [=] {
                 return running({"llvm-mc-22", "-triple=amdgcn-amd-amdhsa", "-mcpu=" + target, "-filetype=obj", text(),
                                 "-o", scratch_path("check.o")});
             },
         .group = "check text"});
}

const bool added = [] {
    for (const char* target : {"gfx950", "gfx1100", "gfx1201", "gfx1250"})
        add_figures(target, 100'000);
    add_figures("gfx950", 1'000'000);
    return true;
}();

} // namespace
} // namespace gemmery::bench
