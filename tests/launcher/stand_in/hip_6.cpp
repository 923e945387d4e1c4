// With the stand-in behind it, this describes the device as HIP 6 and later do, whatever headers are installed.

#include "loader.hpp"

#include <cstdlib>
#include <cstring>

/// The size of hipDeviceProp_tR0600, and the place of its gcnArchName, as HIP 6.2's hip_runtime_api.h gives them.
extern "C" int hipGetDevicePropertiesR0600(char* properties, int /*device*/) { // NOLINT(readability-identifier-naming)
    const std::string id = stand_in::chip_named(std::getenv("GEMMERY_TEST_TARGET")).target_id();
    std::memset(properties, '?', 1472);
    std::memcpy(properties + 1160, id.c_str(), id.size() + 1);
    return 0;
}
