#include <gemmery/pe/pe_target.hpp>

#include "parts.hpp"

namespace gemmery::pe {

PeTarget::PeTarget(Capabilities table)
    : Target(std::move(table)), machine_(capabilities().table), planner_(make_planner(machine_)),
      lowering_(make_lowering()), codec_(make_codec(machine_, name())), executor_(make_executor(machine_)),
      estimator_(make_estimator(machine_)) {}

std::vector<std::unique_ptr<HazardObserver>> PeTarget::hazard_observers(const Kernel& /*kernel*/) const {
    std::vector<std::unique_ptr<HazardObserver>> observers;
    observers.push_back(make_wait_observer(machine_));
    return observers;
}

std::unique_ptr<Target> PePlugin::make_target(Capabilities capabilities) const {
    return std::make_unique<PeTarget>(std::move(capabilities));
}

std::optional<std::string> PePlugin::identify(const SourceFile& file) const { return identify_target(file); }

} // namespace gemmery::pe
