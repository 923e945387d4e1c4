#pragma once

#include "lower/fragments.hpp"
#include "lower/tile_order.hpp"

namespace gemmery::amdgpu {

/// The values of K that a workgroup sums over.
struct KRange {
    Int first;
    Int count; ///< 0 or less for none
};

/// Whether a product's code can run more than once, and so find its LDS still being read.
enum class Visits : std::uint8_t { once, many };

/// Adds to `sums` the product of two operands in memory, with their loads running ahead.
void multiply_pipelined(Context& context, const ProductPlan& product, const RegisterTile& sums, const Corner& corner,
                        const KRange& k, Visits visits);

} // namespace gemmery::amdgpu
