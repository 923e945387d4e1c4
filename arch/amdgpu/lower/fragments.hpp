#pragma once

#include "lower/lds_access.hpp"

namespace gemmery::amdgpu {

/// A wave's part of a product's result: a fragment for each of its matrix instructions.
struct RegisterTile {
    int fragments_along_run = 1;
    std::vector<Range> fragments;

    Range at(int along_run, int along_lanes) const { return fragments[along_lanes * fragments_along_run + along_run]; }
};

/// Accumulators that start at zero. The first `agprs` registers are AGPRs.
RegisterTile zeroed_accumulators(Emitter& emit, const ProductPlan& product, int agprs);

/// One step's operands, by side and then by fragment.
struct StepOperands {
    std::array<std::vector<Range>, 2> values;
    std::array<std::vector<Range>, 2> scales;
};

void multiply_step(Emitter& emit, const ProductPlan& product, const RegisterTile& sums, const StepOperands& operands);

/// The row of a side-0 fragment that lane `x` supplies, so that results land as `result_layout` says.
template <typename Number> Number supplied_row(const MatrixInstruction& matrix, Number x) {
    const FragmentLayout wanted = result_layout(matrix);
    if (wanted.run == matrix.d_layout.run)
        return x;
    const Number slot = x / wanted.groups;
    return (slot / wanted.run * wanted.groups + x % wanted.groups) * wanted.run + slot % wanted.run;
}

/// A product's streams in LDS, with tags for their buffers.
class ProductTiles {
public:
    ProductTiles(Context& context, const ProductPlan& product);

    std::span<const LdsTile> tiles() const { return tiles_; }
    Range buffer(int index) const { return tags_.slice(index * tiles_.size(), tiles_.size()); }
    Range all_buffers() const { return tags_; }

    /// Computes the read addresses here. It comes before the first `read`.
    void prepare_reads();
    /// Registers for one step of every stream.
    StepOperands make_operands();
    void read(const StepOperands& into, int step, int buffer);

private:
    Context& context_;
    const ProductPlan& product_;
    Range tags_;
    std::vector<LdsTile> tiles_;
    std::vector<LdsAccess> readers_;
};

} // namespace gemmery::amdgpu
