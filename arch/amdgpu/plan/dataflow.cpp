#include "plan/dataflow.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>

namespace gemmery::amdgpu {
namespace {

int line_alignment(const Tensor& tensor) {
    std::int64_t bits = 8 * LdsLayout::granule;
    for (const Axis axis : {batch_axis, other_axis(tensor.contiguous_axis())})
        if (tensor.shape[axis].value > 1 || axis != batch_axis)
            bits = std::gcd(bits, tensor.strides[axis].value % bits * bits_of(tensor.dtype));
    return static_cast<int>(bits / 8);
}

StreamSource source_of(const Program& program, TensorId id, Axis k_axis, int side, char letter) {
    const Tensor& tensor = program[id];
    return {.tensor = id,
            .k_axis = k_axis,
            .k_contiguous = tensor.contiguous_axis() == k_axis,
            .bits = bits_of(tensor.dtype),
            .side = side,
            .letter = letter,
            .line_alignment = line_alignment(tensor)};
}

/// By TensorId: what the kernels of the outputs that are `wanted` read, compute or write.
std::vector<bool> used_by_kernels(const Program& program, auto wanted) {
    std::vector<bool> used(program.tensors.size());
    for (const Op& op : std::views::reverse(program.ops)) {
        if (program[op.out].in_memory() ? !wanted(op.out) : !used[static_cast<std::size_t>(op.out)])
            continue;
        for (const auto id : {std::optional(op.out), std::optional(op.a), op.b, op.block_scales_a, op.block_scales_b})
            if (id)
                used[static_cast<std::size_t>(*id)] = true;
    }
    return used;
}

} // namespace

SmallVector<TensorId, 2> elementwise_operands(const Op& op) {
    if (op.kind == OpKind::gemm || op.kind == OpKind::row_max || op.kind == OpKind::row_sum)
        return {};
    if (op.b)
        return {op.a, *op.b};
    return {op.a};
}

Dataflow::Dataflow(const Program& program, TensorId output)
    : program_(&program), output_(output), producers_(program.tensors.size()) {
    for (const Op& op : program.ops)
        if (op.out == output || program[op.out].kind == Tensor::Kind::intermediate)
            producers_[static_cast<std::size_t>(op.out)] = &op;
}

std::vector<TensorId> Dataflow::cone(TensorId root) const {
    std::vector<TensorId> order;
    const auto visit = [&](const auto& self, TensorId id) -> void {
        if (std::ranges::find(order, id) != order.end())
            return;
        if (const Op* op = producer(id))
            for (const TensorId operand : elementwise_operands(*op))
                self(self, operand);
        order.push_back(id);
    };
    visit(visit, root);
    return order;
}

bool Dataflow::shares_a_sum() const {
    const std::vector<bool> here = used_by_kernels(*program_, [&](TensorId output) { return output == output_; });
    const std::vector<bool> elsewhere = used_by_kernels(*program_, [&](TensorId output) { return output != output_; });
    return std::ranges::any_of(program_->ops, [&](const Op& op) {
        const auto index = static_cast<std::size_t>(op.out);
        const bool sums = op.kind == OpKind::gemm || op.kind == OpKind::row_sum || op.kind == OpKind::softmax;
        return sums && !(*this)[op.out].in_memory() && here[index] && elsewhere[index];
    });
}

std::vector<TensorId> Dataflow::externals() const {
    const std::vector<bool> needed = used_by_kernels(*program_, [&](TensorId output) { return output == output_; });
    std::vector<TensorId> found;
    for (std::uint32_t index = 0; index < needed.size(); ++index) {
        const Tensor& tensor = program_->tensors[index];
        if (needed[index] && (tensor.in_memory() || tensor.kind == Tensor::Kind::scalar))
            found.push_back(TensorId{index});
    }
    return found;
}

int Dataflow::live_registers(TensorId root) const {
    const std::vector<TensorId> order = cone(root);
    const auto width = [&](TensorId id) {
        const Tensor& tensor = (*this)[id];
        const bool uniform = tensor.kind == Tensor::Kind::scalar || tensor.kind == Tensor::Kind::constant;
        return uniform ? 0 : (bits_of(tensor.dtype) + 31) / 32;
    };
    std::map<TensorId, int> uses;
    int live = 0;
    for (const TensorId id : order)
        if (const Op* op = producer(id)) {
            live += op->kind == OpKind::gemm ? width(id) : 0;
            for (const TensorId operand : elementwise_operands(*op))
                ++uses[operand];
        }

    int peak = live;
    for (const TensorId id : order) {
        const Op* op = producer(id);
        if (op != nullptr && op->kind == OpKind::gemm)
            continue;
        live += width(id);
        peak = std::max(peak, live);
        if (op != nullptr)
            for (const TensorId operand : elementwise_operands(*op))
                live -= --uses[operand] == 0 ? width(operand) : 0;
    }
    return peak + 1; // a value while it is packed or unpacked
}

ProductProblem Dataflow::product(const Op& op, Axis run_axis, std::optional<std::array<DType, 2>> types) const {
    const Tensor& out = (*this)[op.out];
    ProductProblem problem{
        .out = op.out, .accumulator = program_->compute_type(op), .batch = (*this)[output_].shape[batch_axis].value};
    for (const bool is_a : {true, false}) {
        const int side = is_a == (run_axis == row_axis) ? 0 : 1;
        const Axis usual_k = is_a ? column_axis : row_axis;
        const char letter = is_a ? 'A' : 'B';
        ProductOperand& operand = problem.sides[side];
        operand.tensor = is_a ? op.a : *op.b;
        operand.k_axis = (is_a ? op.transpose_a : op.transpose_b) ? other_axis(usual_k) : usual_k;
        operand.type = types.value_or(program_->product_types(op))[is_a ? 0 : 1];
        operand.extent = out.shape[other_axis(usual_k)].value;
        const Tensor& tensor = (*this)[operand.tensor];
        problem.k = tensor.shape[operand.k_axis].value;
        if (tensor.in_memory() && tensor.dtype == operand.type)
            operand.stream = source_of(*program_, operand.tensor, operand.k_axis, side, letter);
        if (const std::optional<TensorId> scales = is_a ? op.block_scales_a : op.block_scales_b) {
            operand.scales = source_of(*program_, *scales, usual_k, side, letter);
            operand.scales->k_per_element = scale_block;
        }
    }
    return problem;
}

} // namespace gemmery::amdgpu
