#pragma once

#include <gemmery/launch.hpp>
#include <gemmery/pe/commands.hpp>
#include <gemmery/pe/context.hpp>

#include <vector>

namespace gemmery::pe {

/// The same program in operations that the engines have: no softmax, no product that rounds its
/// operands or has no depth, and no `scale` by the constant 0.
Program expand(Program program);

/// The arguments that all of a program's kernels take: its scalars, then its buffers.
class Arguments {
public:
    explicit Arguments(const Program& program);

    std::uint32_t index_of(TensorId id) const { return indices_[static_cast<std::size_t>(id)]; }
    const std::vector<LaunchRecipe::Argument>& list() const { return list_; }
    /// The scalars that are 0 by default.
    ScalarSet zeros() const { return zeros_; }

private:
    std::vector<LaunchRecipe::Argument> list_;
    std::vector<std::uint32_t> indices_;
    ScalarSet zeros_ = 0;
};

/// What makes one tile of an output, from tensors in memory.
struct Chain {
    TensorId output{};
    TileGrid grid;
    Context context;
    /// The largest intermediate, and the part of it that is held.
    TensorId largest{};
    Handle largest_part;
};

/// `program` is expanded.
Chain chain_of(const Program& program, const Arguments& arguments, TensorId output, Shape tile, Scratch scratch);

} // namespace gemmery::pe
