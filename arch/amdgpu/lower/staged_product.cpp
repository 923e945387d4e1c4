#include "lower/staged_product.hpp"

namespace gemmery::amdgpu {
namespace {

bool is_on(const TileWriter& writer, int side) {
    return side == StagedProduct::both_sides || writer.tile().stream.source.side == side;
}

} // namespace

StagedProduct::StagedProduct(Context& context, const ProductPlan& product)
    : context_(context), product_(product), lds_(context, product) {
    for (const LdsTile& tile : lds_.tiles())
        writers_.emplace_back(context, tile).prepare();
    lds_.prepare_reads();
}

TileWindow StagedProduct::window(const LdsTile& tile, const Place& place) {
    return window_at(context_, tile.stream, place.corner[tile.stream.source.side], place.k, place.k_count);
}

void StagedProduct::fetch(const Place& place, int side) {
    for (const TileWriter& writer : writers_)
        if (is_on(writer, side))
            fetch_edge_tile(context_, writer, window(writer.tile(), place));
}

void StagedProduct::commit(const Place& place, int side) {
    for (TileWriter& writer : writers_)
        if (is_on(writer, side)) {
            writer.write(0);
            patch_edge_tile(context_, writer.tile(), window(writer.tile(), place));
        }
}

void StagedProduct::multiply(const RegisterTile& sums, const std::array<TileFragments, 2>& computed) {
    StepOperands operands = lds_.make_operands();
    for (int step = 0; step < product_.steps; ++step) {
        lds_.read(operands, step, 0);
        for (int side = 0; side < 2; ++side)
            if (!computed[side].empty())
                operands.values[side] = computed[side][step];
        multiply_step(context_.emit, product_, sums, operands);
    }
}

} // namespace gemmery::amdgpu
