// Works backwards from one tile of an output to the window of each tensor that it needs, then
// forwards to compute those windows. An axis of a window either moves with the tile or is whole:
// a product needs all of K, and a row operation all of its row. So a smaller tile shrinks every
// intermediate, and none ever leaves the chip.

#include "chain.hpp"

#include <algorithm>
#include <map>
#include <ranges>

namespace gemmery::pe {
namespace {

using Window = std::array<Follows, 2>;

struct Use {
    Handle Operation::* operand;
    TensorId tensor;
    Window window;
    bool transposed;
};

/// A window of an intermediate.
struct Node {
    int uses = 0;
    ScalarSet guard = ~ScalarSet{0}; ///< what all its uses have in common
    Handle handle;
};

class ChainBuilder {
public:
    ChainBuilder(const Program& program, const Arguments& arguments, Chain& chain)
        : program_(program), arguments_(arguments), chain_(chain) {}

    void build() {
        const Shape tiles = chain_.grid.tiles;
        const Window root{tiles[0] > 1 ? Follows::tile_row : Follows::nothing,
                          tiles[1] > 1 ? Follows::tile_column : Follows::nothing};
        nodes_[{chain_.output, root}].guard = 0;
        for (const Op& op : std::views::reverse(program_.ops))
            for_each_window(op, [&](Window window, const Node& node) { demand(op, window, node.guard); });
        for (const Op& op : program_.ops)
            for_each_window(op, [&](Window window, Node& node) { compute(op, window, node); });
    }

private:
    void for_each_window(const Op& op, auto visit) {
        for (auto node = nodes_.lower_bound({op.out, {}}); node != nodes_.end() && node->first.first == op.out; ++node)
            visit(node->first.second, node->second);
    }

    bool on_chip(TensorId id) const { return program_[id].kind == Tensor::Kind::intermediate; }

    SmallVector<Use, 4> uses_of(const Op& op, Window window) const {
        SmallVector<Use, 4> uses;
        const auto add = [&](Handle Operation::* operand, std::optional<TensorId> id, Window part, bool transposed) {
            if (!id)
                return;
            if (transposed)
                std::swap(part[0], part[1]);
            for (const std::size_t axis : {0, 1})
                if (program_[*id].shape[row_axis + axis].value == 1)
                    part[axis] = Follows::nothing;
            uses.push_back({operand, *id, part, transposed});
        };
        // A row operation's result has one column, so `window` already spans its operand's rows.
        const bool product = op.kind == OpKind::gemm;
        const Window rows{window[0], Follows::nothing};
        const Window columns{Follows::nothing, window[1]};
        add(&Operation::a, op.a, product ? rows : window, product && op.transpose_a);
        add(&Operation::b, op.b, product ? columns : window, product && op.transpose_b);
        add(&Operation::scales_a, op.block_scales_a, rows, false);
        add(&Operation::scales_b, op.block_scales_b, columns, false);
        return uses;
    }

    void demand(const Op& op, Window window, ScalarSet guard) {
        if (op.kind == OpKind::scale && program_[*op.b].kind == Tensor::Kind::scalar)
            guard |= guard_of(given(*op.b, {}));
        for (const Use& use : uses_of(op, window)) {
            if (!on_chip(use.tensor))
                continue;
            Node& node = nodes_[{use.tensor, use.window}];
            ++node.uses;
            node.guard &= guard;
        }
    }

    Shape shape_of(const Tensor& tensor, Window window) const {
        Shape shape{tensor.shape[row_axis].value, tensor.shape[column_axis].value};
        for (const std::size_t axis : {0, 1})
            if (window[axis] != Follows::nothing)
                shape[axis] = chain_.grid.tile[window[axis] == Follows::tile_row ? 0 : 1];
        return shape;
    }

    /// A tensor that is no intermediate.
    Handle given(TensorId id, Window window) const {
        const Tensor& tensor = program_[id];
        if (tensor.kind == Tensor::Kind::constant)
            return Handle::constant(tensor.value);
        if (tensor.kind == Tensor::Kind::scalar)
            return Handle::scalar(arguments_.index_of(id));
        Handle handle = chain_.context.ref(0, shape_of(tensor, window), tensor.dtype);
        handle.argument = arguments_.index_of(id);
        handle.batch_stride = tensor.shape[batch_axis].value > 1 ? tensor.strides[batch_axis].value : 0;
        for (const std::size_t axis : {0, 1}) {
            const std::int64_t extent = tensor.shape[row_axis + axis].value;
            handle.axes[axis].stride = extent > 1 ? tensor.strides[row_axis + axis].value : 0;
            handle.axes[axis].follows = window[axis];
            handle.axes[axis].bound = window[axis] == Follows::nothing ? 0 : extent;
        }
        return handle;
    }

    void compute(const Op& op, Window window, Node& node) {
        Operation operation{.kind = op.kind, .compute = program_.compute_type(op), .guard = node.guard};
        SmallVector<Handle, 4> dead;
        for (const Use& use : uses_of(op, window)) {
            Handle& handle = operation.*use.operand;
            if (on_chip(use.tensor)) {
                Node& source = nodes_.at({use.tensor, use.window});
                handle = source.handle;
                if (--source.uses == 0)
                    dead.push_back(handle);
            } else {
                handle = given(use.tensor, use.window);
            }
            if (use.transposed)
                handle = handle.transposed();
        }
        operation.out = on_chip(op.out) ? place(op.out, window, !operation.reduces(), dead) : given(op.out, window);
        node.handle = chain_.context.composite(operation);
        for (const Handle& handle : dead)
            if (handle != node.handle)
                chain_.context.release(handle);
    }

    Handle place(TensorId id, Window window, bool elementwise, const SmallVector<Handle, 4>& dead) {
        const Shape shape = shape_of(program_[id], window);
        const DType dtype = program_[id].dtype;
        for (const Handle& handle : dead)
            if (elementwise && handle.shape() == shape && handle.dtype == dtype)
                return handle;
        const Handle handle = chain_.context.allocate(shape, dtype);
        if (!chain_.largest_part || handle.bytes() > chain_.largest_part.bytes()) {
            chain_.largest = id;
            chain_.largest_part = handle;
        }
        return handle;
    }

    const Program& program_;
    const Arguments& arguments_;
    Chain& chain_;
    std::map<std::pair<TensorId, Window>, Node> nodes_;
};

} // namespace

Chain chain_of(const Program& program, const Arguments& arguments, TensorId output, Shape tile, Scratch scratch) {
    const auto& shape = program[output].shape;
    const std::int64_t rows = shape[row_axis].value;
    const std::int64_t columns = shape[column_axis].value;
    const TileGrid grid{shape[batch_axis].value,
                        {ceil_div(rows, tile[0]), ceil_div(columns, tile[1])},
                        {std::min(rows, tile[0]), std::min(columns, tile[1])}};
    Chain chain{output, grid, Context(scratch)};
    ChainBuilder(program, arguments, chain).build();
    return chain;
}

} // namespace gemmery::pe
