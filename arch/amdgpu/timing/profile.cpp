#include "profile.hpp"

#include "banks.hpp"

#include <unordered_map>

namespace gemmery::amdgpu::timing {
namespace {

/// Finds the instruction that each step of a trace stands for.
class Follower {
public:
    struct Site {
        std::uint32_t block = 0;
        std::uint32_t index = 0;
        std::uint32_t key = 0; ///< its line or, in a binary, its offset
    };

    Follower(const Module& module, const Kernel& kernel) {
        for (std::uint32_t block = 0; block < kernel.blocks.size(); ++block)
            for (std::uint32_t index = 0; const Instruction& instruction : kernel.blocks[block].instructions) {
                const Origin& origin = module.origins.at(static_cast<std::size_t>(instruction.origin) - 1);
                const std::uint32_t key = origin.line != 0 ? origin.line : origin.offset;
                first_with_key_.emplace(key, sites_.size());
                sites_.push_back({block, index++, key});
            }
    }

    /// Null if the reader did not give that instruction. A macro's instructions share a line, so
    /// falling through is tried first.
    const Site* follow(const TraceStep& step) {
        const std::uint32_t key = step.line != 0 ? step.line : step.offset;
        jumped_ = next_ == sites_.size() || sites_[next_].key != key;
        if (jumped_) {
            const auto found = first_with_key_.find(key);
            if (found == first_with_key_.end())
                return nullptr;
            next_ = found->second;
        }
        return &sites_[next_++];
    }

    bool jumped() const { return jumped_; }

private:
    std::vector<Site> sites_;
    std::unordered_map<std::uint32_t, std::size_t> first_with_key_;
    std::size_t next_ = 0;
    bool jumped_ = false;
};

} // namespace

Profile run_profile(const Chip& chip, const Executor& executor, const EstimateRequest& request, const Kernel& kernel,
                    const Launch& launch, WaveClock& clock) {
    Profile profile{.block_runs = std::vector<std::int64_t>(kernel.blocks.size())};
    for (const Block& block : kernel.blocks)
        profile.accesses.emplace_back(block.instructions.size());
    for (Buffer& buffer : request.memory->buffers())
        buffer.traffic = {};

    const Isa& isa = chip.isa(kernel);
    Follower follower(request.module, kernel);
    const auto trace = [&](const TraceStep& step) {
        const Follower::Site* site = follower.follow(step);
        if (site == nullptr)
            return;
        const Instruction& instruction = kernel.blocks[site->block].instructions[site->index];
        profile.block_runs[site->block] += static_cast<int>(site->index == 0);
        double slowdown = 1;
        if (!step.shared_addresses.empty()) {
            slowdown = bank_slowdown(chip.lds, isa.info(instruction.opcode), instruction, step.shared_addresses);
            Profile::Access& access = profile.accesses[site->block][site->index];
            ++access.executions;
            access.slowdowns += slowdown;
        }
        clock.issue(instruction, slowdown, follower.jumped());
    };
    profile.execution = executor.execute(*request.source, launch, *request.memory, {.threads = 1, .trace = trace});
    for (const Buffer& buffer : request.memory->buffers())
        profile.traffic.push_back(buffer.traffic.read + buffer.traffic.written);
    return profile;
}

} // namespace gemmery::amdgpu::timing
