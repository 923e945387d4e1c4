#pragma once

#include <gemmery/text.hpp>

#include <cstdlib>
#include <numeric>
#include <vector>

namespace gemmery::test {

/// The seeds of a property test: the first `usual`, unless GEMMERY_DRAWS=FIRST,COUNT asks for others.
inline std::vector<unsigned> seeds(unsigned usual) {
    const char* wanted = std::getenv("GEMMERY_DRAWS");
    const std::string range = wanted != nullptr ? wanted : "1," + std::to_string(usual);
    const std::vector<std::string_view> words = split(range, ",");
    std::vector<unsigned> all(parse_number<unsigned>(words.at(1)).value());
    std::iota(all.begin(), all.end(), parse_number<unsigned>(words.at(0)).value());
    return all;
}

} // namespace gemmery::test
