#include "hip_runtime.hpp"

#include <gemmery/diagnostic.hpp>

#include <dlfcn.h>

namespace gemmery {
namespace {

/// Streams and pointers belong to one copy of the runtime, so the host's own comes first.
void* open_runtime() {
    for (const int mode : {RTLD_NOW | RTLD_NOLOAD, RTLD_NOW})
        for (const char* name : {"libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5",
                                 "/opt/rocm/lib/libamdhip64.so"})
            if (void* library = dlopen(name, mode))
                return library;
    throw Error(Status::incomplete,
                "there is no GPU to run on: no HIP runtime (libamdhip64.so) is on the library path");
}

HipRuntime load_runtime() {
    void* library = open_runtime();
    const auto bind = [&]<typename Function>(Function& function, const char* name) {
        function = reinterpret_cast<Function>(dlsym(library, name));
        if (function == nullptr)
            throw Error(Status::incomplete, fmt::format("the HIP runtime lacks {}", name));
    };
    HipRuntime hip{};
    bind(hip.error_name, "hipGetErrorName");
    bind(hip.device_count, "hipGetDeviceCount");
    bind(hip.current_device, "hipGetDevice");
    bind(hip.device_name, "hipDeviceGetName");
    bind(hip.load_module, "hipModuleLoadData");
    bind(hip.unload_module, "hipModuleUnload");
    bind(hip.find_function, "hipModuleGetFunction");
    bind(hip.launch, "hipModuleLaunchKernel");
    bind(hip.allocate, "hipMalloc");
    bind(hip.free, "hipFree");
    bind(hip.copy, "hipMemcpy");
    bind(hip.create_event, "hipEventCreate");
    bind(hip.destroy_event, "hipEventDestroy");
    bind(hip.record_event, "hipEventRecord");
    bind(hip.await_event, "hipEventSynchronize");
    bind(hip.elapsed_milliseconds, "hipEventElapsedTime");

    if (int devices = 0; hip.device_count(&devices) != hipSuccess || devices == 0)
        throw Error(Status::incomplete, "there is no GPU to run on: the HIP runtime finds no AMD device");
    return hip;
}

} // namespace

const HipRuntime& HipRuntime::get() {
    static const HipRuntime runtime = load_runtime();
    return runtime;
}

void HipRuntime::fail(const char* doing, hipError_t error) const {
    throw Error(Status::incomplete, fmt::format("HIP could not {}: {}", doing, error_name(error)));
}

} // namespace gemmery
