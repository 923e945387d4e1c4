#include "lower/frames.hpp"

#include <algorithm>

namespace gemmery::amdgpu {
namespace {

/// Splits take whole tiles, so that only the last with any work has one that is cut short.
KRange share_of_k(Context& context, const ProductPlan& product) {
    const ProductOperand& operand = product.problem.sides[0];
    const Int all = context.extent(operand.tensor, operand.k_axis);
    const Tuning& tuning = product.tuning;
    if (tuning.splits == 1)
        return {0, all};
    const Int share = ceil_div(ceil_div(all, tuning.depth), tuning.splits) * tuning.depth;
    const Int first = context.split_index() * share;
    return {first, min(all - first, share)};
}

} // namespace

Int Frames::lines_of_wave(const Tiling& tiling, const Int& first_line) {
    return first_line + context_.wave_offset(tiling, 1) + context_.thread() % tiling.side;
}

std::vector<Held> Frames::held(const Frame& frame, const FrameTile& tile, int first, int count, int along_lanes) const {
    std::vector<Held> all;
    for (std::size_t index = 0; index < tile.size(); ++index) {
        Held& product = all.emplace_back(Held{frame.products[index].plan.problem.out, {}});
        for (int fragment = first; fragment < first + count; ++fragment)
            product.registers.push_back(tile[index].at(fragment, along_lanes));
    }
    if (rows_.empty())
        return all;
    const std::vector<TensorId> needed = context_.flow.cone(frame.root);
    for (const RowResult& row : rows_)
        if (std::ranges::find(needed, row.tensor) != needed.end())
            all.push_back({row.tensor, {row.along_lanes[along_lanes]}});
    return all;
}

void Frames::reduce(const Reduction& reduction, const Int& first_line) {
    const Frame& frame = reduction.frame;
    const Tiling& tiling = frame.tiling;
    const DType type = context_.flow.program().compute_type(*context_.flow.producer(reduction.out));
    const Int length = context_.extent(frame.root, column_axis);
    emit_.note(fmt::format("{} of {}", name_of(reduction.kind), context_.flow[frame.root].name));
    std::vector<RowFold> folds;
    for (int line = 0; line < tiling.fragments[1]; ++line)
        folds.emplace_back(context_, reduction.kind, type);

    Sweep sweep(context_, &frame, first_line, length, tiling.extent(0), nullptr);
    sweep.run(Visits::once, [&](const Int& start, const Int& /*count*/) {
        const FrameTile tile = compute(frame, {start, first_line}, &sweep);
        for (int line = 0; line < tiling.fragments[1]; ++line) {
            const Strip strip{column_axis, context_.stage.layout, tiling.fragments[0], start,
                              lines_of_wave(tiling, first_line) + line * tiling.side};
            const std::vector<Held> known = held(frame, tile, 0, strip.fragments, line);
            folds[line].add(strip, evaluate(context_, frame.root, strip, known).as(emit_, type), length);
        }
    });

    RowResult result{reduction.out, {}};
    for (RowFold& fold : folds)
        result.along_lanes.push_back(fold.finish());
    rows_.push_back(std::move(result));
}

FrameTile Frames::compute(const Frame& frame, const Corner& corner, Sweep* sweep) {
    const Visits visits = sweep != nullptr ? Visits::many : Visits::once;
    FrameTile tile;
    for (const ProductNode& node : frame.products) {
        const ProductPlan& product = node.plan;
        const RegisterTile& sums =
            tile.emplace_back(zeroed_accumulators(emit_, product, context_.stage.resources.agprs));
        if (node.resident)
            sweep->multiply_resident(product, sums);
        else if (node.pipelined)
            multiply_pipelined(context_, product, sums, corner, share_of_k(context_, product), visits);
        else
            multiply_chained(node, sums, corner, visits);
    }
    return tile;
}

// The operand in memory is fetched first, and arrives while the other is computed.
void Frames::multiply_chained(const ProductNode& node, const RegisterTile& sums, const Corner& corner, Visits visits) {
    const ProductPlan& product = node.plan;
    std::vector<RowFold> softmax;
    for (int line = 0; node.running_softmax && line < product.tuning.tiling.fragments[1]; ++line)
        softmax.emplace_back(context_, OpKind::softmax, DType::f32, product.problem.sides[1].type);

    StagedProduct staged(context_, product);
    Sweep sweep(context_, node.operands[1] ? &*node.operands[1] : nullptr, corner[1],
                share_of_k(context_, product).count, product.tuning.depth, &staged);
    sweep.run(visits, [&](const Int& k, const Int& count) {
        staged.fetch({corner, k, count});
        std::array<TileFragments, 2> computed;
        for (int side = 0; side < 2; ++side)
            if (node.operands[side])
                computed[side] = computed_operand(node, side, sums, {k, corner[side]}, sweep, softmax);
        sweep.refill(staged, {corner, k, count}, StagedProduct::both_sides);
        staged.multiply(sums, computed);
    });
    for (int line = 0; line < std::ssize(softmax); ++line)
        scale_line(sums, line, softmax[line].finish()[1]);
}

TileFragments Frames::computed_operand(const ProductNode& node, int side, const RegisterTile& sums,
                                       const Corner& corner, Sweep& sweep, std::span<RowFold> softmax) {
    const ProductPlan& product = node.plan;
    const Frame& frame = *node.operands[side];
    const Tiling& tiling = frame.tiling;
    const FrameTile tile = compute(frame, corner, &sweep);
    const Int length = context_.extent(frame.root, frame.run_axis);
    const Int lines = side == 1 ? lines_of_wave(tiling, corner[1])
                                : corner[1] + supplied_row(*product.tuning.matrix, context_.thread() % tiling.side);

    TileFragments steps(product.steps);
    for (int line = 0; line < tiling.fragments[1]; ++line) {
        const Strip strip{frame.run_axis, context_.stage.layout, tiling.fragments[0], corner[0],
                          lines + line * tiling.side};
        Values values = evaluate(context_, frame.root, strip, held(frame, tile, 0, strip.fragments, line));
        if (side == 1 && node.running_softmax) {
            RowFold::Weights weights = softmax[line].weigh(strip, values.as(emit_, DType::f32), length);
            scale_line(sums, line, weights.correction);
            values = std::move(weights.values);
        } else {
            values = fill_outside(context_, strip, values, length, 0);
        }
        const std::vector<Source> all = values.spread(strip.elements());
        const std::size_t each = all.size() / steps.size();
        for (std::size_t step = 0; step < steps.size(); ++step)
            steps[step].push_back(to_fragment(product, side, std::span(all).subspan(step * each, each), values.type));
    }
    return steps;
}

/// A result is an operand as it stands, since the other side is read in the same order of K. Only
/// where every lane needs all of K must lanes fetch the rest from each other.
Range Frames::to_fragment(const ProductPlan& product, int side, std::span<const Source> values, DType type) {
    const FragmentLayout& result = context_.stage.layout;
    const FragmentLayout& wanted = product.fragment[side];
    const Range packed = emit_.vgprs(static_cast<int>(values.size()) * wanted.bits / 32);
    pack(emit_, packed, values, type, product.problem.sides[side].type);
    if (wanted.groups == result.groups)
        return packed;

    const Range fragment = emit_.vgprs(wanted.registers());
    const Int first_group = context_.thread() % result.side * 4;
    for (int word = 0; word < wanted.registers(); ++word) {
        const int k = word * 32 / wanted.bits;
        gather_from_lane(emit_, fragment[word], first_group, result.lane(0, k) * 4,
                         packed[result.slot(k) * wanted.bits / 32]);
    }
    return fragment;
}

void Frames::scale_line(const RegisterTile& sums, int along_lanes, Source factor) {
    for (int fragment = 0; fragment < sums.fragments_along_run; ++fragment) {
        const Range registers = sums.at(fragment, along_lanes);
        for (std::uint32_t index = 0; index < registers.count; ++index)
            emit_.compute_into(registers[index], Code::v_mul_f32, registers[index], factor);
    }
}

} // namespace gemmery::amdgpu
