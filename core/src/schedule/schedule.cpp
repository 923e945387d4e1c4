// A list scheduler. Each instruction is due at the last moment that does not lengthen its block. Matrix instructions
// issue in order, as soon as they can. All others are fillers, and go into the gaps between matrix instructions: first
// the filler that the observers let start soonest, and among equals the one that is due first.

#include <gemmery/core/schedule.hpp>

#include "allocate/successors.hpp"
#include "graph.hpp"

#include <algorithm>
#include <limits>
#include <tuple>

namespace gemmery {
namespace {

constexpr int none = DependenceGraph::none;
constexpr int never = std::numeric_limits<int>::max();
/// How many of the ready instructions are considered for one slot.
constexpr std::size_t window = 8;

/// An instruction, and how long it would stall if it were issued next.
struct Candidate {
    int node = none;
    int stall = never;
};

/// A target's timing observers, kept in step.
class Observers {
public:
    explicit Observers(std::vector<std::unique_ptr<Observer>> all) : all_(std::move(all)) {
        for (const auto& observer : all_)
            if (TimingObserver* timed = observer->as_timing_observer())
                timed_.push_back(timed);
            else
                untimed_.push_back(observer.get());
    }

    bool empty() const { return all_.empty(); }

    Timing describe(const Instruction& instruction) const {
        Timing timing;
        for (const TimingObserver* observer : timed_)
            observer->describe(instruction, timing);
        return timing;
    }

    int stall(const Instruction& instruction) const {
        int longest = 0;
        for (const auto& observer : all_)
            longest = std::max(longest, observer->peek(instruction).stall);
        return longest;
    }

    /// A stall from an untimed observer is a cost that waiting cannot avoid, such as a change of mode.
    bool has_modes() const { return !timed_.empty() && !untimed_.empty(); }
    bool changes_mode(const Instruction& instruction) const {
        return has_modes() &&
               std::ranges::any_of(untimed_, [&](const Observer* each) { return each->peek(instruction).stall > 0; });
    }

    void issue(const Instruction& instruction, int stall) {
        if (stall > 0)
            for (TimingObserver* observer : timed_)
                observer->idle(stall);
        for (const auto& observer : all_)
            observer->observe(instruction);
    }

private:
    std::vector<std::unique_ptr<Observer>> all_;
    std::vector<TimingObserver*> timed_;
    std::vector<Observer*> untimed_;
};

class Scheduler {
public:
    Scheduler(const Kernel& kernel, Observers& observers) : observers_(observers), graph_(kernel) {}

    void run(Block& block, bool starts_loop) {
        source_ = block.instructions;
        graph_.clear();
        matrix_nodes_.clear();
        for (const Instruction& instruction : source_) {
            const Timing timing = observers_.describe(instruction);
            if (timing.kind == Timing::Kind::matrix)
                matrix_nodes_.push_back(graph_.size());
            graph_.add(instruction, timing);
        }
        states_.assign(source_.size(), {});
        set_due_times();
        delay_memory_waits();
        start();
        // An iteration begins while the previous iteration's last matrix instruction is still running.
        if (starts_loop && !matrix_nodes_.empty())
            observers_.issue(source_[matrix_nodes_.back()], 0);

        scheduled_.clear();
        scheduled_.reserve(source_.size() * 3 / 2); // with room for waits
        while (scheduled_.size() < source_.size())
            issue(choose());
        block.instructions.swap(scheduled_);
    }

private:
    struct State {
        int due = 0;     ///< counted back from the end of the block, so at most 0
        int ready = 0;   ///< when its operands are available
        int waiting = 0; ///< predecessors that have not issued
    };

    Timing::Kind kind(int node) const { return graph_[node].timing.kind; }
    bool is_matrix(int node) const { return kind(node) == Timing::Kind::matrix; }
    /// Delay gains nothing if it needs the matrix unit, and hides less of its latency if that is long.
    bool is_best_early(int node) const {
        return kind(node) == Timing::Kind::shares_matrix_unit || kind(node) == Timing::Kind::long_latency;
    }

    /// Results are due when the block ends, but in a matrix loop a long-latency result has all of the next iteration.
    void set_due_times() {
        for (int node = graph_.size(); node-- > 0;) {
            const Timing& timing = graph_[node].timing;
            const bool can_wait =
                is_matrix(node) || (timing.kind == Timing::Kind::long_latency && !matrix_nodes_.empty());
            int due = can_wait ? -timing.interval : -timing.latency;
            // Long-latency requests queue up, so they may issue at twice their usual rate to meet a due time.
            const int spacing = timing.interval / (timing.kind == Timing::Kind::long_latency ? 2 : 1);
            graph_.for_each_edge(node, [&](auto edge) {
                const bool next_in_stream = timing.stream != 0 && graph_[edge.to].timing.stream == timing.stream;
                due = std::min(due, states_[edge.to].due - std::max(edge.slots, next_in_stream ? spacing : 1));
            });
            states_[node].due = due;
        }
    }

    /// An instruction that waits on memory moves up past matrix instructions only as far as it must to be on time. If
    /// it is a barrier, where all the waves wait, or shares the matrix unit, it also sinks until it is due.
    void delay_memory_waits() {
        for (int node = 0; node < graph_.size(); ++node) {
            if (!graph_[node].waits_on_memory || is_matrix(node))
                continue;
            const bool barrier = kind(node) == Timing::Kind::barrier;
            const bool sinks = barrier || kind(node) == Timing::Kind::shares_matrix_unit;
            const int due = states_[node].due;
            const int margin = barrier ? -due / 4 : 0;
            const auto after = std::ranges::partition_point(matrix_nodes_, [&](int matrix) {
                const int over = states_[matrix].due + graph_[matrix].timing.interval;
                return matrix < node ? over <= due : sinks && over <= due - margin;
            });
            if (after != matrix_nodes_.begin())
                graph_.connect(after[-1], node, 1);
        }
    }

    void start() {
        now_ = 0;
        paces_ = {};
        next_matrix_ = 0;
        in_gap_ = 0;
        const int matrix_count = std::max<int>(matrix_nodes_.size(), 1);
        fillers_per_gap_ = 1 + (graph_.size() - matrix_count) * 5 / (4 * matrix_count);
        for (int node = 0; node < graph_.size(); ++node)
            if (states_[node].waiting = graph_[node].predecessors; states_[node].waiting == 0)
                make_ready(node);
    }

    void make_ready(int node) {
        if (is_matrix(node))
            return;
        const auto urgency = [&](int n) { return std::pair(states_[n].due, n); };
        ready_.insert(std::ranges::upper_bound(ready_, urgency(node), std::greater{}, urgency), node);
    }

    /// The filler that can start soonest, within `most` slots. A filler that is due before `horizon` is urgent. Any
    /// other keeps to its stream's interval, and needs `room` in the gap unless it is best issued early.
    Candidate best_filler(int most, int horizon, bool room) const {
        Candidate best;
        for (std::size_t rank = 1; rank <= std::min(ready_.size(), window) && most >= 0; ++rank) {
            const int node = ready_[ready_.size() - rank];
            const State& state = states_[node];
            const bool urgent = state.due < horizon;
            const int wait = std::max(state.ready, urgent ? 0 : paces_[graph_[node].timing.stream]) - now_;
            if (wait > most || !(urgent || room || is_best_early(node)))
                continue;
            if (const int stall = std::max(wait, observers_.stall(source_[node])); stall <= most) {
                best = {node, stall};
                most = stall - 1;
            }
        }
        return best;
    }

    Candidate choose() const {
        if (next_matrix_ == matrix_nodes_.size() || states_[matrix_nodes_[next_matrix_]].waiting > 0)
            return best_filler(never, never, true);
        const int node = matrix_nodes_[next_matrix_];
        const Candidate matrix{node, std::max(states_[node].ready - now_, observers_.stall(source_[node]))};
        const int due = states_[node].due;
        const int interval = graph_[node].timing.interval;
        // If the last filler changed a mode that the matrix instruction must change back, let a few more fillers of the
        // same stream share that cost.
        if (in_gap_ > 0 && in_gap_ + 2 < interval && observers_.changes_mode(source_[node]))
            for (std::size_t rank = 1; rank <= std::min(ready_.size(), window); ++rank)
                if (const int next = ready_[ready_.size() - rank]; graph_[next].timing.stream == last_stream_ &&
                                                                   last_stream_ != 0 && states_[next].ready <= now_ &&
                                                                   observers_.stall(source_[next]) == 0)
                    return {next, 0};
        // A gap takes only its share of the fillers, unless the matrix instruction is late anyway.
        const Candidate filler =
            best_filler(matrix.stall, due + interval, in_gap_ < fillers_per_gap_ || matrix.stall >= interval);
        if (filler.node == none)
            return matrix;
        const bool goes_first = filler.stall < matrix.stall || states_[filler.node].due < due ||
                                (is_best_early(filler.node) && filler.node < node);
        if (!goes_first)
            return matrix;
        // If this filler would stall, any other that can issue at once goes first.
        const Candidate sooner = filler.stall > 0 ? best_filler(0, due + interval, true) : filler;
        return sooner.node != none ? sooner : filler;
    }

    void issue(const Candidate& chosen) {
        const bool shares_mode = observers_.has_modes() && in_gap_ > 0;
        if (is_matrix(chosen.node)) {
            ++next_matrix_;
            in_gap_ = 0;
        } else {
            ready_.erase(std::find(ready_.rbegin(), ready_.rend(), chosen.node).base() - 1);
            ++in_gap_;
        }
        observers_.issue(source_[chosen.node], chosen.stall);
        scheduled_.push_back(std::move(source_[chosen.node]));
        now_ += chosen.stall;
        const Timing& timing = graph_[chosen.node].timing;
        last_stream_ = timing.stream;
        if (timing.stream != 0)
            paces_[timing.stream] = std::max(now_, shares_mode ? paces_[timing.stream] : 0) + timing.interval;
        graph_.for_each_edge(chosen.node, [&](auto edge) {
            State& state = states_[edge.to];
            state.ready = std::max(state.ready, now_ + edge.slots);
            if (--state.waiting == 0)
                make_ready(edge.to);
        });
        ++now_;
    }

    Observers& observers_;
    DependenceGraph graph_;
    std::span<Instruction> source_;
    std::vector<Instruction> scheduled_;
    std::vector<State> states_;
    std::vector<int> matrix_nodes_;
    std::vector<int> ready_;                   ///< fillers whose predecessors have all issued, the most urgent last
    std::array<int, Timing::streams> paces_{}; ///< when each stream's interval is over
    std::size_t next_matrix_ = 0;
    int now_ = 0;
    int in_gap_ = 0; ///< fillers since the last matrix instruction
    int fillers_per_gap_ = 1;
    int last_stream_ = 0;
};

std::vector<bool> find_loop_tops(const Kernel& kernel) {
    std::vector<bool> tops(kernel.blocks.size());
    for (std::size_t block = 0; block < tops.size(); ++block)
        for_each_successor(kernel, block, [&](std::size_t next) { tops[next] = tops[next] || next <= block; });
    return tops;
}

} // namespace

void schedule(Kernel& kernel, const Target& target) {
    Observers observers(target.timing_observers(kernel));
    if (observers.empty())
        return;
    Scheduler scheduler(kernel, observers);
    const std::vector<bool> loop_tops = find_loop_tops(kernel);
    for (std::size_t block = 0; block < kernel.blocks.size(); ++block)
        if (!kernel.blocks[block].keep_order)
            scheduler.run(kernel.blocks[block], loop_tops[block]);
}

} // namespace gemmery
