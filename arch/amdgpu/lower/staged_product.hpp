#pragma once

#include "lower/edge_tile.hpp"
#include "lower/fragments.hpp"
#include "lower/tile_order.hpp"

namespace gemmery::amdgpu {

/// One side's fragments for a tile, by step and then along its rows.
using TileFragments = std::vector<std::vector<Range>>;

/// The phases of one tile of a product, for a caller that interleaves them with other work. Its
/// operands in memory take the careful way into one LDS buffer; barriers are the caller's.
class StagedProduct {
public:
    /// Where a tile lies.
    struct Place {
        Corner corner;
        Int k;
        Int k_count;
    };
    static constexpr int both_sides = -1;

    /// Computes the LDS addresses here.
    StagedProduct(Context& context, const ProductPlan& product);
    StagedProduct(const StagedProduct&) = delete;
    StagedProduct& operator=(const StagedProduct&) = delete;
    ~StagedProduct() = default;

    const ProductPlan& plan() const { return product_; }
    /// Empty if no operand is in memory.
    Range buffers() const { return lds_.all_buffers(); }

    /// From memory to registers.
    void fetch(const Place& place, int side = both_sides);
    /// From there to LDS, for the same place.
    void commit(const Place& place, int side = both_sides);
    /// `computed` has the fragments of each side that is not in memory.
    void multiply(const RegisterTile& sums, const std::array<TileFragments, 2>& computed = {});

private:
    TileWindow window(const LdsTile& tile, const Place& place);

    Context& context_;
    const ProductPlan& product_;
    ProductTiles lds_;
    std::vector<TileWriter> writers_;
};

} // namespace gemmery::amdgpu
