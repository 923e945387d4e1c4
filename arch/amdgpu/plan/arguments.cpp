#include "plan/arguments.hpp"

#include "plan/arithmetic.hpp"

#include <algorithm>

namespace gemmery::amdgpu {

std::vector<LaunchRecipe::Argument> lay_out_arguments(const Dataflow& flow, const Stage& stage) {
    std::vector<LaunchRecipe::Argument> arguments;
    std::uint32_t end = 0;
    const auto add = [&](const std::string& name, ArgumentType type, std::string source, Formula formula) {
        const bool narrow = type == ArgumentType::u32 || type == ArgumentType::i32 || type == ArgumentType::f32;
        const std::uint32_t size = narrow ? 4 : 8;
        end = round_up(end, size) + size;
        arguments.push_back({{name, type, end - size, size}, std::move(source), std::move(formula)});
    };
    const auto add_size = [&](const Size& size, ArgumentType type) {
        const auto is_same = [&](const LaunchRecipe::Argument& other) { return other.slot.name == size.name; };
        if (!size.name.empty() && std::ranges::none_of(arguments, is_same))
            add(size.name, type, "", size);
    };

    // The kernel that writes partial sums does not apply the factors, but tests them for 0.
    std::vector<TensorId> externals = flow.externals();
    for (const TensorId factor : stage.factors)
        if (std::ranges::count(externals, factor) == 0)
            externals.push_back(factor);
    const auto add_extents = [&](TensorId id) {
        for (const Axis axis : {row_axis, column_axis})
            add_size(flow[id].shape[axis], ArgumentType::u32);
    };
    add_extents(flow.output());
    std::ranges::for_each(externals, add_extents);
    for (const TensorId id : externals)
        if (const Tensor& tensor = flow[id]; tensor.in_memory()) {
            add(tensor.name, ArgumentType::buffer, tensor.name, {});
            for (const Axis axis : {row_axis, column_axis, batch_axis})
                add_size(tensor.strides[axis], ArgumentType::u64);
        }
    for (const TensorId id : externals)
        if (const Tensor& tensor = flow[id]; tensor.kind == Tensor::Kind::scalar) {
            const ArgumentType floating = tensor.dtype == DType::f64 ? ArgumentType::f64 : ArgumentType::f32;
            add(tensor.name, is_integer(tensor.dtype) ? ArgumentType::i32 : floating, tensor.name, {});
        }
    return arguments;
}

} // namespace gemmery::amdgpu
