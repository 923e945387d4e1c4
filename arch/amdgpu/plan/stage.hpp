#pragma once

#include "plan/candidate.hpp"
#include "plan/dataflow.hpp"

#include <optional>
#include <vector>

namespace gemmery::amdgpu {

struct ProductNode;

/// A tensor that is computed tile by tile in registers, laid out as a product's result.
struct Frame {
    TensorId root{};
    Axis run_axis = column_axis; ///< along a lane's registers; the other axis goes across lanes
    Tiling tiling;
    std::vector<ProductNode> products; ///< those in the root's cone
};

struct ProductNode {
    ProductPlan plan;
    /// By side, for an operand that the kernel computes. Its run axis is the product's K.
    std::array<std::optional<Frame>, 2> operands;
    /// Side 1 is a softmax of its frame, normalised as the product runs.
    bool running_softmax = false;
    /// Its frame is swept, and all of its K is one tile, so side 1 can stay in LDS for the whole sweep.
    bool resident = false;
    /// Its tiles are fetched ahead, and the last of K is summed first. Otherwise K is summed in order.
    bool pipelined = false;
};

/// A pass over whole rows, before all else in the kernel.
struct Reduction {
    OpKind kind = OpKind::row_sum;
    TensorId out{};
    Frame frame;
};

/// One kernel: it writes one output.
struct Stage {
    Frame frame;
    std::vector<Reduction> reductions;
    FragmentLayout layout; ///< of every register tile
    int strip = 1;         ///< fragments along the run axis that the epilogue takes at a time
    Resources resources;
    std::optional<Cost> cost;
    /// Scalars, such as alpha, that `scale` a lone product. If one is 0, the operands are not read.
    std::vector<TensorId> factors;

    TensorId output() const { return frame.root; }
};

/// The product, if the kernel has just one, from memory, which no other kernel computes, and only
/// elementwise work after it.
const Op* lone_product(const Dataflow& flow);

/// The scalars by which `scale` multiplies a tensor on every way from it to the kernel's output.
std::vector<TensorId> factors_of(const Dataflow& flow, TensorId tensor);

/// The kernel around a lone product.
Stage stage_around(const Dataflow& flow, const Candidate& candidate);

} // namespace gemmery::amdgpu
