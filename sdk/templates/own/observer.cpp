// The rule is written once. The compiler inserts its remedy, and `gemmery check` reports it.

#include "chip.hpp"

#include <map>

namespace chip {
namespace {

constexpr std::string_view rule = "load-wait";

class LoadObserver : public HazardObserver {
public:
    std::string_view name() const override { return "loads"; }
    std::vector<std::string_view> rules() const override { return {rule}; }
    bool targets(const Instruction& instruction) const override { return form_of(instruction).name == "load"; }

    Verdict peek(const Instruction& instruction) const override {
        Verdict verdict;
        for (const Operand& operand : instruction.operands) {
            const auto load = operand.is_range() ? pending_.find(operand.range().first) : pending_.end();
            if (load != pending_.end() && verdict.hazards.empty())
                verdict.hazards.push_back(
                    {.rule = rule,
                     .message = fmt::format("t{} is used before its load has arrived", load->first),
                     .cause = load->second,
                     .remedy = {make("wait")}});
        }
        return verdict;
    }

    void observe(const Instruction& instruction) override {
        if (targets(instruction))
            pending_[instruction.operands[0].range().first] = instruction.origin;
        else if (form_of(instruction).name == "wait")
            pending_.clear();
    }

    std::unique_ptr<HazardObserver> clone() const override { return std::make_unique<LoadObserver>(*this); }
    /// A load is pending where paths meet if it is pending on either.
    void join(const HazardObserver& other) override { pending_.insert(pending(other).begin(), pending(other).end()); }
    bool equals(const HazardObserver& other) const override { return pending_ == pending(other); }

private:
    using Pending = std::map<std::uint32_t, OriginId>;

    static const Pending& pending(const HazardObserver& other) {
        return static_cast<const LoadObserver&>(other).pending_;
    }

    Pending pending_; ///< by register
};

} // namespace

std::unique_ptr<HazardObserver> make_load_observer() { return std::make_unique<LoadObserver>(); }

} // namespace chip
