#pragma once

#include "coexecution.hpp"

#include <array>
#include <vector>

namespace gemmery::amdgpu::timing {

/// Holds an instruction until the ALU results that it reads are there, and its own ALU is free.
/// What comes from memory is left to the waits.
class ResultObserver final : public TimingObserver {
public:
    ResultObserver(const TimingFacts& facts, const Isa& isa);

    std::string_view name() const override { return "ALU results"; }
    bool targets(const Instruction& instruction) const override;
    Verdict peek(const Instruction& instruction) const override;
    void observe(const Instruction& instruction) override;
    void idle(int slots) override { now_ += slots; }

private:
    struct Result {
        std::int64_t ready = 0;
        bool of_matrix = false;
    };

    const TimingFacts& facts_;
    const Isa& isa_;
    CoexecutionObserver latencies_;
    std::array<std::vector<Result>, 3> results_; ///< by space
    std::int64_t now_ = 0;
    std::int64_t transcendental_free_ = 0;
};

} // namespace gemmery::amdgpu::timing
