// A product of doubles, blocked for the caches.

#include "reference/product.hpp"

#include <gemmery/arithmetic.hpp>
#include <gemmery/core/parallel.hpp>
#include <gemmery/host.hpp>

#include <algorithm>
#include <array>

namespace gemmery::reference {
namespace {

// A tile's sums take 10 of AVX2's 16 registers. With a larger one, g++ spills some there.
constexpr std::size_t tile_rows = 5;
constexpr std::size_t tile_columns = 8;
constexpr std::size_t block_rows = 64 * tile_rows;
constexpr std::size_t block_columns = 16 * tile_columns;
constexpr std::size_t block_depth = 256;

using TileRow = std::array<double, tile_columns>;
using Tile = std::array<TileRow, tile_rows>;

GEMMERY_FOR_EACH_VECTOR_WIDTH void add_to_tile(const std::array<const double*, tile_rows>& a, const TileRow* b,
                                               std::size_t depth, Tile& out) {
    Tile sum = out;
    for (std::size_t k = 0; k < depth; ++k)
#pragma GCC unroll 5
        for (std::size_t i = 0; i < tile_rows; ++i)
#pragma GCC unroll 8
            for (std::size_t j = 0; j < tile_columns; ++j)
                sum[i][j] += a[i][k] * b[k][j];
    out = sum;
}

/// The part of the result that one task computes.
struct ResultBlock {
    std::size_t row, rows;
    std::size_t column, columns;

    std::size_t tiles_across() const { return ceil_div(columns, tile_columns); }
};

/// Adds `depth` terms, from `k` on. B is first packed into panels of `tile_columns` columns each.
void add_terms(const Matrix& a, const Matrix& b, const ResultBlock& block, std::size_t k, std::size_t depth,
               std::vector<TileRow>& panels, std::span<Tile> tiles) {
    panels.resize(block.tiles_across() * depth);
    for (std::size_t j = 0; j < block.columns; ++j) {
        const double* terms = b.row(block.column + j) + k;
        for (std::size_t step = 0; step < depth; ++step)
            panels[j / tile_columns * depth + step][j % tile_columns] = terms[step];
    }

    for (std::size_t i = 0; i < block.rows; i += tile_rows) {
        const std::size_t rows = std::min(tile_rows, block.rows - i);
        std::array<const double*, tile_rows> a_rows{};
        for (std::size_t r = 0; r < tile_rows; ++r)
            a_rows[r] = a.row(block.row + i + std::min(r, rows - 1)) + k;
        for (std::size_t j = 0; j < block.tiles_across(); ++j)
            add_to_tile(a_rows, &panels[j * depth], depth, tiles[i / tile_rows * block.tiles_across() + j]);
    }
}

} // namespace

std::vector<double> multiply(const Matrix& a, const Matrix& b, unsigned threads) {
    std::vector<double> out = large_vector<double>(a.rows * b.rows);
    std::vector<ResultBlock> blocks;
    for (std::size_t row = 0; row < a.rows; row += block_rows)
        for (std::size_t column = 0; column < b.rows; column += block_columns)
            blocks.push_back(
                {row, std::min(block_rows, a.rows - row), column, std::min(block_columns, b.rows - column)});
    parallel_for(blocks.size(), threads, [&](std::size_t index) {
        const ResultBlock& block = blocks[index];
        std::vector<TileRow> panels;
        std::vector<Tile> tiles(ceil_div(block.rows, tile_rows) * block.tiles_across());
        for (std::size_t k = 0; k < a.depth; k += block_depth)
            add_terms(a, b, block, k, std::min(block_depth, a.depth - k), panels, tiles);
        for (std::size_t i = 0; i < block.rows; ++i)
            for (std::size_t j = 0; j < block.columns; ++j)
                out[(block.row + i) * b.rows + block.column + j] =
                    tiles[i / tile_rows * block.tiles_across() + j / tile_columns][i % tile_rows][j % tile_columns];
    });
    return out;
}

} // namespace gemmery::reference
