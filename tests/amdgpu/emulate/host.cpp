#include "host.hpp"

#include <barrier>
#include <thread>

namespace gemmery::test {
namespace {

struct Team {
    Team(std::uint32_t threads, int wave) : meeting(threads), board(threads), lanes(wave) {}

    std::barrier<> meeting;
    std::vector<std::uint32_t> board;
    std::uint32_t lanes;
};

struct Member {
    Team* team;
    std::uint32_t thread;
    std::uint32_t group;
};

thread_local Member self;

std::vector<HostKernel>& kernels() {
    static std::vector<HostKernel> all;
    return all;
}

std::uint32_t thread() { return self.thread; }
std::uint32_t group() { return self.group; }
std::uint32_t threads_in_group() { return self.team->board.size(); }
std::uint32_t threads_in_grid() { return host_launch().groups * threads_in_group(); }
std::uint32_t wave_size() { return self.team->lanes; }
std::uint32_t lane() { return thread() % wave_size(); }
void barrier() { self.team->meeting.arrive_and_wait(); }

/// The value of each lane of this wave.
std::vector<std::uint32_t> exchange(std::uint32_t value) {
    self.team->board[thread()] = value;
    barrier();
    const auto first = self.team->board.begin() + (thread() - lane());
    std::vector<std::uint32_t> values(first, first + wave_size());
    barrier();
    return values;
}

std::uint32_t from_lane(std::uint32_t value, std::uint32_t source) { return exchange(value)[source]; }
std::uint32_t shuffle(std::uint32_t value, std::uint32_t source) {
    return from_lane(value, (lane() & 32) + source % 32);
}

std::uint64_t ballot(bool vote) {
    std::uint64_t votes = 0;
    for (int index = 0; const std::uint64_t each : exchange(vote ? 1 : 0))
        votes |= each << index++;
    return votes;
}

#define KERNEL_WITHIN(name, tolerance)                                                                                 \
    void name(const u32* in, u32* out, u32 n);                                                                         \
    const HostKernel name##_entry = kernels().emplace_back(HostKernel{#name, name, tolerance});                        \
    void name(const u32* in, u32* out, u32 n)

#include "kernels/all.hip"

} // namespace

std::span<const HostKernel> host_kernels() { return kernels(); }
HostLaunch host_launch() { return {group_count, group_size, input_words, output_words}; }

std::vector<std::uint32_t> run_on_host(const HostKernel& kernel, std::span<const std::uint32_t> in, std::uint32_t n,
                                       int wave_size) {
    std::vector<std::uint32_t> out(output_words);
    Team team(group_size, wave_size);
    std::vector<std::jthread> threads;
    threads.reserve(group_size);
    for (std::uint32_t index = 0; index < group_size; ++index)
        threads.emplace_back([&, index] {
            for (self = {&team, index, 0}; self.group < group_count; ++self.group) {
                kernel.body(in.data(), out.data(), n);
                barrier();
            }
        });
    threads.clear();
    return out;
}

} // namespace gemmery::test
