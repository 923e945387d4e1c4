// A step's opcode is its kind, engine and operation. Each of its fields that is not the default is an
// immediate, and each handle also gives the range that hazard observers see.

#include <gemmery/pe/commands.hpp>

#include <algorithm>
#include <bit>
#include <type_traits>

namespace gemmery::pe {
namespace {

constexpr Role first_range_role{0xF0};
constexpr Role next_role{0};

constexpr Opcode opcode_of(std::size_t alternative, Engine engine = {}, OpKind kind = {}) {
    return static_cast<Opcode>(alternative << 16 | static_cast<unsigned>(engine) << 8 | static_cast<unsigned>(kind));
}

constexpr std::size_t alternative_of(Opcode opcode) { return static_cast<unsigned>(opcode) >> 16; }
constexpr Engine engine_of(Opcode opcode) { return static_cast<Engine>(static_cast<unsigned>(opcode) >> 8 & 0xFFU); }
constexpr OpKind kind_of(Opcode opcode) { return static_cast<OpKind>(static_cast<unsigned>(opcode) & 0xFFU); }

enum Alternative : std::uint8_t { command_step, wait_step, next_step };

/// Calls `visit` on every field, in the order of their roles.
void for_each_field(Command& command, auto visit) {
    const auto each = [&](auto&... fields) { (visit(fields), ...); };
    Operation& operation = command.operation;
    each(operation.compute, operation.accumulate, operation.guard);
    for (const auto operand : Operation::operands) {
        Handle& handle = operation.*operand;
        each(handle.space, handle.dtype, handle.bit, handle.argument, handle.address, handle.batch_stride,
             handle.value);
        for (Dimension& axis : handle.axes)
            each(axis.extent, axis.stride, axis.follows, axis.bound);
    }
}

void for_each_field(Wait& wait, auto visit) {
    visit(wait.awaited);
    visit(wait.outstanding);
}

template <typename T> std::int64_t to_bits(T field) {
    if constexpr (std::is_floating_point_v<T>)
        return std::bit_cast<std::int64_t>(field);
    else
        return static_cast<std::int64_t>(field);
}

template <typename T> T from_bits(std::int64_t bits) {
    if constexpr (std::is_floating_point_v<T>)
        return std::bit_cast<T>(bits);
    else
        return static_cast<T>(bits);
}

/// Fields that are as in `T{}` are left out.
template <typename T> void write_fields(T step, Instruction& instruction) {
    static const std::vector<std::int64_t> defaults = [] {
        std::vector<std::int64_t> bits;
        T blank{};
        for_each_field(blank, [&](auto field) { bits.push_back(to_bits(field)); });
        return bits;
    }();
    std::uint8_t role = 0;
    for_each_field(step, [&](auto field) {
        if (to_bits(field) != defaults[role])
            instruction.operands.push_back(Operand::immediate(Role{role}, to_bits(field)));
        ++role;
    });
}

template <typename T> T read_fields(T step, const Instruction& instruction) {
    const Operand* next = instruction.operands.begin();
    std::uint8_t role = 0;
    for_each_field(step, [&]<typename Field>(Field& field) {
        if (next != instruction.operands.end() && next->role == Role{role})
            field = from_bits<Field>((next++)->value());
        ++role;
    });
    return step;
}

void write_ranges(const Operation& operation, Instruction& instruction) {
    auto role = static_cast<std::uint8_t>(first_range_role);
    for (const auto operand : Operation::operands) {
        const Handle& handle = operation.*operand;
        if (!handle.addressed())
            continue;
        const Range range = handle.pinned() ? Range{scratch_space,
                                                    {},
                                                    static_cast<std::uint32_t>(handle.address),
                                                    static_cast<std::uint32_t>(handle.bytes())}
                                            : Range{buffer_space, {}, handle.argument, 1};
        const Access result = operation.accumulate ? Access::read_write : Access::write;
        instruction.operands.push_back(
            Operand::of(Role{role++}, range, operand == &Operation::out ? result : Access::read));
    }
}

} // namespace

Instruction to_instruction(const Step& step) {
    Instruction instruction;
    if (const auto* command = std::get_if<Command>(&step)) {
        instruction.opcode = opcode_of(command_step, command->engine, command->operation.kind);
        write_fields(*command, instruction);
        write_ranges(command->operation, instruction);
    } else if (const auto* wait = std::get_if<Wait>(&step)) {
        instruction.opcode = opcode_of(wait_step, wait->engine);
        write_fields(*wait, instruction);
    } else {
        instruction.opcode = opcode_of(next_step);
        instruction.flow = Flow::jump;
        instruction.operands.push_back(Operand::block(next_role, std::get<Next>(step).block));
    }
    return instruction;
}

Step to_step(const Instruction& instruction) {
    const Engine engine = engine_of(instruction.opcode);
    switch (alternative_of(instruction.opcode)) {
    case command_step: return read_fields(Command{engine, {.kind = kind_of(instruction.opcode)}}, instruction);
    case wait_step: return read_fields(Wait{engine}, instruction);
    default: return Next{static_cast<std::uint32_t>(instruction.immediate(next_role))};
    }
}

std::optional<Engine> commanded_engine(const Instruction& instruction) {
    if (alternative_of(instruction.opcode) != command_step)
        return std::nullopt;
    return engine_of(instruction.opcode);
}

Handle TileGrid::locate(const Handle& handle, std::int64_t index) const {
    const Shape position{index / tiles[1] % tiles[0], index % tiles[1]};
    Handle located = handle;
    std::int64_t offset = index / (tiles[0] * tiles[1]) * handle.batch_stride;
    for (Dimension& axis : located.axes) {
        if (axis.follows == Follows::nothing)
            continue;
        const std::size_t side = axis.follows == Follows::tile_row ? 0 : 1;
        const std::int64_t start = position[side] * tile[side];
        offset += start * axis.stride;
        axis = {std::clamp<std::int64_t>(axis.bound - start, 0, axis.extent), axis.stride};
    }
    located.batch_stride = 0;
    return located.advanced(offset);
}

TileGrid TileGrid::of(const Kernel& kernel) {
    const std::span<const Value> numbers = kernel.attributes["tiles"].items();
    return {numbers[0].integer(),
            {numbers[1].integer(), numbers[2].integer()},
            {numbers[3].integer(), numbers[4].integer()}};
}

void TileGrid::store_in(Kernel& kernel) const {
    kernel.attributes.set("tiles", Value::list(std::array{batches, tiles[0], tiles[1], tile[0], tile[1]}));
}

} // namespace gemmery::pe
