#include "emulate/workgroup.hpp"

namespace gemmery::amdgpu::emulate {
namespace {

constexpr u64 turn_length = 16384;

Fault placed(Fault fault, const Wave& wave) {
    fault.operation = wave.current;
    fault.wave = wave.index;
    return fault;
}

} // namespace

Workgroup::Workgroup(const Setup& setup, Code& decoded)
    : code(decoded), lds(setup.lds_bytes, setup.waves), setup_(setup), histories_(setup.waves) {
    totals.traffic.resize(setup.regions.size());
    for (int index = 0; index < setup.waves; ++index)
        waves_.push_back(std::make_unique<Wave>(setup, *this, index));
}

void Workgroup::start(u64 workgroup) {
    number = workgroup;
    executed_ = 0;
    lds.reset();
    for (const auto& wave : waves_)
        wave->reset(workgroup);
}

Workgroup::Progress Workgroup::run(const std::atomic<u64>& first_failed) {
    std::fill(histories_.begin(), histories_.end(), History{});
    while (first_failed.load(std::memory_order_relaxed) >= number) {
        bool advanced = false;
        bool alive = false;
        for (const auto& wave : waves_) {
            try {
                advanced |= take_turn(*wave);
            } catch (Fault& fault) {
                throw placed(std::move(fault), *wave);
            }
            alive |= wave->state != Wave::State::ended;
        }
        if (!alive)
            return Progress::finished;
        if (advanced)
            continue;
        const auto runs = [](const auto& wave) { return wave->state == Wave::State::running; };
        if (std::any_of(waves_.begin(), waves_.end(), runs))
            return Progress::stalled;
        const auto waits = [](const auto& wave) { return wave->state == Wave::State::at_barrier; };
        throw placed({Rule::barrier_divergence, "every wave waits at a barrier that not all of them have signalled"},
                     **std::find_if(waves_.begin(), waves_.end(), waits));
    }
    return Progress::abandoned;
}

/// Returns whether the wave got anywhere.
bool Workgroup::take_turn(Wave& wave) {
    if (wave.state == Wave::State::ended || (wave.state == Wave::State::at_barrier && !try_to_pass(wave)))
        return false;
    const u64 count = wave.run(turn_length);
    totals.instructions += count;
    executed_ += count;
    if (executed_ > setup_.options.max_instructions)
        throw Fault{Rule::endless_loop,
                    fmt::format("the workgroup has not ended after {} instructions; if it really needs more, raise "
                                "--max-instructions",
                                setup_.options.max_instructions)};
    if (wave.state != Wave::State::running)
        return true;

    const u64 state = std::hash<std::string_view>{}(wave.registers.bytes()) + wave.pc +
                      ((global_writes + local_writes + wave.signalled) << 32);
    History& history = histories_[wave.index];
    if (std::find(history.begin(), history.end(), state) != history.end())
        return false;
    std::shift_right(history.begin(), history.end(), 1);
    history[0] = state;
    return true;
}

Fault Workgroup::endless_loop() const {
    const auto runs = [](const auto& wave) { return wave->state == Wave::State::running; };
    return placed({Rule::endless_loop, "this loop repeats with nothing changing, and no other wave can end it"},
                  **std::find_if(waves_.begin(), waves_.end(), runs));
}

void Workgroup::publish(const Wave& wave, u32 barrier) {
    for (int channel = 0; channel < channel_count; ++channel)
        published_[barrier % 2][agent_of(wave.index) + channel] = wave.finished(wave.queue_for(Channel(channel)));
}

void Workgroup::signal(Wave& wave) {
    if (wave.signalled != wave.passed && waves_.size() > 1)
        wave.report({Rule::barrier_divergence, "the barrier is signalled again before it was waited for"});
    publish(wave, ++wave.signalled);
}

bool Workgroup::first_to_signal(const Wave& wave) const {
    return std::none_of(waves_.begin(), waves_.end(),
                        [&](const auto& other) { return other->signalled > wave.signalled; });
}

bool Workgroup::try_to_pass(Wave& wave) {
    const u32 barrier = wave.passed + 1;
    for (const auto& other : waves_) {
        if (other->signalled >= barrier || waves_.size() == 1)
            continue;
        if (other->state != Wave::State::ended)
            return false;
        wave.report({Rule::barrier_divergence, fmt::format("wave {} ended without reaching this barrier", other->index),
                     -1, other->current, fmt::format("where wave {} ended", other->index)});
        publish(*other, barrier);
    }
    std::copy_n(published_[barrier % 2].begin(), agent_of(setup_.waves), wave.horizon.begin());
    wave.passed = barrier;
    wave.state = Wave::State::running;
    return true;
}

void Workgroup::end(Wave& wave) {
    for (int channel = 0; channel < channel_count; ++channel)
        wave.wait(wave.queue_for(Channel(channel)), 0);
    wave.state = Wave::State::ended;
}

} // namespace gemmery::amdgpu::emulate
