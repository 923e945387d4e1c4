#include "run/compare.hpp"

#include "reference/rounding.hpp"

namespace gemmery {
namespace {

using reference::element_name;
using reference::Number;

/// The values of an output's type that match.
struct Allowed {
    bool contains(double value) const {
        return std::isnan(nearest) ? std::isnan(value) : value >= low && value <= high;
    }

    double low, high, nearest;
};

/// What a kernel stored in each element, and what it may have stored. Elements are converted a chunk at a time, so
/// it is quickest to ask for them in order.
class ConvertedOutput {
public:
    ConvertedOutput(DType type, std::span<const std::uint64_t> bits, const reference::Values& expected)
        : type_(type), bits_(bits), expected_(expected) {}

    double stored(std::size_t index) { return stored_[place_of(index)]; }
    Allowed allowed(std::size_t index) {
        const double* own = &ends_[3 * place_of(index)];
        return {own[0], own[1], own[2]};
    }

private:
    static constexpr std::size_t chunk = 256;

    std::size_t place_of(std::size_t index) {
        if (index / chunk != chunk_)
            convert(index / chunk);
        return index % chunk;
    }

    void convert(std::size_t number) {
        chunk_ = number;
        const std::size_t count = std::min(chunk, bits_.size() - number * chunk);
        decode(type_, bits_.subspan(number * chunk, count), stored_);
        for (std::size_t place = 0; place < count; ++place) {
            const Number exact = expected_[number * chunk + place];
            std::ranges::copy(std::array{exact.low(), exact.high(), exact.value}, &ends_[3 * place]);
        }
        std::array<std::uint64_t, 3 * chunk> rounded;
        encode(type_, std::span(ends_).first(3 * count), rounded);
        decode(type_, std::span(rounded).first(3 * count), ends_);
    }

    DType type_;
    std::span<const std::uint64_t> bits_;
    const reference::Values& expected_;
    std::size_t chunk_ = SIZE_MAX;
    std::array<double, chunk> stored_{};
    std::array<double, 3 * chunk> ends_{}; ///< low, high and nearest of each element
};

double largest_finite(const reference::Values& expected) {
    double largest = 0;
    for (const double value : expected.values)
        largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
    return largest;
}

/// Whether a stored value is far from the true one, on the scale of the whole output and beyond a step of its type.
bool is_far_off(DType type, double got, double truth, double largest) {
    const double error = std::abs(got - truth);
    // The first test settles almost every element, and spares it the slower second one.
    return error > largest / 16 && error > largest / 16 + reference::spacing_near(type, got);
}

std::optional<Diagnostic> find_stray_write(const Tensor& output, const OutputContents& contents,
                                           const std::vector<bool>& written) {
    for (std::size_t i = 0; i < written.size(); ++i)
        if (!written[i] && contents.after[i] != contents.before(i))
            return Diagnostic{.message = fmt::format("no point writes {}, but it changed from {:.9g} to {:.9g}",
                                                     element_name(output, i), decode(output.dtype, contents.before(i)),
                                                     decode(output.dtype, contents.after[i])),
                              .rule = "stray-write"};
    return std::nullopt;
}

OutputVerdict compare_values(const Tensor& output, std::span<const std::uint64_t> bits,
                             const reference::Values& expected, const std::vector<bool>& written) {
    ConvertedOutput elements(output.dtype, bits, expected);
    Comparison totals;
    const double largest = largest_finite(expected);
    // Smaller values, such as the zeros of a ReLU or of a sharp softmax, say nothing about the kernel.
    const double negligible = std::max(largest / 1024, 0x1p-100);
    std::uint64_t finite = 0;
    std::uint64_t significant = 0;
    std::uint64_t loose = 0; // significant, and a 0 in its place would match
    std::size_t first_wrong = 0;
    std::optional<std::size_t> ruined; // an element that is far off, but matches because its bound is so large
    for (std::size_t i = 0; i < bits.size(); ++i) {
        if (!written[i])
            continue;
        const Number number = expected[i];
        const double got = elements.stored(i);
        if (!number.is_bounded()) {
            ++totals.unbounded;
            if (!ruined && !std::isfinite(got))
                ruined = i;
            continue;
        }
        ++totals.compared;
        const Allowed allowed = elements.allowed(i);
        if (!allowed.contains(got) && totals.mismatches++ == 0)
            first_wrong = i;
        if (!std::isfinite(allowed.high - allowed.low))
            continue;
        ++finite;
        if (!ruined && got != allowed.nearest && is_far_off(output.dtype, got, allowed.nearest, largest))
            ruined = i;
        if (std::abs(number.value) + number.reach() >= negligible) {
            ++significant;
            loose += allowed.contains(0) ? 1 : 0;
        }
        totals.largest_value = std::max(totals.largest_value, std::abs(allowed.nearest));
        totals.largest_error = std::max(totals.largest_error, std::abs(got - allowed.nearest));
        totals.largest_bound =
            std::max({totals.largest_bound, allowed.high - allowed.nearest, allowed.nearest - allowed.low});
    }

    OutputVerdict verdict{.totals = totals};
    if (totals.mismatches != 0) {
        const Allowed allowed = elements.allowed(first_wrong);
        const std::string range =
            allowed.low < allowed.high ? fmt::format(", and allows {:.9g} to {:.9g}", allowed.low, allowed.high) : "";
        verdict.mismatch = fmt::format("{} is {:.9g}, but the reference gives {:.9g}{}; {} of {} values differ",
                                       element_name(output, first_wrong), elements.stored(first_wrong), allowed.nearest,
                                       range, totals.mismatches, totals.compared + totals.unbounded);
    }
    if (totals.compared + totals.unbounded == 0)
        verdict.inconclusive = bits.empty() ? "" : fmt::format("no point writes an element of '{}'", output.name);
    else if (finite == 0)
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
            "{} is {:.9g}{}, which a correct kernel may give: with these inputs, a sum or a rounded factor overflows, "
            "underflows or cancels; scale them, or use a type with more range",
            element_name(output, *ruined), elements.stored(*ruined),
            expected[*ruined].is_bounded() ? fmt::format(" instead of {:.9g}", expected.values[*ruined]) : "");
    return verdict;
}

} // namespace

OutputVerdict compare(const Tensor& output, const OutputContents& contents, const reference::Expected& expected) {
    if (expected.unspecified)
        return {.inconclusive = fmt::format("a table's entry is so large that a condition or subscript overflows 32 "
                                            "bits, so '{}' may hold anything",
                                            output.name)};
    OutputVerdict verdict = compare_values(output, contents.after, expected.numbers, expected.written);
    for (const auto& finding : {expected.written_twice, find_stray_write(output, contents, expected.written)})
        if (finding)
            verdict.findings.push_back(*finding);
    return verdict;
}

} // namespace gemmery
