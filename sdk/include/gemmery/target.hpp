#pragma once

#include <gemmery/codec.hpp>
#include <gemmery/executor.hpp>
#include <gemmery/observer.hpp>
#include <gemmery/planner.hpp>
#include <gemmery/value.hpp>

#include <array>
#include <memory>
#include <string>
#include <vector>

namespace gemmery {

class Estimator;

/// Major, minor and stepping. Major 0 is for chips that are not AMD GPUs.
using IsaTuple = std::array<int, 3>;

/// A capability table with all that it extends merged in.
struct Capabilities {
    std::string name;
    IsaTuple isa{};
    std::string features; ///< what followed the name in the target's id, such as ":xnack-"
    /// Every key but the manifest's own: name, isa, plugin, description, extends and the like.
    Value table;
    bool fnuz_fp8 = false; ///< whether f8_r and bf8_r, in GEMM flags, mean the FNUZ types
};

/// One chip. It is immutable, and any number of threads may use it at once.
class Target {
public:
    explicit Target(Capabilities capabilities) : capabilities_(std::move(capabilities)) {}
    virtual ~Target() = default;

    const Capabilities& capabilities() const { return capabilities_; }
    const std::string& name() const { return capabilities_.name; }

    virtual const Planner& planner() const = 0;
    virtual const Lowering& lowering() const = 0;
    /// Fresh observers, in their state at the entry of `kernel`.
    virtual std::vector<std::unique_ptr<HazardObserver>> hazard_observers(const Kernel& kernel) const = 0;
    virtual std::vector<std::unique_ptr<Observer>> timing_observers(const Kernel& /*kernel*/) const { return {}; }

    /// Null if the target has none.
    virtual const Codec* codec() const { return nullptr; }
    virtual const Executor* executor() const { return nullptr; }
    virtual const Estimator* estimator() const { return nullptr; }

private:
    Capabilities capabilities_;
};

} // namespace gemmery
