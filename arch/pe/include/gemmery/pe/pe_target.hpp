#pragma once

#include <gemmery/estimate.hpp>
#include <gemmery/pe/machine.hpp>
#include <gemmery/plugin.hpp>

namespace gemmery::pe {

/// Any scratchpad accelerator that a Machine describes.
class PeTarget : public Target {
public:
    explicit PeTarget(Capabilities table);

    const Machine& machine() const { return machine_; }

    const Planner& planner() const override { return *planner_; }
    const Lowering& lowering() const override { return *lowering_; }
    std::vector<std::unique_ptr<HazardObserver>> hazard_observers(const Kernel& kernel) const override;
    const Codec* codec() const override { return codec_.get(); }
    const Executor* executor() const override { return executor_.get(); }
    const Estimator* estimator() const override { return estimator_.get(); }

private:
    Machine machine_;
    std::unique_ptr<Planner> planner_;
    std::unique_ptr<Lowering> lowering_;
    std::unique_ptr<Codec> codec_;
    std::unique_ptr<Executor> executor_;
    std::unique_ptr<Estimator> estimator_;
};

class PePlugin : public Plugin {
public:
    std::unique_ptr<Target> make_target(Capabilities capabilities) const override;
    std::optional<std::string> identify(const SourceFile& file) const override;
};

} // namespace gemmery::pe
