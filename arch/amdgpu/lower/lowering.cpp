#include "lower/epilogue.hpp"
#include "parts.hpp"
#include "plan/arithmetic.hpp"

#include <fmt/format.h>

namespace gemmery::amdgpu {
namespace {

/// What is needed before the epilogue. The rest is loaded later, to keep SGPRs free.
std::vector<TensorId> early_tensors(const Context& context) {
    if (lone_product(context.flow) == nullptr)
        return context.flow.externals();
    std::vector<TensorId> needed = context.stage.factors;
    for (const StreamPlan& stream : context.stage.frame.products.front().plan.streams)
        needed.push_back(stream.source.tensor);
    return needed;
}

std::string summary_of(const GpuPlan& plan, const Stage& stage) {
    const Tiling& tiling = stage.frame.tiling;
    std::string summary =
        fmt::format("Writes {} in tiles of {} x {}, with {} x {} waves.", plan.program[stage.output()].name,
                    tiling.extent(0), tiling.extent(1), tiling.waves[0], tiling.waves[1]);
    for (const ProductNode& node : stage.frame.products) {
        const Tuning& tuning = node.plan.tuning;
        summary += fmt::format("\nEach wave has {} x {} of {}, and a trip takes {} values of K.", tiling.fragments[0],
                               tiling.fragments[1], tuning.matrix->mnemonic, tuning.depth);
    }
    return summary;
}

class GpuLowering : public Lowering {
public:
    GpuLowering(const Chip& chip, const Value& generator) : machine_(chip, generator), vocabulary_(chip, generator) {}

    Module lower(const Plan& plan) const override {
        const auto& gpu_plan = dynamic_cast<const GpuPlan&>(plan);
        Module module;
        for (const Stage& stage : gpu_plan.stages) {
            module.kernels.push_back(lower(gpu_plan, stage));
            module.kernels.back().summary = summary_of(gpu_plan, stage);
        }
        return module;
    }

    std::vector<RegisterFile> register_files(const Kernel& kernel) const override {
        const Chip& chip = machine_.chip;
        int agprs = 0;
        for (const VirtualRegister& accumulator : kernel.virtuals)
            agprs += accumulator.space == space::agpr ? accumulator.count : 0;
        const auto vgprs =
            static_cast<std::uint32_t>(vgpr_limit(chip, static_cast<int>(kernel.threads) / chip.wave_size, agprs));
        return {{space::sgpr, 0, static_cast<std::uint32_t>(chip.registers.sgprs), 0, "SGPRs"},
                {space::vgpr, 0, vgprs, static_cast<std::uint32_t>(vocabulary_.operands.vgpr_bank), "VGPRs"},
                {space::agpr, 0, static_cast<std::uint32_t>(chip.registers.agprs), 0, "AGPRs"}};
    }

private:
    Kernel lower(const GpuPlan& plan, const Stage& stage) const {
        Context context(machine_, vocabulary_, plan, stage);
        context.open(early_tensors(context));
        const Corner corner = own_tile(context);

        Frames frames(context);
        for (const Reduction& reduction : stage.reductions)
            frames.reduce(reduction, corner[1]);
        const FrameTile tile = frames.compute(stage.frame, corner, nullptr);

        context.open(context.flow.externals());
        write_output(context, frames, tile, corner);
        return std::move(context).finish();
    }

    Machine machine_;
    Vocabulary vocabulary_;
};

} // namespace

std::unique_ptr<Lowering> make_lowering(const Chip& chip, const Value& generator) {
    return std::make_unique<GpuLowering>(chip, generator);
}

} // namespace gemmery::amdgpu
