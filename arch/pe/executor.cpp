// Runs a kernel's text, one PE after another. Each command takes effect in the order of the text,
// which is what the engines would do too as long as no two commands race.

#include "parts.hpp"
#include "races.hpp"
#include "routine.hpp"
#include "values.hpp"

#include <algorithm>

namespace gemmery::pe {
namespace {

constexpr std::string_view race_rule = "engine-wait";

/// Each engine's share of the cycles, in the mean over the PEs.
Value statistics_of(const KernelEstimate& estimate) {
    const std::vector<Track>& tracks = estimate.timeline.tracks;
    const std::size_t pes = tracks.size() / engines.size();
    const auto available = static_cast<double>(std::max<std::int64_t>(estimate.cycles, 1) * pes);
    PerEngine<double> busy;
    for (std::size_t track = 0; track < tracks.size(); ++track)
        busy[engines[track % engines.size()]] += static_cast<double>(tracks[track].busy);
    Value use = Value::table();
    for (const Engine engine : engines)
        use.set(name_of(engine), busy[engine] / available);
    return Value::table({{"estimated_cycles", estimate.cycles}, {"engine_use", std::move(use)}});
}

class Run {
public:
    Run(const Machine& machine, const Module& module, const Launch& launch, Memory& memory,
        const ExecuteOptions& options)
        : machine_(machine), module_(module), routine_(machine, find_kernel(module, launch.kernel), launch),
          options_(options), datapath_(machine.scratch, routine_.scalars) {
        for (const Launch::Argument& argument : launch.arguments)
            buffers_.push_back(argument.buffer.empty() ? nullptr : &memory[argument.buffer]);
    }

    Execution run() {
        for (int pe = 0; pe < routine_.pes; ++pe)
            if (std::optional<Diagnostic> finding = run_pe(pe))
                return {Status::wrong, {std::move(*finding)}};
        return {.statistics = statistics_of(simulate(machine_, routine_, 0))};
    }

private:
    std::optional<Diagnostic> run_pe(int pe) {
        datapath_.reset();
        RaceDetector races(machine_.queue_depth);
        for (Sequence sequence(routine_, pe); !sequence.done();) {
            const std::int64_t tile = sequence.tile();
            if (const auto* wait = std::get_if<Wait>(&sequence.step())) {
                races.wait(*wait);
            } else if (std::optional<Diagnostic> finding = run_command(sequence, races)) {
                finding->place = place_of(sequence.index());
                finding->message = fmt::format("on {}, in tile {}, {}", machine_.pe_name(pe), tile, finding->message);
                return finding;
            }
            sequence.advance();
            if (sequence.tile() != tile && options_.progress)
                options_.progress(++tiles_done_, routine_.grid.count());
        }
        return std::nullopt;
    }

    std::optional<Diagnostic> run_command(const Sequence& sequence, RaceDetector& races) {
        const auto& command = std::get<Command>(sequence.step());
        const bool skipped = routine_.skips(command);
        Command located = skipped ? Command{command.engine} : command;
        if (is_dma(command.engine) && !skipped) {
            const Handle off_chip = routine_.grid.locate(command.off_chip(), sequence.tile());
            (command.engine == Engine::dma_read ? located.operation.a : located.operation.out) = off_chip;
            if (std::optional<Diagnostic> finding = check_address(off_chip))
                return finding;
        }
        if (const auto race = races.issue(command.engine, located.operation, sequence.index());
            race && std::ranges::count(options_.disabled, race_rule) == 0)
            return describe(*race, command.engine);
        if (skipped)
            return std::nullopt;
        if (is_dma(command.engine))
            transfer(located);
        else
            datapath_.compute(command.operation);
        return std::nullopt;
    }

    std::optional<Diagnostic> check_address(const Handle& handle) const {
        if ((handle.physical_address() & scratch_address_bit) != 0)
            return Diagnostic{.message = fmt::format("DMA is given the scratch address {:#x} for HBM; use what is on "
                                                     "chip where it lies",
                                                     handle.physical_address()),
                              .rule = "dma-scratch-address"};
        const Buffer& buffer = *buffers_[handle.argument];
        if (handle.bytes() > 0 && handle.address + handle.bytes() > buffer.bytes().size())
            return Diagnostic{.message = fmt::format("DMA reaches byte {} of '{}', which has {}",
                                                     handle.address + handle.bytes() - 1, buffer.name(),
                                                     buffer.bytes().size()),
                              .rule = "out-of-bounds"};
        return std::nullopt;
    }

    void transfer(const Command& command) {
        const Handle& far = command.off_chip();
        const bool reads = command.engine == Engine::dma_read;
        const Handle& whole = reads ? command.operation.out : command.operation.a;
        if (reads && far.shape() != whole.shape())
            datapath_.compute({.out = whole, .a = Handle::constant(0)});
        if (far.bytes() == 0)
            return;
        const Handle near = whole.slice({}, far.shape());
        Buffer& buffer = *buffers_[far.argument];
        std::byte* memory = buffer.bytes().data() + far.address;
        if (reads)
            copy_elements(far, memory, near, datapath_.at(near));
        else
            copy_elements(near, datapath_.at(near), far, memory);
        (reads ? buffer.traffic.read : buffer.traffic.written) += dense_bytes(far.shape(), far.dtype);
    }

    Diagnostic describe(const RaceDetector::Race& race, Engine engine) const {
        return {.message = fmt::format("{0} touches data that {1} may still be {2}; put '{0} wait {1} {3}' before it",
                                       name_of(engine), name_of(race.engine),
                                       race.earlier_writes ? "writing" : "reading", race.age),
                .rule = std::string(race_rule),
                .notes = {{Severity::note, place_of(race.earlier), "the other command is here"}}};
    }

    Place place_of(std::size_t step) const {
        const Origin& origin = module_.origins[static_cast<std::size_t>(routine_.origins[step]) - 1];
        return {module_.files.front(), origin.line, origin.column};
    }

    const Machine& machine_;
    const Module& module_;
    Routine routine_;
    const ExecuteOptions& options_;
    Datapath datapath_;
    std::vector<Buffer*> buffers_; ///< by argument
    std::uint64_t tiles_done_ = 0;
};

class PeExecutor final : public Executor {
public:
    explicit PeExecutor(const Machine& machine) : machine_(machine) {}

    Execution execute(const SourceFile& image, const Launch& launch, Memory& memory,
                      const ExecuteOptions& options) const override {
        const Module module = read_text(image, machine_);
        return Run(machine_, module, launch, memory, options).run();
    }

    std::optional<std::vector<ArgumentSlot>> parameters(const SourceFile& image,
                                                        std::string_view kernel) const override {
        return find_kernel(read_text(image, machine_), kernel).arguments;
    }

private:
    const Machine& machine_;
};

} // namespace

std::unique_ptr<Executor> make_executor(const Machine& machine) { return std::make_unique<PeExecutor>(machine); }

} // namespace gemmery::pe
