#pragma once

#include <string>

namespace gemmery {

struct HipLibrary {
    void* handle = nullptr; ///< from dlopen; it is never closed
    std::string path;
};

/// The HIP runtime that the user most likely means. Throws an Error with Status::incomplete if there is none,
/// or if that one does not load.
HipLibrary open_hip_library();

} // namespace gemmery
