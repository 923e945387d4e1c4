#include "support/support.hpp"

#include <gemmery/amdgpu/gpu_target.hpp>

namespace gemmery::amdgpu {
namespace {

/// The waves per SIMD that LLVM reports for a kernel with this many VGPRs.
int llvm_occupancy(const std::string& processor, int wave_size, int vgprs) {
    const test::ScratchDirectory scratch;
    const std::string kernel =
        fmt::format("define amdgpu_kernel void @k() \"amdgpu-flat-work-group-size\"=\"1,64\" {{\n"
                    "  call void asm sideeffect \"\", \"~{{v{}}}\"()\n  ret void\n}}\n",
                    vgprs - 1);
    const std::string text = test::shell(fmt::format("llc-22 -mtriple=amdgcn-amd-amdhsa -mcpu={} "
                                                     "-mattr=+wavefrontsize{} -o - '{}'",
                                                     processor, wave_size, scratch.write("k.ll", kernel)))
                                 .output;
    const std::string_view label = "; Occupancy: ";
    REQUIRE(text.find(label) != std::string::npos);
    return std::stoi(text.substr(text.find(label) + label.size()));
}

void check_occupancy(std::string_view name, int wave_size, std::initializer_list<int> counts) {
    const auto target = test::registry().target(name);
    const Chip& chip = dynamic_cast<const GpuTarget&>(*target).chip();
    CAPTURE(chip.processor);
    for (const int vgprs : counts)
        CHECK(chip.occupancy({chip.device.simds_per_unit, vgprs, 0, wave_size}).workgroups() ==
              llvm_occupancy(chip.processor, wave_size, vgprs));
}

TEST_SUITE("gpu") {
    TEST_CASE("occupancy by registers is LLVM's") {
        check_occupancy(test::target().name(), dynamic_cast<const GpuTarget&>(test::target()).chip().wave_size,
                        {24, 97, 121, 256});
    }

    TEST_CASE("a misspelt fact is refused with the nearest known one") {
        Capabilities capabilities = test::target().capabilities();
        capabilities.table.merge(Value::table({{"lds", Value::table({{"bank", 32}})}}));
        CHECK_THROWS_WITH(Chip{capabilities}, doctest::Contains("banks"));
    }
}

TEST_SUITE("gfx1100") {
    TEST_CASE("each gfx11 sibling has LLVM's register file") {
        for (const char* name : {"gfx1101", "gfx1102", "gfx1103", "gfx1150", "gfx1151", "gfx1152", "gfx1153"})
            check_occupancy(name, 32, {97});
        check_occupancy("gfx1100", 64, {97});
    }
}

TEST_SUITE("gfx1201") {
    TEST_CASE("gfx1200 has LLVM's register file") { check_occupancy("gfx1200", 32, {97}); }
}

} // namespace
} // namespace gemmery::amdgpu
