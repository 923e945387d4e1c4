// Never-written bits are followed without a rule for each instruction. One that reads any is run several
// times, with different garbage in those bits, and the bits of its results that change are undefined too.
// So masking, selecting, shifting out and ignored operands all come out right, with no false alarm.

#include "emulate/wave.hpp"

namespace gemmery::amdgpu::emulate {
namespace {

constexpr int trials = 5;

/// Zero, NaN, noise of both signs, and 1. Halves of a wave agree, as some matrix instructions require.
u32 garbage(int trial, Reg r, int lane) {
    const u32 noise = (r * 16U + lane % 16 + 1) * 0x9e37'79b1U;
    const std::array<u32, trials> patterns{~0U, noise, ~noise, 1, 0};
    return patterns[trial];
}

bool reads_undefined(Wave& wave, const Operation& operation, LaneSet lanes) {
    LaneSet any = 0;
    for (const Use use : operation.reads)
        for (Reg r = use.first; r < use.end(); ++r)
            any |= wave.registers.undefined_lanes(r) & (r < reg::vector ? 1 : lanes);
    return any != 0;
}

void fill(Registers& registers, std::span<const Use> uses, int trial) {
    for (const Use use : uses)
        for (Reg r = use.first; r < use.end(); ++r)
            for (const int lane : each(registers.undefined_lanes(r))) {
                const u32 bits = registers.undefined_bits(r, lane);
                registers[r][lane] = (registers[r][lane] & ~bits) | (garbage(trial, r, lane) & bits);
            }
}

/// Calls `visit` with each word that the operation writes, and its number among them.
template <typename Visit> void for_results(Registers& registers, const Operation& operation, Visit visit) {
    std::size_t number = 0;
    for (const Use use : operation.writes) {
        u32* words = registers[use.first];
        for (int word = 0, count = use.count * registers.width(use.first); word < count; ++word)
            visit(words[word], number++);
    }
}

void run_trials(Wave& wave, const Operation& operation) {
    Registers& registers = wave.registers;
    std::size_t size = 0;
    for (const Use use : operation.writes)
        size += use.count * registers.width(use.first);
    std::vector<u32> work(3 * size);
    u32* before = work.data();
    u32* first = before + size;
    u32* changed = first + size;

    for_results(registers, operation, [&](u32 word, std::size_t i) { before[i] = word; });
    for (int trial = 0; trial < trials; ++trial) {
        for_results(registers, operation, [&](u32& word, std::size_t i) { word = before[i]; });
        fill(registers, operation.reads, trial);
        fill(registers, operation.writes, trial);
        operation.run(wave);
        if (trial == 0)
            for_results(registers, operation, [&](u32 word, std::size_t i) { first[i] = word; });
        for_results(registers, operation, [&](u32 word, std::size_t i) { changed[i] |= word ^ first[i]; });
    }
    for (const Use use : operation.writes)
        for (Reg r = use.first; r < use.end(); ++r) {
            registers.define(r);
            for (int lane = 0; lane < registers.width(r); ++lane, ++changed)
                if (*changed != 0)
                    registers.set_undefined_bits(r, lane, *changed);
        }
    wave.require_defined(reg::exec, wave.lanes / 32, 1, "the mask of active lanes");
    registers.define(reg::exec);
    registers.define(reg::exec + 1);
}

} // namespace

void run_tracking_undefined(Wave& wave, const Operation& operation) {
    if (operation.reach == Reach::own)
        return operation.run(wave);
    const LaneSet lanes = operation.reach == Reach::lane ? wave.exec() : wave.all_lanes;
    if (!wave.setup.enabled(Rule::undefined_value) ||
        (operation.reach != Reach::mixed && !reads_undefined(wave, operation, lanes))) {
        operation.run(wave);
        for (const Use use : operation.writes)
            for (Reg r = use.first; r < use.end(); ++r)
                wave.registers.define(r, r < reg::vector ? 1 : lanes);
        return;
    }
    run_trials(wave, operation);
}

} // namespace gemmery::amdgpu::emulate
