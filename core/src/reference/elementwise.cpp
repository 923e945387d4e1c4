#include "reference/rounding.hpp"

#include <numbers>
#include <utility>

namespace gemmery::reference {
namespace {

/// Each function gives the true result, with an uncertainty that covers its operands' and its own rounding.
class Arithmetic {
public:
    explicit Arithmetic(DType type)
        : type_(type), unit_(is_integer(type) ? 0 : unit_roundoff(type)),
          tiny_(type == DType::f32 ? std::numeric_limits<float>::min() : std::numeric_limits<double>::min()) {}

    Number add(Number a, Number b) const {
        return a.is_bounded() && b.is_bounded() ? rounded({a.value + b.value, a.error + b.error}) : unbounded;
    }
    Number sub(Number a, Number b) const { return add(a, {-b.value, b.error}); }
    Number mul(Number a, Number b) const {
        if (type_ == DType::i32 && a.reach() + b.reach() == 0)
            return {static_cast<double>(
                static_cast<std::int32_t>(static_cast<std::int64_t>(a.value) * static_cast<std::int64_t>(b.value)))};
        if (!a.is_bounded() || !b.is_bounded())
            return unbounded;
        return rounded({a.value * b.value, a.error * (std::abs(b.value) + b.reach()) + b.error * std::abs(a.value)});
    }
    Number scale(Number a, Number b) const { return b.value == 0 ? Number{} : mul(a, b); }
    Number div(Number a, Number b) const {
        const double quotient = a.value / b.value;
        const double margin = std::abs(b.value) - b.reach();
        if (!a.is_bounded() || (b.reach() != 0 && margin <= 0))
            return unbounded;
        return approximate({quotient, (a.error + b.error * std::abs(quotient)) * (1 / margin)}, 4 * std::abs(quotient));
    }

    /// It passes over a NaN, as the kernels' does.
    Number max(Number a, Number b) const {
        if (a.low() >= b.high())
            return a;
        if (b.low() >= a.high())
            return b;
        return {std::fmax(a.value, b.value), larger(a.error, b.error)};
    }
    Number min(Number a, Number b) const {
        const Number negated = max({-a.value, a.error}, {-b.value, b.error});
        return {-negated.value, negated.error};
    }

    Number exp(Number x, Number /*unused*/) const {
        const double y = std::exp(x.value);
        const Uncertainty inherited = x.reach() == 0 ? x.error : x.error.stretched_to(std::exp(x.high()) - y);
        // Hardware raises 2 to a rounded multiple of x.
        return approximate({y, inherited}, y == 0 ? 0 : y * (4 * std::abs(x.value) + 8));
    }
    Number relu(Number x, Number /*unused*/) const { return max(x, {}); }
    Number silu(Number x, Number /*unused*/) const { return gated(x, x.value, 1); }
    Number gelu(Number x, Number /*unused*/) const {
        constexpr double linear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
        const double cubic = 0.044715 * linear * x.value * x.value;
        return gated(x, (linear + cubic) * x.value, linear + 3 * cubic);
    }

    /// One rounding, with room for a kernel that reorders or fuses its neighbours.
    Number rounded(Number x) const {
        if (type_ == DType::i32)
            return {wrapped(x.value), x.error};
        const bool fits_f32 = static_cast<float>(x.value) == x.value;
        return x.reach() == 0 && fits_f32 ? x : approximate(x, 2 * std::abs(x.value));
    }

    /// A result that is also off by the roundoff of `magnitude`, and may be flushed to zero.
    Number approximate(Number x, double magnitude) const {
        if (std::isfinite(x.value) && overflows(std::abs(x.value) + x.reach()))
            return overflows(std::abs(x.value) - x.reach()) ? Number{std::copysign(infinity, x.value)} : unbounded;
        if (!std::isfinite(x.value))
            return {x.value};
        return {x.value, x.error + Uncertainty{unit_ * (magnitude + 2 * x.reach()) + tiny_}};
    }

    DType type() const { return type_; }
    double unit() const { return unit_; }

private:
    bool overflows(double magnitude) const {
        return (type_ == DType::f32 ? static_cast<float>(magnitude) : magnitude) == infinity;
    }

    /// x times the logistic function of `gate`. In both uses, the slope is at most 1.13, and changes
    /// by at most 0.8 for each unit of x.
    Number gated(Number x, double gate, double gate_slope) const {
        const double logistic = 1 / (1 + std::exp(-gate));
        const double slope = logistic + x.value * gate_slope * logistic * (1 - logistic);
        const double steepest = std::fmin(std::abs(slope) + 0.8 * x.reach(), 1.13);
        return approximate({x.value * logistic, x.error * steepest}, 16 * std::abs(x.value));
    }

    DType type_;
    double unit_;
    double tiny_;
};

template <Number (Arithmetic::*Function)(Number, Number) const>
void each_element(const Arithmetic& arithmetic, const Values& a, const Values& b, Values& out) {
    const std::size_t a_step = a.columns() == 1 ? 0 : 1;
    const std::size_t b_step = b.columns() == 1 ? 0 : 1;
    for (std::size_t batch = 0, index = 0; batch < out.shape[batch_axis]; ++batch)
        for (std::size_t row = 0; row < out.shape[row_axis]; ++row) {
            const std::size_t a_row = a.row_start(batch, row);
            const std::size_t b_row = b.row_start(batch, row);
            for (std::size_t column = 0; column < out.columns(); ++column, ++index)
                out.set(index, (arithmetic.*Function)(a[a_row + column * a_step], b[b_row + column * b_step]));
        }
}

Number row_max(const Arithmetic& arithmetic, const Values& x, std::size_t first) {
    Number largest{arithmetic.type() == DType::i32 ? std::numeric_limits<std::int32_t>::min() : -infinity};
    for (std::size_t i = first; i < first + x.columns(); ++i)
        largest = arithmetic.max(largest, x[i]);
    return largest;
}

Number row_sum(const Arithmetic& arithmetic, const Values& x, std::size_t first, const Options& options) {
    Number sum;
    double magnitude = 0;
    for (std::size_t i = first; i < first + x.columns(); ++i) {
        sum = {sum.value + x.values[i], sum.error + x[i].error};
        magnitude += std::abs(x.values[i]);
    }
    if (arithmetic.type() == DType::i32)
        return arithmetic.rounded(sum);
    if (!sum.is_bounded())
        return unbounded;
    const Number result = arithmetic.approximate(sum, magnitude * options.roundings(x.columns()));
    return arithmetic.type() == DType::f32 ? allow_overflow({sum.value, result.error}, magnitude) : result;
}

/// For each score, the logarithm of the sum of the exponentials of all the others.
std::vector<double> logsumexp_of_others(std::vector<double> scores) {
    const auto top = std::ranges::max_element(scores);
    const double largest = std::exchange(*top, -infinity);
    // The largest is left out of the sum, since taking it away again would cancel the rest.
    const double second = std::max(std::ranges::max(scores), std::numeric_limits<double>::lowest());
    double rest = 0;
    for (const double score : scores)
        rest += std::exp(score - second);
    const double total = 1 + rest * std::exp(second - largest);
    for (double& score : scores)
        score = largest + std::log(total - std::exp(score - largest));
    *top = second + std::log(rest);
    return scores;
}

/// A share is largest when its own score is at the top of its range and all others are at the bottom.
void softmax_row(const Arithmetic& arithmetic, const Values& x, std::size_t first, const Options& options,
                 Values& out) {
    const std::size_t count = x.columns();
    const Number largest = row_max(arithmetic, x, first);
    std::vector<double> shares(count), lows(count), highs(count);
    double total = 0;
    Uncertainty weighted_errors;
    for (std::size_t i = 0; i < count; ++i) {
        const Number score = x[first + i];
        const double shifted = score.value - largest.value;
        // The subtraction rounds, and so does the multiple of it that hardware raises 2 to.
        const double roundoff = 4 * arithmetic.unit() * (std::abs(score.value) + std::abs(largest.value));
        const double reach = std::isinf(score.value) ? 0 : score.reach() + roundoff;
        lows[i] = shifted - reach;
        highs[i] = shifted + reach;
        shares[i] = std::exp(shifted);
        total += shares[i];
        weighted_errors = weighted_errors + score.error * shares[i];
    }
    if (std::isnan(total) || !largest.is_bounded()) {
        for (std::size_t i = first; i < first + count; ++i)
            out.set(i, largest.is_bounded() ? Number{total} : unbounded);
        return;
    }
    const std::vector<double> others_low = logsumexp_of_others(lows);
    const std::vector<double> others_high = logsumexp_of_others(highs);
    const double roundings = options.roundings(count) + 16;
    for (std::size_t i = 0; i < count; ++i) {
        const double share = shares[i] / total;
        const double most = 1 / (1 + std::exp(others_low[i] - highs[i]));
        const double least = 1 / (1 + std::exp(others_high[i] - lows[i]));
        const Uncertainty sources = x[first + i].error + weighted_errors * (1 / total);
        const Number result{share, sources.stretched_to(std::max({most - share, share - least, 0.0}))};
        out.set(first + i, arithmetic.approximate(result, share * roundings));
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
        return each_row([&](std::size_t row, std::size_t first) { out.set(row, row_max(arithmetic, a, first)); });
    case OpKind::row_sum:
        return each_row(
            [&](std::size_t row, std::size_t first) { out.set(row, row_sum(arithmetic, a, first, options)); });
    case OpKind::softmax:
        return each_row(
            [&](std::size_t /*row*/, std::size_t first) { softmax_row(arithmetic, a, first, options, out); });
    case OpKind::gemm:
    case OpKind::cast: throw std::logic_error("the evaluator does products and casts itself");
    }
}

} // namespace gemmery::reference
