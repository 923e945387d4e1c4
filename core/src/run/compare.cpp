#include "run/compare.hpp"

#include "reference/rounding.hpp"

#include <gemmery/builder.hpp>

#include <utility>

namespace gemmery {
namespace {

using reference::Number;
using reference::rounded;

std::string element_name(const Tensor& tensor, std::size_t index) {
    Shape position = shape_of(tensor);
    for (std::size_t axis = position.size(); axis-- > 0;)
        index /= std::exchange(position[axis], index % position[axis]);
    return tensor.name + to_string(position);
}

/// The values of an output's type that match.
struct Allowed {
    Allowed(DType type, Number expected)
        : low(rounded(type, expected.low())), high(rounded(type, expected.high())),
          nearest(low == high ? low : rounded(type, expected.value)) {}

    bool contains(double value) const {
        return std::isnan(nearest) ? std::isnan(value) : value >= low && value <= high;
    }

    double low, high, nearest;
};

double largest_finite(const reference::Values& expected) {
    double largest = 0;
    for (const double value : expected.values)
        largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
    return largest;
}

/// Whether a stored value is far from the true one, on the scale of the whole output and beyond a step of its type.
bool is_far_off(DType type, double got, double truth, double largest) {
    return std::abs(got - truth) > largest / 16 + reference::spacing_near(type, got);
}

} // namespace

OutputVerdict compare(const Tensor& output, std::span<const double> got, const reference::Values& expected) {
    OutputVerdict verdict;
    Comparison& totals = verdict.totals;
    const double largest = largest_finite(expected);
    // Smaller values, such as the zeros of a ReLU or of a sharp softmax, say nothing about the kernel.
    const double negligible = std::max(largest / 1024, 0x1p-100);
    std::uint64_t finite = 0;
    std::uint64_t significant = 0;
    std::uint64_t loose = 0; // significant, and a 0 in its place would match
    std::size_t first_wrong = 0;
    std::optional<std::size_t> ruined; // it matches, but only because rounding may do that much harm
    for (std::size_t i = 0; i < got.size(); ++i) {
        const Number number = expected[i];
        if (!number.is_bounded()) {
            ++totals.unbounded;
            if (!ruined && !std::isfinite(got[i]))
                ruined = i;
            continue;
        }
        ++totals.compared;
        const Allowed allowed(output.dtype, number);
        if (!allowed.contains(got[i]) && totals.mismatches++ == 0)
            first_wrong = i;
        if (!std::isfinite(allowed.high - allowed.low))
            continue;
        ++finite;
        if (!ruined && got[i] != allowed.nearest && is_far_off(output.dtype, got[i], allowed.nearest, largest))
            ruined = i;
        if (std::abs(number.value) + number.reach() >= negligible) {
            ++significant;
            loose += allowed.contains(0) ? 1 : 0;
        }
        totals.largest_value = std::max(totals.largest_value, std::abs(allowed.nearest));
        totals.largest_error = std::max(totals.largest_error, std::abs(got[i] - allowed.nearest));
        totals.largest_bound =
            std::max({totals.largest_bound, allowed.high - allowed.nearest, allowed.nearest - allowed.low});
    }

    if (totals.mismatches != 0) {
        const Allowed allowed(output.dtype, expected[first_wrong]);
        const std::string range =
            allowed.low < allowed.high ? fmt::format(", and allows {:.9g} to {:.9g}", allowed.low, allowed.high) : "";
        verdict.mismatch = fmt::format("{} is {:.9g}, but the reference gives {:.9g}{}; {} of {} values differ",
                                       element_name(output, first_wrong), got[first_wrong], allowed.nearest, range,
                                       totals.mismatches, got.size());
    }
    if (finite == 0)
        verdict.inconclusive = fmt::format(
            "nothing finite was compared: every value of '{}' is NaN or infinite, or rounding alone could make it so",
            output.name);
    else if (2 * (loose + totals.unbounded) > significant + totals.unbounded)
        verdict.inconclusive =
            fmt::format("zeros would match too: {} values of '{}' are no larger than their bounds, or "
                        "round to 0 in {}; give inputs with larger results",
                        loose + totals.unbounded, output.name, name_of(output.dtype));
    else if (ruined)
        verdict.inconclusive = fmt::format(
            "{} is {:.9g}{}, which a right kernel may give: with these inputs, a sum or a rounded factor overflows, "
            "underflows or cancels; scale them, or use a type with more range",
            element_name(output, *ruined), got[*ruined],
            expected[*ruined].is_bounded() ? fmt::format(" instead of {:.9g}", expected.values[*ruined]) : "");
    return verdict;
}

} // namespace gemmery
