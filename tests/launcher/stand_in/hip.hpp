#pragma once

// A HIP runtime whose one device is the emulator of the chip in GEMMERY_TEST_TARGET. Without that
// variable it has no device.

#include <hip/hip_runtime_api.h>

#include <string>

namespace gemmery::test {

struct HipCalls {
    int allocations = 0;
    int waits = 0; ///< copies too
    int launches = 0;
    int loaded_modules = 0;
    std::string last_refusal; ///< why a code object did not load
    hipStream_t last_stream = nullptr;
};

HipCalls& hip_calls();

} // namespace gemmery::test
