#include "run/draw.hpp"

#include "reference/reference.hpp"

#include <numbers>

namespace gemmery {
namespace {

/// SplitMix64, by Steele, Lea and Flood (2014).
std::uint64_t mix(std::uint64_t x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

/// The smallest positive value of a type.
double step_of(DType type) { return decode(type, 1); }

/// Whether it comes from exp or softmax. A product with such weights is an average, which needs no scaling.
bool is_exponential(const Program& program, TensorId id) {
    using enum OpKind;
    const Op* op = program.producer(id);
    if (op == nullptr)
        return false;
    const bool rescales = op->kind == cast || op->kind == mul || op->kind == scale || op->kind == div;
    return op->kind == exp || op->kind == softmax || (rescales && is_exponential(program, op->a));
}

/// The constant below 1 by which the program itself scales a tensor, as attention does its scores, or else 1.
double own_scale(const Program& program, TensorId id) {
    for (const Op& op : program.ops) {
        const bool scales = op.kind == OpKind::mul || op.kind == OpKind::scale || op.kind == OpKind::div;
        if (!scales || op.a != id || program[*op.b].kind != Tensor::Kind::constant)
            continue;
        const double factor = std::abs(op.kind == OpKind::div ? 1 / program[*op.b].value : program[*op.b].value);
        if (factor > 0 && factor < 1)
            return factor;
    }
    return 1;
}

} // namespace

InputDrawer::InputDrawer(const Program& program, const RunOptions& options) : program_(program), options_(options) {
    std::vector<const Op*> products;
    for (const Op& op : program.ops)
        if (op.kind == OpKind::gemm && !is_exponential(program, op.a) && !is_exponential(program, *op.b))
            products.push_back(&op);
    // Results near 1 would leave an integer output with hardly any distinct values.
    const bool quantised = is_integer(program[program.ops.back().out].dtype);
    for (const Op* product : products)
        scale_factors(*product, quantised && product == products.back() ? 32 : 1);
}

/// Integers and packed floats have few values, and most GEMMs are tested best with all of them. A realistic
/// scale is worth more only before an activation or a softmax, or an output that would saturate.
std::optional<double> InputDrawer::fixed_range(DType type) const {
    const bool scale_matters = std::ranges::any_of(
        program_.ops, [&](const Op& op) { return gives_fractions(op.kind) || bits_of(program_[op.out].dtype) <= 8; });
    if (scale_matters || (!is_integer(type) && bits_of(type) >= 8))
        return std::nullopt;
    return is_integer(type) ? 8 : 6;
}

/// Of a uniform draw, for an input; a computed tensor is taken to have 1.
double InputDrawer::deviation(TensorId id) const {
    if (const auto scaled = deviations_.find(id); scaled != deviations_.end())
        return scaled->second;
    const std::optional<double> range = fixed_range(program_[id].dtype);
    return range && program_[id].kind == Tensor::Kind::input ? *range / std::numbers::sqrt3 : 1;
}

/// A sum of K terms has sqrt(K) times their deviation. The factors that are still free make up for that equally.
void InputDrawer::scale_factors(const Op& product, double wanted) {
    const auto depth =
        static_cast<double>(program_[product.a].shape[product.transpose_a ? row_axis : column_axis].value);
    double result = std::sqrt(depth) * own_scale(program_, product.out);
    std::vector<TensorId> free;
    for (const TensorId id : {product.a, *product.b}) {
        const Tensor& tensor = program_[id];
        const bool drawn = tensor.kind == Tensor::Kind::input && !options_.inputs.contains(tensor.name);
        if (drawn && !fixed_range(tensor.dtype) && !deviations_.contains(id))
            free.push_back(id);
        else
            result *= deviation(id) * own_scale(program_, id);
    }
    for (const TensorId id : free) {
        const double share = std::pow(wanted / std::max(result, 1.0), 1 / static_cast<double>(free.size()));
        deviations_[id] = std::max(share, step_of(program_[id].dtype) / 3); // at least one in nine is not 0
    }
}

std::vector<double> InputDrawer::draw(TensorId input) const {
    const Tensor& tensor = program_[input];
    const double range = fixed_range(tensor.dtype).value_or(std::numbers::sqrt3 * deviation(input));
    const double step = step_of(tensor.dtype);
    std::uint64_t state = options_.seed;
    for (const char letter : tensor.name)
        state = mix(state + static_cast<unsigned char>(letter));
    std::vector<double> values = reference::Values::shaped_like(tensor).values;
    for (double& value : values) {
        state += 0x9e3779b97f4a7c15;
        double unit = static_cast<double>(static_cast<std::int64_t>(mix(state))) * 0x1p-63; // in [-1, 1)
        // A lone scale near 0 would hide all that it multiplies.
        if (values.size() == 1)
            unit = (unit + std::copysign(1, unit)) / 2;
        if (tensor.dtype == DType::e8m0)
            value = std::exp2(std::round(1.5 * unit));
        else if (options_.small_integers)
            value = std::copysign(std::floor(2.999 * std::abs(unit)) + 1, unit);
        else if (range < step) // rounding would leave only zeros, so a few whole steps make up the variance
            value = 1 - std::abs(unit) < range * range / (3 * step * step) ? std::copysign(step, unit) : 0;
        else
            value = range * unit;
    }
    return values;
}

} // namespace gemmery
