#pragma once

#include "lower/evaluate.hpp"
#include "lower/main_loop.hpp"
#include "lower/rows.hpp"
#include "lower/sweep.hpp"

namespace gemmery::amdgpu {

/// The results of a frame's products for one tile, in their order.
using FrameTile = std::vector<RegisterTile>;

/// Computes tiles of frames. A product's operand may be a frame itself, so chains are recursion.
class Frames {
public:
    explicit Frames(Context& context) : context_(context), emit_(context.emit) {}

    /// Passes over whole rows. Later frames find the result among what is held.
    void reduce(const Reduction& reduction, const Int& first_line);

    /// `sweep` is the loop that this tile is a trip of, or null if it is computed only once.
    FrameTile compute(const Frame& frame, const Corner& corner, Sweep* sweep);

    /// What a strip of `count` fragments needs from a tile and from the reductions.
    std::vector<Held> held(const Frame& frame, const FrameTile& tile, int first, int count, int along_lanes) const;

private:
    struct RowResult {
        TensorId tensor;
        std::vector<Range> along_lanes;
    };

    void multiply_chained(const ProductNode& node, const RegisterTile& sums, const Corner& corner, Visits visits);
    TileFragments computed_operand(const ProductNode& node, int side, const RegisterTile& sums, const Corner& corner,
                                   Sweep& sweep, std::span<RowFold> softmax);
    Range to_fragment(const ProductPlan& product, int side, std::span<const Source> values, DType type);
    void scale_line(const RegisterTile& sums, int along_lanes, Source factor);
    Int lines_of_wave(const Tiling& tiling, const Int& first_line);

    Context& context_;
    Emitter& emit_;
    std::vector<RowResult> rows_;
};

} // namespace gemmery::amdgpu
