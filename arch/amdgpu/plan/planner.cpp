// Fusion asks for the price of each nest that it considers, which is the cost of that nest's best plan.
// The plans of the nests that it keeps become the launches.

#include "parts.hpp"
#include "plan/choose.hpp"
#include "plan/cost.hpp"
#include "plan/gpu_plan.hpp"
#include "plan/mapping.hpp"

#include <gemmery/text.hpp>

#include <algorithm>
#include <map>

namespace gemmery::amdgpu {
namespace {

/// A nest's tile programs, and the best plans for them.
struct NestPlans {
    std::shared_ptr<std::vector<TileProgram>> programs = std::make_shared<std::vector<TileProgram>>();
    std::vector<KernelPlan> plans;
};

bool has_whole_products(const TileProgram& program) {
    return std::ranges::any_of(program.groups, &ProductGroup::whole);
}

NestPlans search(const SearchRequest& request, std::span<const Tensor> tensors, const Nest& nest) {
    NestPlans options;
    for (const bool nested : {false, true}) {
        std::vector<TileProgram> programs = tile_programs(request.facts, tensors, nest, nested);
        // If workspaces are forbidden, nothing competes with a nest that computes a product one term at a time. Drop
        // that nest, so that the user gets a refusal and not a very slow kernel.
        if (request.choices.workspace == 0 && !nest.loops.empty())
            std::erase_if(programs,
                          [](const TileProgram& each) { return each.slow_products != 0 && each.loops.size() > 1; });
        *options.programs = std::move(programs);
        options.plans = choose(request, *options.programs, 1);
        if (!options.plans.empty() || std::ranges::none_of(*options.programs, has_whole_products))
            break;
    }
    return options;
}

/// Such as "y_matmul".
std::string what_it_computes(std::span<const Tensor> tensors, const TileProgram& program) {
    std::string name;
    for (const Store& store :
         std::span(program.nest.stores).first(std::min<std::size_t>(program.nest.stores.size(), 3)))
        name += tensors[static_cast<std::size_t>(store.target.tensor)].name + '_';
    if (std::ranges::any_of(program.loops, [](const TileLoop& loop) { return loop.terms.maximum.has_value(); }))
        name += "softmax_";
    return name + (!program.groups.empty() ? "matmul" : !program.nest.loops.empty() ? "reduce" : "map");
}

[[noreturn]] void refuse(const SearchRequest& request, std::span<const TileProgram> programs, const Tensor& output) {
    if (!programs.empty())
        explain_refusal(request, programs[0]);
    throw bad_input(
        output.place, "no kernel for {} has the registers for '{}'; {}make a value that it is computed from an output",
        request.facts.chip.processor, output.name, request.choices.matrix ? "leave MatrixInstruction out, or " : "");
}

void add_launches(GpuPlan& plan, const NestPlans& options, const KernelPlan& chosen, std::size_t nest) {
    const TileProgram& program = *chosen.program;
    const std::string name = what_it_computes(plan.tensors, program);
    const int splits = chosen.tuning.splits;
    if (splits == 1)
        return plan.kernels.push_back({{options.programs, &program}, chosen, name, nest});

    const Split parts = split(plan.tensors, program.nest, splits);
    Mapping mapping = program.mapping;
    mapping.slice = parts.slice;
    const auto partial =
        std::make_shared<TileProgram>(build_tile_program(plan.facts, plan.tensors, parts.partial, mapping).value());
    if (parts.partial.where == program.nest.where)
        partial->ragged = program.ragged;
    KernelPlan same = chosen;
    same.program = partial.get();
    const CostModel model({plan.facts, plan.choices}, *partial);
    same.cost = model.cost_of_launch(model.profile(same), splits);
    plan.kernels.push_back({partial, same, name + "_partial", nest});

    const Choices unsplit{.splits = 1};
    const NestPlans total = search({plan.facts, unsplit}, plan.tensors, parts.total);
    if (total.plans.empty())
        refuse({plan.facts, unsplit}, *total.programs,
               plan.tensors[static_cast<std::size_t>(program.nest.stores[0].target.tensor)]);
    add_launches(plan, total, total.plans[0], nest);
}

void check_chip(const GeneratorFacts& facts, const Choices& choices) {
    const Chip& chip = facts.chip;
    const ArgumentDelivery delivery = GpuPlan(facts, choices).delivery();
    Faults faults(Faults::Detail::explain);
    if (choices.preload == 1 && !delivery.preload)
        faults.add("PreloadKernelArguments", "{} cannot preload arguments; set PreloadKernelArguments=0",
                   chip.processor);
    if (choices.delay_remaining && (*choices.delay_remaining == 1) != delivery.delay_remaining)
        faults.add("DelayRemainingArguments",
                   "the remaining arguments are delayed just when the first are preloaded; set "
                   "DelayRemainingArguments={}, or leave it out",
                   delivery.delay_remaining ? 1 : 0);
    if (choices.wave_size && *choices.wave_size != chip.wave_size)
        faults.add("WavefrontSize", "kernels for {} are generated with WavefrontSize={}", chip.processor,
                   chip.wave_size);
    faults.refuse_if_any();
}

void check_honoured(const GpuPlan& plan, std::span<const Setting> settings) {
    Faults faults(Faults::Detail::explain);
    const auto is_split = [](const GpuKernel& kernel) { return kernel.program->mapping.slice.has_value(); };
    if (plan.choices.splits > 1 && std::ranges::none_of(plan.kernels, is_split))
        faults.add("GlobalSplitU", "only a kernel with a single loop can be split; leave GlobalSplitU out");
    for (const Setting& setting : settings)
        if (is_for_products(setting.name) && !plan.main_kernel().program->mapping.uses_matrix())
            faults.add(setting.name, "the program has no matrix product for {} to apply to; leave it out",
                       setting.name);
    faults.refuse_if_any();
}

class GpuPlanner : public Planner {
public:
    GpuPlanner(const Chip& chip, const Value& generator) : facts_(chip, generator) {}

    std::span<const Parameter> parameters() const override { return parameters_; }

    std::unique_ptr<Plan> plan(const Program& program, std::span<const Setting> settings) const override {
        return std::move(rank(program, settings, 1).front());
    }

    std::vector<std::unique_ptr<Plan>> rank(const Program& program, std::span<const Setting> settings,
                                            std::size_t count) const override {
        const Choices choices = read_choices(settings);
        check_chip(facts_, choices);
        std::vector<std::unique_ptr<GpuPlan>> plans = plan_program(facts_, program, choices, {}, count);
        check_honoured(*plans.front(), settings);
        return {std::move_iterator(plans.begin()), std::move_iterator(plans.end())};
    }

private:
    GeneratorFacts facts_;
    std::vector<Parameter> parameters_ = gpu_parameters();
};

} // namespace

std::vector<std::unique_ptr<GpuPlan>> plan_program(const GeneratorFacts& facts, const Program& program,
                                                   const Choices& choices, std::span<const NestSize> overfull,
                                                   std::size_t count) {
    const SearchRequest request{facts, choices};
    const auto size_of = [](std::span<const Tensor> tensors, const Nest& nest) {
        return NestSize{tensors[static_cast<std::size_t>(nest.stores[0].target.tensor)].name,
                        nest.expressions.nodes().size()};
    };
    std::map<std::size_t, NestPlans> searched;
    const auto price = [&](std::span<const Tensor> tensors, const Nest& nest) -> std::optional<double> {
        const NestSize size = size_of(tensors, nest);
        const auto covers = [&](const NestSize& other) {
            return other.tensor == size.tensor && other.nodes <= size.nodes;
        };
        const NestPlans& options = searched[nest.id] =
            std::ranges::any_of(overfull, covers) ? NestPlans{} : search(request, tensors, nest);
        return options.plans.empty() ? std::nullopt : std::optional(options.plans[0].cost.clocks);
    };
    Fused fused = fuse(program, price, choices.workspace == 0 ? Workspaces::forbidden : Workspaces::allowed);

    std::vector<NestPlans> launches;
    std::vector<NestSize> nests;
    for (const Nest& nest : fused.nests) {
        const NestPlans& options = launches.emplace_back(std::move(searched.at(nest.id)));
        if (options.plans.empty())
            refuse(request, *options.programs, fused[nest.stores[0].target.tensor]);
        for (TileProgram& each : *options.programs)
            each.nest.guards = nest.guards;
        nests.push_back(size_of(fused.tensors, nest));
    }
    NestPlans& slowest =
        *std::ranges::max_element(launches, {}, [](const NestPlans& each) { return each.plans[0].cost.clocks; });
    if (count > 1)
        slowest.plans = choose(request, *slowest.programs, count);

    std::vector<std::unique_ptr<GpuPlan>> plans;
    for (const KernelPlan& alternative : slowest.plans) {
        GpuPlan& plan = *plans.emplace_back(std::make_unique<GpuPlan>(facts, choices));
        plan.tensors = fused.tensors;
        plan.nests = nests;
        plan.overfull.assign(overfull.begin(), overfull.end());
        for (const NestPlans& options : launches)
            add_launches(plan, options, &options == &slowest ? alternative : options.plans[0],
                         &options - launches.data());
        for (GpuKernel& kernel : plan.kernels)
            kernel.name = plan.kernels.size() == 1
                              ? program.name
                              : fmt::format("{}_{}_{}", program.name, &kernel - plan.kernels.data(), kernel.name);
    }
    return plans;
}

std::unique_ptr<Planner> make_planner(const Chip& chip, const Value& generator) {
    return std::make_unique<GpuPlanner>(chip, generator);
}

} // namespace gemmery::amdgpu
