#pragma once

#include "lower/strip.hpp"

namespace gemmery::amdgpu {

/// Registers that were computed before a strip: for a product, its fragments; for a row operation,
/// one range with what `RowFold::finish` gave.
struct Held {
    TensorId tensor{};
    std::vector<Range> registers;
};

/// The elementwise operations from memory and held registers up to `root`. Its values are not yet
/// rounded to its type if it is the kernel's output.
Values evaluate(Context& context, TensorId root, const Strip& strip, std::span<const Held> held);

} // namespace gemmery::amdgpu
