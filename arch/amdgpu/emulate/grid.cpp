// Threads take workgroups in order. One that spins on global memory is parked until another workgroup has written, so a
// kernel whose workgroups wait for each other behaves alike on any number of threads.

#include "emulate/workgroup.hpp"

#include <condition_variable>
#include <mutex>
#include <thread>

namespace gemmery::amdgpu::emulate {
namespace {

constexpr u64 max_threads = 1024;

class Grid {
public:
    Grid(const Setup& setup, TraceCache& traces)
        : setup_(setup), traces_(traces),
          stride_(setup.options.trace ? std::max<u64>(setup.options.traced_stride, 1) : 1),
          total_(std::min((setup.workgroups + stride_ - 1) / stride_,
                          setup.options.trace ? setup.options.traced_workgroups : setup.workgroups)),
          resident_(std::max(1, setup.chip.device.units * setup.chip.device.simds_per_unit / setup.waves) * 2) {}

    GridResult run() {
        const unsigned wanted = setup_.options.trace ? 1 : setup_.options.threads;
        const u64 threads =
            std::min<u64>({wanted != 0 ? wanted : std::thread::hardware_concurrency(), total_, max_threads});
        {
            std::vector<std::jthread> helpers;
            for (u64 thread = 1; thread < threads; ++thread)
                helpers.emplace_back([this] { work(); });
            work();
        }
        if (error_)
            std::rethrow_exception(error_);
        for (const Parked& parked : parked_)
            if (!result_.fault || result_.fault->rule == Rule::endless_loop)
                fail(parked.group->number, parked.group->endless_loop());
        result_.totals.traffic.resize(setup_.regions.size());
        std::vector<AccessLog::Group> logs;
        for (const auto& group : groups_) {
            add(group->totals);
            std::ranges::copy(group->log.groups(), std::back_inserter(logs));
        }
        if (!result_.fault)
            result_.race = find_global_race(setup_, std::move(logs), result_.totals.traffic);
        result_.log_overflowed = state_.logs.is_full();
        return std::move(result_);
    }

private:
    struct Parked {
        Workgroup* group;
        u64 generation; ///< memory's generation when it last began to run
    };

    void work() {
        std::unique_lock lock(mutex_);
        try {
            work(lock);
        } catch (...) {
            if (!lock.owns_lock())
                lock.lock();
            error_ = std::current_exception();
            first_failed_ = 0;
        }
        changed_.notify_all();
    }

    void work(std::unique_lock<std::mutex>& lock) {
        Workgroup* spare = nullptr;
        while (!error_) {
            const auto woken = std::find_if(parked_.begin(), parked_.end(),
                                            [&](const Parked& parked) { return parked.generation != generation_; });
            if (next_ < std::min(total_, first_failed_.load()) && parked_.size() < resident_) {
                if (spare == nullptr)
                    spare = take_workgroup();
                if (run(*spare, stride_ * next_++, lock) == Workgroup::Progress::stalled)
                    spare = nullptr;
            } else if (woken != parked_.end()) {
                Workgroup& group = *woken->group;
                parked_.erase(woken);
                if (run(group, std::nullopt, lock) != Workgroup::Progress::stalled)
                    idle_.push_back(&group);
            } else if (running_ != 0) {
                changed_.wait(lock);
            } else {
                return;
            }
        }
    }

    Workgroup* take_workgroup() {
        if (idle_.empty())
            return groups_.emplace_back(std::make_unique<Workgroup>(setup_, traces_, state_)).get();
        Workgroup* group = idle_.back();
        idle_.pop_back();
        return group;
    }

    /// Starts workgroup `number`, or without one resumes a parked one.
    Workgroup::Progress run(Workgroup& group, std::optional<u64> number, std::unique_lock<std::mutex>& lock) {
        u64 generation = generation_;
        const u64 writes = group.global_writes;
        auto progress = Workgroup::Progress::abandoned;
        std::optional<Fault> fault;
        ++running_;
        lock.unlock();
        try {
            if (number)
                group.start(*number);
            progress = group.run(first_failed_);
        } catch (Fault& thrown) {
            fault = std::move(thrown);
        }
        lock.lock();
        --running_;
        if (group.global_writes != writes && generation_++ == generation)
            ++generation;
        if (fault)
            fail(group.number, std::move(*fault));
        if (progress == Workgroup::Progress::stalled)
            parked_.push_back({&group, generation});
        if (progress == Workgroup::Progress::finished && setup_.options.progress)
            setup_.options.progress(++finished_, total_);
        changed_.notify_all();
        return progress;
    }

    void fail(u64 number, Fault fault) {
        if (number >= first_failed_)
            return;
        first_failed_ = number;
        result_.failed_workgroup = number;
        result_.fault = std::move(fault);
    }

    void add(const Totals& part) {
        Totals& sum = result_.totals;
        sum.instructions += part.instructions;
        sum.matrix_flops += part.matrix_flops;
        for (std::size_t region = 0; region < part.traffic.size(); ++region) {
            sum.traffic[region].read += part.traffic[region].read;
            sum.traffic[region].written += part.traffic[region].written;
        }
    }

    const Setup& setup_;
    TraceCache& traces_;
    const u64 stride_;
    const u64 total_;
    const std::size_t resident_; ///< about as many workgroups as the device holds at once
    std::atomic<u64> first_failed_ = ~u64{0};
    GridState state_;

    std::mutex mutex_; ///< guards all below
    std::condition_variable changed_;
    std::vector<std::unique_ptr<Workgroup>> groups_;
    std::vector<Workgroup*> idle_;
    std::vector<Parked> parked_;
    u64 next_ = 0;
    u64 finished_ = 0;
    u64 generation_ = 0;
    int running_ = 0;
    std::exception_ptr error_;
    GridResult result_;
};

} // namespace

GridResult run_grid(const Setup& setup, TraceCache& traces) { return Grid(setup, traces).run(); }

} // namespace gemmery::amdgpu::emulate
