#pragma once

#include "plan/product.hpp"

#include <gemmery/program.hpp>

#include <vector>

namespace gemmery::amdgpu {

constexpr Axis other_axis(Axis axis) { return axis == row_axis ? column_axis : row_axis; }
constexpr bool is_reduction(OpKind kind) {
    return kind == OpKind::row_max || kind == OpKind::row_sum || kind == OpKind::softmax;
}

/// A program as one kernel sees it: that kernel's output and the intermediates are computed, and
/// all else is read.
class Dataflow {
public:
    Dataflow(const Program& program, TensorId output);

    const Program& program() const { return *program_; }
    const Tensor& operator[](TensorId id) const { return (*program_)[id]; }
    TensorId output() const { return output_; }

    /// The operation that computes a tensor in this kernel, or null.
    const Op* producer(TensorId id) const { return producers_[static_cast<std::size_t>(id)]; }

    /// The tensors that one element of `root` is made from by elementwise steps, each once, after
    /// its own operands, and `root` last. Products and row results are among them, but are not
    /// looked into; a softmax also depends on its operand's element.
    std::vector<TensorId> cone(TensorId root) const;

    /// Every tensor that the kernel reads or writes in memory, or takes as a scalar.
    std::vector<TensorId> externals() const;

    /// The most registers per element that evaluating `root` keeps alive at once.
    int live_registers(TensorId root) const;

    /// Whether the kernel of another output computes one of this kernel's products or row sums too.
    bool shares_a_sum() const;

    /// A product whose result has `run_axis` along a lane's registers. Its factors a and b enter it as
    /// `types`, by default the program's `product_types`.
    ProductProblem product(const Op& op, Axis run_axis, std::optional<std::array<DType, 2>> types = {}) const;

private:
    const Program* program_;
    TensorId output_;
    std::vector<const Op*> producers_;
};

/// The operands from which `op` makes an element without looking at other elements.
SmallVector<TensorId, 2> elementwise_operands(const Op& op);

} // namespace gemmery::amdgpu
