#pragma once

#include <gemmery/target.hpp>

namespace gemmery {

/// Inserts the mode switches, waits and nops that the target's hazard observers ask for.
void protect(Kernel& kernel, const Target& target);

} // namespace gemmery
