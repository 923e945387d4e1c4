#include "lower/tile_stream.hpp"

#include <algorithm>
#include <limits>

namespace gemmery::amdgpu {
namespace {

/// Offsets within a tile stay below this, and a descriptor covers twice as much.
constexpr int tile_reach = 1 << 30;
constexpr std::int32_t sign_bit = std::numeric_limits<std::int32_t>::min();

} // namespace

Int streamable_tiles(Context& context, const StreamPlan& stream, const TileWindow& window, const Int& tiles,
                     const Int& k_after) {
    Emitter& emit = context.emit;
    const Wide& pitch = window.pitch;
    const Int near = select(emit, below(pitch.low, tile_reach / stream.lines()), tiles, 0);
    Int allowed = select(emit, equal(pitch.high, 0), near, 0);
    // Tiles, and the loads along a line, are whole dwords apart, so all are aligned if the first and the pitch are.
    if (const int alignment = context.machine.direct.alignment; stream.direct && stream.source.bits < 8 * alignment)
        allowed = select(emit, equal((window.first.low | pitch.low) & (alignment - 1), 0), allowed, 0);
    if (stream.source.k_contiguous)
        return allowed;
    // A line's last load can run into the following lines, so enough of them must follow.
    const int overrun = stream.load_bytes();
    const Int lines_after = min(k_after / stream.source.k_per_element, overrun);
    return select(emit, below(lines_after * pitch.low, overrun), 0, allowed);
}

TileStream::TileStream(Context& context, const TileWriter& writer, const TileWindow& first, Range countdown,
                       int buffers)
    : context_(&context), writer_(&writer), slots_(load_slots(stream())), countdown_(countdown), cache_(first.cache) {
    Emitter& emit = context.emit;
    const std::string& name = context.flow[stream().source.tensor].name;
    emit.note(fmt::format("set up the stream of {}", name));
    TileWindow window = first;
    if (asynchronous()) {
        // No descriptor can switch these loads off, so without a tile they all read one safe place.
        const Condition idle = Int(emit, countdown) >= 0;
        const Wide safe = context.harmless_address();
        window.first = {select(emit, idle, safe.low, first.first.low), select(emit, idle, safe.high, first.first.high)};
        window.lines = select(emit, idle, 1, first.lines);
        window.elements = select(emit, idle, 1, first.elements);
    }

    // An instruction's offset moves the memory address along with the LDS address. The base is set
    // back, so that each load's own offset can take that out again.
    const int bias = stream().direct ? context.machine.direct.window : 0;
    descriptor_ = emit.sgprs(asynchronous() ? 2 : 4, name + " stream");
    add_into(emit, descriptor_, window.first, Wide::constant(-bias));
    if (!asynchronous())
        emit.move(descriptor_[3], static_cast<std::int32_t>(emit.chip.buffer.raw_word3));
    step_ = emit.sgprs(2);
    move(
        emit, step_,
        {stream().source.k_contiguous ? stream().depth * stream().source.bits / 8 : window.pitch.low * stream().depth});
    gate();
    compute_offsets(window, bias);
    if (!stream().direct)
        return;

    const LanePlace wave = wave_place(context, stream());
    const LdsLayout& lds = stream().lds;
    lds_start_ = (wave.chunk / stream().lanes.across * lds.lines + wave.line) * lds.row_bytes + stream().lds_base;
    if (!asynchronous())
        return;
    const Int lane_start = lds_start_ + context.lane() * stream().load_bytes();
    for (int buffer = 0; buffer < buffers; ++buffer)
        for (const LoadSlot& slot : slots_)
            if (instruction_offset(slot) == 0) {
                const int distance = buffer * lds.bytes() + lds_distance(slot);
                lds_addresses_.emplace_back(distance, emit.in_vgprs(lane_start + distance));
            }
}

/// From this wave's first direct load.
int TileStream::lds_distance(const LoadSlot& slot) const {
    return (slot.across * stream().lds.lines + slot.line) * stream().lds.row_bytes;
}

int TileStream::instruction_offset(const LoadSlot& slot) const {
    return stream().direct ? slot.line * stream().lds.row_bytes % context_->machine.direct.window : 0;
}

void TileStream::compute_offsets(const TileWindow& window, int bias) {
    const StreamPlan& plan = stream();
    const LanePlace lane = lane_place(*context_, plan);
    const bool cut_down = !window.lines.is(plan.covered().down);
    const bool cut_across = !window.elements.is(plan.covered().across);
    const Int last_line = window.lines - 1;
    const Int last_byte = (window.elements - 1) / plan.vector * plan.load_bytes();
    const Int first_byte = lane.chunk * plan.load_bytes();
    Int byte;
    for (const LoadSlot& slot : slots_) {
        const Int line = lane.line + slot.line;
        if (plan.direct || slot.line == 0) {
            // A direct load fills LDS in lane order, so the swizzle decides what each lane fetches.
            byte = (first_byte + slot.chunk * plan.load_bytes()) ^ (plan.direct ? plan.lds.flip(line) : 0);
            byte = cut_across ? min(byte, last_byte) : byte;
        }
        const Int offset = (cut_down ? min(line, last_line) : line) * window.pitch.low + byte;
        offsets_.push_back(context_->emit.in_vgprs(offset + (bias - instruction_offset(slot))));
    }
}

void TileStream::fetch(const LoadSlot& slot) {
    context_->emit.add(BufferAccess{.bytes = stream().load_bytes(),
                                    .data = writer_->staging(slot),
                                    .address = offsets_[slot.index],
                                    .descriptor = descriptor_,
                                    .cache = cache_});
}

void TileStream::fetch(int buffer) {
    for (const LoadSlot& slot : slots_)
        if (stream().direct)
            fetch_direct(slot, buffer);
        else
            fetch(slot);
}

void TileStream::fetch_direct(const LoadSlot& slot, int buffer) {
    Emitter& emit = context_->emit;
    const int offset = instruction_offset(slot);
    const int distance = buffer * stream().lds.bytes() + lds_distance(slot) - offset;
    if (!asynchronous() && offset == 0)
        emit.compute_into(m0, Code::s_add, lds_start_, distance);
    Instruction& load =
        asynchronous()
            ? emit.add(GlobalAccess{
                  .kind = GlobalAccess::Kind::load_to_lds,
                  .bytes = stream().load_bytes(),
                  .result = std::ranges::find(lds_addresses_, distance, &std::pair<int, Range>::first)->second,
                  .address = offsets_[slot.index],
                  .scalar_base = descriptor_,
                  .offset = offset,
                  .cache = cache_})
            : emit.add(BufferAccess{.kind = BufferAccess::Kind::load_to_lds,
                                    .bytes = stream().load_bytes(),
                                    .address = offsets_[slot.index],
                                    .descriptor = descriptor_,
                                    .offset = offset,
                                    .cache = cache_});
    tag(load, writer_->tile().buffer(buffer), Access::write);
    Emitter::pin_between_barriers(load);
}

/// Without a tile to fetch, a descriptor has no bytes in range.
void TileStream::gate() {
    if (!asynchronous())
        context_->emit.compute_into(descriptor_[2], Code::s_and, countdown_, sign_bit);
}

void TileStream::advance_tile() {
    Emitter& emit = context_->emit;
    if (asynchronous()) { // stay on the last tile
        emit.compute(Code::s_less, countdown_, 0);
        emit.compute_into(step_[0], Code::s_select, step_[0], 0);
    }
    const Range base = descriptor_.slice(0, 2);
    add_into(emit, base, Wide::in(emit, base), Wide::in(emit, step_));
    gate();
}

} // namespace gemmery::amdgpu
