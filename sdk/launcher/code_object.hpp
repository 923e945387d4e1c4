#pragma once

// The little that the launcher must know of a code object. It cannot use a target's codec, which lives in a plugin.

#include <string_view>

namespace gemmery {

/// Throws for the damage that is known to crash HIP rather than make it return an error.
void require_safe_to_load(std::string_view code_object);

/// The target id in its metadata, such as "gfx950:xnack-". Empty if it has none.
std::string_view target_id_of(std::string_view code_object);

/// Whether code for one target id loads on a device with the other.
bool runs_on(std::string_view code, std::string_view device);

} // namespace gemmery
