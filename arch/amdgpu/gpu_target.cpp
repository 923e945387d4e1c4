#include <gemmery/amdgpu/gpu_target.hpp>

#include "parts.hpp"

namespace gemmery::amdgpu {
namespace {

Capabilities checked(Capabilities capabilities) {
    capabilities.table.expect_keys({"processor", "wave_sizes", "registers", "lds", "entry", "buffer", "device",
                                    "matrix", "generator", "hazards", "timing", "code_object", "emulator"});
    return capabilities;
}

} // namespace

GpuTarget::GpuTarget(Capabilities table)
    : Target(checked(std::move(table))), chip_(capabilities()), parts_(std::make_unique<Parts>()) {
    const auto part = [&](auto make, std::string_view section) {
        static const Value empty = Value::table();
        const Value* found = capabilities().table.find(section);
        return make ? make(chip_, found ? *found : empty) : nullptr;
    };
    parts_->planner = part(make_planner, "generator");
    parts_->lowering = part(make_lowering, "generator");
    parts_->hazards = part(make_hazard_rules, "hazards");
    parts_->timing = part(make_timing_model, "timing");
    parts_->codec = part(make_codec, "code_object");
    parts_->emulator = part(make_emulator, "emulator");
    if (make_estimator)
        parts_->estimator = make_estimator(*this, capabilities().table["timing"]);
}

GpuTarget::~GpuTarget() = default;

const Planner& GpuTarget::planner() const { return *parts_->planner; }
const Lowering& GpuTarget::lowering() const { return *parts_->lowering; }
const Codec* GpuTarget::codec() const { return parts_->codec.get(); }
const Executor* GpuTarget::executor() const { return parts_->emulator.get(); }
const Estimator* GpuTarget::estimator() const { return parts_->estimator.get(); }

std::vector<std::unique_ptr<HazardObserver>> GpuTarget::hazard_observers(const Kernel& kernel) const {
    return parts_->hazards->observers(kernel);
}

std::vector<std::unique_ptr<Observer>> GpuTarget::timing_observers(const Kernel& kernel) const {
    return parts_->timing->observers(kernel);
}

std::unique_ptr<Target> GpuPlugin::make_target(Capabilities capabilities) const {
    return std::make_unique<GpuTarget>(std::move(capabilities));
}

std::optional<std::string> GpuPlugin::identify(const SourceFile& file) const { return identify_target(file); }

} // namespace gemmery::amdgpu
