#include "plan/stage.hpp"

#include <algorithm>
#include <ranges>
#include <set>

namespace gemmery::amdgpu {

const Op* lone_product(const Dataflow& flow) {
    const Op* product = nullptr;
    for (const TensorId id : flow.cone(flow.output())) {
        const Op* op = flow.producer(id);
        if (op == nullptr)
            continue;
        if (is_reduction(op->kind) || (op->kind == OpKind::gemm && product != nullptr))
            return nullptr;
        if (op->kind == OpKind::gemm)
            product = op;
    }
    if (product == nullptr || !flow.product(*product, row_axis).from_memory() || flow.shares_a_sum())
        return nullptr;
    for (const Axis axis : {batch_axis, row_axis, column_axis})
        if (flow[product->out].broadcasts(axis) != flow[flow.output()].broadcasts(axis))
            return nullptr;
    return product;
}

std::vector<TensorId> factors_of(const Dataflow& flow, TensorId tensor) {
    const std::vector<TensorId> cone = flow.cone(flow.output());
    const auto is_needed_without = [&](TensorId factor) {
        std::set<TensorId> needed{flow.output()};
        for (const TensorId id : std::views::reverse(cone))
            if (const Op* op = flow.producer(id);
                op != nullptr && needed.contains(id) && !(op->kind == OpKind::scale && op->b == factor))
                for (const TensorId operand : elementwise_operands(*op))
                    needed.insert(operand);
        return needed.contains(tensor);
    };
    std::vector<TensorId> factors;
    for (const TensorId id : cone)
        if (flow[id].kind == Tensor::Kind::scalar && !is_needed_without(id))
            factors.push_back(id);
    return factors;
}

Stage stage_around(const Dataflow& flow, const Candidate& candidate) {
    const ProductPlan& product = candidate.product;
    const Tiling& tiling = product.tuning.tiling;
    Stage stage{
        .frame = {flow.output(), flow[flow.output()].contiguous_axis(), tiling, {{.plan = product, .pipelined = true}}},
        .layout = result_layout(*product.tuning.matrix),
        .resources = candidate.resources,
        .cost = candidate.cost};

    // A longer strip has more memory in flight, but is more code, and must not cost registers.
    constexpr int most_elements = 32;
    const int live = flow.live_registers(flow.output());
    for (int strip = 2; strip * stage.layout.slots() <= most_elements; ++strip)
        if (tiling.fragments[0] % strip == 0 && evaluation_vgprs(live, stage.layout, strip) <= product.working_vgprs)
            stage.strip = strip;
    return stage;
}

} // namespace gemmery::amdgpu
