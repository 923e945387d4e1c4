#pragma once

#include <gemmery/diagnostic.hpp>

#include <doctest/doctest.h>

#include <string>

namespace gemmery::test {

/// The text of the Error that `action` throws, places included.
template <typename Action> std::string error_of(Action action) {
    try {
        action();
    } catch (const Error& error) {
        return error.what();
    }
    return "(no error)";
}

} // namespace gemmery::test

#define CHECK_SAYS(text, part)                                                                                         \
    CHECK_EQ(doctest::String(std::string(text).c_str()), doctest::Contains(std::string(part).c_str()))
#define CHECK_REFUSED(expression, part) CHECK_SAYS(gemmery::test::error_of([&] { (void)(expression); }), part)
