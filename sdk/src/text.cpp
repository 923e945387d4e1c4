#include <gemmery/text.hpp>

namespace gemmery {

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
