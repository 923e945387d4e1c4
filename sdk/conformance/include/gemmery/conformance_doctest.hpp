#pragma once

#include <gemmery/conformance.hpp>

#include <doctest/doctest.h>

namespace gemmery::conformance {

/// The conformance suite as doctest assertions, one for each check. It takes what `check` takes:
///
///     TEST_CASE("my chip conforms") { gemmery::conformance::expect(gemmery::Registry({"build"}), "mychip"); }
template <typename Source, typename Chip> void expect(const Source& source, const Chip& chip) {
    for (const Outcome& outcome : check(source, chip)) {
        const std::string line = fmt::format("{}: {}", outcome.check, outcome.detail);
        if (outcome.result == Result::skipped)
            DOCTEST_MESSAGE("skipped ", line);
        else
            DOCTEST_CHECK_MESSAGE(outcome.result == Result::passed, line);
    }
}

} // namespace gemmery::conformance
