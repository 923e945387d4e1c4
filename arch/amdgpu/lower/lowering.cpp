#include "lower/epilogue.hpp"
#include "lower/loop.hpp"
#include "lower/work_map.hpp"
#include "parts.hpp"
#include "plan/arguments.hpp"

#include <fmt/ranges.h>

namespace gemmery::amdgpu {
namespace {

/// The tensors that the loops read, or if `loops` is false those that the epilogue reads and writes.
std::vector<TensorId> tensors_of(const TileProgram& program, bool loops) {
    const Expressions& expressions = program.nest.expressions;
    std::vector<NodeId> roots = loops ? std::vector<NodeId>{} : program.nest.roots();
    std::vector<TensorId> tensors;
    for (const Loop& loop : loops ? std::span(program.nest.loops) : std::span<const Loop>()) {
        roots.insert(roots.end(), loop.reductions.begin(), loop.reductions.end());
        tensors.insert(tensors.end(), loop.guards.begin(), loop.guards.end());
    }
    for (const Store& store : loops ? std::span<const Store>() : program.nest.stores)
        tensors.push_back(store.target.tensor);
    add_tensors_of(expressions,
                   expressions.cone(roots, [&](NodeId id) { return !loops && is_reduction(expressions[id].op); }),
                   tensors);
    return tensors;
}

std::string summary_of(const GpuPlan& plan, const GpuKernel& kernel) {
    const Tuning& tuning = kernel.plan.tuning;
    const Tiling& tiling = tuning.tiling;
    std::vector<std::string_view> outputs;
    for (const Store& store : kernel.program->nest.stores)
        outputs.push_back(plan.tensors[static_cast<std::size_t>(store.target.tensor)].name);
    std::string summary = fmt::format("Writes {} in tiles of {} x {}, with {} x {} waves.", fmt::join(outputs, ", "),
                                      tiling.extent(0), tiling.extent(1), tiling.waves[0], tiling.waves[1]);
    if (!tuning.instructions.empty())
        summary +=
            fmt::format("\nEach wave has {} x {} of {}, and an iteration takes {} values of K.", tiling.fragments[0],
                        tiling.fragments[1], tuning.instructions.back()->mnemonic, tuning.depth);
    return summary;
}

class GpuLowering : public Lowering {
public:
    GpuLowering(const Chip& chip, const Value& generator) : templates_(chip, generator) {}

    Module lower(const Plan& plan) const override {
        const auto& gpu_plan = dynamic_cast<const GpuPlan&>(plan);
        Module module;
        for (const GpuKernel& kernel : gpu_plan.kernels) {
            try {
                module.kernels.push_back(lower(gpu_plan, kernel));
            } catch (const Misfit& cause) {
                throw Misfit(cause, module.kernels.size());
            }
            module.kernels.back().summary = summary_of(gpu_plan, kernel);
        }
        return module;
    }

    std::vector<RegisterFile> register_files(const Kernel& kernel) const override {
        const Chip& chip = templates_.chip;
        int agprs = 0;
        for (const VirtualRegister& accumulator : kernel.virtuals)
            agprs += accumulator.space == space::agpr ? accumulator.count : 0;
        const auto vgprs =
            static_cast<std::uint32_t>(vgpr_limit(chip, static_cast<int>(kernel.threads) / chip.wave_size, agprs));
        return {{space::sgpr, 0, static_cast<std::uint32_t>(chip.registers.sgprs), 0, "SGPRs"},
                {space::vgpr, 0, vgprs, static_cast<std::uint32_t>(templates_.operands.vgpr_bank), "VGPRs"},
                {space::agpr, 0, static_cast<std::uint32_t>(chip.registers.agprs), 0, "AGPRs"}};
    }

    void check_limits(const Kernel& kernel) const override {
        constexpr std::size_t longest_instruction = 20; // bytes
        std::size_t count = 0;
        for (const Block& block : kernel.blocks)
            count += block.instructions.size();
        if (count * longest_instruction < branch_reach)
            return;
        const auto is_literal = [](const Operand& operand) {
            return !operand.is_range() && operand.role >= role::src0 && operand.role <= role::src2;
        };
        std::vector<std::int64_t> starts{0};
        for (const Block& block : kernel.blocks) {
            starts.push_back(starts.back());
            for (const Instruction& instruction : block.instructions)
                starts.back() += templates_.chip.isa().info(instruction.opcode).size +
                                 (std::ranges::any_of(instruction.operands, is_literal) ? 4 : 0);
        }
        for (std::size_t at = 0; at < kernel.blocks.size(); ++at)
            if (const std::vector<Instruction>& block = kernel.blocks[at].instructions; !block.empty())
                if (const Operand* target = block.back().find(role::target);
                    target != nullptr && std::abs(starts[target->value()] - starts[at + 1]) >= branch_reach)
                    throw bad_input("kernel {} is too long for a branch to span; use a smaller tile", kernel.name);
    }

private:
    Kernel lower(const GpuPlan& plan, const GpuKernel& kernel) const {
        Context context(templates_, plan, kernel);
        const TileProgram& program = *kernel.program;
        // What only the stores need is loaded late, to keep SGPRs free.
        context.keep(tensors_of(program, !program.nest.loops.empty()));
        Frame frame = find_work(context);
        std::map<int, Fragments> computed;
        for (const TileOp& op : program.ops) {
            if (&op == &program.ops.back())
                context.keep(tensors_of(program, false));
            if (op.kind == TileOp::Kind::loop)
                lower_loop(frame, op.subject, computed);
            else
                store_results(frame);
        }
        return std::move(context).finish();
    }

    InstructionTemplates templates_;
};

} // namespace

std::unique_ptr<Lowering> make_lowering(const Chip& chip, const Value& generator) {
    return std::make_unique<GpuLowering>(chip, generator);
}

} // namespace gemmery::amdgpu
