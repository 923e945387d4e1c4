#include "plan/product.hpp"

#include "plan/arithmetic.hpp"

#include <algorithm>
#include <numeric>

namespace gemmery::amdgpu {
namespace {

/// Lane ids, and what address arithmetic needs for a moment.
constexpr int spare_vgprs = 10;
constexpr int branch_reach = 128 * 1024;

/// Any order of K will do if both sides use it, so equal types are read in the widest runs.
void choose_fragments(ProductPlan& plan) {
    const MatrixInstruction& matrix = *plan.tuning.matrix;
    plan.fragment = {matrix.a_layout, matrix.b_layout};
    const FragmentLayout result = result_layout(matrix);
    const int bits = matrix.a_layout.bits;
    if (!plan.problem.from_memory()) {
        plan.fold = least_depth(plan.problem, matrix) / matrix.k;
        for (FragmentLayout& layout : plan.fragment)
            layout.run = layout.groups == result.groups ? result.run : layout.run;
    } else if (bits == matrix.b_layout.bits && bits != 6 && matrix.scale_block == 0) {
        const int widest = 8 * LdsLayout::granule / bits;
        plan.fold = std::gcd(std::max(1, widest / matrix.a_layout.slots()), plan.tuning.depth / matrix.k);
        for (FragmentLayout& layout : plan.fragment)
            layout.run = std::max(layout.run, std::min(widest, layout.slots() * plan.fold));
    }
    for (FragmentLayout& layout : plan.fragment)
        layout.depth *= plan.fold;
    plan.steps = plan.tuning.depth / plan.fragment[0].depth;
}

FragmentLayout scale_layout(const Machine& machine, const MatrixInstruction& matrix) {
    const int blocks = matrix.k / matrix.scale_block;
    if (machine.scales_across_lanes)
        return {.side = matrix.m, .depth = blocks, .run = 1, .groups = blocks, .bits = 8};
    return {.side = matrix.m, .depth = blocks, .run = blocks, .groups = 1, .bits = 8};
}

void plan_streams(const Machine& machine, ProductPlan& plan, Faults& faults) {
    const Tuning& tuning = plan.tuning;
    for (int side = 0; side < 2; ++side) {
        const ProductOperand& operand = plan.problem.sides[side];
        StreamRequest request{.rows = tuning.tiling.extent(side), .waves = tuning.tiling.wave_count()};
        if (operand.scales) {
            request.source = *operand.scales;
            request.depth = tuning.depth / request.source.k_per_element;
            request.fragment = scale_layout(machine, *tuning.matrix);
            plan.streams.push_back(plan_stream(machine, request, faults));
        }
        if (operand.stream) {
            request.source = *operand.stream;
            request.depth = tuning.depth;
            request.fragment = plan.fragment[side];
            request.vector = tuning.vector_width[side];
            request.direct = tuning.direct[side];
            plan.streams.push_back(plan_stream(machine, request, faults));
        }
    }
}

void place_streams(ProductPlan& plan) {
    plan.lds_bytes = 0;
    for (StreamPlan& stream : plan.streams) {
        stream.lds_base = plan.lds_bytes;
        plan.lds_bytes += plan.tuning.buffers * stream.lds.bytes();
    }
}

/// At least the bytes that the pipeline's longest branch spans: its first tile and two trips.
std::int64_t code_bytes(const ProductPlan& plan) {
    const std::array<int, 2>& fragments = plan.tuning.tiling.fragments;
    std::int64_t instructions = std::int64_t{4} * fragments[0] * fragments[1] * plan.steps * plan.fold;
    for (const StreamPlan& stream : plan.streams) {
        const int reads =
            plan.steps * fragments[stream.source.side] * ceil_div(4 * stream.fragment.registers(), stream.read_bytes);
        const int per_element = stream.turn != StreamPlan::Turn::before_write ? 0 : stream.source.bits == 6 ? 10 : 4;
        instructions += 4 * reads + std::int64_t{stream.load_count()} * (32 + per_element * stream.vector);
    }
    return 8 * instructions;
}

int working_vgprs(const Machine& machine, const ProductPlan& plan) {
    const Tuning& tuning = plan.tuning;
    int kept = spare_vgprs;
    int fragments = 0;
    int first_tile = 0; // passes through registers on every route, before any fragment is read
    int turning = 0;
    for (const StreamPlan& stream : plan.streams) {
        const int count = tuning.tiling.fragments[stream.source.side];
        fragments += count * stream.fragment.registers() * plan.operand_sets;
        kept += stream.load_count() + address_registers(stream, tuning.buffers, count);
        (stream.direct ? first_tile : kept) += staging_registers(machine, stream);
        if (stream.direct)
            first_tile += 4;
        if (stream.direct && machine.direct.asynchronous)
            kept += tuning.buffers * stream.loads.across *
                    ceil_div(stream.loads.down * machine.chip.wave_size * stream.load_bytes(), machine.direct.window);
        if (stream.turn == StreamPlan::Turn::before_write)
            turning = std::max(turning, stream.source.bits == 4 ? 12 : stream.source.bits < 16 ? 4 : 0);
    }
    constexpr int ragged_patch = 16;
    return kept + turning + std::max({fragments, first_tile, ragged_patch});
}

} // namespace

bool ProductProblem::fits(const MatrixInstruction& matrix) const {
    return matrix.a == sides[0].type && matrix.b == sides[1].type && matrix.c == accumulator &&
           matrix.d == accumulator && matrix.m == matrix.n && (matrix.scale_block != 0) == scaled();
}

const StreamPlan* ProductPlan::stream(int side, bool scales) const {
    for (const StreamPlan& candidate : streams)
        if (candidate.source.side == side && (candidate.source.k_per_element > 1) == scales)
            return &candidate;
    return nullptr;
}

FragmentLayout result_layout(const MatrixInstruction& matrix) {
    FragmentLayout layout = matrix.d_layout;
    if (layout.run == 1 && layout.groups == 2)
        layout.run = 4;
    return layout;
}

int least_depth(const ProductProblem& problem, const MatrixInstruction& matrix) {
    if (problem.scaled())
        return std::max(matrix.k, 4 * matrix.scale_block); // a dword of scales
    return problem.from_memory() ? matrix.k : std::max(matrix.k, matrix.m);
}

ProductPlan plan_product(const Machine& machine, const ProductProblem& problem, const Tuning& tuning, Faults& faults) {
    ProductPlan plan{.problem = problem, .tuning = tuning};
    const int before = faults.count();
    const int threads = tuning.tiling.wave_count() * machine.chip.wave_size;
    if (threads > 1024)
        faults.add("MatrixInstruction", "{} waves make {} threads; use at most {} waves", tuning.tiling.wave_count(),
                   threads, 1024 / machine.chip.wave_size);
    if (tuning.buffers == 1 && tuning.global_prefetch > 0 && (tuning.direct[0] || tuning.direct[1]))
        faults.add("1LDSBuffer", "a direct load that runs ahead needs a buffer of its own; set 1LDSBuffer=0, "
                                 "DirectToLds=0 or PrefetchGlobalRead=0");
    const int least = least_depth(problem, *tuning.matrix);
    if (tuning.depth % least != 0) {
        faults.add("DepthU", "DepthU={} is no multiple of {}, which {} needs; DepthU={} would work", tuning.depth,
                   least, tuning.matrix->mnemonic, round_up(tuning.depth, least));
        return plan;
    }

    choose_fragments(plan);
    if (tuning.local_prefetch > plan.steps) {
        faults.add("PrefetchLocalRead",
                   "a trip has only {0} steps to read ahead; set PrefetchLocalRead={0} or raise DepthU", plan.steps);
        return plan;
    }
    // The main loop has at most two trips, after which the turns must come round again.
    plan.operand_sets = tuning.local_prefetch + 1;
    while (2 * plan.steps % plan.operand_sets != 0)
        ++plan.operand_sets;
    plan_streams(machine, plan, faults);
    if (faults.count() != before)
        return plan;
    place_streams(plan);
    if (plan.lds_bytes > machine.chip.lds.bytes && tuning.buffers == 1) {
        std::ranges::for_each(plan.streams, compact);
        place_streams(plan);
    }
    // A tile that LDS cannot hold is refused for that.
    if (code_bytes(plan) > branch_reach && plan.lds_bytes <= machine.chip.lds.bytes)
        faults.add("DepthU",
                   "the main loop would be too long for a branch; lower DepthU, or use more waves or wider loads");
    plan.accumulators = tuning.tiling.fragments[0] * tuning.tiling.fragments[1] * tuning.matrix->d_layout.registers();
    plan.working_vgprs = working_vgprs(machine, plan);
    return plan;
}

} // namespace gemmery::amdgpu
