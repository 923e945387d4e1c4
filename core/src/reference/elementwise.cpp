#include "reference/reference.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

namespace gemmery::reference {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

struct Number {
    double value = 0;
    double bound = 0;
};

/// Each function gives the true result, and a bound that covers its operands' and its own rounding.
class Arithmetic {
public:
    explicit Arithmetic(DType type)
        : type_(type), unit_(is_integer(type) ? 0 : unit_roundoff(type)),
          tiny_(type == DType::f32 ? std::numeric_limits<float>::min() : std::numeric_limits<double>::min()) {}

    Number add(Number a, Number b) const { return rounded({a.value + b.value, a.bound + b.bound}); }
    Number sub(Number a, Number b) const { return add(a, {-b.value, b.bound}); }
    Number mul(Number a, Number b) const {
        if (type_ == DType::i32 && a.bound + b.bound == 0)
            return {static_cast<double>(
                static_cast<std::int32_t>(static_cast<std::int64_t>(a.value) * static_cast<std::int64_t>(b.value)))};
        return rounded({a.value * b.value, a.bound * (std::abs(b.value) + b.bound) + b.bound * std::abs(a.value)});
    }
    Number scale(Number a, Number b) const { return b.value == 0 ? Number{} : mul(a, b); }
    Number div(Number a, Number b) const {
        const double quotient = a.value / b.value;
        const double margin = std::abs(b.value) - b.bound;
        if (b.bound != 0 && margin <= 0)
            return {quotient, infinity};
        return approximate({quotient, (a.bound + std::abs(quotient) * b.bound) / margin}, 4 * std::abs(quotient));
    }

    Number max(Number a, Number b) const {
        if (a.value - a.bound >= b.value + b.bound)
            return a;
        if (b.value - b.bound >= a.value + a.bound)
            return b;
        return {std::fmax(a.value, b.value), std::max(a.bound, b.bound)};
    }
    Number min(Number a, Number b) const {
        const Number negated = max({-a.value, a.bound}, {-b.value, b.bound});
        return {-negated.value, negated.bound};
    }

    Number exp(Number x, Number /*unused*/) const {
        const double y = std::exp(x.value);
        // Hardware raises 2 to a rounded multiple of x.
        return approximate({y, x.bound == 0 ? 0 : std::exp(x.value + x.bound) - y},
                           y == 0 ? 0 : y * (4 * std::abs(x.value) + 8));
    }
    Number relu(Number x, Number /*unused*/) const { return max(x, {}); }
    Number silu(Number x, Number /*unused*/) const { return gated(x, x.value); }
    Number gelu(Number x, Number /*unused*/) const {
        constexpr double root_of_2_over_pi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
        return gated(x, 2 * root_of_2_over_pi * (x.value + 0.044715 * x.value * x.value * x.value));
    }

    /// One rounding, with room for a kernel that reorders or fuses its neighbours.
    Number rounded(Number x) const {
        if (type_ == DType::i32)
            return x.bound == 0 ? Number{wrapped(x.value)} : x;
        const bool fits_f32 = static_cast<float>(x.value) == x.value;
        return x.bound == 0 && fits_f32 ? x : approximate(x, 2 * std::abs(x.value));
    }

    /// A result that is also off by the roundoff of `magnitude`, and may be flushed to zero.
    Number approximate(Number x, double magnitude) const {
        const double held = type_ == DType::f32 ? static_cast<float>(x.value) : x.value;
        if (!std::isfinite(held))
            return {held, std::isinf(x.bound) && std::isfinite(x.value) ? infinity : 0};
        return {x.value, x.bound + unit_ * (magnitude + 2 * x.bound) + tiny_};
    }

    double unit() const { return unit_; }

private:
    /// x times the logistic function of `gate`. Neither use is steeper than 1.13.
    Number gated(Number x, double gate) const {
        return approximate({x.value / (1 + std::exp(-gate)), 1.13 * x.bound}, 16 * std::abs(x.value));
    }

    DType type_;
    double unit_;
    double tiny_;
};

Number at(const Values& x, std::size_t index) { return {x.values[index], x.bound(index)}; }

void put(Values& x, std::size_t index, Number number) { x.set(index, number.value, number.bound); }

template <Number (Arithmetic::*Function)(Number, Number) const>
void each_element(const Arithmetic& arithmetic, const Values& a, const Values& b, Values& out) {
    const std::size_t a_step = a.columns() == 1 ? 0 : 1;
    const std::size_t b_step = b.columns() == 1 ? 0 : 1;
    for (std::size_t batch = 0, index = 0; batch < out.shape[batch_axis]; ++batch)
        for (std::size_t row = 0; row < out.shape[row_axis]; ++row) {
            const std::size_t a_row = a.row_start(batch, row);
            const std::size_t b_row = b.row_start(batch, row);
            for (std::size_t column = 0; column < out.columns(); ++column, ++index)
                put(out, index, (arithmetic.*Function)(at(a, a_row + column * a_step), at(b, b_row + column * b_step)));
        }
}

Number row_max(const Arithmetic& arithmetic, const Values& x, std::size_t first) {
    Number largest = at(x, first);
    for (std::size_t i = first + 1; i < first + x.columns(); ++i)
        largest = arithmetic.max(largest, at(x, i));
    return largest;
}

Number row_sum(const Arithmetic& arithmetic, const Values& x, std::size_t first, const Options& options) {
    Number sum;
    double magnitude = 0;
    for (std::size_t i = first; i < first + x.columns(); ++i) {
        sum = {sum.value + x.values[i], sum.bound + x.bound(i)};
        magnitude += std::abs(x.values[i]);
    }
    return arithmetic.unit() == 0 ? arithmetic.rounded(sum)
                                  : arithmetic.approximate(sum, magnitude * options.roundings(x.columns()));
}

/// A share is largest when its own score is at the top of its range and all others are at the bottom.
void softmax_row(const Arithmetic& arithmetic, const Values& x, std::size_t first, const Options& options,
                 Values& out) {
    struct Weight {
        double low = 0, middle = 0, high = 0;
    };
    const double largest = row_max(arithmetic, x, first).value;
    std::vector<Weight> weights(x.columns());
    Weight total;
    for (std::size_t i = 0; i < weights.size(); ++i) {
        const auto [score, bound] = at(x, first + i);
        const double reach =
            std::isinf(score) ? 0 : bound + 4 * arithmetic.unit() * (std::abs(score) + std::abs(largest));
        const Weight weight{std::exp(score - largest - reach), std::exp(score - largest),
                            std::exp(score - largest + reach)};
        total = {total.low + weight.low, total.middle + weight.middle, total.high + weight.high};
        weights[i] = weight;
    }
    const double roundings = options.roundings(x.columns()) + 16;
    for (std::size_t i = 0; i < weights.size(); ++i) {
        const Weight& weight = weights[i];
        const double share = weight.middle / total.middle;
        const double most = weight.high / (total.low - weight.low + weight.high);
        const double least = weight.low / (total.high - weight.high + weight.low);
        put(out, first + i, arithmetic.approximate({share, std::max(most - share, share - least)}, share * roundings));
    }
}

} // namespace

void apply(OpKind kind, const Values& a, const Values& b, DType compute, const Options& options, Values& out) {
    const Arithmetic arithmetic(compute);
    const auto each_row = [&](auto reduce) {
        for (std::size_t row = 0; row < a.shape[batch_axis] * a.shape[row_axis]; ++row)
            reduce(row, row * a.columns());
    };
    switch (kind) {
    case OpKind::add: return each_element<&Arithmetic::add>(arithmetic, a, b, out);
    case OpKind::sub: return each_element<&Arithmetic::sub>(arithmetic, a, b, out);
    case OpKind::mul: return each_element<&Arithmetic::mul>(arithmetic, a, b, out);
    case OpKind::div: return each_element<&Arithmetic::div>(arithmetic, a, b, out);
    case OpKind::max: return each_element<&Arithmetic::max>(arithmetic, a, b, out);
    case OpKind::min: return each_element<&Arithmetic::min>(arithmetic, a, b, out);
    case OpKind::scale: return each_element<&Arithmetic::scale>(arithmetic, a, b, out);
    case OpKind::exp: return each_element<&Arithmetic::exp>(arithmetic, a, b, out);
    case OpKind::relu: return each_element<&Arithmetic::relu>(arithmetic, a, b, out);
    case OpKind::gelu: return each_element<&Arithmetic::gelu>(arithmetic, a, b, out);
    case OpKind::silu: return each_element<&Arithmetic::silu>(arithmetic, a, b, out);
    case OpKind::row_max:
        return each_row([&](std::size_t row, std::size_t first) { put(out, row, row_max(arithmetic, a, first)); });
    case OpKind::row_sum:
        return each_row(
            [&](std::size_t row, std::size_t first) { put(out, row, row_sum(arithmetic, a, first, options)); });
    case OpKind::softmax:
        return each_row(
            [&](std::size_t /*row*/, std::size_t first) { softmax_row(arithmetic, a, first, options, out); });
    case OpKind::gemm:
    case OpKind::cast: throw std::logic_error("the evaluator does products and casts itself");
    }
}

} // namespace gemmery::reference
