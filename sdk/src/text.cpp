#include <gemmery/text.hpp>

#include <numeric>
#include <utility>

namespace gemmery {
namespace {

std::size_t edit_distance(std::string_view a, std::string_view b) {
    std::vector<std::size_t> row(b.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    for (const char letter : a) {
        std::size_t diagonal = row[0]++;
        for (std::size_t j = 1; j < row.size(); ++j) {
            const std::size_t replaced = diagonal + (lower_case(letter) == lower_case(b[j - 1]) ? 0 : 1);
            diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
        }
    }
    return row.back();
}

} // namespace

std::optional<std::string_view> nearest(std::string_view word, std::span<const std::string_view> known) {
    constexpr std::size_t longest_word = 100;
    if (known.empty() || word.empty() || word.size() > longest_word)
        return std::nullopt;
    const auto distance = [&](std::string_view other) { return edit_distance(word, other); };
    const std::string_view best = *std::ranges::min_element(known, {}, distance);
    return distance(best) <= std::min(word.size() / 2, 2 + word.size() / 6) ? std::optional(best) : std::nullopt;
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
    std::vector<std::string_view> parts;
    for (std::size_t first = text.find_first_not_of(separators); first != std::string_view::npos;) {
        const std::size_t end = text.find_first_of(separators, first);
        parts.push_back(text.substr(first, end - first));
        first = text.find_first_not_of(separators, end);
    }
    return parts;
}

} // namespace gemmery
