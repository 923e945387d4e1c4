#include "reference/rounding.hpp"

#include <span>

namespace gemmery::reference {
namespace {

/// The most by which rounding changes a number of at most this magnitude.
double half_ulp(DType type, double magnitude) {
    if (is_integer(type))
        return 0.5;
    return std::max(std::ldexp(unit_roundoff(type), std::ilogb(magnitude)), decode(type, 1) / 2);
}

Number with_rounding_error(DType type, Number x) {
    return {x.value, x.error + Uncertainty{half_ulp(type, std::abs(x.value) + x.reach())}};
}

bool is_held(DType type, Number x) {
    return x.reach() == 0 && (rounded(type, x.value) == x.value || std::isnan(x.value));
}

Number cast(DType type, Number x) {
    const double low = rounded(type, x.low());
    const double high = rounded(type, x.high());
    if (x.reach() == 0 || low == high)
        return {low};
    if (!std::isfinite(high - low))
        return unbounded;
    // Near a tie, the result is one of two neighbours. A wider range keeps its noise, unless it saturates.
    const Number between{(low + high) / 2, {(high - low) / 2}};
    const Number noisy = with_rounding_error(type, x);
    const bool neighbours = rounded(type, between.value) == low || rounded(type, between.value) == high;
    return neighbours || low < noisy.low() || high > noisy.high() || type == DType::e8m0 ? between : noisy;
}

} // namespace

double unit_roundoff(DType type) { return (decode(type, encode(type, 1) + 1) - 1) / 2; }

double spacing_near(DType type, double value) {
    return is_integer(type) ? 1 : 2 * unit_roundoff(type) * std::abs(value) + decode(type, 1);
}

void cast_to(DType type, Values& x) {
    for (std::size_t i = 0; i < x.values.size(); ++i)
        if (x[i].is_bounded())
            x.set(i, cast(type, x[i]));
}

void allow_rounding(DType type, Values& x) {
    for (std::size_t i = 0; i < x.values.size(); ++i)
        if (const Number number = x[i]; !is_held(type, number)) {
            const bool overflows = std::isinf(rounded(type, std::abs(number.value) + number.reach()));
            x.set(i, overflows ? unbounded : with_rounding_error(type, number));
        }
}

void allow_softmax_rounding(DType type, std::optional<DType> exponentials, Values& x) {
    const double unit = unit_roundoff(exponentials.value_or(type));
    // Over a binade, the deviation of a relative rounding error is 0.43 of the largest one. Only
    // 8 bits are coarse enough for the difference to matter.
    const Uncertainty relative = exponentials ? Uncertainty{.noise = unit / 2} : Uncertainty{unit};
    // A kernel scales 8-bit exponentials so that the largest is at least 128.
    const double underflow = exponentials ? decode(*exponentials, 1) / 2 / 128 : decode(type, 1) / 2;
    for (std::size_t first = 0; first < x.values.size(); first += x.columns()) {
        const double largest = exponentials ? std::ranges::max(std::span(x.values).subspan(first, x.columns())) : 1;
        for (std::size_t i = first; i < first + x.columns(); ++i)
            if (const Number share = x[i]; !std::isnan(share.value))
                x.set(i, {share.value, share.error + relative * share.high() +
                                           Uncertainty{std::min(share.high(), underflow * largest)}});
    }
}

Number allow_overflow(Number sum, double magnitude) {
    constexpr double largest = std::numeric_limits<float>::max();
    if (!std::isfinite(sum.value) || magnitude + sum.reach() <= largest)
        return sum;
    const bool one_sign = magnitude <= std::abs(sum.value) + sum.reach();
    return one_sign && std::abs(sum.value) - sum.reach() > largest ? Number{std::copysign(infinity, sum.value)}
                                                                   : unbounded;
}

} // namespace gemmery::reference
