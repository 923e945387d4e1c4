#include "results.hpp"

#include "units.hpp"

#include <algorithm>

namespace gemmery::amdgpu::timing {
namespace {

constexpr std::uint32_t file_size = 1024;

template <typename Files> auto results_in(Files& files, Range range) {
    const auto space = static_cast<std::size_t>(range.space);
    const bool tracked = space < files.size() && range.end() <= file_size;
    return std::span(files[tracked ? space : 0]).subspan(tracked ? range.first : 0, tracked ? range.count : 0);
}

} // namespace

ResultObserver::ResultObserver(const TimingFacts& facts, const Isa& isa)
    : facts_(facts), isa_(isa), latencies_(facts, isa) {
    results_.fill(std::vector<Result>(file_size));
}

bool ResultObserver::targets(const Instruction& instruction) const {
    const Unit unit = isa_.info(instruction.opcode).unit;
    return unit == Unit::salu || unit == Unit::matrix || is_vector_alu(unit);
}

Verdict ResultObserver::peek(const Instruction& instruction) const {
    const Unit unit = isa_.info(instruction.opcode).unit;
    Verdict verdict;
    const auto wait_until = [&](std::int64_t slot, std::string_view cause) {
        if (slot - now_ > verdict.stall)
            verdict = {.stall = static_cast<int>(slot - now_), .stall_cause = cause};
    };
    if (unit == Unit::transcendental)
        wait_until(transcendental_free_, "transcendental unit busy");
    for (const Operand& operand : instruction.operands) {
        const bool accumulates = unit == Unit::matrix && operand.role != role::src0 && operand.role != role::src1;
        if (operand.reads())
            for (const Result& result : results_in(results_, operand.range()))
                if (!result.of_matrix || !accumulates)
                    wait_until(result.ready, result.of_matrix ? "matrix result" : "ALU result");
    }
    return verdict;
}

void ResultObserver::observe(const Instruction& instruction) {
    now_ += peek(instruction).stall;
    const Unit unit = isa_.info(instruction.opcode).unit;
    Timing timing;
    latencies_.describe(instruction, timing);
    for (const Operand& operand : instruction.operands)
        if (operand.writes())
            std::ranges::fill(results_in(results_, operand.range()),
                              Result{now_ + timing.latency, unit == Unit::matrix});
    if (unit == Unit::transcendental)
        transcendental_free_ = now_ + facts_.transcendental_interval;
    ++now_;
}

} // namespace gemmery::amdgpu::timing
