#include "lower/tile_writer.hpp"

#include "plan/arithmetic.hpp"

namespace gemmery::amdgpu {
namespace {

/// For v_perm: the low or high halves of two dwords, as halves and as alternating bytes.
constexpr std::array<std::int32_t, 4> interleavings{0x05040100, 0x07060302, 0x05010400, 0x07030602};

} // namespace

std::vector<LoadSlot> load_slots(const StreamPlan& stream) {
    std::vector<LoadSlot> slots;
    for (int across = 0; across < stream.loads.across; ++across)
        for (int down = 0; down < stream.loads.down; ++down)
            for (int line = 0; line < stream.block_lines; ++line)
                slots.push_back({static_cast<int>(slots.size()), across, down, down * stream.line_step() + line,
                                 across * stream.lanes.across});
    return slots;
}

LanePlace wave_place(Context& context, const StreamPlan& stream) {
    const Int down = stream.waves.down == 1 ? 0 : context.wave() / stream.waves.across;
    return {down * (stream.loads.down * stream.line_step()),
            context.wave() % stream.waves.across * (stream.loads.across * stream.lanes.across)};
}

LanePlace lane_place(Context& context, const StreamPlan& stream) {
    const LanePlace wave = wave_place(context, stream);
    return {wave.line + context.lane() / stream.lanes.across * stream.block_lines,
            wave.chunk + context.thread() % stream.lanes.across};
}

TileWriter::TileWriter(Context& context, const LdsTile& tile) : context_(&context), tile_(&tile) {
    for (int load = 0; load < tile.stream.load_count(); ++load)
        staging_.push_back(context.emit.vgprs(tile.stream.load_registers()));
}

void TileWriter::prepare() {
    Emitter& emit = context_->emit;
    const StreamPlan& stream = tile_->stream;
    const int bits = stream.source.bits;
    const auto [line, chunk] = lane_place(*context_, stream);
    if (stream.turn != StreamPlan::Turn::before_write) {
        const TilePoint<Int> lane{line, chunk * stream.load_bytes()};
        const int wave_bits = stream.waves.down == 1 ? 0 : -power_of_two_in(stream.loads.down * stream.line_step());
        lds_.emplace(emit, *tile_, lane, (stream.lanes.down - 1) | wave_bits, emit.anchor());
        return;
    }
    for (int index = 0; index < (bits == 8 ? 4 : bits == 16 ? 2 : 0); ++index)
        selectors_[index] = emit.vector_constant(interleavings[index]);
    const TilePoint<Int> lane{chunk * stream.vector, line / stream.block_lines * stream.write_bytes()};
    lds_.emplace(emit, *tile_, lane, -stream.vector, emit.anchor());
}

void TileWriter::write(int buffer, const std::function<void(const LoadSlot&)>& refill) {
    const StreamPlan& stream = tile_->stream;
    const std::vector<LoadSlot> slots = load_slots(stream);
    for (std::size_t first = 0; first < slots.size(); first += stream.block_lines) {
        const LoadSlot& slot = slots[first];
        if (stream.turn == StreamPlan::Turn::before_write)
            write_turned(std::span(staging_).subspan(first, stream.block_lines),
                         {slot.chunk * stream.vector, slot.line * stream.source.bits / 8}, buffer);
        else
            lds_->write(staging(slot), stream.load_bytes(), {slot.line, slot.chunk * stream.load_bytes()}, buffer);
        for (int line = 0; refill && line < stream.block_lines; ++line)
            refill(slots[first + line]);
    }
}

void TileWriter::write_turned(std::span<const Range> lines, TilePoint<int> point, int buffer) {
    Emitter& emit = context_->emit;
    const StreamPlan& stream = tile_->stream;
    const int bits = stream.source.bits;
    std::array<Range, 2> byte_pairs; // of two elements, from lines 0 and 1 and from lines 2 and 3
    for (int element = 0; element < stream.vector; ++element) {
        const int word = element * bits / 32;
        Range row;
        if (bits >= 32) {
            row = lines[0].slice(word, bits / 32);
        } else if (bits == 16) {
            row = emit.vgprs(2);
            for (int pair = 0; pair < 2; ++pair)
                emit.compute_into(row[pair], Code::v_permute_bytes, lines[2 * pair + 1][word], lines[2 * pair][word],
                                  selectors_[element % 2]);
        } else if (bits == 8) {
            for (int pair = 0; pair < 2 && element % 2 == 0; ++pair)
                byte_pairs[pair] = emit.compute(Code::v_permute_bytes, lines[2 * pair + 1][word], lines[2 * pair][word],
                                                selectors_[2 + element / 2 % 2]);
            row = emit.compute(Code::v_permute_bytes, byte_pairs[1], byte_pairs[0], selectors_[element % 2]);
        } else {
            row = gather_packed(lines, element);
        }
        lds_->write(row, stream.write_bytes(), {point.line + element, point.byte}, buffer);
    }
}

/// One element of each line, for types narrower than a byte. Either end may straddle two dwords.
Range TileWriter::gather_packed(std::span<const Range> lines, int element) {
    Emitter& emit = context_->emit;
    const int bits = tile_->stream.source.bits;
    const int word = element * bits / 32;
    const int bit = element * bits % 32;
    const Range row = emit.vgprs(tile_->stream.write_bytes() / 4);
    for (int line = 0; line < std::ssize(lines); ++line) {
        const Range from = lines[line];
        const Range value =
            bit + bits <= 32
                ? emit.compute(Code::v_field, from[word], bit, bits)
                : emit.compute(Code::v_field, emit.compute(Code::v_align, from[word + 1], from[word], bit), 0, bits);
        const Range to = row[line * bits / 32];
        const int at = line * bits % 32;
        emit.compute_into(to, Code::v_shift_left_or, value, at, at == 0 ? Source(0) : Source(to));
        if (at + bits > 32)
            emit.compute_into(to[1], Code::v_shift_right, 32 - at, value);
    }
    return row;
}

} // namespace gemmery::amdgpu
