#include <gemmery/core/pipeline.hpp>

#include <gemmery/builder.hpp>

#include <algorithm>
#include <array>

namespace gemmery {
namespace {

Value value_of(const Launch::Argument& argument) {
    std::uint64_t bits = 0;
    std::copy_n(argument.value.begin(), std::min(argument.value.size(), sizeof bits),
                std::as_writable_bytes(std::span(&bits, 1)).begin());
    switch (argument.slot.type) {
    case ArgumentType::i32: return static_cast<std::int32_t>(bits);
    case ArgumentType::f32: return decode(DType::f32, bits);
    case ArgumentType::f64: return decode(DType::f64, bits);
    default: return bits;
    }
}

Value describe(const Launch::Argument& argument) {
    constexpr std::array types{"buffer", "u32", "i32", "u64", "f32", "f64", "bytes"};
    const ArgumentSlot& slot = argument.slot;
    Value entry = Value::table({{"name", slot.name},
                                {"offset", slot.offset},
                                {"size", slot.size},
                                {"type", types[static_cast<std::size_t>(slot.type)]}});
    if (slot.type == ArgumentType::buffer)
        entry.set("buffer", argument.buffer);
    else
        entry.set("value", value_of(argument));
    return entry;
}

Value describe(const Launch& launch) {
    Value arguments = Value::list();
    for (const Launch::Argument& argument : launch.arguments)
        arguments.push(describe(argument));
    Value entry = Value::table(
        {{"kernel", launch.kernel}, {"grid", Value::list(launch.grid)}, {"block", Value::list(launch.block)}});
    entry.set("args", std::move(arguments));
    return entry;
}

Value describe(const Tensor& tensor, std::string_view role) {
    Value strides = Value::list();
    for (const Size& stride : std::span(tensor.strides).last(tensor.rank))
        strides.push(stride.value);
    return Value::table({{"role", role},
                         {"dtype", name_of(tensor.dtype)},
                         {"shape", Value::list(shape_of(tensor))},
                         {"strides", strides},
                         {"bytes", tensor.bytes()}});
}

} // namespace

Tensor workspace_tensor(const LaunchRecipe::Workspace& workspace, const Sizes& sizes) {
    return {.name = workspace.name,
            .dtype = workspace.dtype,
            .rank = 1,
            .shape = {Size{1}, Size{1}, Size{workspace.elements.evaluate(sizes)}}};
}

Value launch_file(const Target& target, const Program& program, const Compiled& compiled) {
    Value launches = Value::list();
    for (const Launch& launch : compiled.launches)
        launches.push(describe(launch));
    Value buffers = Value::table();
    for (const Tensor& tensor : program.tensors)
        if (tensor.in_memory())
            buffers.set(tensor.name, describe(tensor, tensor.kind == Tensor::Kind::input ? "input" : "output"));
    for (const LaunchRecipe::Workspace& workspace : compiled.recipe.workspaces)
        buffers.set(workspace.name, describe(workspace_tensor(workspace, sizes_of(program)), "workspace"));

    Value file = Value::table({{"target", target.name() + target.capabilities().features}});
    file.set("launches", std::move(launches)).set("buffers", std::move(buffers));
    return file;
}

} // namespace gemmery
