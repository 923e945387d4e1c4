#include "lower/fragments.hpp"

#include "plan/arithmetic.hpp"

namespace gemmery::amdgpu {
namespace {

/// Where a lane reads the start of its first fragment, in a wave whose rows begin at `first_row`.
template <typename Number>
TilePoint<Number> read_point(const Machine& machine, const ProductPlan& product, const StreamPlan& stream, Number lane,
                             Number first_row) {
    const FragmentLayout& fragment = stream.fragment;
    const Number x = lane % fragment.side;
    const Number group = lane / fragment.side % fragment.groups;
    if (stream.turn != StreamPlan::Turn::on_read)
        return {first_row + (stream.source.side == 0 ? supplied_row(*product.tuning.matrix, x) : x),
                group * (fragment.run * stream.source.bits / 8)};
    // A set of lanes reads a few values of K for as many rows as it has lanes, and each gets one row.
    const auto [elements, lanes] = *machine.transposing_read;
    const int lanes_per_k = lanes / elements;
    return {group * fragment.run + x % lanes / lanes_per_k,
            (first_row + x / lanes * lanes + x % lanes_per_k * elements) * 2};
}

const std::vector<Range>& fragments_of(const StepOperands& operands, const StreamSource& source) {
    return (source.k_per_element > 1 ? operands.scales : operands.values)[source.side];
}

} // namespace

RegisterTile zeroed_accumulators(Emitter& emit, const ProductPlan& product, int agprs) {
    const int each = product.tuning.matrix->d_layout.registers();
    RegisterTile sums{product.tuning.tiling.fragments[0], {}};
    emit.note("clear the accumulators");
    for (int made = 0; made < product.accumulators; made += each) {
        sums.fragments.push_back(made + each <= agprs ? emit.agprs(each) : emit.vgprs(each));
        emit.move(sums.fragments.back(), 0);
    }
    return sums;
}

void multiply_step(Emitter& emit, const ProductPlan& product, const RegisterTile& sums, const StepOperands& operands) {
    const MatrixInstruction& matrix = *product.tuning.matrix;
    const Instruction& example = emit.vocabulary.matrix(matrix);
    const int a_registers = matrix.a_layout.registers();
    const int b_registers = matrix.b_layout.registers();
    const auto& [a, b] = operands.values;
    for (int fold = 0; fold < product.fold; ++fold)
        for (int j = 0; j < std::ssize(b); ++j)
            for (int i = 0; i < std::ssize(a); ++i) {
                Instruction& instruction = emit.add(example);
                put(instruction, role::vdst, sums.at(i, j));
                put(instruction, role::src0, a[i].slice(fold * a_registers, a_registers));
                put(instruction, role::src1, b[j].slice(fold * b_registers, b_registers));
                put(instruction, role::src2, sums.at(i, j));
                if (!operands.scales[0].empty()) {
                    put(instruction, role::scale_src0, operands.scales[0][i]);
                    put(instruction, role::scale_src1, operands.scales[1][j]);
                }
            }
}

ProductTiles::ProductTiles(Context& context, const ProductPlan& product)
    : context_(context), product_(product),
      tags_(context.emit.lds_buffers(static_cast<int>(product.streams.size()) * product.tuning.buffers)) {
    const Chip& chip = context.emit.chip;
    for (StreamPlan stream : product.streams) {
        if (stream.lds.swizzled) {
            std::vector<TilePoint<int>> points;
            for (const int lane : first_phase(chip, stream.read_bytes))
                points.push_back(read_point(context.machine, product, stream, lane, 0));
            choose_flips(stream.lds, points, stream.read_bytes, chip.lds.banks);
        }
        tiles_.push_back({stream, tags_[tiles_.size()], static_cast<int>(product.streams.size())});
    }
}

void ProductTiles::prepare_reads() {
    Emitter& emit = context_.emit;
    for (const LdsTile& tile : tiles_) {
        const StreamPlan& stream = tile.stream;
        const FragmentLayout& fragment = stream.fragment;
        emit.note(fmt::format("where each lane reads {} in LDS", context_.flow[stream.source.tensor].name));
        const TilePoint<Int> lane = read_point(context_.machine, product_, stream, context_.lane(),
                                               context_.wave_offset(product_.tuning.tiling, stream.source.side));
        const int line_bits = stream.turn == StreamPlan::Turn::on_read
                                  ? (fragment.groups - 1) * fragment.run | (stream.read_bytes / 2 - 1)
                                  : -1;
        readers_.emplace_back(emit, tile, lane, line_bits, emit.anchor());
    }
}

StepOperands ProductTiles::make_operands() {
    Emitter& emit = context_.emit;
    const std::array<int, 2>& counts = product_.tuning.tiling.fragments;
    StepOperands operands;
    for (const LdsTile& tile : tiles_) {
        const StreamSource& source = tile.stream.source;
        for (int index = 0; index < counts[source.side]; ++index)
            if (source.k_per_element > 1)
                operands.scales[source.side].push_back(emit.first_bank_vgpr());
            else
                operands.values[source.side].push_back(emit.vgprs(tile.stream.fragment.registers()));
    }
    const bool takes_scales = emit.vocabulary.matrix(*product_.tuning.matrix).find(role::scale_src0) != nullptr;
    for (int side = 0; side < 2; ++side)
        if (takes_scales && operands.scales[side].empty()) {
            constexpr std::int32_t four_ones = 0x7f7f7f7f; // in E8M0
            operands.scales[side].assign(counts[side], emit.first_bank_vgpr());
            emit.move(operands.scales[side][0], four_ones);
        }
    return operands;
}

void ProductTiles::read(const StepOperands& into, int step, int buffer) {
    const auto read_fragments = [&](int side, int first, int end) {
        for (std::size_t index = 0; index < tiles_.size(); ++index) {
            const StreamPlan& stream = tiles_[index].stream;
            const FragmentLayout& layout = stream.fragment;
            const int bits = stream.source.bits;
            for (int fragment = first; fragment < end && stream.source.side == side; ++fragment)
                for (int byte = 0; byte < layout.slots() * bits / 8; byte += stream.read_bytes) {
                    const int run_bytes = layout.run * bits / 8;
                    const int k_byte =
                        (step * layout.depth + layout.k_of(0, byte / run_bytes * layout.run)) * bits / 8 +
                        byte % run_bytes;
                    const int row = fragment * layout.side;
                    readers_[index].read(
                        fragments_of(into, stream.source)[fragment].slice(byte / 4, ceil_div(stream.read_bytes, 4)),
                        stream.turn == StreamPlan::Turn::on_read ? TilePoint<int>{k_byte / 2, 2 * row}
                                                                 : TilePoint<int>{row, k_byte},
                        buffer);
                }
        }
    };
    // In the order in which the matrix instructions need them.
    const std::array<int, 2>& counts = product_.tuning.tiling.fragments;
    read_fragments(1, 0, 1);
    read_fragments(0, 0, counts[0]);
    read_fragments(1, 1, counts[1]);
}

} // namespace gemmery::amdgpu
