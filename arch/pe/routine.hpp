#pragma once

#include <gemmery/estimate.hpp>
#include <gemmery/pe/commands.hpp>

#include <vector>

namespace gemmery::pe {

/// A kernel decoded for one launch.
struct Routine {
    /// Throws if the launch does not suit the kernel or the machine.
    Routine(const Machine& machine, const Kernel& code, const Launch& launch);

    bool skips(const Command& command) const { return (command.operation.guard & zeros) != 0; }

    const Kernel& kernel;
    TileGrid grid;
    int pes;
    std::vector<Step> steps; ///< a Next holds the index of a step here, not of a block
    std::vector<OriginId> origins;
    std::vector<double> scalars; ///< by argument
    ScalarSet zeros = 0;
};

const Kernel& find_kernel(const Module& module, std::string_view name);

/// Times it without computing values.
KernelEstimate simulate(const Machine& machine, const Routine& routine, std::size_t most_spans);

/// The commands and waits of one PE, in the order in which its sequencer meets them.
class Sequence {
public:
    Sequence(const Routine& routine, int pe) : routine_(&routine), tile_(pe) { follow_jumps(); }

    bool done() const { return tile_ >= routine_->grid.count(); }
    std::int64_t tile() const { return tile_; }
    std::size_t index() const { return index_; }
    const Step& step() const { return routine_->steps[index_]; }

    void advance() {
        ++index_;
        follow_jumps();
    }

private:
    void follow_jumps() {
        while (!done() && std::holds_alternative<Next>(step())) {
            index_ = std::get<Next>(step()).block;
            tile_ += routine_->pes;
        }
    }

    const Routine* routine_;
    std::int64_t tile_;
    std::size_t index_ = 0;
};

} // namespace gemmery::pe
