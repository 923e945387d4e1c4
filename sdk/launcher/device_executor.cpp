#include <gemmery/launcher.hpp>

#include "hip_runtime.hpp"

#include <algorithm>
#include <array>
#include <map>

namespace gemmery {
namespace {

constexpr std::uint64_t page = 4096;
/// Launches are repeated until they have taken about this long.
constexpr double timing_milliseconds = 100;
constexpr double most_repeats = 1000;

/// A copy of a buffer on the device, as well or as badly aligned as the buffer is.
class DeviceCopy {
public:
    DeviceCopy(const HipRuntime& hip, Buffer& buffer) : hip_(hip), buffer_(buffer), memory_(nullptr, hip.free) {
        void* memory = nullptr;
        hip.call("allocate memory", hip.allocate, &memory, std::max<std::uint64_t>(lead() + buffer.bytes().size(), 1));
        memory_.reset(memory);
        hip.call("copy to the device", hip.copy, address(), buffer.bytes().data(), buffer.bytes().size(),
                 hipMemcpyHostToDevice);
    }

    std::byte* address() const { return static_cast<std::byte*>(memory_.get()) + lead(); }
    void fetch() const {
        hip_.call("copy from the device", hip_.copy, buffer_.bytes().data(), address(), buffer_.bytes().size(),
                  hipMemcpyDeviceToHost);
    }

private:
    std::uint64_t lead() const { return buffer_.address() % page; }

    const HipRuntime& hip_;
    Buffer& buffer_;
    std::unique_ptr<void, decltype(HipRuntime::free)> memory_;
};

auto record_event(const HipRuntime& hip) {
    hipEvent_t made = nullptr;
    hip.call("create an event", hip.create_event, &made);
    std::unique_ptr<ihipEvent_t, decltype(hip.destroy_event)> event(made, hip.destroy_event);
    hip.call("record an event", hip.record_event, made, nullptr);
    return event;
}

double mean_milliseconds(const HipRuntime& hip, Launcher& launcher, int repeats) {
    const auto start = record_event(hip);
    for (int i = 0; i < repeats; ++i)
        launcher.enqueue();
    const auto end = record_event(hip);
    hip.call("finish a kernel", hip.await_event, end.get());
    float total = 0;
    hip.call("read a time", hip.elapsed_milliseconds, &total, start.get(), end.get());
    return static_cast<double>(total) / repeats;
}

std::string device_name(const HipRuntime& hip) {
    int device = 0;
    std::array<char, 256> name{};
    hip.call("find the device", hip.current_device, &device);
    hip.call("name the device", hip.device_name, name.data(), static_cast<int>(name.size() - 1), device);
    return name.data();
}

} // namespace

Execution DeviceExecutor::execute(const SourceFile& image, const Launch& launch, Memory& memory,
                                  const ExecuteOptions& /*options*/) const {
    Launcher launcher(DeviceModule(image.contents), {&launch, 1});
    const HipRuntime& hip = HipRuntime::get();
    std::map<const Buffer*, DeviceCopy> copies;
    for (const Launch::Argument& argument : launch.arguments)
        if (argument.slot.type == ArgumentType::buffer) {
            Buffer& buffer = memory[argument.buffer];
            launcher.bind(argument.buffer, copies.try_emplace(&buffer, hip, buffer).first->second.address());
        }

    // The first launch gives the values. It also pays for cold caches, so only the later ones give the time.
    const double first = mean_milliseconds(hip, launcher, 1);
    for (const auto& [buffer, copy] : copies)
        copy.fetch();
    const auto repeats = static_cast<int>(std::clamp(timing_milliseconds / std::max(first, 1e-3), 1.0, most_repeats));
    return {.statistics = Value::table({{"device", device_name(hip)},
                                        {"microseconds", 1000 * mean_milliseconds(hip, launcher, repeats)},
                                        {"repeats", repeats}})};
}

} // namespace gemmery
