// A discrete-event simulation of every engine. A transfer takes its turn on the memory that all
// PEs share, and lasts at least as long as its own link needs.

#include "parts.hpp"
#include "routine.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <queue>
#include <utility>

namespace gemmery::pe {
namespace {

/// A command or a wait in an engine's queue.
struct Entry {
    std::size_t step;
    std::int64_t tile;
    std::int64_t awaited_count; ///< of a wait: the commands that must have finished
};

struct EngineState {
    std::deque<Entry> queue;
    std::int64_t issued = 0;
    std::int64_t finished = 0;
    bool working = false;
    double busy = 0;
    double idle_since = 0;
    std::optional<Engine> waited_for; ///< last, since it went idle
};

struct Pe {
    Sequence sequence;
    PerEngine<EngineState> states;
};

struct Event {
    enum Kind : std::uint8_t { engine_free, command_finished };

    double time;
    int pe;
    Engine engine;
    Kind kind;

    friend auto operator<=>(const Event&, const Event&) = default;
};

class Simulation {
public:
    Simulation(const Machine& machine, const Routine& routine, std::size_t most_spans)
        : machine_(machine), routine_(routine), most_spans_(most_spans) {
        for (int pe = 0; pe < routine.pes; ++pe)
            pes_.push_back({Sequence(routine, pe)});
    }

    KernelEstimate run() {
        for (int pe = 0; pe < routine_.pes; ++pe)
            advance(pe);
        while (!events_.empty()) {
            const Event event = events_.top();
            events_.pop();
            now_ = event.time;
            EngineState& state = pes_[event.pe].states[event.engine];
            if (event.kind == Event::engine_free)
                state.working = false;
            else
                ++state.finished;
            advance(event.pe);
        }
        return summary();
    }

private:
    void advance(int pe) {
        fill_queues(pes_[pe]);
        for (const Engine engine : engines)
            start_next(pe, engine);
    }

    void fill_queues(Pe& pe) const {
        for (Sequence& sequence = pe.sequence; !sequence.done(); sequence.advance()) {
            if (const auto* wait = std::get_if<Wait>(&sequence.step())) {
                const std::int64_t count = pe.states[wait->awaited].issued - wait->outstanding;
                if (count > pe.states[wait->awaited].finished)
                    pe.states[wait->engine].queue.push_back({sequence.index(), sequence.tile(), count});
                continue;
            }
            EngineState& state = pe.states[std::get<Command>(sequence.step()).engine];
            if (state.issued - state.finished == machine_.queue_depth)
                return;
            ++state.issued;
            state.queue.push_back({sequence.index(), sequence.tile(), 0});
        }
    }

    void start_next(int pe, Engine engine) {
        EngineState& state = pes_[pe].states[engine];
        for (; !state.working && !state.queue.empty(); state.queue.pop_front()) {
            const Entry& entry = state.queue.front();
            const auto* wait = std::get_if<Wait>(&routine_.steps[entry.step]);
            if (wait == nullptr) {
                start(pe, entry);
            } else if (pes_[pe].states[wait->awaited].finished < entry.awaited_count) {
                state.waited_for = wait->awaited;
                return;
            }
        }
    }

    void start(int pe, const Entry& entry) {
        const auto& command = std::get<Command>(routine_.steps[entry.step]);
        const Engine engine = command.engine;
        const bool skipped = routine_.skips(command);
        const double end = skipped ? now_ : end_of(command, entry.tile);
        pes_[pe].states[engine].working = true;
        events_.push({end, pe, engine, Event::engine_free});
        events_.push({end + machine_.latency[engine], pe, engine, Event::command_finished});
        if (!skipped)
            record(pe, command, entry.tile, end);
    }

    void record(int pe, const Command& command, std::int64_t tile, double end) {
        EngineState& state = pes_[pe].states[command.engine];
        const std::optional<Engine> awaited = std::exchange(state.waited_for, std::nullopt);
        const double stall = awaited ? now_ - state.idle_since : 0;
        state.busy += end - now_;
        state.idle_since = end;
        if (awaited)
            stalls_[command.engine][*awaited] += stall;
        if (timeline_.spans.size() == most_spans_) {
            ++timeline_.spans_left_out;
            return;
        }
        timeline_.spans.push_back(
            {.track = static_cast<std::uint32_t>(pe * engines.size() + static_cast<int>(command.engine)),
             .start = std::llround(now_),
             .length = std::llround(end) - std::llround(now_),
             .label = fmt::format("{} (tile {})", label_of(command), tile),
             .stall = std::llround(stall),
             .stall_cause = stall > 0 ? cause(command.engine, *awaited) : ""});
    }

    std::string_view label_of(const Command& command) const {
        return is_dma(command.engine) ? routine_.kernel.arguments[command.off_chip().argument].name
                                      : name_of(command.operation.kind);
    }

    static std::string cause(Engine engine, Engine awaited) {
        return fmt::format("{} waits for {}", name_of(engine), name_of(awaited));
    }

    KernelEstimate summary() {
        KernelEstimate estimate{.kernel = routine_.kernel.name, .cycles = std::llround(now_)};
        estimate.bounds.push_back({"memory", std::round(bytes_ / machine_.memory_bandwidth)});
        timeline_.title = "The engines of each PE";
        timeline_.cycles = estimate.cycles;
        PerEngine<double> busiest;
        for (int pe = 0; pe < routine_.pes; ++pe)
            for (const Engine engine : engines) {
                const double busy = pes_[pe].states[engine].busy;
                timeline_.tracks.push_back(
                    {fmt::format("{}.{}", machine_.pe_name(pe), name_of(engine)), std::llround(busy)});
                busiest[engine] = std::max(busiest[engine], busy);
            }
        for (const Engine engine : engines) {
            estimate.bounds.push_back({std::string(name_of(engine)), std::round(busiest[engine])});
            for (const Engine awaited : engines)
                if (stalls_[engine][awaited] > 0)
                    timeline_.stalls.push_back({cause(engine, awaited), std::round(stalls_[engine][awaited])});
        }
        std::ranges::sort(estimate.bounds, std::greater{}, &Quantity::value);
        estimate.figures = {{"PEs", static_cast<double>(routine_.pes)},
                            {"output tiles", static_cast<double>(routine_.grid.count())},
                            {"bytes of DMA bursts", bytes_}};
        estimate.notes.emplace_back("The machine's figures are the assumptions of its capability table.");
        estimate.timeline = std::move(timeline_);
        return estimate;
    }

    double end_of(const Command& command, std::int64_t tile) {
        if (!is_dma(command.engine))
            return now_ + machine_.cycles(command.operation);
        const double bytes = machine_.burst_traffic(routine_.grid.locate(command.off_chip(), tile));
        bytes_ += bytes;
        memory_free_ = std::max(memory_free_, now_) + bytes / machine_.memory_bandwidth;
        return std::max(memory_free_, now_ + bytes / machine_.dma_bandwidth);
    }

    const Machine& machine_;
    const Routine& routine_;
    std::size_t most_spans_;
    std::vector<Pe> pes_;
    std::priority_queue<Event, std::vector<Event>, std::greater<>> events_;
    double now_ = 0;
    double memory_free_ = 0;
    double bytes_ = 0;
    PerEngine<PerEngine<double>> stalls_;
    Timeline timeline_;
};

/// On as many PEs as have work, with no scalar 0.
Launch assumed_launch(const Machine& machine, const Kernel& kernel) {
    const auto pes = std::min<std::int64_t>(machine.pe_count(), TileGrid::of(kernel).count());
    Launch launch{.kernel = kernel.name, .grid = {static_cast<std::uint32_t>(pes), 1, 1}};
    for (const ArgumentSlot& slot : kernel.arguments)
        launch.arguments.push_back({slot, slot.type == ArgumentType::buffer ? slot.name : "",
                                    std::vector<std::byte>(slot.size, std::byte{1})});
    return launch;
}

class PeEstimator final : public Estimator {
public:
    explicit PeEstimator(const Machine& machine) : machine_(machine) {}

    Estimate estimate(const EstimateRequest& request) const override {
        std::vector<Launch> launches(request.launches.begin(), request.launches.end());
        if (launches.empty())
            for (const Kernel& kernel : request.module.kernels)
                launches.push_back(assumed_launch(machine_, kernel));
        Estimate estimate{.gigahertz = machine_.clock_mhz / 1000};
        for (const Launch& launch : launches) {
            const Routine routine(machine_, find_kernel(request.module, launch.kernel), launch);
            estimate.cycles += estimate.kernels.emplace_back(simulate(machine_, routine, request.most_spans)).cycles;
        }
        return estimate;
    }

private:
    const Machine& machine_;
};

} // namespace

KernelEstimate simulate(const Machine& machine, const Routine& routine, std::size_t most_spans) {
    return Simulation(machine, routine, most_spans).run();
}

std::unique_ptr<Estimator> make_estimator(const Machine& machine) { return std::make_unique<PeEstimator>(machine); }

} // namespace gemmery::pe
