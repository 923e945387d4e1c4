#include "profile.hpp"

#include "banks.hpp"
#include "emulate/fault.hpp"
#include "loop_skipper.hpp"

#include <gemmery/arithmetic.hpp>

#include <algorithm>
#include <numeric>
#include <set>
#include <unordered_map>
#include <unordered_set>

namespace gemmery::amdgpu::timing {
namespace {

/// Finds the instruction that each step of a trace stands for.
class Sites {
public:
    struct Site {
        std::uint32_t block = 0;
        std::uint32_t index = 0;
        std::uint32_t key = 0; ///< its line or, in a binary, its offset
    };

    Sites(const Module& module, const Kernel& kernel) {
        for (std::uint32_t block = 0; block < kernel.blocks.size(); ++block)
            for (std::uint32_t index = 0; const Instruction& instruction : kernel.blocks[block].instructions) {
                const Origin& origin = module.origins.at(static_cast<std::size_t>(instruction.origin) - 1);
                const std::uint32_t key = origin.line != 0 ? origin.line : origin.offset;
                first_with_key_.emplace(key, sites_.size());
                sites_.push_back({block, index++, key});
            }
    }

    /// The step's position in the kernel, unless the reader did not give that instruction. A macro's
    /// instructions share a line, so `next`, to which the wave would fall through, is tried first.
    std::optional<std::uint32_t> find(const TraceStep& step, std::uint32_t next) const {
        const std::uint32_t key = step.line != 0 ? step.line : step.offset;
        if (next < sites_.size() && sites_[next].key == key)
            return next;
        const auto found = first_with_key_.find(key);
        return found == first_with_key_.end() ? std::nullopt : std::optional(found->second);
    }

    const Site& operator[](std::uint32_t position) const { return sites_[position]; }

private:
    std::vector<Site> sites_;
    std::unordered_map<std::uint32_t, std::uint32_t> first_with_key_;
};

/// The index of the buffer that a step accessed, if any.
std::optional<std::size_t> buffer_of(const TraceStep& step, Memory& memory) {
    const Buffer* buffer = step.global_addresses.empty() ? nullptr : memory.find(step.global_addresses.front());
    if (buffer == nullptr)
        return std::nullopt;
    return std::ranges::find(memory.buffers(), buffer->address(), &Buffer::address) - memory.buffers().begin();
}

/// The bytes of the different cache lines that an access touches.
double bytes_in_lines(const TraceStep& step, std::uint64_t line_bytes) {
    SmallVector<std::uint64_t, 128> lines;
    for (const std::uint64_t address : step.global_addresses)
        for (std::uint64_t line = address / line_bytes; line <= (address + step.global_bytes - 1) / line_bytes; ++line)
            if (lines.empty() || lines.back() != line)
                lines.push_back(line);
    std::sort(lines.begin(), lines.end());
    return static_cast<double>((std::unique(lines.begin(), lines.end()) - lines.begin()) * line_bytes);
}

class Recorder {
public:
    Recorder(const TimingFacts& facts, const EstimateRequest& request, const Kernel& kernel, Profile& profile)
        : facts_(facts), isa_(facts.chip.isa(kernel)), memory_(*request.memory), kernel_(kernel),
          sites_(request.module, kernel), profile_(profile) {
        profile.block_runs.resize(kernel.blocks.size());
        for (const Block& block : kernel.blocks)
            profile.accesses.emplace_back(block.instructions.size());
        profile.traffic.resize(memory_.buffers().size());
    }

    bool operator()(const TraceStep& step) {
        ++executed_;
        Wave& wave = waves_.try_emplace(step.wave, isa_).first->second;
        const std::optional<std::uint32_t> position = sites_.find(step, wave.next);
        if (!position)
            return true;
        const bool jumped = std::exchange(wave.next, *position + 1) != *position;
        const Sites::Site& site = sites_[*position];
        const Instruction& instruction = kernel_.blocks[site.block].instructions[site.index];
        const std::uint32_t weight = wave.skipper.follow(*position, instruction, step.scalars);
        add_traffic(step, isa_.info(instruction.opcode), weight);
        if (step.wave != 0)
            return true;

        const double slowdown = slowdown_of(step, instruction);
        profile_.steps.push_back({&instruction, static_cast<float>(slowdown), weight, jumped});
        profile_.block_runs[site.block] += site.index == 0 ? weight : 0;
        if (!step.shared_addresses.empty() || !step.global_addresses.empty()) {
            Profile::Access& access = profile_.accesses[site.block][site.index];
            access.executions += weight;
            access.slowdowns += weight * slowdown;
        }
        return true;
    }

private:
    struct Wave {
        explicit Wave(const Isa& isa) : skipper(isa) {}

        LoopSkipper skipper;
        std::uint32_t next = 0;
    };

    void add_traffic(const TraceStep& step, const OpcodeInfo& info, double weight) {
        const std::optional<std::size_t> buffer = buffer_of(step, memory_);
        if (!buffer)
            return;
        Profile::Traffic& traffic = profile_.traffic[*buffer];
        const bool reads = info.to_lds || !info.stores;
        if (reads && traffic.read == 0)
            traffic.first_read = executed_;
        const double bytes = weight * step.global_bytes * static_cast<double>(step.global_addresses.size());
        const std::uint64_t addresses = std::accumulate(
            step.global_addresses.begin(), step.global_addresses.end(), std::uint64_t{0},
            [](std::uint64_t sum, std::uint64_t address) { return sum + address * address * address; }); // in any order
        traffic.read_again += reads && !reads_.insert(addresses).second ? bytes : 0;
        (reads ? traffic.read : traffic.written) += bytes;
        (reads ? traffic.read_in_lines : traffic.written_in_lines) += weight * bytes_in_lines(step, facts_.line_bytes);
    }

    double slowdown_of(const TraceStep& step, const Instruction& instruction) const {
        const OpcodeInfo& info = isa_.info(instruction.opcode);
        if (!step.global_addresses.empty())
            return std::max(1.0, bytes_in_lines(step, facts_.line_bytes) /
                                     (bytes_per_lane(info, instruction) * isa_.wave_size()));
        if (!step.shared_addresses.empty())
            return bank_slowdown(facts_.chip.lds, info, instruction, step.shared_addresses);
        return 1;
    }

    const TimingFacts& facts_;
    const Isa& isa_;
    Memory& memory_;
    const Kernel& kernel_;
    const Sites sites_;
    Profile& profile_;
    std::map<int, Wave> waves_;
    std::unordered_set<std::uint64_t> reads_; ///< hashes of their addresses
    std::uint64_t executed_ = 0;
};

/// Workgroups that first read a buffer at the same address are taken to go on reading the same bytes of it.
/// Each runs only until it has read the buffers that make up most of the traffic.
class SharingProbe {
public:
    SharingProbe(Memory& memory, std::span<Profile::Traffic> traffic)
        : memory_(memory), traffic_(traffic), first_reads_(traffic.size()) {
        const double most = traffic.empty() ? 0 : std::ranges::max(traffic, {}, &Profile::Traffic::read).read;
        for (const Profile::Traffic& buffer : traffic)
            if (buffer.read > most / negligible)
                budget_ = std::max(budget_, buffer.first_read + buffer.first_read / 8);
    }

    bool operator()(const TraceStep& step) {
        if (std::exchange(workgroup_, step.workgroup) != step.workgroup)
            executed_ = 0;
        if (const std::optional<std::size_t> buffer = buffer_of(step, memory_))
            first_reads_[*buffer].try_emplace(step.workgroup, step.global_addresses.front());
        return ++executed_ < budget_;
    }

    void set_sharing() const {
        for (std::size_t buffer = 0; buffer < traffic_.size(); ++buffer) {
            std::set<std::uint64_t> addresses;
            for (const auto& [workgroup, address] : first_reads_[buffer])
                addresses.insert(address);
            if (!addresses.empty())
                traffic_[buffer].sharing =
                    static_cast<double>(first_reads_[buffer].size()) / static_cast<double>(addresses.size());
        }
    }

private:
    static constexpr double negligible = 64;

    Memory& memory_;
    std::span<Profile::Traffic> traffic_;
    std::vector<std::map<std::uint64_t, std::uint64_t>> first_reads_; ///< by buffer, then workgroup
    std::uint64_t budget_ = 0;
    std::uint64_t workgroup_ = 0;
    std::uint64_t executed_ = 0;
};

/// Disables the emulator's optional rules. Races and the like are for `exec` to find: the chip would run on past them,
/// and take the same time.
ExecuteOptions lenient_options() {
    const auto rules = std::span(emulate::rule_names).first(emulate::optional_rules);
    return {.disabled = {rules.begin(), rules.end()}};
}

} // namespace

void Profile::Traffic::add(const Traffic& other, double share) {
    for (const auto part :
         {&Traffic::read, &Traffic::read_again, &Traffic::written, &Traffic::read_in_lines, &Traffic::written_in_lines})
        this->*part += share * other.*part;
    first_read = std::max(first_read, other.first_read);
}

double Profile::instructions() const {
    double all = 0;
    for (const Step& step : steps)
        all += step.weight;
    return all;
}

Profile run_profile(const TimingFacts& facts, const Executor& executor, const EstimateRequest& request,
                    const Kernel& kernel, const Launch& launch, std::uint64_t workgroup) {
    ExecuteOptions options = lenient_options();
    Profile profile;
    Recorder recorder(facts, request, kernel, profile);
    options.trace = [&](const TraceStep& step) { return (workgroup == 0 || step.workgroup != 0) && recorder(step); };
    options.traced_workgroups = workgroup == 0 ? 1 : 2;
    options.traced_stride = workgroup;
    profile.execution = executor.execute(*request.source, launch, *request.memory, options);
    return profile;
}

// Workgroups go to the chiplets round-robin.
void find_sharing(const TimingFacts& facts, const Executor& executor, const EstimateRequest& request,
                  const Launch& launch, int occupancy, std::span<Profile::Traffic> traffic) {
    const DeviceFacts& device = facts.chip.device;
    ExecuteOptions options = lenient_options();
    SharingProbe probe(*request.memory, traffic);
    options.trace = std::ref(probe);
    options.traced_workgroups = device.units / device.chiplets * occupancy;
    options.traced_stride = device.chiplets;
    executor.execute(*request.source, launch, *request.memory, options);
    probe.set_sharing();
}

double share_running_past(const Executor& executor, const EstimateRequest& request, const Launch& launch,
                          double instructions) {
    constexpr std::uint64_t most = 2048;
    const std::uint64_t all = std::uint64_t{launch.grid[0]} * launch.grid[1] * launch.grid[2];
    ExecuteOptions options = lenient_options();
    options.traced_stride = ceil_div(all, most) | 1;
    options.traced_workgroups = ceil_div(all, options.traced_stride);
    std::uint64_t workgroup = 0;
    double executed = 0;
    std::set<std::uint64_t> running;
    options.trace = [&](const TraceStep& step) {
        executed = std::exchange(workgroup, step.workgroup) == step.workgroup ? executed + 1 : 1;
        if (executed > instructions)
            running.insert(workgroup);
        return executed <= instructions;
    };
    executor.execute(*request.source, launch, *request.memory, options);
    return static_cast<double>(running.size()) / static_cast<double>(options.traced_workgroups);
}

WaveLoad time_wave(const Profile& profile, WaveClock& clock) {
    WaveLoad total;
    for (const Profile::Step& step : profile.steps) {
        const WaveLoad before = clock.load();
        clock.issue(*step.instruction, step.slowdown, step.jumped);
        const WaveLoad after = clock.load();
        for (const auto part : wave_load_parts)
            total.*part += step.weight * (after.*part - before.*part);
    }
    return total;
}

} // namespace gemmery::amdgpu::timing
