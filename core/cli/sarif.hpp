#pragma once

#include <gemmery/value.hpp>

namespace gemmery::cli {

/// The JSON result of `check` as a SARIF 2.1.0 log.
Value to_sarif(const Value& result);

} // namespace gemmery::cli
