#include "hip.hpp"

#include <gemmery/core/pipeline.hpp>
#include <gemmery/core/registry.hpp>

#include <elf.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <list>

using namespace gemmery;

struct ihipModuleSymbol_t {
    const SourceFile* image;
    const Kernel* kernel;
};

struct ihipModule_t {
    SourceFile image;
    Module module;
    std::list<ihipModuleSymbol_t> functions;
};

struct ihipEvent_t {
    int launches = 0;
};

namespace {

/// Long enough that a caller who times launches is soon done.
constexpr float milliseconds_per_launch = 60;

const char* chip() { return std::getenv("GEMMERY_TEST_TARGET"); }

struct Device {
    Registry registry;
    std::shared_ptr<const Target> target = registry.target(chip());
    Memory memory;
};

Device& device() {
    static Device one;
    return one;
}

std::byte* host_view(const void* pointer, std::size_t size) {
    const auto address = reinterpret_cast<std::uint64_t>(pointer);
    Buffer* buffer = device().memory.find(address);
    if (buffer == nullptr || address - buffer->address() + size > buffer->bytes().size())
        return nullptr;
    return &buffer->bytes()[address - buffer->address()];
}

} // namespace

test::HipCalls& test::hip_calls() {
    static HipCalls calls;
    return calls;
}

const char* hipGetErrorName(hipError_t error) {
    return error == hipErrorLaunchFailure ? "hipErrorLaunchFailure" : "hipErrorInvalidValue";
}

hipError_t hipGetDeviceCount(int* count) {
    *count = chip() != nullptr ? 1 : 0;
    return chip() != nullptr ? hipSuccess : hipErrorNoDevice;
}

hipError_t hipGetDevice(int* index) {
    *index = 0;
    return hipSuccess;
}

hipError_t hipDeviceGetName(char* name, int size, hipDevice_t /*device*/) {
    std::snprintf(name, size, "emulated %s", chip());
    return hipSuccess;
}

hipError_t hipModuleLoadData(hipModule_t* module, const void* image) {
    Elf64_Ehdr header{};
    std::memcpy(&header, image, sizeof header);
    SourceFile file{"image", {static_cast<const char*>(image), header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr)}};
    if (device().registry.identify(file) != chip())
        return hipErrorNoBinaryForGpu;
    Module read = codec_of(*device().target).read(file, {});
    *module = new ihipModule_t{std::move(file), std::move(read)};
    ++test::hip_calls().loaded_modules;
    return hipSuccess;
}

hipError_t hipModuleUnload(hipModule_t module) {
    delete module;
    --test::hip_calls().loaded_modules;
    return hipSuccess;
}

hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* name) {
    const auto kernel = std::ranges::find(module->module.kernels, name, &Kernel::name);
    if (kernel == module->module.kernels.end())
        return hipErrorNotFound;
    *function = &module->functions.emplace_back(ihipModuleSymbol_t{&module->image, &*kernel});
    return hipSuccess;
}

// NOLINTBEGIN(performance-no-int-to-ptr): HIP's markers, and the device's addresses, are numbers
hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                 unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                                 hipStream_t stream, void** parameters, void** extra) {
    if (parameters != nullptr || extra[0] != HIP_LAUNCH_PARAM_BUFFER_POINTER ||
        extra[2] != HIP_LAUNCH_PARAM_BUFFER_SIZE || extra[4] != HIP_LAUNCH_PARAM_END || grid_x * grid_y * grid_z == 0 ||
        block_x * block_y * block_z > function->kernel->threads)
        return hipErrorInvalidValue;
    // Like the real runtime, it knows the arguments only from the code object's metadata.
    const std::span block(static_cast<const std::byte*>(extra[1]), *static_cast<const std::size_t*>(extra[3]));
    Launch launch{function->kernel->name, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes};
    for (ArgumentSlot slot : function->kernel->arguments) {
        if (slot.offset + slot.size > block.size())
            return hipErrorInvalidValue;
        slot.type = ArgumentType::bytes;
        launch.arguments.push_back({slot, "", {&block[slot.offset], &block[slot.offset] + slot.size}});
    }
    ++test::hip_calls().launches;
    test::hip_calls().last_stream = stream;
    const Execution execution = executor_of(*device().target).execute(*function->image, launch, device().memory, {});
    for (const Diagnostic& finding : execution.findings)
        std::fprintf(stderr, "%s\n", to_string(finding).c_str());
    return execution.status == Status::ok ? hipSuccess : hipErrorLaunchFailure;
}

hipError_t hipMalloc(void** pointer, size_t size) {
    const std::string name = fmt::format("allocation {}", ++test::hip_calls().allocations);
    *pointer = reinterpret_cast<void*>(device().memory.allocate(name, size).address());
    return hipSuccess;
}
// NOLINTEND(performance-no-int-to-ptr)

hipError_t hipFree(void* pointer) { return host_view(pointer, 0) != nullptr ? hipSuccess : hipErrorInvalidValue; }

hipError_t hipMemcpy(void* to, const void* from, size_t size, hipMemcpyKind kind) {
    ++test::hip_calls().waits;
    if (size == 0)
        return hipSuccess;
    to = kind == hipMemcpyHostToDevice ? host_view(to, size) : to;
    from = kind == hipMemcpyDeviceToHost ? host_view(from, size) : from;
    if (to == nullptr || from == nullptr)
        return hipErrorInvalidValue;
    std::memcpy(to, from, size);
    return hipSuccess;
}

hipError_t hipEventCreate(hipEvent_t* event) {
    *event = new ihipEvent_t;
    return hipSuccess;
}

hipError_t hipEventDestroy(hipEvent_t event) {
    delete event;
    return hipSuccess;
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t /*stream*/) {
    event->launches = test::hip_calls().launches;
    return hipSuccess;
}

hipError_t hipEventSynchronize(hipEvent_t /*event*/) {
    ++test::hip_calls().waits;
    return hipSuccess;
}

hipError_t hipEventElapsedTime(float* milliseconds, hipEvent_t start, hipEvent_t end) {
    *milliseconds = static_cast<float>(end->launches - start->launches) * milliseconds_per_launch;
    return hipSuccess;
}
