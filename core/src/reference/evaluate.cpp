#include "reference/rounding.hpp"

namespace gemmery::reference {
namespace {

std::size_t index_of(TensorId id) { return static_cast<std::size_t>(id); }

Values transposed(const Values& x) {
    const auto [batches, rows, columns] = x.shape;
    Values result{.shape = {batches, columns, rows}, .values = std::vector<double>(x.values.size())};
    for (std::size_t batch = 0, from = 0; batch < batches; ++batch)
        for (std::size_t row = 0; row < rows; ++row)
            for (std::size_t column = 0; column < columns; ++column, ++from)
                result.set((batch * columns + column) * rows + row, x[from]);
    return result;
}

void apply_block_scales(Values& x, const Values& scales, Axis k_axis) {
    const std::size_t row_block = k_axis == row_axis ? scale_block : 1;
    const std::size_t column_block = k_axis == column_axis ? scale_block : 1;
    for (std::size_t batch = 0, at = 0; batch < x.shape[batch_axis]; ++batch)
        for (std::size_t row = 0; row < x.shape[row_axis]; ++row)
            for (std::size_t column = 0; column < x.columns(); ++column, ++at) {
                const double scale = scales.values[scales.row_start(batch, row / row_block) + column / column_block];
                x.set(at, {x.values[at] * scale, x[at].error * scale});
            }
}

class Evaluator {
public:
    Evaluator(const Program& program, std::vector<Values> tensors, const Options& options)
        : program_(program), tensors_(std::move(tensors)), options_(options), reads_left_(program.tensors.size()) {
        for (const Op& op : program.ops)
            for (const auto& operand : {std::optional(op.a), op.b})
                if (operand)
                    ++reads_left_[index_of(*operand)];
        for (std::size_t i = 0; i < tensors_.size(); ++i)
            if (const Tensor& tensor = program.tensors[i];
                tensor.kind == Tensor::Kind::scalar || tensor.kind == Tensor::Kind::constant)
                tensors_[i].values = {rounded(tensor.dtype, tensor.value)};
    }

    void step(const Op& op, const Deliver& deliver) {
        const Tensor& tensor = program_[op.out];
        Values result = op.kind == OpKind::gemm ? multiply(op) : op.kind == OpKind::cast ? take(op.a) : compute(op);
        if (tensor.kind == Tensor::Kind::output)
            result = deliver(tensor, result);
        else if (op.kind == OpKind::cast)
            cast_to(tensor.dtype, result);
        if (reads_left_[index_of(op.out)] != 0)
            tensors_[index_of(op.out)] = std::move(result);
    }

private:
    /// The last reader takes the memory with it.
    Values take(TensorId id) {
        Values& held = tensors_[index_of(id)];
        return --reads_left_[index_of(id)] == 0 ? std::move(held) : held;
    }

    /// `index` is 0 for a, and 1 for b.
    Factor factor(const Op& op, int index) {
        const TensorId id = index == 0 ? op.a : *op.b;
        const Tensor& tensor = program_[id];
        const DType type = program_.product_types(op)[index];
        Values x = take(id);
        if (const bool computed = tensor.kind == Tensor::Kind::intermediate && tensor.dtype == DType::f32;
            computed && program_.producer(id)->kind == OpKind::softmax)
            allow_softmax_rounding(type, program_.exponentials_type(op, index), x);
        else if (type != tensor.dtype)
            allow_rounding(type, x);
        if (index == 0 ? op.transpose_a : op.transpose_b)
            x = transposed(x);
        if (const std::optional<TensorId> scales = index == 0 ? op.block_scales_a : op.block_scales_b)
            apply_block_scales(x, tensors_[index_of(*scales)], index == 0 ? column_axis : row_axis);
        const DType narrowest = program_.exponentials_type(op, index).value_or(tensor.dtype);
        return {std::move(x), narrowest, tensor.kind == Tensor::Kind::input};
    }

    Values multiply(const Op& op) { return product(factor(op, 0), factor(op, 1), program_.compute_type(op), options_); }

    Values operand(TensorId id, DType compute) {
        Values x = take(id);
        if (program_[id].dtype == DType::i32 && compute == DType::f32)
            cast_to(compute, x);
        return x;
    }

    Values compute(const Op& op) {
        const DType type = program_.compute_type(op);
        const Values a = operand(op.a, type);
        const Values b = op.b ? operand(*op.b, type) : Values{};
        Values result = Values::shaped_like(program_[op.out]);
        apply(op.kind, a, op.b ? b : a, type, options_, result);
        return result;
    }

    const Program& program_;
    std::vector<Values> tensors_;
    const Options& options_;
    std::vector<int> reads_left_;
};

} // namespace

Values Values::shaped_like(const Tensor& tensor) {
    Values result;
    std::ranges::transform(tensor.shape, result.shape.begin(), &Size::value);
    result.values.resize(result.shape[batch_axis] * result.shape[row_axis] * result.shape[column_axis]);
    return result;
}

double Options::roundings(std::size_t terms) const {
    // Higham and Mary, "A New Approach to Probabilistic Rounding Error Analysis" (2019).
    const double most = static_cast<double>(terms) + 2;
    return worst_case ? most : std::min(most, 4 * std::sqrt(most));
}

void evaluate(const Program& program, std::vector<Values> tensors, const Options& options, const Deliver& deliver) {
    Evaluator evaluator(program, std::move(tensors), options);
    for (const Op& op : program.ops)
        evaluator.step(op, deliver);
}

} // namespace gemmery::reference
