#include "plan/gpu_plan.hpp"

#include "plan/arguments.hpp"

#include <algorithm>
#include <cctype>

namespace gemmery::amdgpu {
namespace {

/// Leaves room to round any extent up to a tile in 31 bits.
constexpr std::int64_t most_extent = (std::int64_t{1} << 31) - (1 << 22);
/// Some chips give the kernel only 16 bits of a workgroup's y and z.
constexpr std::int64_t most_batches = 65535;
/// A dispatch counts its threads along x in 32 bits.
constexpr std::int64_t most_threads = (std::int64_t{1} << 32) - 1;

std::string identifier(std::string text) {
    std::ranges::replace_if(text, [](unsigned char c) { return c > 127 || std::isalnum(c) == 0; }, '_');
    return text.empty() || std::isdigit(static_cast<unsigned char>(text[0])) != 0 ? "kernel_" + text : text;
}

} // namespace

std::string GpuPlan::kernel_name(const Stage& stage) const {
    if (stages.size() == 1)
        return identifier(program.name);
    return identifier(fmt::format("{}_{}_{}", program.name, &stage - stages.data(), program[stage.output()].name));
}

int GpuPlan::slices(TensorId id) const {
    const auto found = std::ranges::find(partial_sums, id, &PartialSums::tensor);
    return found != partial_sums.end() ? found->count : 1;
}

LaunchRecipe GpuPlan::launches() const {
    LaunchRecipe recipe;
    for (const Stage& stage : stages) {
        const Dataflow flow(program, stage.output());
        const auto& shape = program[stage.output()].shape;
        const Frame& frame = stage.frame;
        const Formula tiles = ceil_div(Formula(shape[frame.run_axis]), frame.tiling.extent(0)) *
                              ceil_div(Formula(shape[other_axis(frame.run_axis)]), frame.tiling.extent(1));
        const auto threads = static_cast<std::uint32_t>(frame.tiling.wave_count() * chip->wave_size);
        recipe.steps.push_back({.kernel = kernel_name(stage),
                                .grid = {tiles, slices(stage.output()), shape[batch_axis]},
                                .block = {threads, 1, 1},
                                .arguments = lay_out_arguments(flow, stage)});

        recipe.limits.push_back({tiles, most_threads / threads, "the output has more tiles than one launch can take"});
        recipe.limits.push_back({shape[batch_axis], most_batches, "one launch takes at most 65535 batches"});
        Formula longest = 0;
        for (const TensorId id : flow.externals())
            longest = max(longest, max(Formula(program[id].shape[row_axis]), program[id].shape[column_axis]));
        recipe.limits.push_back({longest, most_extent, "rows and columns are counted in 31 bits"});
    }
    for (const auto& [id, count] : partial_sums) {
        const Tensor& tensor = program[id];
        const auto& [batch, rows, columns] = tensor.shape;
        recipe.workspaces.push_back({tensor.name, tensor.dtype, Formula(batch) * rows * columns * count});
    }
    return recipe;
}

} // namespace gemmery::amdgpu
