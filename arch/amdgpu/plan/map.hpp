#pragma once

// Counts the instructions, registers and memory accesses of elementwise work (*maps*), for the cost model.

#include "plan/tile_program.hpp"

#include <map>
#include <set>

namespace gemmery::amdgpu {

/// Tallies the maps of one tile. A node that an earlier map has computed is not counted again.
class MapCounter {
public:
    /// `row_loads` collects what the loops over a row load, as `in_row` gives it.
    MapCounter(std::span<const Tensor> tensors, const Expressions& expressions, IndexId line, IndexId run,
               std::vector<TensorAccess>* row_loads = nullptr)
        : tensors_(tensors), expressions_(expressions), line_(line), run_(run), row_loads_(row_loads) {}

    /// The work of computing these values and rounding them to `type`.
    Map count(std::span<const NodeId> values, DType type);
    Map count(const MatrixOperand& operand);
    /// Overrides the count for a node that takes fewer instructions for each element than usual.
    void assume(NodeId id, double instructions);

    Map::Access describe(const TensorAccess& access) const;

private:
    std::span<const Tensor> tensors_;
    const Expressions& expressions_;
    IndexId line_;
    IndexId run_;
    std::vector<TensorAccess>* row_loads_;
    std::set<NodeId> counted_;
    std::set<NodeId> blockwise_;
    std::map<NodeId, double> assumed_;
};

/// The access with `index` replaced by a fixed placeholder, so that the accesses of different loops over a row can be
/// compared.
TensorAccess in_row(TensorAccess access, IndexId index);

/// How many values an index takes where `where` holds, for typical values of the other indices.
double expected_count(const Expressions& expressions, IndexId index, std::span<const Constraint> where);

/// Fills in `flop` and `memory_bytes`.
void count_totals(std::span<const Tensor> tensors, TileProgram& program);

} // namespace gemmery::amdgpu
