#pragma once

#include <gemmery/target.hpp>

namespace gemmery {

/// A kernel with what each instruction means under the modes, such as register banks, that the text
/// before it has set. It is for showing and estimating: `check` follows modes along control flow.
Kernel with_modes_resolved(Kernel kernel, const Target& target);

} // namespace gemmery
