#pragma once

#include "chain.hpp"

#include <gemmery/pe/tiles.hpp>
#include <gemmery/planner.hpp>

#include <memory>

namespace gemmery::pe {

/// What the closed-form model says of a chain, or of several in a row.
struct Forecast {
    double cycles = 0;
    std::string_view bound; ///< the engine or other limit that takes longest
    double commands = 0;    ///< in the kernel's text
    std::int64_t scratch_bytes = 0;
};

Forecast forecast(const Machine& machine, const Chain& chain, Tiling tiling, int pes, ScalarSet zeros);

/// The PEs that have a tile to work on.
inline int busy_pes(const TileGrid& grid, int pes) {
    return static_cast<int>(std::min<std::int64_t>(pes, grid.count()));
}

/// A PE takes its staging buffers in turn across tiles too, so its kernel holds this many copies of the chain.
inline int copies_of(const TileGrid& grid, Tiling tiling, int pes) {
    return static_cast<int>(std::min<std::int64_t>(tiling.buffers, ceil_div(grid.count(), pes)));
}

/// A program as all its plans see it.
struct Problem {
    explicit Problem(const Program& original)
        : program(expand(original)), own_tensors(original.tensors.size()), arguments(program) {}

    /// One for each output that is not empty, in the order in which they are computed.
    std::vector<Chain> chains(Shape tile, Scratch scratch) const;

    Program program;
    std::size_t own_tensors; ///< the rest come from expanding it
    Arguments arguments;
};

/// One kernel for each output.
class PePlan final : public Plan {
public:
    PePlan(const Machine& machine, std::shared_ptr<const Problem> problem, Tiling tiling, int pes);

    Value describe() const override;
    LaunchRecipe launches() const override;
    Module lower() const;

private:
    std::string kernel_name(const Chain& chain) const;
    Tiler tiler(const Chain& chain) const { return {chain.context.composites(), tiling_, machine_.scratch}; }
    Value describe(const Chain& chain) const;
    Kernel lower(const Chain& chain) const;

    Machine machine_;
    std::shared_ptr<const Problem> problem_;
    Tiling tiling_;
    int pes_;
    std::vector<Chain> chains_;
};

} // namespace gemmery::pe
