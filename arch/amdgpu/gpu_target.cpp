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
    const Value& sections = capabilities().table;
    parts_->planner = make_planner(chip_, sections["generator"]);
    parts_->lowering = make_lowering(chip_, sections["generator"]);
    parts_->hazards = make_hazard_rules(chip_, sections["hazards"]);
    parts_->timing = make_timing_model(chip_, sections["timing"]);
    parts_->codec = make_codec(chip_, sections["code_object"]);
    parts_->emulator = make_emulator(chip_, sections["emulator"]);
    parts_->estimator = make_estimator(*this, sections["timing"]);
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
