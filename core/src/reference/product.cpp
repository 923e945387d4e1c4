// The uncertainty of a product has two sources: the roundings of its own sum, and the errors of its
// factors. The first comes from the norms of rows and columns: by Cauchy-Schwarz, the sum of |a||b| is
// at most the product of the norms. So a product of exact factors needs no second multiplication.

#include "reference/rounding.hpp"

#include <bit>

namespace gemmery::reference {
namespace {

/// The Euclidean norm of each row or column, with every value at its largest.
struct Norm {
    double length = 0;
    bool bounded = true;
};

std::vector<Norm> norms_along(const Values& x, Axis summed) {
    const auto [batches, rows, columns] = x.shape;
    const std::size_t kept = summed == column_axis ? rows : columns;
    std::vector<Norm> norms(batches * kept);
    for (std::size_t batch = 0, at = 0; batch < batches; ++batch)
        for (std::size_t row = 0; row < rows; ++row)
            for (std::size_t column = 0; column < columns; ++column, ++at) {
                Norm& norm = norms[batch * kept + (summed == column_axis ? row : column)];
                const double largest = std::abs(x.values[at]) + x[at].reach();
                norm.length += largest * largest;
                norm.bounded = norm.bounded && x[at].is_bounded();
            }
    for (Norm& norm : norms)
        norm.length = std::sqrt(norm.length);
    return norms;
}

/// The largest power of two of which every value is a multiple.
double quantum(const Values& x) {
    constexpr int mantissa_bits = std::numeric_limits<double>::digits - 1;
    constexpr int bias = std::numeric_limits<double>::max_exponent - 1;
    int lowest = 2 * bias;
    for (const double value : x.values) {
        const auto bits = std::bit_cast<std::uint64_t>(std::abs(value));
        const int zeros = std::countr_zero(bits | std::uint64_t{1} << mantissa_bits);
        lowest = std::min(lowest, bits == 0 ? lowest : static_cast<int>(bits >> mantissa_bits) + zeros - mantissa_bits);
    }
    return std::ldexp(1, std::min(lowest - bias, bias / 2));
}

Values mapped(const Values& x, auto function) {
    Values result{.shape = x.shape, .values = std::vector<double>(x.values.size())};
    for (std::size_t i = 0; i < x.values.size(); ++i)
        result.values[i] = function(x[i]);
    return result;
}

double magnitude_of(Number x) { return std::abs(x.value) + x.reach(); }
double square(double x) { return x * x; }

/// What the errors of one factor do to each element of the product.
class InheritedError {
public:
    /// `product` multiplies something shaped like `inexact` by something shaped like `other`.
    InheritedError(const Factor& inexact, const Factor& other, const Options& options, auto product)
        : cancels_(other.is_input && !options.worst_case) {
        const Values& x = inexact.matrix;
        if (x.is_exact())
            return;
        if (cancels_) {
            // A sum of bounded terms with random signs has the tails of a normal variable (Hoeffding).
            // A factor's own rounding is independent of the noise that it came with.
            noise_ = product(mapped(x, [](Number n) { return square(n.error.limit) + square(n.error.noise); }),
                             mapped(other.matrix, [](Number n) { return square(n.value); }))
                         .values;
            std::ranges::transform(noise_, noise_.begin(), [](double variance) { return std::sqrt(variance); });
            return;
        }
        const Values weights = mapped(other.matrix, magnitude_of);
        limits_ = product(mapped(x, [](Number n) { return n.error.limit; }), weights).values;
        noise_ = product(mapped(x, [](Number n) { return n.error.noise; }), weights).values;
    }

    /// `coherence` is the element over what terms of random signs would typically add up to. Random
    /// signs rarely take that past 4; where the terms line up more, so may their errors.
    Uncertainty at(std::size_t index, double coherence) const {
        if (noise_.empty())
            return {};
        return cancels_ ? Uncertainty{.noise = noise_[index] * std::max(1.0, coherence / 4)}
                        : Uncertainty{limits_[index], noise_[index]};
    }

private:
    bool cancels_;
    std::vector<double> limits_;
    std::vector<double> noise_;
};

/// The most by which a sum's own roundings move it, relative to the product of the norms.
double relative_roundoff(const Factor& a, const Factor& b, DType compute, const Options& options) {
    if (is_integer(compute))
        return 0;
    // In f64 the reference rounds as much as the kernel does.
    const double ieee =
        unit_roundoff(compute) * options.roundings(a.matrix.columns()) * (compute == DType::f64 ? 2 : 1);
    if (!options.inexact_matrix_units)
        return ieee;
    // Real units truncate as they align their terms, so errors are larger and lean one way, and those
    // for 8 bits or fewer keep fewer bits. Both figures are assumptions, with room to spare.
    const bool narrow = bits_of(a.type) <= 8 && bits_of(b.type) <= 8;
    return 4 * ieee + (narrow ? 0x1p-13 : 0);
}

} // namespace

Values product(const Factor& a, const Factor& b, DType compute, const Options& options) {
    const auto times = [&](const Values& x, const Values& y) { return multiply(x, y, options.threads); };
    Values out = times(a.matrix, b.matrix);
    const InheritedError from_a(a, b, options, times);
    const InheritedError from_b(b, a, options, [&](const Values& y, const Values& x) { return times(x, y); });

    const auto depth = static_cast<double>(a.matrix.columns());
    const double relative = relative_roundoff(a, b, compute, options);
    const double underflow = compute == DType::f32 ? depth * std::numeric_limits<float>::min() : 0;
    // Multiples of `step` add up exactly, for as long as the sum stays within the significand.
    const double step = quantum(a.matrix) * quantum(b.matrix);
    const bool can_be_exact = !is_integer(compute) && step >= underflow && !options.inexact_matrix_units;
    const double exact_below = can_be_exact ? step / unit_roundoff(compute) : 0;
    const std::vector<Norm> row_norms = norms_along(a.matrix, column_axis);
    const std::vector<Norm> column_norms = norms_along(b.matrix, row_axis);
    std::optional<Values> magnitudes; // only where a sum may overflow

    const auto element = [&](std::size_t at, Norm row, Norm column) {
        const double value = out.values[at];
        if (!row.bounded || !column.bounded)
            return unbounded;
        const double magnitude = row.length * column.length;
        if (!std::isfinite(value) || magnitude == 0)
            return Number{value};
        const double coherence = std::abs(value) * std::sqrt(depth) / magnitude;
        const Uncertainty inherited = from_a.at(at, coherence) + from_b.at(at, coherence);
        if (is_integer(compute))
            return Number{wrapped(value), inherited};
        const bool exact = inherited.reach() == 0 && magnitude < exact_below;
        const Number sum{value, inherited + Uncertainty{exact ? 0 : relative * magnitude + underflow}};
        if (compute != DType::f32 || magnitude < std::numeric_limits<float>::max() / 2)
            return sum;
        if (!magnitudes)
            magnitudes = times(mapped(a.matrix, magnitude_of), mapped(b.matrix, magnitude_of));
        return allow_overflow(sum, magnitudes->values[at]);
    };
    const auto [batches, rows, columns] = out.shape;
    for (std::size_t batch = 0, at = 0; batch < batches; ++batch)
        for (std::size_t row = 0; row < rows; ++row) {
            const Norm row_norm = row_norms[batch % a.matrix.shape[batch_axis] * rows + row];
            const Norm* column_norm = &column_norms[batch % b.matrix.shape[batch_axis] * columns];
            for (std::size_t column = 0; column < columns; ++column, ++at)
                out.set(at, element(at, row_norm, column_norm[column]));
        }
    return out;
}

} // namespace gemmery::reference
