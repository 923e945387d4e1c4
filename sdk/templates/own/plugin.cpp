#include "chip.hpp"

namespace chip {
namespace {

Machine read_machine(const Value& table) {
    table.expect_keys({"tile_registers", "largest_tile"});
    return {.tile_registers = table["tile_registers"].count(3), .largest_tile = table["largest_tile"].count(1)};
}

/// Override `executor` too, and `gemmery run` will compare this chip's results with the reference.
class ChipTarget : public Target {
public:
    using Target::Target;

    const Planner& planner() const override { return *planner_; }
    const Lowering& lowering() const override { return *lowering_; }
    const Codec* codec() const override { return codec_.get(); }

    std::vector<std::unique_ptr<HazardObserver>> hazard_observers(const Kernel& /*kernel*/) const override {
        std::vector<std::unique_ptr<HazardObserver>> observers;
        observers.push_back(make_load_observer());
        return observers;
    }

private:
    Machine machine_ = read_machine(capabilities().table);
    std::unique_ptr<Planner> planner_ = make_planner(machine_);
    std::unique_ptr<Lowering> lowering_ = make_lowering(machine_);
    std::unique_ptr<Codec> codec_ = make_codec(machine_);
};

class ChipPlugin : public Plugin {
public:
    std::unique_ptr<Target> make_target(Capabilities capabilities) const override {
        return std::make_unique<ChipTarget>(std::move(capabilities));
    }
};

} // namespace
} // namespace chip

GEMMERY_PLUGIN(chip::ChipPlugin);
