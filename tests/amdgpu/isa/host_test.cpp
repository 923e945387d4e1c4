// A host such as PyTorch has loaded an LLVM of its own.

#include <gemmery/amdgpu/isa.hpp>
#include <support/support.hpp>

#include <dlfcn.h>

#include <cstdlib>

namespace gemmery::amdgpu {

TEST_CASE("the library neither exports nor imports a symbol of LLVM's") {
    Dl_info library{};
    REQUIRE(dladdr(dlsym(RTLD_DEFAULT, "_ZN7gemmery6amdgpu3Isa12opcode_countEv"), &library) != 0);
    const test::CommandResult symbols = test::shell(fmt::format("llvm-nm-22 -D -C '{}'", library.dli_fname));
    REQUIRE(symbols.output.find("gemmery::amdgpu::Isa::parse") != std::string::npos);
    CHECK(symbols.output.find("llvm::") == std::string::npos);
    CHECK(symbols.output.find("LLVM") == std::string::npos);
}

TEST_SUITE("gpu") {
    TEST_CASE("the program works beside another LLVM") {
        const test::ScratchDirectory directory;
        const std::string file = directory.write("k.s", "s_endpgm\n");
        std::string other = test::shell("llvm-config-22 --link-shared --libfiles").output;
        other.pop_back();
        setenv("LD_PRELOAD", other.c_str(), 1);
        setenv("ASAN_OPTIONS", "verify_asan_link_order=0", 0);
        const test::CommandResult result =
            test::gemmery(fmt::format("check '{}' --target {} 2>&1", file, test::target().name()));
        unsetenv("LD_PRELOAD");
        CHECK(result.status == 0);
        CHECK(result.output.starts_with(file + ": clean"));
    }
}

} // namespace gemmery::amdgpu
