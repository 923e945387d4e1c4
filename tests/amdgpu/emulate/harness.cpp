#include "harness.hpp"

#include <cstring>

namespace gemmery::test {

const amdgpu::Chip& chip() { return dynamic_cast<const amdgpu::GpuTarget&>(target()).chip(); }

std::vector<int> wave_sizes() {
    std::vector<int> sizes;
    for (const Value& size : target().capabilities().table["wave_sizes"].items())
        sizes.push_back(size.count());
    return sizes;
}

bool is(std::initializer_list<std::string_view> names) { return std::ranges::count(names, target().name()) != 0; }

SourceFile compile_hip(const std::string& path, int wave_size, std::string_view flags) {
    const ScratchDirectory scratch;
    const CommandResult result =
        shell(fmt::format("clang-22 -x hip --offload-arch={} --cuda-device-only --no-gpu-bundle-output -nogpuinc "
                          "-nogpulib -std=c++20 -ffp-contract=off -w {} {} '{}' -o '{}' 2>&1",
                          chip().processor, wave_size == chip().wave_size ? "" : "-mwavefrontsize64", flags, path,
                          scratch.path("kernels.hsaco")));
    REQUIRE_MESSAGE(result.status == 0, result.output);
    return {path, read_file(scratch.path("kernels.hsaco"))};
}

Outcome Trial::run(const SourceFile& image) const {
    Memory memory;
    Buffer& input = memory.allocate("in", in.size() * 4);
    Buffer& output = memory.allocate("out", output_words * 4);
    std::memcpy(input.bytes().data(), in.data(), input.bytes().size());
    const auto count = std::as_bytes(std::span(&n, 1));
    const Launch launch{kernel,
                        {groups, 1, 1},
                        {threads != 0 ? threads : chip().wave_size, 1, 1},
                        dynamic_lds,
                        {{{"in", ArgumentType::buffer, 0, 8}, "in"},
                         {{"out", ArgumentType::buffer, 8, 8}, "out"},
                         {{"n", ArgumentType::u32, 16, 4}, "", {count.begin(), count.end()}}}};
    Outcome outcome{executor->execute(image, launch, memory, options), Words(output_words), input.traffic,
                    output.traffic};
    std::memcpy(outcome.out.data(), output.bytes().data(), output.bytes().size());
    return outcome;
}

} // namespace gemmery::test
