#include "reference/reference.hpp"

#include <algorithm>
#include <cmath>

namespace gemmery::reference {
namespace {

constexpr std::size_t scale_block = 32;

std::size_t index_of(TensorId id) { return static_cast<std::size_t>(id); }

double rounded(DType type, double value) { return decode(type, encode(type, value)); }

/// A kernel may round an inexact value before it applies a common factor, as a running softmax does,
/// so such a value is allowed one rounding at any scale.
void round_to(DType type, Values& x) {
    const double relative = is_integer(type) ? 0 : unit_roundoff(type);
    const double absolute = is_integer(type) ? 0 : decode(type, 1);
    for (std::size_t i = 0; i < x.values.size(); ++i) {
        const double value = x.values[i];
        const double bound = x.bound(i);
        if (bound == 0 || !std::isfinite(rounded(type, value))) {
            x.values[i] = rounded(type, value);
            continue;
        }
        const double reach = bound + relative * (std::abs(value) + bound) + absolute;
        const double low = rounded(type, value - reach);
        const double high = rounded(type, value + reach);
        if (is_integer(type) || low == high)
            x.set(i, (low + high) / 2, (high - low) / 2);
        else
            x.set(i, value, std::isfinite(high - low) ? reach + std::max({low - value, value - high, 0.0}) : INFINITY);
    }
}

Values transposed(const Values& x) {
    const auto [batches, rows, columns] = x.shape;
    Values result{.shape = {batches, columns, rows}, .values = std::vector<double>(x.values.size())};
    for (std::size_t batch = 0, from = 0; batch < batches; ++batch)
        for (std::size_t row = 0; row < rows; ++row)
            for (std::size_t column = 0; column < columns; ++column, ++from)
                result.set((batch * columns + column) * rows + row, x.values[from], x.bound(from));
    return result;
}

void apply_block_scales(Values& x, const Values& scales, Axis k_axis) {
    const std::size_t row_block = k_axis == row_axis ? scale_block : 1;
    const std::size_t column_block = k_axis == column_axis ? scale_block : 1;
    for (std::size_t batch = 0, at = 0; batch < x.shape[batch_axis]; ++batch)
        for (std::size_t row = 0; row < x.shape[row_axis]; ++row)
            for (std::size_t column = 0; column < x.columns(); ++column, ++at) {
                const double scale = scales.values[scales.row_start(batch, row / row_block) + column / column_block];
                x.set(at, x.values[at] * scale, x.bound(at) * scale);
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

    void step(const Op& op, const std::function<void(const Tensor&, const Values&)>& deliver) {
        const Tensor& tensor = program_[op.out];
        Values result = op.kind == OpKind::gemm ? multiply(op) : op.kind == OpKind::cast ? take(op.a) : compute(op);
        if (tensor.kind == Tensor::Kind::output)
            deliver(tensor, result);
        if (reads_left_[index_of(op.out)] == 0)
            return;
        if (op.kind == OpKind::cast || tensor.dtype != program_.compute_type(op))
            round_to(tensor.dtype, result);
        tensors_[index_of(op.out)] = std::move(result);
    }

private:
    /// The last reader takes the memory with it.
    Values take(TensorId id) {
        Values& held = tensors_[index_of(id)];
        return --reads_left_[index_of(id)] == 0 ? std::move(held) : held;
    }

    Values factor(TensorId id, DType type, bool transpose, std::optional<TensorId> scales, Axis k_axis) {
        Values x = transpose ? transposed(take(id)) : take(id);
        if (type != program_[id].dtype)
            round_to(type, x);
        if (scales)
            apply_block_scales(x, tensors_[index_of(*scales)], k_axis);
        return x;
    }

    Values multiply(const Op& op) {
        const auto [type_a, type_b] = program_.product_types(op);
        const Values a = factor(op.a, type_a, op.transpose_a, op.block_scales_a, column_axis);
        const Values b = factor(*op.b, type_b, op.transpose_b, op.block_scales_b, row_axis);
        return product(a, b, program_.compute_type(op), options_);
    }

    Values operand(TensorId id, DType compute) {
        Values x = take(id);
        if (program_[id].dtype == DType::i32 && compute == DType::f32)
            round_to(compute, x);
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

void Values::set(std::size_t index, double value, double bound) {
    values[index] = value;
    if (bounds.empty() && bound != 0)
        bounds.resize(values.size());
    if (!bounds.empty())
        bounds[index] = bound;
}

double Options::roundings(std::size_t terms) const {
    // Higham and Mary, "A New Approach to Probabilistic Rounding Error Analysis" (2019).
    constexpr double deviations = 4;
    const double worst_case = static_cast<double>(terms) + 2;
    return random_inputs ? std::min(worst_case, deviations * std::sqrt(worst_case)) : worst_case;
}

double unit_roundoff(DType type) { return (decode(type, encode(type, 1) + 1) - 1) / 2; }

void evaluate(const Program& program, std::vector<Values> tensors, const Options& options,
              const std::function<void(const Tensor&, const Values&)>& deliver) {
    Evaluator evaluator(program, std::move(tensors), options);
    for (const Op& op : program.ops)
        evaluator.step(op, deliver);
}

} // namespace gemmery::reference
