#pragma once

#include <gemmery/target.hpp>

namespace gemmery {

/// Reorders each block so that the target's timing observers see fewer stalls.
void schedule(Kernel& kernel, const Target& target);

} // namespace gemmery
