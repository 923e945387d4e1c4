// Tilings are visited from the most promising, and a plan is worked out in full only if its ideal cost could still put
// it among the best.

#include "plan/choose.hpp"

#include "plan/cost.hpp"
#include "plan/operand.hpp"

#include <gemmery/arithmetic.hpp>

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <ranges>

namespace gemmery::amdgpu {
namespace {

using Instructions = decltype(Tuning::instructions);
using Numbers = SmallVector<int, 12>;

/// The instructions that multiply a group's types: the chip's own, or else the vector ALU. Each lane must get whole
/// bytes of a packed output, and no instruction may sum across two blocks of scales.
std::vector<const MatrixInstruction*> instructions_for(const GeneratorFacts& facts, const ProductGroup& group,
                                                       int packing) {
    std::vector<const MatrixInstruction*> found;
    for (const auto* list : {&facts.chip.matrix, &facts.vector_products})
        for (const MatrixInstruction& matrix : *list)
            if (multiplies(matrix, group.types, group.sum_type, group.scaled) &&
                result_layout(matrix).run % packing == 0 && group.partial_terms % matrix.k == 0 &&
                (list == &facts.chip.matrix || found.empty()))
                found.push_back(&matrix);
    return found;
}

/// One set for each size of result, with an instruction for each group, since all of a kernel's results must be laid
/// out alike. Among instructions of one size, the fastest that suits the user's DepthU is taken.
std::vector<Instructions> instruction_sets(const SearchRequest& request, const TileProgram& program, Faults& faults) {
    const std::optional<MatrixShape>& shape = request.choices.matrix;
    const auto is_asked_for = [&](const MatrixInstruction& matrix) {
        return !shape || (shape->m == matrix.m && shape->n == matrix.n && shape->k == matrix.k && shape->blocks == 1 &&
                          shape->blocks_along_m == 1);
    };
    std::map<int, Instructions> by_size;
    for (std::size_t id = 0; id < program.groups.size(); ++id) {
        const ProductGroup& group = program.groups[id];
        const auto merit = [&](const MatrixInstruction* matrix) {
            return std::pair(request.choices.depth.value_or(0) % least_depth(group, *matrix) == 0,
                             1.0 * matrix->k / matrix->clocks);
        };
        const std::vector<const MatrixInstruction*> all = instructions_for(request.facts, group, program.store_packing);
        std::vector<std::string> others;
        for (const MatrixInstruction* matrix : all)
            if (!is_asked_for(*matrix))
                others.push_back(fmt::format("{},{},{},1,1", matrix->m, matrix->n, matrix->k));
            else if (Instructions& set = by_size[matrix->m]; set.size() == id + 1 && merit(matrix) > merit(set.back()))
                set.back() = matrix;
            else if (set.size() == id && (id == 0 || result_layout(*matrix).run == result_layout(*set[0]).run))
                set.push_back(matrix);
        if (others.size() == all.size())
            faults.add("MatrixInstruction",
                       "{} has no instruction {},{},{},{},{} for {}; MatrixInstruction can start with {}",
                       request.facts.chip.processor, shape->m, shape->n, shape->k, shape->blocks, shape->blocks_along_m,
                       name_of(group.types[0]), fmt::join(others, " or "));
    }
    std::vector<Instructions> sets;
    for (const Instructions& set : std::views::values(by_size))
        if (set.size() == program.groups.size())
            sets.push_back(set);
    return sets;
}

/// Adds tilings, smallest first.
void add_matrix_tunings(const SearchRequest& request, const TileProgram& program, const Instructions& instructions,
                        std::vector<Tuning>& tunings) {
    Tuning tuning{.instructions = instructions, .tiling = {result_layout(*instructions[0])}};
    // The smallest depth that is tried gives each wave 64 bytes of K.
    const int bits = std::max(instructions.back()->a_layout.bits, instructions.back()->b_layout.bits);
    Tiling& tiling = tuning.tiling;
    const auto share_terms = [&](int waves) {
        tiling.depth_waves = waves;
        tuning.depth = request.choices.depth.value_or(round_up(waves * 64 * 8 / bits, least_depth(program, tuning)));
    };
    share_terms(request.choices.local_splits.value_or(1));
    if (const std::optional<MatrixShape>& shape = request.choices.matrix) {
        tiling.fragments = shape->fragments;
        tiling.waves = shape->waves;
        return tunings.push_back(tuning);
    }
    // In a chain of products, waves that shared lines would each compute the same operand.
    const bool is_chain = std::ranges::any_of(
        program.groups, [](const ProductGroup& group) { return group.line_route == MatrixOperand::Route::results; });
    const std::array extents{program.expected(program.mapping.run), program.expected(program.mapping.line)};
    // A chain has too many tilings to try those that only add fragments past the end of the tensor.
    const auto is_needed = [&](int axis) {
        const int with_one_fewer = tiling.extent(axis) - tiling.extent(axis) / tiling.fragments[axis];
        return tiling.fragments[axis] == 1 || !is_chain || with_one_fewer < extents[axis];
    };
    const RegisterFacts& file = request.facts.chip.registers;
    auto& [along_run, along_lines] = tiling.fragments;
    const auto add_fragments = [&](std::array<int, 2> waves, int most_along_run, int most_lines) {
        for (tiling.waves = waves, along_run = 1; along_run <= most_along_run && is_needed(0); ++along_run)
            for (along_lines = 1; along_lines <= most_lines && is_needed(1); ++along_lines)
                if (along_run * along_lines * instructions[0]->d_layout.registers() < file.vgprs + file.agprs)
                    tunings.push_back(tuning);
    };
    if (is_chain) {
        for (const int waves : {4, 8, 16, 2, 1})
            add_fragments({1, waves}, 32, 4);
        return;
    }
    for (const std::array<int, 2> waves : {std::array{2, 2}, {1, 4}, {4, 1}})
        if (tiling.depth_waves == 1)
            add_fragments(waves, 8, 8);
    // A computed tile costs less for each wave that shares it.
    const auto is_computed = [](const MatrixOperand& operand) { return !operand.stored; };
    if (tiling.depth_waves == 1 &&
        (program.groups[0].partial_terms != 0 || std::ranges::any_of(program.operands, is_computed)))
        for (const std::array<int, 2> waves : {std::array{2, 4}, {4, 2}})
            add_fragments(waves, 8, 8);
    if (!request.choices.local_splits && program.can_split_locally())
        share_terms(4);
    if (tiling.depth_waves > 1)
        add_fragments({1, 1}, 64 / tiling.layout.depth, 64 / tiling.layout.lines);
}

/// Adds the variants in which an operand skips LDS: where the user asks for that, or where the other operand has so few
/// rows that each element is used only a few times.
void add_register_routes(const SearchRequest& request, const TileProgram& program, std::vector<Tuning>& tunings) {
    constexpr int few_rows = 64;
    const Choices& choices = request.choices;
    const bool is_skinny =
        std::min(program.expected(program.mapping.run), program.expected(program.mapping.line)) <= few_rows;
    for (const int axis : {run_axis, line_axis}) {
        const char tensor_name = program.operands[program.groups.back().members[0].values[axis]].source.tensor_name;
        const std::optional<int> wanted = tensor_name == 'A' ? choices.direct_to_vgpr_a : choices.direct_to_vgpr_b;
        const bool is_open = !wanted && !choices.direct_to_lds && !choices.single_buffer && !choices.vector_width_a &&
                             !choices.vector_width_b;
        for (std::size_t at = 0, end = tunings.size(); at < end; ++at)
            if (wanted == 1)
                tunings[at].to_registers[axis] = true;
            else if (is_open && is_skinny && tunings[at].tiling.waves[1 - axis] == 1 &&
                     tunings[at].tiling.extent(1 - axis) <= few_rows && program.can_skip_lds(axis))
                tunings.emplace_back(Tuning(tunings[at])).to_registers[axis] = true;
    }
}

/// Each lane has runs of 16 bytes of the narrowest tensor, unless a short run index would then have a ragged end.
void add_vector_tunings(const SearchRequest& request, const TileProgram& program, bool shortest_runs,
                        std::vector<Tuning>& tunings) {
    constexpr int most_elements = 32;
    constexpr std::int64_t short_extent = 256;
    const int wave_size = request.facts.chip.wave_size;
    int run = shortest_runs ? 1 : static_cast<int>(std::bit_floor(128U / program.narrowest_bits));
    const auto is_tiled = [](const TileLoop& loop) { return loop.kind == TileLoop::Kind::tiles; };
    if (const Affine& extent = program.extent(program.mapping.run); extent.is_constant() && extent.constant() > 0 &&
                                                                    extent.constant() < short_extent &&
                                                                    std::ranges::none_of(program.loops, is_tiled))
        run = std::min(run, static_cast<int>(power_of_two_in(extent.constant())));
    run = std::max(run, program.store_packing);
    for (const std::array<int, 2> waves : {std::array{1, 4}, {4, 1}})
        for (int groups = waves[0] == 1 ? 1 : wave_size; groups <= wave_size; groups *= 2)
            for (const int along_run : {1, 2, 4})
                for (const int along_lines : {1, 2, 4})
                    if (along_run * along_lines == 1 ||
                        (along_run * along_lines * run <= most_elements && !shortest_runs))
                        tunings.push_back({.tiling = {{wave_size / groups, groups * run, run, groups},
                                                      true,
                                                      {along_run, along_lines},
                                                      waves}});
}

Numbers depths(const SearchRequest& request, const TileProgram& program, const Tuning& tuning) {
    const int least = tuning.depth;
    const auto is = [&](TileLoop::Kind kind) { return std::ranges::count(program.loops, kind, &TileLoop::kind) != 0; };
    if (!program.mapping.uses_matrix())
        return is(TileLoop::Kind::serial) ? Numbers{1, 4, 16} : Numbers{1};
    if (request.choices.depth)
        return {least};
    Numbers all{least, 2 * least, 4 * least};
    const bool skips_lds = tuning.to_registers != std::array{false, false};
    for (const int times : {8, 16})
        if (skips_lds || (times == 8 && tuning.tiling.depth_waves > 1))
            all.push_back(times * least);
    return all;
}

Numbers split_choices(const SearchRequest& request, const TileProgram& program) {
    if (!program.can_split() || request.choices.workspace == 0)
        return {1};
    if (request.choices.splits)
        return {*request.choices.splits};
    return program.mapping.uses_matrix() ? Numbers{1, 2, 3, 4, 5, 6, 8, 12, 16, 32, 64, 128}
                                         : Numbers{1, 4, 16, 64, 256};
}

class Search {
public:
    Search(const SearchRequest& request, std::size_t count) : request_(request), count_(count) {}

    void visit(const TileProgram& program, std::vector<Tuning> tunings) {
        std::erase_if(tunings, [&](const Tuning& tuning) { return !has_whole_blocks(program, tuning.tiling); });
        const CostModel model(request_, program);
        const Numbers splits = split_choices(request_, program);
        std::vector<LowerBound> bounds;
        std::vector<std::pair<double, std::size_t>> order;
        bounds.reserve(tunings.size());
        for (const Tuning& tuning : tunings) {
            double least = std::numeric_limits<double>::infinity();
            bounds.push_back(model.lower_bound(tuning));
            for (const int parts : splits)
                least = std::min(least, model.at_least(bounds.back(), parts));
            order.emplace_back(least, order.size());
        }
        std::ranges::sort(order);
        for (const auto& [least, at] : order) {
            if (least >= cutoff())
                break;
            Tuning tuning = tunings[at];
            for (const int depth : depths(request_, program, tunings[at])) {
                tuning.depth = depth;
                const CostProfile ideal = model.ideal_profile(tuning);
                if (ideal.occupancy == 0) // nor will any deeper tile fit
                    break;
                Numbers promising;
                for (const int parts : splits)
                    if (model.at_least(bounds[at], parts) < cutoff() && model.cost(ideal, parts).clocks < cutoff())
                        promising.push_back(parts);
                if (!promising.empty())
                    work_out(program, model, tuning, promising);
            }
        }
    }

    bool found_none() const { return best_.empty(); }
    std::vector<KernelPlan> best_plans() const {
        const auto plans = std::views::values(best_);
        return {plans.begin(), plans.end()};
    }

private:
    /// The cost that a plan must beat to be kept.
    double cutoff() const {
        return best_.size() < count_ ? std::numeric_limits<double>::infinity() : best_.rbegin()->first;
    }

    /// Plans the tuning in full. More tiles in flight help for as long as the loop waits for memory.
    void work_out(const TileProgram& program, const CostModel& model, Tuning deeper, const Numbers& promising) {
        for (; deeper.global_prefetch <= deepest_prefetch; ++deeper.global_prefetch) {
            Faults faults(Faults::Detail::count);
            std::optional<KernelPlan> plan = fit(request_, program, deeper, faults);
            if (!plan)
                return;
            const CostProfile profile = model.profile(*plan);
            for (const int splits : promising) {
                plan->tuning.splits = splits;
                plan->cost = model.cost(profile, splits);
                consider(*plan);
            }
            // Such a tile rules out a deeper prefetch. Tiles of scales do not: they would become direct loads.
            const auto passes_through_registers = [](const LdsTilePlan& tile) {
                return tile.is_in_lds() && !tile.direct && tile.source.k_per_element == 1;
            };
            if (profile.starved == 0 || std::ranges::any_of(plan->tiles, passes_through_registers) ||
                request_.choices.global_prefetch || plan->tuning.global_prefetch != deeper.global_prefetch)
                return;
        }
    }

    void consider(const KernelPlan& plan) {
        if (plan.cost.clocks < cutoff())
            best_.emplace(plan.cost.clocks, plan);
        if (best_.size() > count_)
            best_.erase(std::prev(best_.end()));
    }

    const SearchRequest& request_;
    std::size_t count_;
    std::multimap<double, KernelPlan> best_;
};

std::vector<Tuning> tunings_of(const SearchRequest& request, const TileProgram& program, bool modest, Faults& faults) {
    std::vector<Tuning> tunings;
    if (!program.mapping.uses_matrix())
        add_vector_tunings(request, program, modest, tunings);
    else
        for (const Instructions& instructions : instruction_sets(request, program, faults))
            add_matrix_tunings(request, program, instructions, tunings);
    if (!program.groups.empty())
        add_register_routes(request, program, tunings);
    return tunings;
}

} // namespace

std::vector<KernelPlan> choose(const SearchRequest& request, std::span<const TileProgram> programs, std::size_t count) {
    Search search(request, count);
    for (const bool modest : {false, true})
        for (const TileProgram& program : programs)
            if (Faults faults(Faults::Detail::count);
                !modest || (search.found_none() && !program.mapping.uses_matrix()))
                search.visit(program, tunings_of(request, program, modest, faults));
    return search.best_plans();
}

void explain_refusal(const SearchRequest& request, const TileProgram& program) {
    Faults faults(Faults::Detail::explain);
    if (const std::vector<Tuning> tunings = tunings_of(request, program, true, faults); !tunings.empty())
        fit(request, program, tunings.front(), faults);
    faults.refuse_if_any();
}

} // namespace gemmery::amdgpu
