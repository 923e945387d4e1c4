#include "routine.hpp"

#include <algorithm>
#include <cstring>

namespace gemmery::pe {
namespace {

constexpr double most_steps = 2e9;

int pes_of(const Launch& launch, const Machine& machine) {
    const auto [pes, y, z] = launch.grid;
    if (pes < 1 || pes > static_cast<std::uint32_t>(machine.pe_count()) || y != 1 || z != 1 ||
        launch.block != std::array<std::uint32_t, 3>{1, 1, 1})
        throw bad_input("the grid is the number of PEs, from 1 to {}, and the block is 1", machine.pe_count());
    return static_cast<int>(pes);
}

double scalar_of(const ArgumentSlot& slot, const Launch::Argument& argument) {
    const bool is_buffer = slot.type == ArgumentType::buffer;
    if (is_buffer != !argument.buffer.empty() || (!is_buffer && argument.value.size() != slot.size))
        throw bad_input("argument '{}' must be {}", slot.name,
                        is_buffer ? "a buffer" : fmt::format("a value of {} bytes", slot.size));
    if (is_buffer)
        return 0;
    std::uint64_t bits = 0;
    std::memcpy(&bits, argument.value.data(), slot.size);
    const DType real = slot.type == ArgumentType::f64 ? DType::f64 : DType::f32;
    return decode(slot.type == ArgumentType::i32 ? DType::i32 : real, bits);
}

} // namespace

Routine::Routine(const Machine& machine, const Kernel& code, const Launch& launch)
    : kernel(code), grid(TileGrid::of(kernel)), pes(pes_of(launch, machine)) {
    if (launch.arguments.size() != kernel.arguments.size())
        throw bad_input("kernel '{}' takes {} arguments, not {}", kernel.name, kernel.arguments.size(),
                        launch.arguments.size());
    for (std::size_t index = 0; index < kernel.arguments.size(); ++index) {
        scalars.push_back(scalar_of(kernel.arguments[index], launch.arguments[index]));
        if (kernel.arguments[index].type != ArgumentType::buffer && scalars.back() == 0)
            zeros |= ScalarSet{1} << index;
    }

    std::vector<std::uint32_t> starts;
    for (const Block& block : kernel.blocks) {
        starts.push_back(static_cast<std::uint32_t>(steps.size()));
        for (const Instruction& instruction : block.instructions) {
            steps.push_back(to_step(instruction));
            origins.push_back(instruction.origin);
        }
    }
    for (Step& step : steps)
        if (auto* next = std::get_if<Next>(&step))
            next->block = starts[next->block];

    if (static_cast<double>(grid.count()) * static_cast<double>(steps.size()) > most_steps)
        throw Error(Status::incomplete, fmt::format("{} tiles of up to {} commands each are too many to simulate",
                                                    grid.count(), steps.size()));
}

const Kernel& find_kernel(const Module& module, std::string_view name) {
    std::vector<std::string_view> names;
    for (const Kernel& kernel : module.kernels) {
        if (kernel.name == name)
            return kernel;
        names.push_back(kernel.name);
    }
    throw bad_input("there is no kernel '{}'{}", name, suggest(name, names));
}

} // namespace gemmery::pe
