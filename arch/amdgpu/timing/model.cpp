#include "bank_switches.hpp"
#include "coexecution.hpp"
#include "parts.hpp"
#include "pipes.hpp"

namespace gemmery::amdgpu {
namespace timing {
namespace {

class TimingModel final : public ObserverSource<Observer> {
public:
    TimingModel(const Chip& chip, const Value& timing) : facts_(chip, timing) {}

    std::vector<std::unique_ptr<Observer>> observers(const Kernel& kernel) const override {
        const Isa& isa = facts_.chip.isa(kernel);
        std::vector<std::unique_ptr<Observer>> all;
        all.push_back(std::make_unique<CoexecutionObserver>(facts_, isa));
        all.push_back(std::make_unique<PipeObserver>(facts_, isa));
        if (std::cmp_greater(facts_.chip.registers.vgprs, Banks::size) && uses_several_banks(kernel))
            all.push_back(std::make_unique<BankSwitchObserver>(isa));
        return all;
    }

private:
    TimingFacts facts_;
};

} // namespace
} // namespace timing

std::unique_ptr<ObserverSource<Observer>> make_timing_model(const Chip& chip, const Value& timing) {
    return std::make_unique<timing::TimingModel>(chip, timing);
}

} // namespace gemmery::amdgpu
