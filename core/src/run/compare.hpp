#pragma once

#include "reference/reference.hpp"

#include <gemmery/core/run.hpp>

namespace gemmery {

/// What one output shows about the kernel that wrote it.
struct OutputVerdict {
    Comparison totals;
    std::string mismatch;     ///< if any value is outside its bound: the first, and how many are
    std::string inconclusive; ///< if a match would prove little: why
};

/// A value matches if it is what some number within the reference's uncertainty rounds to.
OutputVerdict compare(const Tensor& output, std::span<const double> got, const reference::Values& expected);

} // namespace gemmery
