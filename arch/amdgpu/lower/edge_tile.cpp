#include "lower/edge_tile.hpp"

#include "plan/arithmetic.hpp"

namespace gemmery::amdgpu {
namespace {

/// Elements that are fetched together, so that they wait for memory together.
constexpr int patch_batch = 4;

Range load(Emitter& emit, const Wide& address, int bytes, const CachePolicy& cache) {
    const Range result = emit.vgprs(ceil_div(bytes, 4));
    emit.add(GlobalAccess{.bytes = bytes, .result = result, .address = in_vgpr_pair(emit, address), .cache = cache});
    return result;
}

/// The bytes that hold an element: for a packed one, its first and its last.
std::array<Range, 2> fetch_element(Emitter& emit, const TileWindow& window, const Wide& line, const Int& element,
                                   int bits) {
    if (bits >= 8)
        return {load(emit, advance(emit, line, element, {bits / 8}), bits / 8, window.cache)};
    const auto byte_with = [&](const Int& bit) {
        return load(emit, advance(emit, line, bit / 8, {1}), 1, window.cache);
    };
    const Range first = byte_with(element * bits);
    return {first, 8 % bits == 0 ? first : byte_with(element * bits + (bits - 1))};
}

void write_element(Emitter& emit, const LdsTile& tile, const Int& line, const Int& element, std::array<Range, 2> held) {
    const StreamPlan& stream = tile.stream;
    const int bits = stream.source.bits;
    const bool turned = stream.turn == StreamPlan::Turn::before_write;
    const Int position = turned ? line : element;
    const auto write = [&](const Instruction& example, const Int& byte, Range data) {
        const Range address = emit.in_vgprs(stream.lds.address<Int>({turned ? element : line, byte}) + stream.lds_base);
        Instruction& instruction = emit.add(example);
        put(instruction, role::addr, address);
        put(instruction, role::data0, data);
        tag(instruction, tile.buffer(0), Access::write);
    };
    if (bits >= 8)
        return write(emit.vocabulary.transfer(Transfer::lds_write, bits / 8), position * (bits / 8), held[0]);

    // Packed elements share their dwords with other lanes' elements, and were written as zeros.
    const Range bytes = emit.compute(Code::v_shift_left_or, held[1], 8, held[0]);
    const Int value(emit, emit.compute(Code::v_field, bytes, element * bits % 8, bits));
    const Int bit = position * bits;
    write(emit.vocabulary[Code::lds_or], bit / 32 * 4, emit.in_vgprs(value << bit % 32));
    if (32 % bits != 0)
        write(emit.vocabulary[Code::lds_or], (bit + (bits - 1)) / 32 * 4, emit.in_vgprs(value >> 1 >> (31 - bit % 32)));
}

} // namespace

TileWindow window_at(Context& context, const StreamPlan& stream, const Int& row, const Int& k, const Int& k_count) {
    const StreamSource& source = stream.source;
    const TensorView& view = context.view(source.tensor);
    const Axis row_axis = other_axis(source.k_axis);
    const Int extent = context.extent(source.tensor, row_axis);
    const bool whole_tiles = extent.is_constant() && extent.source().bits % stream.rows == 0;
    const Int rows = whole_tiles ? stream.rows : min(extent - row, stream.rows);
    const Int depth = ceil_div(k_count, source.k_per_element);
    return {view.address(context.emit, row_axis, row, k / source.k_per_element), view.pitch,
            source.k_contiguous ? rows : depth, source.k_contiguous ? depth : rows,
            CachePolicy::from_bits(source.letter == 'A' ? context.plan.non_temporal_a : context.plan.non_temporal_b)};
}

void fetch_edge_tile(Context& context, const TileWriter& writer, const TileWindow& window) {
    Emitter& emit = context.emit;
    const StreamPlan& stream = writer.tile().stream;
    const std::vector<LoadSlot> slots = load_slots(stream);
    const auto [covered_elements, covered_lines] = stream.covered();
    const bool cut_down = !window.lines.is(covered_lines);
    const bool cut_across = !window.elements.is(covered_elements);

    emit.note(fmt::format("load a tile of {}, minding its edges", context.flow[stream.source.tensor].name));
    const LanePlace lane = lane_place(context, stream);
    const Wide first =
        advance(emit, advance(emit, window.first, lane.line, window.pitch), lane.chunk, {stream.load_bytes()});
    const Int lines_left = cut_down ? window.lines - lane.line : 0;
    const Int chunks_left = cut_across ? window.elements / stream.vector - lane.chunk : 0;
    for (const LoadSlot& slot : slots)
        if (cut_down || cut_across)
            emit.move(writer.staging(slot), 0);

    for (const LoadSlot& slot : slots) {
        if (slot.line == 0 && cut_across)
            keep_lanes_below(emit, slot.chunk, chunks_left);
        if (cut_down)
            keep_lanes_below(emit, slot.line, lines_left);
        const int offset = slot.chunk * stream.load_bytes();
        const int near = offset % (emit.chip.buffer.max_offset + 1);
        const Wide address = advance(emit, advance(emit, first, slot.line, window.pitch), offset - near, {1});
        emit.add(GlobalAccess{.bytes = stream.load_bytes(),
                              .result = writer.staging(slot),
                              .address = in_vgpr_pair(emit, address),
                              .offset = near,
                              .cache = window.cache});
        if (slot.line == slots.back().line && (cut_down || cut_across))
            all_lanes(emit);
    }
}

// The wave that wrote the zeros patches them, so no barrier is needed. Each lane takes whole lines,
// and a batch that passes a line's end repeats its last element.
void patch_edge_tile(Context& context, const LdsTile& tile, const TileWindow& window) {
    Emitter& emit = context.emit;
    const StreamPlan& stream = tile.stream;
    const Int ragged = window.elements % stream.vector;
    if (ragged.is(0))
        return;
    const Label done = emit.label("patched");
    branch_if(emit, equal(ragged, 0), done);
    const LanePlace wave = wave_place(context, stream);
    if (stream.waves.across > 1)
        branch_if(emit, !below(window.elements / stream.vector - wave.chunk, stream.loads.across * stream.lanes.across),
                  done);

    const int lines_of_wave = stream.loads.down * stream.line_step();
    const Int end_line = min(wave.line + lines_of_wave, window.lines);
    const Int first_line(emit, emit.variable(wave.line));
    const Label next_lines = emit.label("patch_lines");
    emit.place(next_lines);
    const Int line = context.lane() + first_line;
    keep_lanes_below(emit, line, end_line);
    const Wide line_address = advance(emit, window.first, line, window.pitch);

    const Int first(emit, emit.variable(window.elements - ragged));
    const Label next_elements = emit.label("patch_elements");
    emit.place(next_elements);
    const Int last = window.elements - 1;
    std::vector<std::pair<Int, std::array<Range, 2>>> batch;
    for (int index = 0; index < std::min(patch_batch, stream.vector - 1); ++index) {
        const Int element = index == 0 ? first : min(first + index, last);
        batch.emplace_back(element, fetch_element(emit, window, line_address, element, stream.source.bits));
    }
    for (const auto& [element, held] : batch)
        write_element(emit, tile, line, element, held);
    emit.compute_into(first.source().range, Code::s_add, first, patch_batch);
    branch_if(emit, first < window.elements, next_elements);

    all_lanes(emit);
    if (lines_of_wave > emit.chip.wave_size) {
        emit.compute_into(first_line.source().range, Code::s_add, first_line, emit.chip.wave_size);
        branch_if(emit, first_line < end_line, next_lines);
    }
    emit.place(done);
}

} // namespace gemmery::amdgpu
