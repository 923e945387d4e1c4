#include "plan.hpp"
#include "parts.hpp"

#include <algorithm>
#include <cmath>

namespace gemmery::pe {
namespace {

constexpr std::size_t tiles_shown = 12;

std::string label_of(const Stage& stage) {
    if (stage.type == StageType::math)
        return std::string(name_of(stage.operation.kind));
    return fmt::format("{}{}{}", name_of(stage.type), stage.operand.empty() ? "" : " ", stage.operand);
}

/// Such as "4 x (dma_read A, dma_read B, gemm), store".
std::string summary_of(const Tile& tile) {
    const auto computes = [](const Stage& s) { return s.type == StageType::gemm || s.type == StageType::math; };
    const auto steps = static_cast<std::size_t>(std::ranges::count_if(tile.stages, computes));
    std::string text;
    const auto append = [&](std::size_t first, std::size_t end) {
        for (std::size_t index = first; index < end; ++index)
            text += (index == 0 ? "" : ", ") + label_of(tile.stages[index]);
    };
    std::size_t rest = 0;
    if (steps > 1) {
        const auto period =
            static_cast<std::size_t>(std::ranges::find_if(tile.stages, computes) - tile.stages.begin()) + 1;
        append(0, period);
        text = fmt::format("{} x ({})", steps, text);
        rest = steps * period;
    }
    append(rest, tile.stages.size());
    return text;
}

/// A line for each tile; in a large plan, for each composite.
Value describe_tiles(const std::vector<Tile>& tiles) {
    Value lines = Value::table();
    for (auto tile = tiles.begin(); tile != tiles.end();) {
        const auto is_other = [&](const Tile& other) { return other.composite != tile->composite; };
        const auto end = tiles.size() <= tiles_shown ? tile + 1 : std::find_if(tile, tiles.end(), is_other);
        const std::string where = end - tile > 1 ? fmt::format("{} tiles", end - tile)
                                                 : fmt::format("at {},{}", tile->origin[0], tile->origin[1]);
        lines.set(fmt::format("step {}, {}", tile->composite + 1, where), summary_of(*tile));
        tile = end;
    }
    return lines;
}

std::string_view route_of(const Tensor& tensor) {
    switch (tensor.kind) {
    case Tensor::Kind::input: return "DMA from HBM";
    case Tensor::Kind::output: return "DMA to HBM";
    case Tensor::Kind::intermediate: return "on chip";
    default: return "argument";
    }
}

class PeLowering final : public Lowering {
public:
    Module lower(const Plan& plan) const override { return static_cast<const PePlan&>(plan).lower(); }
};

} // namespace

std::vector<Chain> Problem::chains(Shape tile, Scratch scratch) const {
    std::vector<Chain> result;
    for (const Op& op : program.ops)
        if (program[op.out].kind == Tensor::Kind::output && program[op.out].bytes() > 0)
            result.push_back(chain_of(program, arguments, op.out, tile, scratch));
    return result;
}

PePlan::PePlan(const Machine& machine, std::shared_ptr<const Problem> problem, Tiling tiling, int pes)
    : machine_(machine), problem_(std::move(problem)), tiling_(tiling), pes_(pes),
      chains_(problem_->chains({tiling.m, tiling.n}, machine.scratch)) {}

std::string PePlan::kernel_name(const Chain& chain) const {
    const Program& program = problem_->program;
    return chains_.size() == 1 ? program.name : program.name + "_" + program[chain.output].name;
}

Value PePlan::describe(const Chain& chain) const {
    const int pes = busy_pes(chain.grid, pes_);
    return Value::table(
        {{"output_tiles", chain.grid.count()},
         {"on", pes == 1 ? machine_.pe_name(0) : machine_.pe_name(0) + " to " + machine_.pe_name(pes - 1)},
         {"stages", describe_tiles(tiler(chain).tiles())}});
}

Value PePlan::describe() const {
    Value operands = Value::list();
    for (const Tensor& tensor : std::span(problem_->program.tensors).first(problem_->own_tensors))
        if (tensor.kind != Tensor::Kind::constant)
            operands.push(Value::table({{"name", tensor.name}, {"route", route_of(tensor)}}));

    Value kernels = Value::table();
    Forecast slowest;
    double cycles = 0;
    std::int64_t scratch_bytes = 0;
    for (const Chain& chain : chains_) {
        kernels.set(kernel_name(chain), describe(chain));
        const Forecast one = forecast(machine_, chain, tiling_, pes_, problem_->arguments.zeros());
        slowest = one.cycles > slowest.cycles ? one : slowest;
        cycles += one.cycles;
        scratch_bytes = std::max(scratch_bytes, one.scratch_bytes);
    }
    return Value::table(
        {{"parameters", Value::table({{"TileM", tiling_.m},
                                      {"TileN", tiling_.n},
                                      {"TileK", tiling_.k},
                                      {"Buffers", tiling_.buffers},
                                      {"PEs", pes_}})},
         {"operands", std::move(operands)},
         {"resources", Value::table({{"scratch_bytes", scratch_bytes}, {"scratch_limit", machine_.scratch.bytes}})},
         {"estimate", Value::table({{"cycles", std::llround(cycles)}, {"bound_by", slowest.bound}})},
         {"kernels", std::move(kernels)}});
}

LaunchRecipe PePlan::launches() const {
    LaunchRecipe recipe;
    for (const Chain& chain : chains_)
        recipe.steps.push_back({.kernel = kernel_name(chain),
                                .grid = {busy_pes(chain.grid, pes_), 1, 1},
                                .arguments = problem_->arguments.list()});
    for (const auto& [name, value] : sizes_of(problem_->program)) {
        const Formula size(Size{value, name});
        recipe.limits.push_back(
            {max(size - value, value - size), 0,
             fmt::format("a PE kernel is made for one size, and this one for {} = {}", name, value)});
    }
    return recipe;
}

Kernel PePlan::lower(const Chain& chain) const {
    Kernel kernel{.name = kernel_name(chain), .threads = 1};
    kernel.summary = fmt::format("Tile {}x{}x{}, {} buffers", tiling_.m, tiling_.n, tiling_.k, tiling_.buffers);
    for (const LaunchRecipe::Argument& argument : problem_->arguments.list())
        kernel.arguments.push_back(argument.slot);
    chain.grid.store_in(kernel);

    Tiler turns = tiler(chain);
    kernel.shared_bytes = static_cast<std::uint32_t>(chain.context.peak_bytes() + turns.staging_bytes());
    const int copies = copies_of(chain.grid, tiling_, pes_);
    for (int copy = 0; copy < copies; ++copy) {
        Block& block = kernel.blocks.emplace_back(Block{.label = fmt::format("tile{}", copy), .keep_order = true});
        for (const Tile& tile : turns.tiles())
            for (const Stage& stage : tile.stages)
                block.instructions.push_back(to_instruction(Command{engine_of(stage.type), stage.operation}));
        block.instructions.push_back(to_instruction(Next{static_cast<std::uint32_t>((copy + 1) % copies)}));
    }
    return kernel;
}

Module PePlan::lower() const {
    Module module;
    for (const Chain& chain : chains_)
        module.kernels.push_back(lower(chain));
    return module;
}

std::unique_ptr<Lowering> make_lowering() { return std::make_unique<PeLowering>(); }

} // namespace gemmery::pe
