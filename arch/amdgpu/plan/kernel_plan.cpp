#include "plan/kernel_plan.hpp"

#include "plan/registers.hpp"

#include <gemmery/arithmetic.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace gemmery::amdgpu {
namespace {

using Route = MatrixOperand::Route;

/// K can be taken in any order, as long as both operands use the same one. So an earlier product's results serve as an
/// operand just as they lie in the lanes, and operands of equal width are read in the longest runs.
GroupPlan choose_fragments(const TileProgram& program, const Tuning& tuning, int id) {
    const ProductGroup& group = program.groups[id];
    const MatrixInstruction& matrix = *tuning.instructions[id];
    const int depth = loop_tile(program, tuning, group.loop) / tuning.tiling.depth_waves;
    GroupPlan plan{.fragment = {matrix.a_layout, matrix.b_layout}};
    const int bits = matrix.a_layout.bits;
    if (const FragmentLayout result = result_layout(matrix); group.line_route == Route::results) {
        if (matrix.b_layout.groups == result.groups) {
            plan.k_packing = least_depth(group, matrix) / matrix.k;
            plan.fragment[0].run = plan.fragment[1].run = result.run;
        }
    } else if (bits == matrix.b_layout.bits && bits != 6 && matrix.scale_block == 0) {
        int widest = 8 * LdsLayout::granule / bits;
        for (const int operand : group.operands)
            if (const MatrixOperand& each = program.operands[operand]; skips_lds(tuning, each))
                widest = std::max(widest,
                                  std::min(8 * LdsLayout::granule / each.source.stored_bits, each.source.widest_load));
        plan.k_packing =
            std::gcd(std::max(1, widest / matrix.a_layout.slots()), std::gcd(depth, group.partial_terms) / matrix.k);
        for (FragmentLayout& layout : plan.fragment)
            layout.run = std::max(layout.run, std::min(widest, layout.slots() * plan.k_packing));
    }
    for (FragmentLayout& layout : plan.fragment)
        layout.depth *= plan.k_packing;
    plan.steps = depth / plan.fragment[0].depth;
    return plan;
}

FragmentLayout scale_layout(const GeneratorFacts& facts, const MatrixInstruction& matrix) {
    if (matrix.scale_block == 0)
        return {.lines = matrix.m, .depth = 1, .run = 1, .groups = 1, .bits = 32};
    const int blocks = matrix.k / matrix.scale_block;
    if (facts.scales_across_lanes)
        return {.lines = matrix.m, .depth = blocks, .run = 1, .groups = blocks, .bits = 8};
    return {.lines = matrix.m, .depth = blocks, .run = blocks, .groups = 1, .bits = 8};
}

std::string_view to_registers_parameter(const TileSource& source) {
    return source.tensor_name == 'A' ? "DirectToVgprA" : "DirectToVgprB";
}

void check_register_routes(const GeneratorFacts& facts, const TileProgram& program, const Tuning& tuning,
                           Faults& faults) {
    const auto is_computed = [&](const MatrixOperand& each) { return skips_lds(tuning, each) && !each.stored; };
    for (const MatrixOperand& operand : program.operands) {
        const TileSource& source = operand.source;
        const std::string_view name = to_registers_parameter(source);
        // Past the end of K, one of the two must hold zeros.
        const auto is_other = [&](const MatrixOperand& each) {
            return is_computed(each) && each.source.axis != source.axis;
        };
        if (!skips_lds(tuning, operand))
            continue;
        if (!program.can_skip_lds(source.axis) || facts.is_vector_product(*tuning.instructions[0]) ||
            (is_computed(operand) && std::ranges::any_of(program.operands, is_other)))
            faults.add(name,
                       "only a stored or quantised matrix that is contiguous along K, in a loop of plain matrix "
                       "instructions, can skip LDS; leave {} out",
                       name);
        else if (tuning.tiling.waves[1 - source.axis] != 1)
            faults.add(name,
                       "{} waves share each fragment of {}; give MatrixInstruction one wave along the other index, or "
                       "leave {} out",
                       tuning.tiling.waves[1 - source.axis], source.tensor_name, name);
    }
}

LdsTilePlan plan_operand(const SearchRequest& request, const KernelPlan& plan, const MatrixOperand& operand,
                         bool streamed, Faults& faults) {
    const auto& [facts, choices, most_vgprs] = request;
    const TileProgram& program = *plan.program;
    const Tuning& tuning = plan.tuning;
    const ProductGroup& group = program.groups[operand.group];
    const TileSource& source = operand.source;
    TileRequest tile{.source = source,
                     .rows = tiling_of(program, tuning, group.frame).extent(source.axis),
                     .depth = loop_tile(program, tuning, group.loop) / source.k_per_element,
                     .waves = tuning.tiling.wave_count(),
                     .fragment = source.k_per_element > 1 ? scale_layout(facts, *tuning.instructions[operand.group])
                                                          : plan.groups[operand.group].fragment[source.axis],
                     .padded = tuning.padded};
    if (source.k_per_element == 1)
        tile.vector = choices.vector_width(source.tensor_name).value_or(0);
    if (skips_lds(tuning, operand)) {
        const LdsTilePlan own =
            plan_register_tile(tile, tuning.tiling.fragments[source.axis], plan.groups[0].steps, faults);
        const auto is_regular = [&](const TileLoad& load) {
            return load.is_even(tile.depth) && lines_per_stream(load, own).has_value() &&
                   (!load.per_element || own.vector * load.bits >= 32);
        };
        if (!streamed || !std::ranges::all_of(operand.loads, is_regular))
            faults.add(to_registers_parameter(source),
                       "the tiles of {} do not lie at equal distances in whole dwords; raise DepthU, or leave {} out",
                       source.tensor_name, to_registers_parameter(source));
        return own;
    }
    if (!streamed)
        tile.source.stored_bits = source.bits;
    else if (const TileLoad& load = operand.loads[0]; load.period == 0 && source.moves_rows == source.k_contiguous)
        tile.page_lines = static_cast<int>(load.block);
    const bool may_be_direct = streamed && operand.may_be_direct;
    if (source.k_per_element == 1) {
        tile.may_use_tensor_load = facts.direct.tensor_loads && operand.is_plain_matrix && tile.vector == 0;
        // Left open, a direct load is taken only where it is as wide as a load to registers, and where the
        // kernel will not have to fall back on masked loads.
        const int full_width = 8 * LdsLayout::granule / source.bits;
        Faults unwanted(Faults::Detail::count);
        tile.direct = tuning.direct.value_or(
            may_be_direct && tuning.buffers >= 2 && (tile.vector == 0 || tile.vector == full_width) &&
            (source.k_contiguous ? tile.depth : tile.rows) % full_width == 0 && full_width <= source.widest_load &&
            source.line_alignment >= facts.direct.alignment &&
            direct_to_lds_doable(facts, source, full_width, unwanted));
    } else if (tuning.global_prefetch > 2) {
        tile.direct = may_be_direct && source.line_alignment >= facts.direct.alignment;
    }
    LdsTilePlan result = plan_lds_tile(facts, tile, faults);
    // An asynchronous load has no range check, so it cannot give zeros. Prefetches after the last tile must also stay
    // inside the tensor. The loop ensures that by setting the step between tiles to 0, so that step must be constant.
    const bool lacks_range_check = may_be_direct && facts.direct.asynchronous && !result.by_tensor_load &&
                                   (operand.loads[0].needs_zeros || !operand.loads[0].is_even(result.step()));
    if (tile.direct && lacks_range_check && !tuning.direct) {
        tile.direct = false;
        result = plan_lds_tile(facts, tile, faults);
    }
    if (faults.any())
        return result;
    if (streamed && !std::ranges::all_of(operand.loads, [&](const TileLoad& load) {
            return lines_per_stream(load, result).has_value();
        }))
        return plan_operand(request, plan, operand, false, faults);
    result.streamed = streamed;
    if (tile.direct && (!may_be_direct || lacks_range_check))
        faults.add("DirectToLds",
                   "{} is computed or needs masks, so it must pass through registers; leave DirectToLds out",
                   source.tensor_name);
    return result;
}

void plan_operands(const SearchRequest& request, KernelPlan& plan, Faults& faults) {
    constexpr int most_streams = 8; // each takes six SGPRs
    const TileProgram& program = *plan.program;
    int streams = 0;
    for (const MatrixOperand& operand : program.operands) {
        const ProductGroup& group = program.groups[operand.group];
        streams += operand.route == Route::lds && operand.may_stream ? static_cast<int>(operand.loads.size()) : 0;
        const bool streamed = operand.may_stream && streams <= most_streams &&
                              (!group.whole || program.loops[group.frame].kind != TileLoop::Kind::whole);
        plan.tiles.push_back(operand.route == Route::lds ? plan_operand(request, plan, operand, streamed, faults)
                                                         : LdsTilePlan{});
    }
}

int place_tiles(KernelPlan& plan) {
    int bytes = 0;
    for (std::size_t id = 0; id < plan.tiles.size(); ++id)
        if (plan.program->operands[id].route == Route::lds)
            bytes = (plan.tiles[id].lds_base = bytes) + plan.tuning.buffers * plan.tiles[id].lds.bytes();
    plan.exchange_base = bytes;
    const Tiling& tiling = plan.tuning.tiling;
    const auto spreads_rows = [](const TileLoop& loop) { return loop.kind == TileLoop::Kind::tiles; };
    if (!plan.program->mapping.uses_matrix() && tiling.waves[0] > 1 &&
        std::ranges::any_of(plan.program->loops, spreads_rows))
        bytes += 8 * tiling.waves[0] * tiling.extent(1);
    return bytes;
}

/// An upper bound on the code that the longest branch spans: a first tile and two iterations.
std::int64_t code_bytes(const KernelPlan& plan, const GeneratorFacts& facts) {
    const TileProgram& program = *plan.program;
    std::int64_t instructions = 0;
    for (std::size_t id = 0; id < program.groups.size(); ++id) {
        const Tiling tiling = tiling_of(program, plan.tuning, program.groups[id].frame);
        const MatrixInstruction& matrix = *plan.tuning.instructions[id];
        const int each = facts.is_vector_product(matrix)         ? matrix.clocks / facts.timing.clocks_per_slot * 2
                         : program.groups[id].partial_terms != 0 ? 12
                                                                 : 4;
        instructions += std::int64_t{each} * tiling.fragments[0] * tiling.fragments[1] * plan.groups[id].steps *
                        plan.groups[id].k_packing * std::ssize(program.groups[id].members);
        for (const int operand : program.groups[id].operands) {
            const LdsTilePlan& tile = plan.tiles[operand];
            if (program.operands[operand].route != Route::lds)
                continue;
            const int reads = tile.to_registers ? 0
                                                : plan.groups[id].steps * tiling.fragments[tile.source.axis] *
                                                      ceil_div(4 * tile.fragment.registers(), tile.read_bytes);
            const int transposing = tile.transpose == LdsTilePlan::Transpose::in_registers ? 4 : 0;
            const int per_element = transposing + static_cast<int>(5 * program.operands[operand].map.instructions);
            instructions += 4 * reads + std::int64_t{tile.load_count()} * (40 + per_element * tile.vector);
        }
    }
    const auto add_map = [&](const Map& map, int elements) {
        instructions +=
            std::llround(2 * (map.instructions + 1) * elements) + 2 * map.per_line * plan.tuning.tiling.fragments[1];
        for (const Map::Access& access : map.accesses)
            instructions += 40 + (!access.per_run ? 0 : access.width > 1 ? 4 : 10) * elements;
    };
    for (const TileLoop& loop : program.loops) {
        const int id = static_cast<int>(&loop - program.loops.data());
        const bool serial = loop.kind == TileLoop::Kind::serial;
        const int elements = tiling_of(program, plan.tuning, serial ? loop.frame : id).elements() *
                             (serial                      ? loop_tile(program, plan.tuning, id)
                              : loop.lds_operands.empty() ? 1
                                                          : 2);
        for (const TileOp& op : loop.body)
            if (op.kind == TileOp::Kind::map || op.kind == TileOp::Kind::reduce)
                add_map(op.kind == TileOp::Kind::map ? program.operands[op.subject].map : program.maps[op.map],
                        elements);
    }
    add_map(program.maps.back(), plan.slicing.computed.elements());
    return 8 * instructions * std::max(plan.tuning.buffers, 2) / 2;
}

KernelPlan attempt(const SearchRequest& request, const TileProgram& program, const Tuning& tuning, Faults& faults) {
    const Chip& chip = request.facts.chip;
    const int waves = tuning.tiling.wave_count();
    KernelPlan plan{.program = &program, .tuning = tuning, .resources = {.waves = waves}};
    if (waves * chip.wave_size > 1024)
        faults.add("MatrixInstruction", "{} waves make {} threads; use at most {} waves", waves, waves * chip.wave_size,
                   1024 / chip.wave_size);
    if (tuning.tiling.depth_waves > 1 && !program.can_split_locally())
        faults.add("LocalSplitU",
                   "waves can share K only in a loop of nothing but products of 32-bit sums; leave LocalSplitU out");
    if (tuning.buffers == 1 && tuning.global_prefetch > 0 && tuning.direct == true)
        faults.add("1LDSBuffer", "a direct load that runs ahead needs a buffer of its own; set 1LDSBuffer=0, "
                                 "DirectToLds=0 or PrefetchGlobalRead=0");
    if (!has_whole_blocks(program, tuning.tiling)) {
        faults.add("MatrixInstruction", "each wave must have whole blocks of {} along the output's rows",
                   program.run_block);
        return plan;
    }
    if (check_register_routes(request.facts, program, tuning, faults);
        faults.any() && tuning.to_registers != std::array{false, false})
        return plan;
    if (const int least = least_depth(program, tuning); tuning.depth % least != 0) {
        faults.add("DepthU", "DepthU={} is no multiple of {}, which {} needs; DepthU={} would work", tuning.depth,
                   least, tuning.instructions[0]->mnemonic, round_up(tuning.depth, least));
        return plan;
    }

    for (const ProductGroup& group : program.groups) {
        GroupPlan steps = choose_fragments(program, tuning, static_cast<int>(plan.groups.size()));
        if (tuning.local_prefetch > steps.steps) {
            faults.add("PrefetchLocalRead",
                       "an iteration has only {0} steps to read ahead; set PrefetchLocalRead={0} or raise DepthU",
                       steps.steps);
            return plan;
        }
        // The loop is unrolled at most twice, after which the sets must be back where they started.
        const bool wraps = reads_wrap(program.loops[group.loop], tuning);
        steps.operand_sets = wraps ? tuning.local_prefetch + 1 : std::min(tuning.local_prefetch + 1, steps.steps);
        while (wraps && 2 * steps.steps % steps.operand_sets != 0)
            ++steps.operand_sets;
        plan.groups.push_back(steps);
    }
    plan_operands(request, plan, faults);
    if (faults.any())
        return plan;

    const auto waits_in_registers = [](const LdsTilePlan& tile) { return tile.is_in_lds() && !tile.direct; };
    if (tuning.global_prefetch > 2 && (std::ranges::any_of(plan.tiles, waits_in_registers) || plan.tiles.size() > 16)) {
        faults.add("PrefetchGlobalRead",
                   "only direct loads can run more than two tiles ahead; set PrefetchGlobalRead=2");
        return plan;
    }
    int& lds_bytes = plan.resources.lds_bytes = place_tiles(plan);
    if (lds_bytes > chip.lds.bytes && tuning.buffers == 1) {
        for (std::size_t id = 0; id < plan.tiles.size(); ++id)
            if (program.operands[id].route == Route::lds)
                compact(plan.tiles[id]);
        lds_bytes = place_tiles(plan);
    }
    count_registers(request.facts, plan);
    lds_bytes = std::max(lds_bytes, waves * tile_results(program) * plan.slicing.lds_bytes());
    for (std::size_t id = 0; id < program.groups.size() && chip.registers.separate_agprs; ++id)
        if (!request.facts.is_vector_product(*tuning.instructions[id]) &&
            plan.groups[id].agprs < sum_registers(plan, static_cast<int>(id)))
            faults.add("MatrixInstruction", "{} can keep a product only in AGPRs, and this one would not be there",
                       chip.processor);
    if (lds_bytes > chip.lds.bytes)
        faults.add("DepthU",
                   "the tile needs {} bytes of LDS and {} has {}; lower DepthU or the tile of MatrixInstruction, and "
                   "leave 1LDSBuffer open",
                   lds_bytes, chip.processor, chip.lds.bytes);
    else if (code_bytes(plan, request.facts) > branch_reach)
        faults.add("DepthU",
                   "the main loop would be too long for a branch; lower DepthU, or use more waves or wider loads");
    if (const int limit = std::min(vgpr_limit(chip, waves, plan.resources.agprs), request.most_vgprs);
        plan.resources.vgprs > limit)
        faults.add("MatrixInstruction",
                   "the tile needs {} VGPRs and each of its {} waves can have {}; give MatrixInstruction fewer tiles "
                   "per wave, or lower DepthU or PrefetchLocalRead",
                   plan.resources.vgprs, waves, limit);
    return plan;
}

/// Changes one tuning value so that the plan needs less LDS or fewer registers. False if nothing is left to give up.
bool economise(const SearchRequest& request, const KernelResources& needed, Tuning& tuning) {
    const Choices& choices = request.choices;
    if (needed.lds_bytes > request.facts.chip.lds.bytes) {
        if (tuning.buffers != 2 || choices.single_buffer)
            return false;
        tuning.buffers = 1;
        if (tuning.direct == true && !choices.global_prefetch)
            tuning.global_prefetch = 0;
        return true;
    }
    if (tuning.instructions.empty())
        return false;
    if (tuning.local_prefetch != 0 && !choices.local_prefetch) {
        tuning.local_prefetch = 0;
        return true;
    }
    constexpr int most_saved = 24;
    const int excess = needed.vgprs - vgpr_limit(request.facts.chip, needed.waves, needed.agprs);
    return excess > 0 && excess <= most_saved && !std::exchange(tuning.padded, true);
}

bool single_buffer_is_better(const GeneratorFacts& facts, const KernelPlan& plan) {
    const Chip& chip = facts.chip;
    KernelResources halved = plan.resources;
    halved.lds_bytes /= 2;
    const int workgroups = plan.resources.workgroups_per_unit(chip);
    return std::ranges::any_of(plan.tiles, &LdsTilePlan::is_in_lds) &&
           std::ranges::none_of(plan.tiles, &LdsTilePlan::direct) &&
           workgroups * halved.waves < facts.enough_waves * chip.device.simds_per_unit &&
           halved.workgroups_per_unit(chip) > workgroups;
}

} // namespace

int least_depth(const ProductGroup& group, const MatrixInstruction& matrix) {
    if (group.partial_terms != 0)
        return group.partial_terms;
    if (group.scaled)
        return std::max(matrix.k, 4 * matrix.scale_block); // a dword of scales
    return group.line_route == Route::results ? std::max(matrix.k, matrix.m) : matrix.k;
}

int least_depth(const TileProgram& program, const Tuning& tuning) {
    int least = 1;
    for (const TileLoop& loop : program.loops)
        for (const TileOp& op : loop.body)
            if (loop.kind == TileLoop::Kind::tiles && program.mapping.uses_matrix())
                least = std::max(least, op.kind == TileOp::Kind::mma && !program.groups[op.subject].whole
                                            ? least_depth(program.groups[op.subject], *tuning.instructions[op.subject])
                                        : op.kind == TileOp::Kind::map ? 1
                                                                       : tuning.tiling.layout.depth);
    return least * tuning.tiling.depth_waves;
}

int loop_tile(const TileProgram& program, const Tuning& tuning, int loop) {
    const TileLoop& tiles = program.loops[loop];
    const bool matrix = program.mapping.uses_matrix();
    switch (tiles.kind) {
    case TileLoop::Kind::tiles: return matrix ? tuning.depth : tuning.tiling.extent(0);
    case TileLoop::Kind::output: return tuning.tiling.extent(0);
    case TileLoop::Kind::serial:
        return matrix || tiles.body[0].kind == TileOp::Kind::loop
                   ? 1
                   : std::clamp(static_cast<int>(std::min(tiles.expected_terms, 64.0)), 1, tuning.depth);
    case TileLoop::Kind::whole: break;
    }
    int least = 1;
    for (std::size_t id = 0; id < program.groups.size(); ++id)
        if (program.groups[id].loop == loop)
            least = std::max(least, least_depth(program.groups[id], *tuning.instructions[id]));
    return static_cast<int>(round_up(program.extent(tiles.terms.index).constant(), least));
}

Tiling tiling_of(const TileProgram& program, const Tuning& tuning, int frame) {
    Tiling tiling = tuning.tiling;
    if (frame >= 0 && program.mapping.uses_matrix() && program.loops[frame].kind != TileLoop::Kind::output) {
        tiling.fragments[0] = std::max(loop_tile(program, tuning, frame) / tiling.layout.depth, 1);
        tiling.waves[0] = 1;
    }
    return tiling;
}

bool reads_wrap(const TileLoop& loop, const Tuning& tuning) {
    return tuning.local_prefetch > 0 && loop.kind == TileLoop::Kind::tiles && loop.body.size() == 1 &&
           loop.body[0].kind == TileOp::Kind::mma;
}

bool has_whole_blocks(const TileProgram& program, const Tiling& tiling) {
    return program.run_block <= 1 ||
           (tiling.wave_extent(0) % program.run_block == 0 &&
            program.run_block % (tiling.runs_adjacent ? tiling.layout.run : tiling.layout.depth) == 0);
}

bool keeps_row(const TileProgram& program, const Tuning& tuning) {
    return !program.mapping.uses_matrix() && program.mapping.loops_over_run &&
           std::ranges::all_of(program.loops, [&](const TileLoop& loop) {
               const Affine& extent = program.extent(loop.terms.index);
               return loop.kind != TileLoop::Kind::serial && loop.frame < 0 && loop.terms.where.empty() &&
                      loop.terms.guards.empty() && extent.is_constant() && extent.constant() > 0 &&
                      extent.constant() <= tuning.tiling.extent(0);
           });
}

int vgpr_limit(const Chip& chip, int waves, int agprs) {
    const RegisterFacts& file = chip.registers;
    const int share = file.vgprs_per_simd / ceil_div(waves, chip.device.simds_per_unit);
    const int granted = share / file.vgpr_granule * file.vgpr_granule;
    return std::clamp(file.separate_agprs && agprs <= granted ? granted : granted - agprs, 0, file.vgprs);
}

std::optional<KernelPlan> fit(const SearchRequest& request, const TileProgram& program, Tuning tuning, Faults& faults) {
    const Choices& choices = request.choices;
    if (program.mapping.uses_matrix()) {
        const bool can_run_ahead = choices.direct_to_lds != 1 || choices.single_buffer != 1;
        tuning.global_prefetch = choices.global_prefetch.value_or(can_run_ahead ? tuning.global_prefetch : 0);
        tuning.local_prefetch = choices.local_prefetch.value_or(
            std::ranges::all_of(program.groups, &ProductGroup::can_read_on_demand) ? 0 : 1);
        tuning.buffers = choices.single_buffer == 1 ? 1 : std::max(tuning.global_prefetch, 2);
        if (choices.direct_to_lds)
            tuning.direct = choices.direct_to_lds == 1;
    }
    const Faults none = faults;
    KernelPlan plan = attempt(request, program, tuning, faults);
    while (faults.any()) {
        if (!economise(request, plan.resources, tuning))
            return std::nullopt;
        faults = none;
        plan = attempt(request, program, tuning, faults);
    }
    if (tuning.buffers == 2 && !choices.single_buffer && single_buffer_is_better(request.facts, plan)) {
        tuning.buffers = 1;
        plan = attempt(request, program, tuning, faults);
    }
    return plan;
}

} // namespace gemmery::amdgpu
