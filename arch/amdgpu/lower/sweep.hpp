#pragma once

#include "lower/main_loop.hpp"
#include "lower/staged_product.hpp"

#include <deque>
#include <functional>

namespace gemmery::amdgpu {

/// A loop along the run axis of a frame, such as attention's over the keys.
///
/// Side 1 of a resident product goes to LDS once, and side 0 is fetched a trip ahead. Every trip
/// refills and publishes each set of buffers in turn, so with two sets or more, one's barrier also
/// releases the others.
class Sweep {
public:
    /// `frame` may be null. `own` is the product that consumes the tiles, if one does.
    Sweep(Context& context, const Frame* frame, const Int& first_line, const Int& extent, int tile,
          const StagedProduct* own);

    /// `body` gets each tile's start and length.
    void run(Visits visits, const std::function<void(const Int&, const Int&)>& body);

    /// Within the body: adds this trip's tile of a resident product to `sums`.
    void multiply_resident(const ProductPlan& product, const RegisterTile& sums);
    /// Within the body: commits a fetched tile, with the barriers that it needs.
    void refill(StagedProduct& product, const StagedProduct::Place& place, int side);

private:
    StagedProduct::Place place_of(const StagedProduct& product, const Int& start);

    Context& context_;
    Int first_line_;
    Int extent_;
    int tile_;
    bool loops_;
    std::deque<StagedProduct> resident_;
    Range buffers_; ///< of all the sets
    int sets_ = 0;
    Int start_;
};

} // namespace gemmery::amdgpu
