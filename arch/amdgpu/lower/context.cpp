#include "lower/context.hpp"

#include "plan/arguments.hpp"

#include <algorithm>

namespace gemmery::amdgpu {
namespace {

constexpr Range argument_pointer = sgpr(0, 2);

} // namespace

Wide TensorView::address(Emitter& emit, Axis axis, const Int& along, const Int& across) const {
    const Axis contiguous = tensor->contiguous_axis();
    const Int line = tensor->broadcasts(other_axis(contiguous)) ? 0 : axis == contiguous ? across : along;
    const Int element = tensor->broadcasts(contiguous) ? 0 : axis == contiguous ? along : across;
    const Wide start = advance(emit, base, line, pitch);
    const int bits = bits_of(tensor->dtype);
    // Packed elements are addressed only in groups that fill whole bytes.
    return bits < 8 ? advance(emit, start, element / 4, {bits / 2}) : advance(emit, start, element, {bits / 8});
}

Wide TensorView::stride(Axis axis) const {
    return axis == tensor->contiguous_axis() ? Wide{bits_of(tensor->dtype) / 8} : pitch;
}

Context::Context(const Machine& target, const Vocabulary& vocabulary, const GpuPlan& whole, const Stage& part)
    : emit(vocabulary), machine(target), plan(whole), stage(part), flow(whole.program, part.output()) {
    for (LaunchRecipe::Argument& argument : lay_out_arguments(flow, stage))
        slots_.push_back(std::move(argument.slot));
    if (plan.delivery.preload)
        receive_preloaded();
    emit.add_in_order(vocabulary.entry());
    for (const ArgumentSlot& slot : slots_)
        if (slot.type == ArgumentType::u32)
            load(slot.name);
    read_ids();
}

void Context::load_argument(const ArgumentSlot& slot, Range into) {
    emit.note(slot.name);
    Instruction& instruction = emit.add(emit.vocabulary.transfer(Transfer::scalar_load, static_cast<int>(slot.size)));
    put(instruction, role::sdst, into);
    put(instruction, role::sbase, argument_pointer);
    instruction.set(Operand::immediate(role::offset, slot.offset));
}

void Context::load(const std::string& name) {
    if (name.empty() || loaded_.contains(name))
        return;
    const ArgumentSlot& slot = *std::ranges::find(slots_, name, &ArgumentSlot::name);
    load_argument(slot, loaded_[name] = emit.sgprs(static_cast<int>(slot.size / 4)));
}

/// Where not all firmware preloads, a prologue does the same, and firmware that does skips it.
void Context::receive_preloaded() {
    constexpr int enough_for_a_product = 16;
    const bool has_prologue = emit.chip.entry.preload_prologue_bytes != 0;
    const int room = std::min(enough_for_a_product, emit.chip.entry.max_user_sgprs - 2);
    for (const ArgumentSlot& slot : slots_)
        if (const auto end = static_cast<int>(slot.offset + slot.size) / 4; end <= room) {
            const Range registers = sgpr(argument_pointer.end() + slot.offset / 4, slot.size / 4);
            if (has_prologue)
                load_argument(slot, registers);
            loaded_.emplace(slot.name, registers);
            preloaded_dwords_ = end;
        }
    if (has_prologue)
        emit.place(emit.label("start"));
}

void Context::read_ids() {
    const Chip& chip = emit.chip;
    if (chip.entry.workgroup_ids_in_ttmp) {
        const Int y_and_z(emit, ttmp(7));
        tile_index_ = {emit, ttmp(9)};
        split_index_ = plan.slices(stage.output()) > 1 ? y_and_z & 0xffff : 0;
        batch_index_ = y_and_z >> 16;
    } else {
        const int first = std::max(2 + preloaded_dwords_, chip.wave_size == 32 ? chip.entry.min_user_sgprs : 0);
        tile_index_ = {emit, sgpr(first)};
        split_index_ = plan.slices(stage.output()) > 1 ? Int(emit, sgpr(first + 1)) : 0;
        batch_index_ = {emit, sgpr(first + 2)};
    }
    if (stage.frame.tiling.wave_count() > 1)
        wave_ = Int(emit, emit.compute(Code::v_first_lane, thread())) / chip.wave_size;
}

Int Context::wave_offset(const Tiling& tiling, int side) {
    if (tiling.waves[side] == 1)
        return 0;
    return (side == 0 ? wave_ % tiling.waves[0] : wave_ / tiling.waves[0]) * tiling.wave_extent(side);
}

Int Context::extent(TensorId id, Axis axis) {
    const Size& size = flow[id].shape[axis];
    return size.name.empty() ? Int(static_cast<std::int32_t>(size.value)) : Int(emit, loaded_.at(size.name));
}

Wide Context::stride(const Size& size) {
    if (size.name.empty())
        return Wide::constant(size.value);
    const Range registers = loaded_.at(size.name);
    return registers.count == 2 ? Wide::in(emit, registers) : Wide{Int(emit, registers)};
}

void Context::open(std::span<const TensorId> ids) {
    // All loads go first, so that they wait for memory together.
    for (const TensorId id : ids) {
        load(flow[id].name);
        if (flow[id].in_memory())
            for (const Size& size : flow[id].strides)
                load(size.name);
    }
    for (const TensorId id : ids)
        if (flow[id].in_memory() && !views_.contains(id))
            views_.emplace(id, make_view(id));
}

TensorView Context::make_view(TensorId id) {
    const Tensor& tensor = flow[id];
    const int bits = bits_of(tensor.dtype);
    const Axis lines = other_axis(tensor.contiguous_axis());
    TensorView view{.tensor = &tensor,
                    .base = Wide::in(emit, loaded_.at(tensor.name)),
                    .pitch = bytes_of(emit, stride(tensor.strides[lines]), bits)};
    if (const int slices = plan.slices(id); slices > 1) {
        view.slice = advance(emit, {}, extent(id, lines), view.pitch);
        view.base = advance(emit, view.base, batch_index_ * slices + split_index_, view.slice);
    } else if (!tensor.broadcasts(batch_axis)) {
        view.base = advance(emit, view.base, batch_index_, bytes_of(emit, stride(tensor.strides[batch_axis]), bits));
    }
    return view;
}

Kernel Context::finish() && {
    const Chip& chip = emit.chip;
    Kernel kernel = std::move(emit).finish();
    kernel.name = plan.kernel_name(stage);
    kernel.arguments = std::move(slots_);
    kernel.threads = static_cast<std::uint32_t>(stage.frame.tiling.wave_count() * chip.wave_size);
    kernel.shared_bytes = static_cast<std::uint32_t>(stage.resources.lds_bytes);
    if (preloaded_dwords_ != 0)
        kernel.attributes.set(attribute::preloaded_dwords, preloaded_dwords_);
    return kernel;
}

} // namespace gemmery::amdgpu
