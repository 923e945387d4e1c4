#pragma once

#include "lower/integer.hpp"
#include "plan/gpu_plan.hpp"

#include <map>

namespace gemmery::amdgpu {

/// Where this workgroup's batch of a tensor lies.
struct TensorView {
    const Tensor* tensor = nullptr;
    Wide base;
    Wide pitch; ///< bytes from one line to the next
    Wide slice; ///< bytes from one partial sum to the next

    /// The address of an element, given by its index along `axis` and along the other axis. An
    /// axis that the tensor repeats along is ignored.
    Wide address(Emitter& emit, Axis axis, const Int& along, const Int& across) const;
    /// Bytes from one element to the next along `axis`.
    Wide stride(Axis axis) const;
};

/// What all parts of one kernel's code share: its emitter, its arguments and its place in the grid.
class Context {
public:
    Context(const Machine& target, const Vocabulary& vocabulary, const GpuPlan& whole, const Stage& part);

    Int thread() { return {emit, vgpr(0)}; }
    Int lane() { return thread() % emit.chip.wave_size; }
    const Int& wave() const { return wave_; }
    /// Where this wave's part of a tile starts, along side 0 or 1.
    Int wave_offset(const Tiling& tiling, int side);
    const Int& tile_index() const { return tile_index_; }
    const Int& split_index() const { return split_index_; }

    /// Loads the arguments of tensors and scalars that are not loaded yet. The code at this point
    /// must run before every use of them.
    void open(std::span<const TensorId> ids);
    const TensorView& view(TensorId id) const { return views_.at(id); }
    Range scalar(TensorId id) const { return loaded_.at(flow[id].name); }
    Int extent(TensorId id, Axis axis);
    /// An address at which 16 bytes can always be read.
    Wide harmless_address() { return Wide::in(emit, sgpr(0, 2)); }

    Kernel finish() &&;

    Emitter emit;
    const Machine& machine;
    const GpuPlan& plan;
    const Stage& stage;
    Dataflow flow;

private:
    void load_argument(const ArgumentSlot& slot, Range into);
    void load(const std::string& name);
    void receive_preloaded();
    void read_ids();
    Wide stride(const Size& size);
    TensorView make_view(TensorId id);

    std::vector<ArgumentSlot> slots_;
    std::map<std::string, Range, std::less<>> loaded_;
    std::map<TensorId, TensorView> views_;
    int preloaded_dwords_ = 0;
    Int wave_;
    Int tile_index_;
    Int split_index_;
    Int batch_index_;
};

} // namespace gemmery::amdgpu
