#include "waits.hpp"

#include "units.hpp"

#include <algorithm>

namespace gemmery::amdgpu::timing {

WaitObserver::WaitObserver(const TimingFacts& facts, const Counters& counters, const Isa& isa,
                           const PipeObserver& pipes)
    : facts_(facts), rules_(counters.rules), isa_(isa), pipes_(pipes),
      pending_(counters.context.waits.counters().size()) {}

bool WaitObserver::targets(const Instruction& instruction) const {
    return pipes_.targets(instruction) || isa_.info(instruction.opcode).unit == Unit::smem;
}

Verdict WaitObserver::peek(const Instruction& instruction) const {
    const OpcodeInfo& info = isa_.info(instruction.opcode);
    Pending last;
    if (const Waits::Form* form = rules_.profiles.of(instruction).wait) {
        const Counts counts = Waits::decode(*form, instruction);
        for (std::size_t counter = 0; counter < pending_.size(); ++counter)
            if (const std::deque<Pending>& pending = pending_[counter]; pending.size() > counts.of[counter])
                last = std::ranges::max(last, pending.rbegin()[counts.of[counter]], {}, &Pending::done);
    } else if (info.mnemonic == "s_barrier" || info.mnemonic == "s_barrier_wait") {
        last = {last_issue_ + facts_.latency.barrier, "barrier"};
    }
    return {.stall = static_cast<int>(std::max<std::int64_t>(last.done - now_, 0)), .stall_cause = last.cause};
}

WaitObserver::Pending WaitObserver::start(const Instruction& instruction) const {
    const Unit unit = isa_.info(instruction.opcode).unit;
    if (unit == Unit::smem)
        return {now_ + facts_.latency.scalar_load, "scalar load latency"};
    const std::int64_t served = now_ + pipes_.backlog(instruction);
    if (unit == Unit::lds)
        return {served + facts_.latency.lds, "LDS latency"};
    return {served + facts_.latency.vector_memory, "memory latency"};
}

void WaitObserver::observe(const Instruction& instruction) {
    last_issue_ = now_ += peek(instruction).stall;
    const QueueSet queues = targets(instruction) ? rules_.profiles.of(instruction).queues : 0;
    for (std::size_t index = 0; index < rules_.queues.size(); ++index) {
        const Queue& queue = rules_.queues[index];
        if ((queues >> index & 1U) == 0 || queue.holds != Queue::Holds::results)
            continue;
        std::deque<Pending>& pending = pending_[queue.counter];
        const Pending started = start(instruction);
        pending.insert(std::ranges::upper_bound(pending, started.done, {}, &Pending::done), started);
        if (pending.size() > queue.most)
            pending.pop_front();
    }
    ++now_;
}

} // namespace gemmery::amdgpu::timing
